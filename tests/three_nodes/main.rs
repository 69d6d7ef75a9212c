//! The chart and the plugin from install to removal, on three nodes that each have their own
//! systemd, containerd and kubelet. A Deployment keeps rolling throughout.

mod faults;
#[path = "../harness/mod.rs"]
mod harness;
mod operating;
#[allow(dead_code)]
#[path = "../docs/page.rs"]
mod page;
mod readme;
mod removing;
mod workload;

use harness::{Cluster, steps};
use workload::Workload;

const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

#[test]
fn with_helm_3() {
    from_install_to_removal("helm3");
}

#[test]
fn with_helm_4() {
    from_install_to_removal("helm");
}

fn from_install_to_removal(helm: &str) {
    let cluster = Cluster::ready_for_chart(NODES.len(), helm);
    let workload = Workload::start(&cluster);
    steps!(&cluster;
        operating::an_install_returns_when_every_node_is_done,
        operating::test_fails_in_audit_mode,
        operating::an_upgrade_returns_when_every_node_enforces,
        operating::test_passes_and_leaves_nothing,
        operating::status_lists_what_weakens_a_node,
        operating::an_installer_may_only_taint_its_own_node,
        faults::a_taken_metrics_port_stops_nothing,
        faults::a_held_node_is_marked_explained_and_comes_back,
        faults::a_failed_upgrade_is_named_with_its_cause,
        removing::absent_leaves_every_node_stock,
        removing::without_hooks_the_nodes_stay_as_they_are,
        removing::an_uninstall_names_the_nodes_that_are_left_and_then_purges,
        readme::its_commands_work,
    );
    workload.assert_unharmed();
}
