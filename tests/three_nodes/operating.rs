//! An operator's ordinary days.

use serde_json::json;

use crate::NODES;
use crate::harness::{Cluster, PRIVATE_IMAGE};

pub fn an_install_returns_when_every_node_is_done(cluster: &Cluster) {
    cluster.install("--wait").exits(0);
    for node in NODES {
        assert!(cluster.kubelet_comes_through(node), "{node}");
    }
    cluster.plugin("status --as otto").exits(0).says("audit unprotected current");
}

pub fn test_fails_in_audit_mode(cluster: &Cluster) {
    let line = format!("test --image {PRIVATE_IMAGE} --secret login -n shop --node node-2");
    cluster.plugin(&line).exits(3).says("node-2 failed got the image got the image").says("audit");
}

pub fn an_upgrade_returns_when_every_node_enforces(cluster: &Cluster) {
    cluster.upgrade("--wait --set config.mode=enforce").exits(0);
    assert_eq!(NODES.map(|node| cluster.protection(node)), ["protected"; 3]);

    cluster.upgrade("--set config.mode=audit").exits(0);
    cluster.kubectl("-n kube-system rollout status daemonset/pullproof").exits(0);
    assert_eq!(NODES.map(|node| cluster.protection(node)), ["unprotected"; 3]);

    cluster.upgrade("--set config.mode=enforce").exits(0);
    cluster.plugin("status --wait").exits(0).says("0 of 3").says("Protected: 3 of 3");
}

pub fn test_passes_and_leaves_nothing(cluster: &Cluster) {
    let test = format!("test --image {PRIVATE_IMAGE} -n shop");
    let ran = cluster.plugin(&format!("{test} --secret login")).exits(0);
    for node in NODES {
        assert!(ran.has(&format!("{node} passed got the image refused by pullproof")));
    }
    cluster.plugin(&format!("{test} --secret lgoin --node node-1")).exits(1).says("no Secret");
    let missing = test.replace("web:1", "missing:1");
    cluster.plugin(&format!("{missing} --secret login --node node-1")).exits(3).says("not found");
    assert_eq!(cluster.get("pods -A -l app.kubernetes.io/name=pullproof-test")["items"], json!([]));
}

pub fn status_lists_what_weakens_a_node(cluster: &Cluster) {
    let allow = "allow 10.77.0.1:5000/* -n shop --for 3650d --reason drill --as otto";
    cluster.plugin(allow).exits(1).says("--force");
    let given = cluster.plugin(&format!("{allow} --force -o json")).exits(0).json();
    let status = cluster.plugin("status").exits(0);
    status.says("allow 10.77.0.1:5000/* in namespace shop").says("exemptNamespaces: kube-system");
    cluster.plugin(&format!("withdraw {}", given["id"])).exits(0);
    cluster.plugin("mode off -n shpo --for 5m --as otto").exits(1).says("no namespace \"shpo\"");
}

pub fn an_installer_may_only_taint_its_own_node(cluster: &Cluster) {
    let selector = "-l app.kubernetes.io/name=pullproof --field-selector spec.nodeName=node-1";
    let pod =
        &cluster.get(&format!("pods -n kube-system {selector}"))["items"][0]["metadata"]["name"];
    let create =
        format!("create token pullproof --bound-object-kind Pod --bound-object-name {pod}");
    let token = cluster.kubectl(&format!("-n kube-system {create}")).exits(0).stdout;
    let server = "--server https://127.0.0.1:6443";
    let authority = format!("--certificate-authority {}", cluster.file("pki/ca.crt"));
    let installer = |line: &str| {
        let identity =
            format!("--kubeconfig /dev/null {server} {authority} --token {}", token.trim());
        cluster.kubectl(&format!("{identity} {line} --dry-run=server"))
    };
    let taint = |key, effect| json!({"spec": {"taints": [{"key": key, "effect": effect}]}});
    let patch = |node, patch| installer(&format!("patch node {node} -p '{patch}'"));
    patch("node-1", taint("pullproof/held", "NoSchedule")).exits(0);
    patch("node-2", taint("pullproof/held", "NoSchedule")).exits(1).says("that it runs on");
    patch("node-1", taint("pullproof/held", "NoExecute")).exits(1).says("may set or lift");
    patch("node-1", taint("other", "NoSchedule")).exits(1).says("may set or lift");
    installer("label node node-1 a=b").exits(1).says("but its taints");
    installer("cordon node-1").says("but its taints");
}
