//! What stops a rollout, and what gets it going again.

use std::fs;

use serde_json::json;

use crate::fleet::Fleet;
use crate::harness::eventually;
use crate::node::{Node, WORK_DIR, await_installed, await_log};
use crate::queueing::stall_at;

pub fn a_mistake_in_the_values_changes_no_node(fleet: &Fleet) {
    fleet.set_config("mdoe: enforce");
    await_log(&fleet.nodes(), "did you mean \"mode\"");
    eventually("a node is not ready", || !fleet.node("a").has("ready"));
    fleet.set_values("gone", "mode: audit");
    await_log(&fleet.nodes(), "must be present or absent");
    assert_eq!(fleet.starts(), [""; 0]);
}

pub fn one_failure_stops_the_rest_until_an_operator_resumes(fleet: &Fleet) {
    let (first, [other, _]) = fail_once_at(fleet, "mode: enforce");
    first.clear_log();
    first.start_installer();
    await_log(&[first], "the rollout is stopped");
    assert_eq!(fleet.starts(), [first.name]);
    assert!(!first.has("ready"));

    let log = other.log();
    let advice = log.lines().find_map(|line| line.split_once("kubectl ")).unwrap().1;
    fleet.cluster.kubectl(advice).exits(0);
    await_installed(&fleet.nodes());
    fleet.assert_one_at_a_time();
    let lease = fleet.cluster.get("lease pullproof -n kube-system").to_string();
    assert!(!lease.contains("pullproof/failure"), "{lease}");
}

pub fn new_values_are_tried_first_on_the_node_that_failed(fleet: &Fleet) {
    let (first, _) = fail_once_at(fleet, "recheckPeriod: 1h");
    fleet.set_config("recheckPeriod: 2h");
    await_installed(&fleet.nodes());
    assert_eq!(fleet.starts()[1], first.name);
    fleet.assert_one_at_a_time();
}

pub fn a_node_that_still_has_the_failed_values_waits(fleet: &Fleet) {
    let (first, [behind, other]) = fail_once_at(fleet, "recheckPeriod: 90m");
    let failed_values = fs::read_link(fleet.cluster.file("values/current")).unwrap();
    behind.start_installer_with(failed_values.to_str().unwrap(), "1");
    fleet.set_config("recheckPeriod: 100m");
    await_installed(&[first, other]);
    await_log(&[behind], "have just failed");
    assert_eq!(fleet.starts(), [first.name, first.name, other.name]);
    behind.start_installer();
    await_installed(&[behind]);
}

pub fn a_node_that_dies_in_its_turn_stops_the_rest(fleet: &Fleet) {
    let (first, rest) = stall_at(fleet, "recheckPeriod: 4h");
    first.stop_installer("KILL");
    first.kill_job();
    fleet.clear_on_all("slow");
    fleet.cluster.patch_lease(json!({"acquireTime": "2020-01-01T00:00:00.000000Z"}));
    await_log(&rest, &format!("node {} has not finished its turn", first.name));
    first.start_installer();
    await_log(&fleet.nodes(), "was interrupted");
    assert_eq!(fleet.starts(), [first.name]);
    fleet.cluster.give_turn_to("");
    await_installed(&fleet.nodes());
}

pub fn a_daemon_that_goes_down_after_its_turn_stops_the_rest(fleet: &Fleet) {
    let [first, rest @ ..] = fleet.nodes();
    rest.iter().for_each(|node| node.stop_installer("TERM"));
    fleet.set_config("recheckPeriod: 270m");
    await_installed(&[first]);
    first.set("crashing");
    eventually("it takes the turn back", || fleet.cluster.turn_holder() == "a");
    rest.iter().for_each(Node::start_installer);
    await_log(&fleet.nodes(), "node a failed: its daemon went down soon after the change");
    assert_eq!(fleet.starts(), ["a"]);
    first.clear("crashing");
    fleet.set_config("recheckPeriod: 280m");
    await_installed(&fleet.nodes());
}

pub fn a_node_that_cannot_be_installed_holds_nobody_up(fleet: &Fleet) {
    let [odd, rest @ ..] = fleet.nodes();
    fs::create_dir(odd.path("etc")).unwrap();
    fs::write(odd.path("etc/os-release"), "ID=cos\n").unwrap();
    await_log(&[odd], "Container-Optimized OS is not supported");
    odd.clear("etc/os-release");
    odd.set("unknown");
    fleet.set_config("recheckPeriod: 5h");
    await_log(&[odd], "layout is unknown");
    await_installed(&rest);
    assert!(!odd.has("ready"));
    odd.clear("unknown");
    await_installed(&[odd]);
}

pub fn absent_uninstalls_even_when_the_rollout_is_stopped(fleet: &Fleet) {
    fail_once_at(fleet, "recheckPeriod: 6h");
    fleet.set_values("absent", "mdoe: enforce");
    await_log(&fleet.nodes(), "not installed");
    fleet.assert_one_at_a_time();
    for node in fleet.nodes() {
        assert!(!node.has("installed") && !node.has(WORK_DIR), "{}", node.name);
    }
}

/// Returns the node that has failed, and the others. A further try would succeed.
fn fail_once_at<'a>(fleet: &'a Fleet, config: &str) -> (Node<'a>, [Node<'a>; 2]) {
    fleet.set_on_all("broken");
    fleet.set_config(config);
    let (first, rest) = fleet.await_first_turn();
    let cause = "`pullproof install` exited with 1: the kubelet did not come back";
    await_log(&fleet.nodes(), &format!("since node {} failed: {cause}", first.name));
    assert_eq!(fleet.starts(), [first.name]);
    fleet.clear_on_all("broken");
    (first, rest)
}
