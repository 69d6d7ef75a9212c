//! The chart's installer pod, with real systemd behind it.

use serde_json::{Value, json};

use crate::harness::{Cluster, PRIVATE_IMAGE, eventually};
use crate::node::{NODE, private_image};

const STARTUP_TAINT: &str = "pullproof/not-ready";
const TAKES_A_TURN: &str = "our turn";

pub fn an_install_ends_though_its_pod_is_deleted_midway(cluster: &Cluster) {
    cluster.kubectl(&format!("taint node {NODE} {STARTUP_TAINT}:NoSchedule")).exits(0);
    cluster.install(&format!("--set startupTaint={STARTUP_TAINT}")).exits(0);
    // With its shell stopped, the install goes on but cannot end before the pod does.
    let signal = |name| format!("systemctl kill --kill-who main --signal {name} pullproof-fleet");
    let stop = format!("test -e /var/lib/pullproof-fleet/job.log && {}", signal("STOP"));
    eventually("the install has begun", || cluster.sh(&stop).succeeded());
    assert_eq!(cluster.turn_holder(), NODE);
    delete_pod(cluster);
    cluster.sh(&signal("CONT")).exits(0);

    assert_next_pod_takes_no_turn(cluster);
    await_readiness(cluster, true);
    assert!(cluster.kubelet_comes_through(NODE));
    assert_eq!(cluster.status(NODE)["mode"]["current"], "audit");
    assert_eq!(cluster.get(&format!("node {NODE}"))["spec"]["taints"], Value::Null);
    assert_eq!(cluster.turn_holder(), "");
}

pub fn the_audit_log_and_metrics_can_be_read(cluster: &Cluster) {
    cluster.pod("thief/audited").create(PRIVATE_IMAGE).assert_runs();
    await_log(cluster, "audit", r#""outcome":"would-refuse""#);
    assert!(cluster.metrics(NODE).contains(r#"outcome="would-refuse""#));
}

pub fn changed_values_restart_nothing(cluster: &Cluster) {
    let before = cluster.kubelet_and_daemon();
    cluster.upgrade("--set config.mode=enforce").exits(0);
    cluster.plugin("status --wait").exits(0).says("Protected: 1 of 1");
    eventually("the turn is given back", || cluster.turn_holder().is_empty());
    assert_eq!(cluster.kubelet_and_daemon(), before);
}

pub fn deleting_the_pod_changes_nothing(cluster: &Cluster) {
    let before = cluster.kubelet_and_daemon();
    delete_pod(cluster);
    assert_next_pod_takes_no_turn(cluster);
    assert_eq!(cluster.kubelet_and_daemon(), before);
}

pub fn a_kubelet_that_has_lost_our_flags_is_repaired_and_its_pulls_are_not_exempt(
    cluster: &Cluster,
) {
    let missed = private_image("missed");
    cluster.push(&missed);
    await_readiness(cluster, true);
    cluster.sh("rm -r /etc/systemd/system/kubelet.service.d").exits(0);
    cluster.sh("systemctl daemon-reload && systemctl restart kubelet").exits(0);
    cluster.pod("owner/unguarded").create_with_login(&missed).assert_runs();
    await_readiness(cluster, false);
    await_log(cluster, "installer", TAKES_A_TURN);
    await_readiness(cluster, true);
    cluster.assert_theft_fails("thief/of-missed", &missed);
}

pub fn an_upgrade_leaves_the_turn_with_its_holder(cluster: &Cluster) {
    cluster.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "elsewhere"}}));
    cluster.give_turn_to("elsewhere");
    cluster.upgrade("--set state=absent").exits(0);
    await_log(cluster, "installer", "waiting for node elsewhere");
    assert!(cluster.kubelet_comes_through(NODE));

    cluster.kubectl("delete node elsewhere").exits(0);
    await_log(cluster, "installer", "not installed on this node");
    await_readiness(cluster, true);
    cluster.assert_stock(&[NODE]);
}

fn delete_pod(cluster: &Cluster) {
    let pod = "pod -n kube-system -l app.kubernetes.io/name=pullproof";
    cluster.kubectl(&format!("delete {pod} --grace-period 1 --timeout 5m")).exits(0);
}

fn assert_next_pod_takes_no_turn(cluster: &Cluster) {
    await_log(cluster, "installer", "the kubelet comes through it");
    let log = log(cluster, "installer");
    assert!(!log.is_empty() && !log.contains(TAKES_A_TURN), "{log}");
}

fn await_readiness(cluster: &Cluster, is_ready: bool) {
    let status = "-n kube-system rollout status daemonset pullproof --timeout 5s";
    eventually(&format!("the installer's readiness is {is_ready}"), || {
        cluster.kubectl(status).succeeded() == is_ready
    });
}

fn await_log(cluster: &Cluster, container: &str, text: &str) {
    eventually(&format!("{container} logs {text}"), || log(cluster, container).contains(text));
}

fn log(cluster: &Cluster, container: &str) -> String {
    cluster.kubectl(&format!("-n kube-system logs daemonset/pullproof -c {container}")).stdout
}
