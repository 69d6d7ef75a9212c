use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::{command, json};
use crate::support::{Content, Flavour, Node};

/// The check has this result, and this text in its message or fix.
pub async fn assert_finds(node: &Node, check: &str, result: &str, text: &str) {
    let report = json(node, &["doctor"]).await;
    let is_it = |found: &&Value| found["check"] == check;
    let found = report["checks"].as_array().unwrap().iter().find(is_it);
    let found = found.unwrap_or_else(|| panic!("no {check} in {report}"));
    assert_eq!(found["result"], result, "{found}");
    assert!(found.to_string().contains(text), "{found}");
}

#[tokio::test]
async fn a_node_that_no_kubelet_uses_fails() {
    let mut node = Node::start().await;
    assert_finds(&node, "kubelet", "fail", "bypasses pullproof").await;
    assert_finds(&node, "api", "warn", "not in use").await;
    assert_eq!(command(&node, &["doctor"]).await.status.code(), Some(3));
    node.runtime.stop().await;
    assert_finds(&node, "runtime", "fail", "none answers").await;
    node.daemon.stop().await;
    assert_finds(&node, "daemon", "fail", "does not answer").await;
}

#[tokio::test]
async fn a_socket_that_hides_crio_fails() {
    let node = Node::start_with(Flavour::Crio, 34).await;
    assert_finds(&node, "socket", "fail", "run/crio/crio.sock").await;
}

#[tokio::test]
async fn exempt_images_are_named_unless_they_are_well_known() {
    let mut node = Node::new(Flavour::Containerd, 34);
    node.runtime.side_load("registry.k8s.io/pause:3.10", &Content::new("pause"));
    node.daemon.start().await;
    assert_finds(&node, "preloaded", "ok", "").await;
    node.runtime.side_load("registry.test/team/app:1", &Content::new("app"));
    assert_finds(&node, "preloaded", "warn", "registry.test/team/app:1").await;
}

#[tokio::test]
async fn a_ledger_that_others_can_read_fails() {
    let node = Node::start().await;
    assert_finds(&node, "permissions", "ok", "").await;
    fs::set_permissions(node.daemon.state_dir(), Permissions::from_mode(0o755)).unwrap();
    assert_finds(&node, "permissions", "fail", "chmod go=").await;
}

#[tokio::test]
async fn a_ledger_that_is_not_being_saved_fails() {
    let mut node = Node::new(Flavour::Containerd, 34);
    fs::create_dir_all(node.daemon.state_dir()).unwrap();
    fs::write(node.daemon.state_dir().join("node.json"), r#"{"format": 99}"#).unwrap();
    node.daemon.start().await;
    assert_finds(&node, "disk", "fail", "not being saved").await;
}
