//! The lines about the daemon itself.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Flavour, Node};

async fn logs(node: &Node, reason: &str, text: &str) -> Value {
    let has_text = |line: &Value| line["detail"].as_str().is_some_and(|it| it.contains(text));
    node.daemon.audit_line(|line| line["reason"] == reason && has_text(line)).await
}

#[tokio::test]
async fn a_start_a_reload_and_a_stop_are_logged_with_what_changed() {
    let mut node = Node::new(Flavour::Containerd, 34);
    node.daemon.config("recheckPeriod: 1h").start().await;
    logs(&node, "started", "recheckPeriod: 1d -> 1h").await;

    node.daemon.config("recheckPeriod: 1h\nexemptNamespaces: ['*']").signal(Signal::HUP);
    let detail = "exemptNamespaces: added * and removed kube-system (now unprotected)";
    assert_eq!(logs(&node, "reloaded", "exemptNamespaces").await["detail"], detail);
    node.daemon.config("mode: of").signal(Signal::HUP);
    logs(&node, "reloaded", "refused, so the old settings stay").await;
    node.daemon.config("mode: off").signal(Signal::HUP);
    assert_eq!(logs(&node, "mode-changed", "to off, from enforce").await["mode"], "off");

    node.daemon.stop().await;
    let reasons = Vec::from_iter(node.daemon.audit().iter().map(|line| line["reason"].clone()));
    assert_eq!(reasons, ["started", "reloaded", "reloaded", "reloaded", "mode-changed", "stopped"]);
}

#[tokio::test]
async fn an_override_is_logged_when_it_begins_and_when_it_runs_out() {
    let mut node = Node::start().await;
    node.daemon.ask_json(&["mode", "audit", "--for", "1h"]).await;
    node.daemon.restart().await;
    logs(&node, "started", "in audit mode (overridden)").await;
    node.daemon.ask_json(&["mode", "off", "--for", "500ms"]).await;
    logs(&node, "mode-changed", ", from audit (now unprotected)").await;
    logs(&node, "mode-changed", "expired to enforce, from off (now protected)").await;
    let changes = node.daemon.audit().into_iter().filter(|line| line["reason"] == "mode-changed");
    assert_eq!(changes.count(), 3);
}
