//! CRI-O's forms of IDs and names, and its other habits.

use super::{Pulled, app_content, message, runs};
use crate::support::{Content, Credentials, Flavour, Node, Pod, PullPolicy};

#[tokio::test]
async fn on_crio_a_thief_is_refused_and_credentials_run() {
    let it = Pulled::on(Node::new(Flavour::Crio, 34)).await;
    let thief = it.pod("thief");
    assert!(!it.runs(&thief).await);
    for form in [&it.app.id, &it.app.by_digest] {
        assert!(it.node.kubelet.create(&thief, form).await.is_err());
    }
    let guesser = it.pod("guesser").credentials(&Credentials::new("alice", "wrong"));
    assert!(
        message(it.node.kubelet.start(&guesser).await.unwrap_err())
            .contains("authentication required")
    );

    let bobs = it.pod("bobs").credentials(&it.node.registry.user("bob", "bob-secret"));
    assert_eq!(it.node.kubelet.start(&bobs).await.unwrap().user, "1234");
}

#[tokio::test]
async fn a_pull_that_we_answer_returns_the_id_as_the_runtime_spells_it() {
    for flavour in [Flavour::Containerd, Flavour::Crio] {
        let it = Pulled::on(Node::new(flavour, 34)).await;
        let friend = it.pod("friend").credentials(&it.alice);
        it.node.kubelet.run_sandbox(&friend).await.unwrap();
        assert_eq!(it.node.kubelet.ensure_image(&friend).await.unwrap(), flavour.spell(&it.app.id));
    }
}

#[tokio::test]
async fn a_short_name_on_crio_is_proven_for_the_registry_that_served_it() {
    let node = Node::start_with(Flavour::Crio, 34).await;
    node.runtime.search_registries(&["registry.test"]);
    let app = node.registry.push("team/app:v1", &app_content());
    let (alice, bob) =
        (node.registry.user("alice", "a-secret"), node.registry.user("bob", "b-secret"));
    for credentials in [&alice, &alice, &bob] {
        assert!(runs(&node, &Pod::new("honest", "team/app:v1").credentials(credentials)).await);
    }
    let pulled: Vec<_> =
        node.runtime.pulls().into_iter().map(|pull| pull.image.unwrap().image).collect();
    assert_eq!(pulled, ["team/app:v1", &app.by_digest]);
    assert!(!runs(&node, &Pod::new("thief", "team/app:v1")).await);
}

#[tokio::test]
async fn a_stray_name_that_fits_a_short_one_neither_blocks_nor_admits_anyone() {
    let it = Pulled::on(Node::new(Flavour::Crio, 34)).await;
    it.node.runtime.search_registries(&["registry.test"]);
    it.node.runtime.side_load("tenant.test/team/app:v1", &app_content());
    let short = |name| Pod::new(name, "team/app:v1").policy(PullPolicy::Always);
    assert!(it.runs(&short("honest").credentials(&it.alice)).await);

    let other = it.node.runtime.registry("searched.test");
    other.make_public(&other.claim("team/app:v2", &app_content()));
    it.node.runtime.search_registries(&["searched.test"]);
    let thief = short("thief").with_image("team/app:v2");
    assert!(message(it.node.kubelet.start(&thief).await.unwrap_err()).contains("in full"));
    assert!(it.node.kubelet.create(&thief, &it.app.id).await.is_err());
}

#[tokio::test]
async fn untagging_on_crio_keeps_the_images_proofs() {
    let it = Pulled::on(Node::new(Flavour::Crio, 34)).await;
    let stable = it.node.registry.push("team/app:stable", &app_content());
    assert!(it.runs(&it.owner.with_image(&stable.name)).await);
    it.node.kubelet.remove_image(&stable.name).await.unwrap();
    it.node.registry.down();
    assert!(it.runs(&it.pod("friend").credentials(&it.alice)).await);
    assert!(!it.runs(&it.pod("thief")).await);
}

#[tokio::test]
async fn with_crios_namespace_auth_files_a_pull_without_auth_grants_only_its_pod() {
    let mut node = Node::new(Flavour::Crio, 34);
    let folder = node.daemon.folder().join("auth");
    std::fs::create_dir_all(folder.join("in-use")).unwrap();
    node.daemon.config(&format!("crioAuthDir: {}", folder.display())).start().await;
    let tool = node.registry.push("team/tool:1", &Content::new("tool"));
    let from_the_file = node.registry.user("team", "team-secret");
    node.runtime.own_credentials("registry.test", &from_the_file);
    let owner = Pod::new("owner", &tool.name);
    assert!(runs(&node, &owner).await);

    node.registry.revoke(&from_the_file);
    assert!(!runs(&node, &Pod::new("thief", &tool.name).namespace("other")).await);
    assert!(runs(&node, &owner).await);
}
