//! Whether the node is protected, in `status` and `doctor`.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::doctor::assert_finds;
use super::{command, json};
use crate::api::as_kubelet::as_kubelet;
use crate::support::Node;

async fn causes(node: &Node) -> Value {
    let status = json(node, &["status"]).await;
    status["protection"]["gaps"].as_array().unwrap().iter().map(|it| it["cause"].clone()).collect()
}

#[tokio::test]
async fn a_node_whose_settings_refuse_nobody_looks_unprotected() {
    let Some(site) = as_kubelet(json!({ "matchImages": ["other.test"] })) else { return };
    let mut site = site.warmed("").await;
    assert!(command(&site, &["status"]).await.stdout.contains("This node is protected."));
    assert_finds(&site, "protection", "ok", "is protected").await;
    for (settings, cause, statement) in [
        ("policy: NeverVerify", "never-verify", "NOT PROTECTED: the policy is NeverVerify"),
        ("exemptNamespaces: ['*']", "all-namespaces-exempt", "NOT PROTECTED: exemptNamespaces"),
        ("mode: audit", "mode-audit", "NOT PROTECTED: the mode is audit"),
        ("mode: audit\nenforceNamespaces: [shop]", "some-namespaces", "PARTLY PROTECTED"),
    ] {
        let reloads = |site: &Node| site.daemon.stderr().matches("is reloaded").count();
        let before = reloads(&site);
        site.daemon.config(settings).signal(Signal::HUP);
        crate::support::eventually(|| reloads(&site) > before).await;
        assert_eq!(causes(&site).await, json!([cause]));
        let status = command(&site, &["status"]).await;
        assert!(status.status.success() && status.stdout.contains(statement), "{status:?}");
        assert_finds(&site, "protection", "warn", statement).await;
    }
}

#[tokio::test]
async fn a_node_with_no_kubelet_or_no_daemon_looks_unprotected() {
    let mut node = Node::start().await;
    assert_eq!(causes(&node).await, json!(["bypassed"]));
    assert_finds(&node, "protection", "fail", "NOT PROTECTED").await;
    node.daemon.stop().await;
    assert_eq!(causes(&node).await, json!(["daemon-down"]));
    assert_finds(&node, "protection", "fail", "not running").await;
}
