//! Which answers are ours, and which must be the runtime's.

use futures_util::future::join_all;

use super::{Pulled, app_content};
use crate::support::{Content, Credentials, Flavour, Node, Pod, PullPolicy};

#[tokio::test]
async fn known_credentials_run_with_no_pull() {
    let it = Pulled::new().await;
    let started = it.node.kubelet.start(&it.pod("friend").credentials(&it.alice)).await.unwrap();
    assert_eq!((started.user.as_str(), &started.image_id), ("1234", &it.app.id));
    assert_eq!(it.pulled_names(), [""; 0]);
}

#[tokio::test]
async fn other_valid_credentials_share_one_check_that_carries_the_pods_sandbox() {
    let it = Pulled::new().await;
    let bob = it.node.registry.user("bob", "bob-secret");
    let pods: Vec<_> =
        (0..20).map(|_| it.pod("bobs").credentials(&bob).runtime_handler("kata")).collect();
    for started in join_all(pods.iter().map(|pod| it.node.kubelet.start(pod))).await {
        assert_eq!(started.unwrap().user, "1234");
    }
    let [check] = &it.node.runtime.pulls()[..] else { panic!("{:?}", it.pulled_names()) };
    let spec = check.image.as_ref().unwrap();
    assert_eq!((&spec.image, spec.runtime_handler.as_str()), (&it.app.by_digest, ""));
    assert_eq!(check.auth, Some(bob.auth()));
    assert!(
        pods.iter().any(|pod| check.sandbox_config == Some(it.node.kubelet.sandbox_config(pod)))
    );
}

#[tokio::test]
async fn a_pod_cannot_break_a_check_by_naming_another_runtime_handler() {
    let it = Pulled::new().await;
    let key = "io.containerd.cri.runtime-handler";
    let pod = it.pod("odd").runtime_handler("kata").annotation(key, "bogus");
    assert!(!it.runs(&pod).await);
    assert_eq!(
        it.node.runtime.pulls()[0].sandbox_config.as_ref().unwrap().annotations[key],
        "kata"
    );
}

#[tokio::test]
async fn a_second_secret_is_still_answered_after_the_first_was_wrong() {
    let it = Pulled::new().await;
    let pod = it.pod("two").credentials(&Credentials::new("old", "old")).credentials(&it.alice);
    it.node.kubelet.start(&pod).await.unwrap();
    assert_eq!(it.pulled_names(), [it.app.by_digest.as_str()]);
}

#[tokio::test]
async fn a_bare_status_is_never_hidden_so_no_container_falls_back_to_root() {
    let it = Pulled::new().await;
    let thief = it.pod("thief");
    it.node.kubelet.run_sandbox(&thief).await.unwrap();
    assert_eq!(it.node.kubelet.image_status(&thief).await.unwrap(), None);
    assert_eq!(
        it.node.kubelet.bare_status(&it.app.name).await.unwrap(),
        it.node.runtime.image(&it.app.name)
    );
}

#[tokio::test]
async fn always_follows_a_moved_tag_on_old_and_new_kubelets() {
    for minor in [25, 31, 32, 34] {
        let it = Pulled::on(Node::new(Flavour::Containerd, minor)).await;
        let newer = it.node.registry.push("team/app:v1", &Content::new("newer"));
        let pod = it.pod("always").credentials(&it.alice).policy(PullPolicy::Always);
        assert_eq!(it.node.kubelet.start(&pod).await.unwrap().image_id, newer.id, "1.{minor}");
    }
}

#[tokio::test]
async fn an_unknown_kubelet_counts_as_old_and_its_pulls_are_forwarded() {
    let mut node = Node::new(Flavour::Containerd, 34);
    node.daemon.unset("--kubelet-version");
    let it = Pulled::on(node).await;
    assert!(it.runs(&it.pod("friend").credentials(&it.alice)).await);
    assert_eq!(it.pulled_names(), [it.app.name.as_str()]);
}

#[tokio::test]
async fn a_nudge_is_used_once() {
    let it = Pulled::new().await;
    let friend = it.pod("friend").credentials(&it.alice);
    it.node.kubelet.start(&friend).await.unwrap();
    it.node.kubelet.pull(&friend).await.unwrap();
    assert_eq!(it.pulled_names(), [it.app.name.as_str()]);
}

#[tokio::test]
async fn a_check_never_moves_a_tag() {
    let it = Pulled::new().await;
    it.node.registry.push("team/app:v1", &Content::new("newer"));
    let pod = it.pod("bobs").credentials(&it.node.registry.user("bob", "bob-secret"));
    assert_eq!(it.node.kubelet.start(&pod).await.unwrap().image_id, it.app.id);
}

#[tokio::test]
async fn a_digest_that_the_registry_dropped_falls_back_to_the_pull_by_tag() {
    let it = Pulled::new().await;
    it.node.registry.delete(&it.app);
    let newer = it.node.registry.push("team/app:v1", &Content::new("newer"));
    let pod = it.pod("bobs").credentials(&it.node.registry.user("bob", "bob-secret"));
    assert_eq!(it.node.kubelet.start(&pod).await.unwrap().image_id, newer.id);
    assert!(
        it.node.kubelet.create(&pod, &it.app.id).await.is_err(),
        "only the pulled ID is granted"
    );
}

#[tokio::test]
async fn a_check_goes_only_to_the_repository_that_the_pod_named() {
    let it = Pulled::new().await;
    it.node.runtime.side_load("a-tenants.test/app:v1", &app_content());
    assert!(
        it.runs(&it.pod("bobs").credentials(&it.node.registry.user("bob", "bob-secret"))).await
    );
    assert_eq!(it.pulled_names(), [it.app.by_digest.as_str()]);
}

#[tokio::test]
async fn a_public_image_opens_for_every_pod_with_no_pull() {
    let node = Node::start().await;
    let public = node.registry.push("public/base:1", &Content::new("base"));
    node.registry.make_public(&public);
    node.kubelet.start(&Pod::new("first", &public.name)).await.unwrap();
    node.kubelet.start(&Pod::new("second", &public.name).policy(PullPolicy::Never)).await.unwrap();
    assert_eq!(node.runtime.pulls().len(), 1);
}
