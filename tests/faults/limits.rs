//! A tenant who reaches a limit harms only their own namespace.

use futures_util::future::join_all;
use serde_json::Value;

use super::assert_promises_hold;
use crate::support::{Content, Credentials, Pod, Pulled, app_content, eventually, pause, soon};

async fn counts(it: &Pulled) -> Value {
    let socket = it.node.daemon.socket();
    let status =
        it.node.daemon.run(&["status", "-o", "json", "--listen", socket.to_str().unwrap()]).await;
    serde_json::from_str::<Value>(&status.stdout).unwrap()["counts"].take()
}

#[tokio::test]
async fn cycling_valid_credentials_evicts_only_the_tenants_own_proofs() {
    let it = Pulled::new().await;
    let cycler = it.pod("cycler").namespace("greedy");
    let tokens: Vec<_> =
        (0..200).map(|n| it.node.registry.user(&format!("robot{n}"), "token")).collect();
    for pulled in
        join_all(tokens.iter().map(|token| it.node.kubelet.pull_with(&cycler, Some(token)))).await
    {
        pulled.unwrap();
    }
    assert_eq!(counts(&it).await["proofs"], 128 + 1);
    it.node.registry.down();
    assert_promises_hold(&it).await;
}

#[tokio::test]
async fn too_many_checks_on_a_hanging_registry_are_refused_in_that_namespace_alone() {
    let it = Pulled::new().await;
    let bob = it.node.registry.user("bob", "bob-secret");
    let holds: Vec<_> = (0..128).map(|_| it.node.runtime.hold_next("PullImage")).collect();
    let guess = |n: usize| {
        it.pod("guess").namespace("greedy").credentials(&Credentials::new("u", &n.to_string()))
    };
    let pods: Vec<_> = (0..129).map(guess).collect();
    let others = async {
        it.node.daemon.audit_line(|line| line["reason"] == "too-many-checks").await;
        join_all(holds.iter().map(|hold| hold.reached())).await;
        assert!(it.runs(&it.pod("bobs").credentials(&bob)).await);
    };
    let (guesses, ()) =
        tokio::join!(join_all(pods.iter().map(|pod| it.node.kubelet.start(pod))), others);
    assert!(guesses.iter().all(Result::is_err));
}

#[tokio::test]
async fn cycling_image_names_leaves_no_records() {
    let it = Pulled::new().await;
    let cycler = Pod::new("cycler", "").namespace("greedy").credentials(&it.alice);
    for n in 0..150 {
        let missing = cycler.with_image(&format!("registry.test/none{n}:1"));
        assert!(it.node.kubelet.start(&missing).await.is_err());
        let image = it.node.registry.push(&format!("some{n}:1"), &Content::new(&n.to_string()));
        it.node.kubelet.pull(&cycler.with_image(&image.name)).await.unwrap();
        it.node.kubelet.remove_image(&image.name).await.unwrap();
    }
    assert_eq!(counts(&it).await["proofs"], 1);
    eventually(|| it.node.daemon.state_dir().join("images").read_dir().unwrap().count() == 1).await;
    assert_promises_hold(&it).await;
}

#[tokio::test]
async fn cycling_names_of_one_image_fills_only_the_tenants_own_share_of_its_record() {
    let mut it = Pulled::new().await;
    let [own, other] = [(); 2].map(|()| crate::registry::site::new_site(&it.node));
    own.user(&it.alice.username, &it.alice.password);
    for n in 0..200 {
        let copy = own.push(&format!("copy{n}:1"), &app_content());
        let cycler = Pod::new("cycler", &copy.name).namespace("greedy").credentials(&it.alice);
        it.node.kubelet.pull(&cycler).await.unwrap();
    }
    let (bob, copy) = (other.user("bob", "bob-secret"), other.push("app:1", &app_content()));
    assert!(it.runs(&Pod::new("bobs", &copy.name).credentials(&bob)).await);
    assert_eq!(counts(&it).await["proofs"], 1 + 128 + 1);

    it.node.daemon.stop().await;
    let file = it.node.daemon.state_dir().join(format!("images/{}.json", it.app.id));
    let stored = crate::support::record_file::read(&file);
    let suppliers = stored["record"]["suppliers"].as_array().unwrap();
    assert_eq!(suppliers.len(), 1 + 32 + 1);
    assert!(suppliers.contains(&copy.repository.into()));
}

