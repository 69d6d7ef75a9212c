//! What stands in for a daemon that keeps crashing. `tests/one_node` shows how it takes over.

use serde_json::json;
use tonic::{Code, Status};

use super::assert_relays;
use crate::support::{Content, Flavour, Node, Pod, PullPolicy, Pulled, StartError};

async fn hold(it: &mut Pulled) {
    it.node.daemon.stop().await;
    it.node.daemon.set("--hold", "pullproof-access").start().await;
}

async fn bring_daemon_back(it: &mut Pulled) {
    it.node.daemon.unset("--hold").restart().await;
}

async fn assert_held(it: &Pulled, pod: &Pod) {
    let Err(StartError::Create(status)) = it.node.kubelet.start(pod).await else {
        panic!("{} was not refused at its creation", pod.name)
    };
    assert_eq!(status.code(), Code::PermissionDenied);
    assert!(status.message().contains("keeps crashing"), "{status}");
}

#[tokio::test]
async fn only_what_ran_before_and_exempt_pods_start_whatever_the_ledger_holds() {
    for flavour in [Flavour::Containerd, Flavour::Crio] {
        let mut it = Pulled::on(Node::new(flavour, 34)).await;
        it.node.daemon.stop().await;
        std::fs::remove_dir_all(it.node.daemon.state_dir()).unwrap();
        std::fs::write(it.node.daemon.state_dir(), "in the way").unwrap();
        it.node.daemon.set("--hold", "pullproof-access").start().await;
        assert_relays(&it).await;

        for (pod, reason) in [
            (it.owner.clone(), "ran-before"),
            (it.pod("static").static_pod(), "static-pod"),
            (it.pod("system").namespace("kube-system"), "exempt-namespace"),
            (it.pod("reader").namespace("pullproof-access"), "own-pod"),
        ] {
            it.node.kubelet.start(&pod).await.unwrap();
            let is_its = |line: &serde_json::Value| line["pod"]["uid"] == *pod.uid;
            it.node.daemon.audit_line(|line| is_its(line) && line["reason"] == reason).await;
        }
        assert_held(&it, &it.pod("thief")).await;
        assert_held(&it, &it.pod("friend").credentials(&it.alice)).await;
        assert_held(&it, &it.pod("owner")).await;
    }
}

#[tokio::test]
async fn a_pod_that_ran_gets_no_other_image_and_no_other_volume() {
    let mut it = Pulled::new().await;
    let [own, data] = ["own", "data"]
        .map(|name| it.node.registry.push(&format!("open/{name}:1"), &Content::new(name)));
    let tenant = Pod::new("tenant", &own.name).volume(&data.name).credentials(&it.alice);
    assert!(it.runs(&tenant).await);
    hold(&mut it).await;

    it.node.kubelet.start(&tenant).await.unwrap();
    assert_held(&it, &tenant.with_image(&it.app.name)).await;
    assert_held(&it, &tenant.clone().volume(&it.app.name)).await;
    it.node.runtime.fail("ListContainers", Status::internal("broken"));
    it.node.kubelet.start(&tenant).await.unwrap_err();
}

#[tokio::test]
async fn an_image_that_is_pulled_meanwhile_does_not_become_exempt() {
    let mut it = Pulled::new().await;
    hold(&mut it).await;
    let late = it.node.registry.push("team/late:1", &Content::new("late"));
    let owner = Pod::new("late-owner", &late.name).credentials(&it.alice);
    assert_held(&it, &owner).await;
    assert!(it.node.runtime.image(&late.name).is_some());

    bring_daemon_back(&mut it).await;
    assert!(!it.runs(&Pod::new("thief", &late.name).policy(PullPolicy::Never)).await);
    assert!(it.runs(&owner).await);
}

#[tokio::test]
async fn the_nodes_switch_works_and_outlasts_the_hold() {
    let mut it = Pulled::new().await;
    hold(&mut it).await;
    let status = it.node.daemon.ask_json(&["status"]).await;
    assert_eq!((&status["protection"]["state"], &status["daemon"]), (&json!("held"), &json!(null)));

    assert!(it.node.daemon.ask(&["mode", "off", "--for", "1h"]).await.status.success());
    assert!(it.runs(&it.pod("urgent")).await);
    bring_daemon_back(&mut it).await;
    assert_eq!(it.node.daemon.ask_json(&["status"]).await["mode"]["current"], "off");
}

#[tokio::test]
async fn a_disk_that_hangs_does_not_keep_it_from_starting() {
    let mut it = Pulled::new().await;
    it.node.daemon.stop().await;
    for name in ["node.json", "orders.json"] {
        let path = it.node.daemon.state_dir().join(name);
        std::fs::remove_file(&path).ok();
        // Opening a pipe waits for a writer.
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    }
    it.node.daemon.set("--hold", "own").start().await;
    it.node.kubelet.start(&it.owner).await.unwrap();
    assert_held(&it, &it.pod("thief")).await;
    assert_eq!(it.node.daemon.ask_json(&["status"]).await["protection"]["state"], "held");
}

#[tokio::test]
async fn an_unenforced_start_undoes_no_revocation() {
    let mut it = Pulled::with_config("auditNamespaces: [legacy]").await;
    assert!(it.node.daemon.ask(&["revoke", "--all"]).await.status.success());
    hold(&mut it).await;
    assert!(it.runs(&it.pod("new").namespace("legacy")).await);
    bring_daemon_back(&mut it).await;
    it.node.registry.down();
    assert!(!it.runs(&it.owner).await);
}

#[tokio::test]
async fn a_namespace_that_is_not_enforced_is_not_held() {
    let mut it = Pulled::with_config("{mode: audit, enforceNamespaces: [bank]}").await;
    hold(&mut it).await;
    assert!(it.runs(&it.pod("new")).await);
    assert_held(&it, &it.pod("new").namespace("bank")).await;
}
