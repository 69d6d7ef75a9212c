//! The scripted kubelet and runtime alone, without the daemon: other tests lean on these facts.

use tonic::Status;

use crate::support::{Content, Flavour, Node, Pod, PullPolicy, StartError};

#[tokio::test]
async fn stock_node_lets_any_pod_run_a_cached_private_image() {
    for flavour in Flavour::ALL {
        let node = Node::new(flavour, 34);
        let kubelet = node.stock_kubelet();
        let alice = node.registry.user("alice", "secret");
        let app = node.registry.push("team/app:v1", &Content::new("app").user("1234"));

        let early = kubelet.start(&Pod::new("early", &app.name)).await;
        assert!(matches!(early, Err(StartError::Pull(_))), "{early:?}");
        kubelet.start(&Pod::new("owner", &app.name).credentials(&alice)).await.unwrap();

        // CRI-O knows an ID only as bare digits, which the kubelet does not pass on.
        let (id, takes_ids) = (format!("sha256:{}", app.id), !flavour.is_crio());
        assert_eq!(kubelet.bare_status(&id).await.unwrap().is_some(), takes_ids);
        for name in [&app.name, &app.by_digest].into_iter().chain(takes_ids.then_some(&id)) {
            let thief = Pod::new("thief", name).policy(PullPolicy::Never).volume(&app.name);
            let started = kubelet.start(&thief).await.unwrap();
            assert_eq!((&*started.user, &started.image_id), ("1234", &app.id));
            assert_eq!(started.volumes, [app.id.as_str()]);
        }
        kubelet.restore(&Pod::new("restored", &app.name)).await.unwrap();
        assert_eq!(node.runtime.containers().len(), 4 + usize::from(takes_ids));
        assert_eq!((node.registry.requests(), node.registry.logins("alice")), (2, 1));
    }
}

#[tokio::test]
async fn removing_by_tag_removes_the_image_on_containerd_and_untags_on_crio() {
    for (flavour, stays) in [(Flavour::Containerd, false), (Flavour::Crio, true)] {
        let node = Node::new(flavour, 34);
        node.runtime.side_load("app:one", &Content::new("app"));
        node.runtime.side_load("app:two", &Content::new("app"));

        node.stock_kubelet().remove_image("app:one").await.unwrap();

        assert_eq!(node.runtime.image("app:one"), None);
        assert_eq!(node.runtime.image("docker.io/library/app:two").is_some(), stays);
    }
}

#[tokio::test]
async fn failed_and_cancelled_pulls_can_leave_their_image_behind() {
    let node = Node::new(Flavour::Containerd, 34);
    let kubelet = node.stock_kubelet();
    let alice = node.registry.user("alice", "secret");
    let app = node.registry.push("app:v1", &Content::new("app"));
    let pod = Pod::new("owner", &app.name).credentials(&alice);

    node.runtime.fail_next_after_effect("PullImage", Status::unknown("disk full"));
    assert_eq!(kubelet.pull(&pod).await.unwrap_err().message(), "disk full");
    assert!(node.runtime.image(&app.name).is_some());

    node.runtime.remove_image(&app.id);
    let hold = node.runtime.hold_next_despite_cancel("PullImage");
    tokio::select! {
        outcome = kubelet.pull(&pod) => panic!("the pull was not held: {outcome:?}"),
        () = hold.reached() => {}
    }
    hold.cancelled().await;
    assert!(node.runtime.image(&app.name).is_none());
    hold.release().await;
    assert!(node.runtime.image(&app.name).is_some());
}
