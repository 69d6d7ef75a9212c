//! Who changes when, while every change succeeds.

use serde_json::json;

use crate::fleet::Fleet;
use crate::harness::eventually;
use crate::node::{Node, await_installed, await_log};

pub fn nodes_that_start_together_install_one_at_a_time(fleet: &Fleet) {
    fleet.set_on_all("slow");
    fleet.start_installers();
    let (first, rest) = fleet.await_first_turn();
    await_waiting(&rest, first);
    fleet.clear_on_all("slow");
    await_installed(&fleet.nodes());
    assert_eq!(fleet.starts().len(), 3);
    fleet.assert_one_at_a_time();
    assert_eq!(fleet.cluster.turn_holder(), "");
}

pub fn the_chart_shows_no_drift(Fleet { cluster }: &Fleet) {
    let order = json!({"data": {"an-order": "{}"}});
    cluster
        .kubectl(&format!("-n pullproof-access patch cm pullproof-orders -p '{order}'"))
        .exits(0);
    cluster.kubectl(&format!("diff -f {}", cluster.file("chart.yaml"))).exits(0);
    let ask = format!("--kubeconfig {} auth can-i create leases", cluster.file("installer.conf"));
    assert_eq!(cluster.kubectl(&ask).stdout.trim(), "no");
}

pub fn nodes_that_need_no_change_do_not_queue(fleet: &Fleet) {
    fleet.cluster.give_turn_to("elsewhere");
    fleet.clear_on_all("ready");
    fleet.start_installers();
    await_installed(&fleet.nodes());
    assert_eq!(fleet.starts(), [""; 0]);
    assert_eq!(fleet.cluster.turn_holder(), "elsewhere");
    fleet.cluster.give_turn_to("");
}

pub fn an_install_outlives_its_pod_and_keeps_the_turn(fleet: &Fleet) {
    let (first, rest) = stall_at(fleet, "recheckPeriod: 3h");
    first.stop_installer("KILL");
    first.start_installer();
    await_waiting(&rest, first);
    fleet.clear_on_all("slow");
    await_installed(&fleet.nodes());
    assert_eq!(fleet.starts().len(), 3);
    fleet.assert_one_at_a_time();
}

pub fn a_node_that_is_deleted_in_its_turn_holds_nobody_up(fleet: &Fleet) {
    let (first, rest) = stall_at(fleet, "recheckPeriod: 250m");
    first.set("stopping");
    first.kill_job();
    await_log(&[first], "is shutting down");
    first.stop_installer("KILL");
    fleet.clear_on_all("slow");
    std::fs::remove_dir_all(first.path("")).unwrap();
    fleet.cluster.kubectl(&format!("delete node {}", first.name)).exits(0);
    await_installed(&rest);
    assert_eq!(fleet.cluster.turn_holder(), "");

    first.join("another");
    first.start_installer();
    await_installed(&[first]);
}

pub fn after_the_first_node_several_go_at_once(fleet: &Fleet) {
    let status = json!({"status": {"desiredNumberScheduled": 3}});
    let patch = "-n kube-system patch daemonset pullproof --subresource status --type merge";
    fleet.cluster.kubectl(&format!("{patch} -p '{status}'")).exits(0);
    for node in fleet.nodes() {
        node.start_installer_with("values", "50%");
    }
    let (first, rest) = stall_at(fleet, "recheckPeriod: 260m");
    await_waiting(&rest, first);
    first.clear("slow");
    eventually("both others have begun", || fleet.starts().len() == 3);
    rest.iter().for_each(|node| node.clear("slow"));
    await_installed(&fleet.nodes());
    assert_eq!(fleet.overlaps(), [1, 0, 1, 2, 1, 0]);

    fleet.start_installers();
    await_installed(&fleet.nodes());
}

pub fn a_kubelet_that_has_lost_our_flags_is_repaired(fleet: &Fleet) {
    let node = fleet.node("b");
    node.set("rewritten");
    eventually("the node is not ready", || !node.has("ready"));
    assert_eq!(fleet.starts(), [""; 0], "a kubelet that merely restarts needs no repair");
    eventually("it is repaired", || !node.has("rewritten"));
    await_installed(&[node]);
    assert_eq!(fleet.starts(), ["b"]);
}

/// Returns the node whose change is under way, and the others.
pub fn stall_at<'a>(fleet: &'a Fleet, config: &str) -> (Node<'a>, [Node<'a>; 2]) {
    fleet.set_on_all("slow");
    fleet.set_config(config);
    fleet.await_first_turn()
}

fn await_waiting(nodes: &[Node], holder: Node) {
    await_log(nodes, &format!("waiting for node {}", holder.name));
}
