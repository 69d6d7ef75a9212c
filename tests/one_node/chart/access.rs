//! What the chart's roles allow. Rita is a reader, and Otto an operator.

use serde_json::json;

use crate::harness::{Cluster, eventually};
use crate::node::NODE;

const TENANT: &str = "system:serviceaccount:thief:default";
const PATCH_ORDERS: &str = "-n pullproof-access patch configmap pullproof-orders -p";
const FORWARD_A_PORT: &str = "auth can-i get pods --subresource portforward";

/// The reader needs no container that prints the audit log.
pub fn a_reader_sees_the_status_and_the_report(cluster: &Cluster) {
    let rita = "access.readers[0].kind=User,access.readers[0].name=rita";
    cluster.upgrade(&format!("--wait --set {rita},auditLog.enabled=false")).exits(0);
    eventually("the node has had its checkup", || {
        !cluster.plugin("status -o json").json()["nodes"][0]["checks"].is_null()
    });
    let status = cluster.plugin("status --wait --as rita").exits(0);
    status.says_in_one_line(&[NODE, "audit unprotected current"]);

    let borrower = ["thief 10.77.0.1:5000/shop/web", "Pod/early 1 would-refuse"];
    eventually("the borrower is reported", || cluster.plugin("report").has_line_with(&borrower));
    cluster.plugin("report --as rita").exits(3).says_in_one_line(&borrower);
}

pub fn readers_change_nothing(cluster: &Cluster) {
    let switch = cluster.plugin("mode off --for 5m --as rita").exits(1);
    switch.says("cannot change the orders").says("access.operators");
    let rights = cluster.kubectl("--as rita -n pullproof-access auth can-i --list --no-headers");
    for right in rights.says("pods/portforward").output().lines() {
        let is_harmless =
            ["selfsubject", "pods/portforward"].iter().any(|it| right.starts_with(it));
        assert!(is_harmless || right.ends_with("[get]") || right.ends_with("[list]"), "{right}");
    }
    let forward = cluster.kubectl(&format!("--as rita -n kube-system {FORWARD_A_PORT}"));
    assert_eq!(forward.stdout.trim(), "no");
}

pub fn tenants_reach_nothing(cluster: &Cluster) {
    cluster.plugin(&format!("status --as {TENANT}")).exits(1).says("forbidden");
    cluster.kubectl(&format!("--as {TENANT} {PATCH_ORDERS} {{}}")).exits(1).says("forbidden");
    let forward = cluster.kubectl(&format!("--as {TENANT} -n pullproof-access {FORWARD_A_PORT}"));
    assert_eq!(forward.stdout.trim(), "no");

    // A refusal shows that the reader's address is within reach, and that nothing listens on it.
    let address = &cluster.get("pods -n pullproof-access")["items"][0]["status"]["podIP"];
    let connect = format!("-n thief exec early -- busybox nc -w 5 {address} 9479");
    cluster.kubectl(&connect).says("Connection refused");
    assert_eq!(cluster.sh("ls -A /run/pullproof-reading").output(), "installer.sock\nreading.sock");
}

pub fn an_operator_withdraws_a_malformed_order(cluster: &Cluster) {
    let order = json!({"action": {"mode": {"mode": "off", "namspace": "a"}}});
    let patch = json!({"data": {"typo": order.to_string()}});
    cluster.kubectl(&format!("{PATCH_ORDERS} '{patch}'")).exits(0);
    eventually("the node rejects it", || cluster.plugin("audit tail").has("order-rejected"));
    cluster.plugin("status").exits(3).says("The order typo is MALFORMED").says("Protected: 1 of 1");
    cluster.plugin("withdraw typo --as otto").exits(0).says("Confirmed by 1 of 1");
}
