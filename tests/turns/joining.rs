//! A node that joins with the startup taint.

use crate::fleet::Fleet;
use crate::harness::eventually;
use crate::node::{STARTUP_TAINT, WORK_DIR, await_installed, await_log};

pub fn the_taint_stays_until_the_kubelet_comes_through(fleet: &Fleet) {
    let node = fleet.node("d");
    node.join(STARTUP_TAINT);
    node.set("bypassed");
    node.start_installer();
    let exit_code = node.path(WORK_DIR).join("job.exit");
    eventually("the install has ended", || {
        node.has("installed") && exit_code.metadata().is_ok_and(|it| it.len() > 0)
    });
    assert_eq!(node.taints(), ["other", STARTUP_TAINT]);
    assert_eq!(fleet.cluster.turn_holder(), "d");

    node.stop_installer("TERM");
    std::fs::remove_dir_all(node.path(WORK_DIR)).unwrap();
    node.start_installer();
    await_log(&[node], "does not come through");
    assert_eq!(node.taints(), ["other", STARTUP_TAINT]);

    node.clear("bypassed");
    await_installed(&[node]);
    assert_eq!(node.taints(), ["other"]);
    node.stop_installer("TERM");
}

pub fn a_new_node_does_not_queue(fleet: &Fleet) {
    let node = fleet.node("e");
    fleet.cluster.give_turn_to("a");
    node.join(STARTUP_TAINT);
    node.start_installer();
    await_installed(&[node]);
    assert_eq!(fleet.cluster.turn_holder(), "a");
    fleet.cluster.give_turn_to("");
    node.stop_installer("TERM");
}
