//! The chart and the plugin, where one node shows all there is to see.

mod access;
mod installer;
mod plugin;

use crate::harness::{Cluster, PRIVATE_IMAGE, steps};
use crate::node::NODE;

/// Short enough to run for every change.
#[test]
fn an_install_protects_the_node_and_an_uninstall_puts_it_back() {
    let cluster = Cluster::ready_for_chart(1, "helm");
    let files = cluster.node_files();
    cluster.add_namespace("default");
    cluster.add_login("default");
    let owner = cluster.pod("owner").create_with_login(PRIVATE_IMAGE).assert_runs();

    cluster.install("--wait --set config.mode=enforce").exits(0);
    cluster.plugin("status --wait").exits(0).says("Protected: 1 of 1");
    cluster.assert_theft_fails("thief", PRIVATE_IMAGE);
    cluster.pod("second-owner").create_with_login(PRIVATE_IMAGE).assert_runs();

    cluster.helm("uninstall pullproof --wait").exits(0);
    cluster.assert_stock(&[NODE]);
    cluster.assert_node_files_are(&files);
    cluster.pod("late-thief").create(PRIVATE_IMAGE).assert_runs();
    owner.assert_never_restarted();
}

#[test]
fn from_the_first_scan_to_removal() {
    let cluster = Cluster::ready_for_chart(1, "helm");
    steps!(&cluster;
        plugin::scan_finds_the_borrower_before_anything_is_installed,
        installer::an_install_ends_though_its_pod_is_deleted_midway,
        installer::the_audit_log_and_metrics_can_be_read,
        access::a_reader_sees_the_status_and_the_report,
        installer::changed_values_restart_nothing,
        plugin::a_refusal_is_explained_and_followed,
        access::readers_change_nothing,
        access::tenants_reach_nothing,
        access::an_operator_withdraws_a_malformed_order,
        plugin::a_leaked_password_ends_with_its_copy,
        plugin::the_switch_lets_a_thief_start_and_outlasts_an_upgrade,
        installer::deleting_the_pod_changes_nothing,
        installer::a_kubelet_that_has_lost_our_flags_is_repaired_and_its_pulls_are_not_exempt,
        installer::an_upgrade_leaves_the_turn_with_its_holder,
    );
    cluster.pod("owner/app").assert_never_restarted();
}