#[tokio::test]
async fn churning_pods_leaves_a_bounded_number_of_grants_and_spares_other_namespaces() {
    let it = Pulled::new().await;
    it.node.kubelet.remove(&it.owner).await;
    let base = "local.test/base:1";
    it.node.runtime.side_load(base, &Content::new("base"));
    for _ in 0..1300 {
        let pod = Pod::new("job", base).namespace("greedy");
        it.node.kubelet.start(&pod).await.unwrap();
        it.node.kubelet.remove(&pod).await;
    }
    // 512 gone pods keep their grants, and so do those that the pod table has yet to forget.
    soon(async {
        while counts(&it).await["grants"].as_u64() > Some(1200) {
            pause().await;
        }
    })
    .await;
    it.node.registry.revoke(&it.alice);
    assert!(
        it.runs(&Pod { credentials: Vec::new(), ..it.owner.clone() }).await,
        "its grant is gone"
    );
}

#[tokio::test]
async fn a_proof_that_two_namespaces_share_outlasts_the_first_ones_cycling() {
    let it = Pulled::new().await;
    let sharer = it.pod("sharer").namespace("second").credentials(&it.alice);
    assert!(it.runs(&sharer).await);
    for n in 0..130 {
        let token = it.node.registry.user(&format!("robot{n}"), "token");
        it.node.kubelet.pull(&it.pod("cycler").credentials(&token)).await.unwrap();
    }
    it.node.registry.down();
    assert!(it.runs(&it.pod("next").namespace("second").credentials(&it.alice)).await);
    assert_eq!(counts(&it).await["proofs"], 128);
}

#[tokio::test]
async fn pods_with_huge_annotations_leave_no_more_behind_than_small_ones() {
    let it = Pulled::new().await;
    let come_and_go = async |count, padding: usize| {
        for _ in 0..count {
            let pod = it.pod("job").credentials(&it.alice).annotation("a", &"x".repeat(padding));
            it.node.kubelet.start(&pod).await.unwrap();
            it.node.kubelet.remove(&pod).await;
            it.node.runtime.clear_log();
        }
        it.node.daemon.kibibytes("RssAnon")
    };
    let (small, huge) = (come_and_go(50, 10).await, come_and_go(150, 255_000).await);
    assert!(huge < small + 8_000, "{small} KiB, then {huge} KiB");
}

#[tokio::test]
async fn a_check_for_a_pod_with_huge_annotations_still_tells_the_runtime_whose_it_is() {
    let it = Pulled::new().await;
    let (key, bob) = ("io.containerd.cri.runtime-handler", it.node.registry.user("bob", "secret"));
    let pod = it.pod("odd").namespace("b").credentials(&bob).runtime_handler("kata");
    let huge = "x".repeat(100_000);
    assert!(it.runs(&pod.annotation(key, &huge).annotation("a", &huge).annotation("b", "c")).await);
    let sent = it.node.runtime.pulls().remove(0).sandbox_config.unwrap();
    assert_eq!(sent.metadata.unwrap().namespace, "b");
    assert_eq!([&sent.annotations[key], &sent.annotations["b"]], ["kata", "c"]);
}

#[tokio::test]
async fn a_new_pod_of_a_crowded_image_adds_a_line_and_a_revocation_there_outlasts_a_crash() {
    let mut it = Pulled::new().await;
    let replica = |n| Pod::new(&format!("app-{n}"), &it.app.name).credentials(&it.alice);
    let replicas = Vec::from_iter((0..41).map(replica));
    for pod in &replicas[..40] {
        it.node.kubelet.start(pod).await.unwrap();
    }
    it.node.daemon.restart().await;
    let file = it.node.daemon.state_dir().join(format!("images/{}.json", it.app.id));
    std::fs::write(&file, format!("{}\n", crate::support::record_file::read(&file))).unwrap();
    let before = std::fs::read(&file).unwrap();

    it.node.kubelet.start(&replicas[40]).await.unwrap();
    it.node.daemon.restart().await;
    let after = std::fs::read(&file).unwrap();
    assert!(after.starts_with(&before) && after.len() - before.len() < 2000);
    assert_eq!(counts(&it).await["grants"], 42);

    it.node.daemon.ask_json(&["revoke", "--all"]).await;
    it.node.daemon.kill().await;
    it.node.daemon.start().await;
    assert_eq!(counts(&it).await["grants"], 0);
}
