//! The .deb and `pullproof install`, from the first install to removal, while pods run.
//!
//! `PACKAGE` names the .deb, and `NEWER_PACKAGE` the one to upgrade to. Either is otherwise packed
//! from `STATIC_BINARY`.

mod bypasses;
mod bystanders;
mod crashing;
mod debs;
mod installing;
mod removing;
mod upgrading;

use crate::harness::{Cluster, Ran, patience, steps};

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/zz-pullproof.conf";
/// The private image that is pulled once the node enforces.
const GUARDED: &str = "10.77.0.1:5000/guarded:1";
/// The settings of an enforcing node, for the steps that try others.
const USUAL_SETTINGS: &str = "/root/usual.yaml";

#[test]
fn from_install_to_removal() {
    let cluster = Cluster::with_nodes(1);
    steps!(&cluster;
        debs::copy_to_the_node,
        bystanders::start,
        installing::the_package_changes_no_kubelet,
        installing::a_node_that_cannot_run_programs_from_opt_is_refused,
        installing::a_kubelet_that_does_not_come_through_is_rolled_back,
        installing::an_install_that_is_told_to_stop_is_rolled_back,
        installing::an_install_that_is_killed_is_finished_by_the_next,
        installing::a_second_install_changes_nothing,
        crashing::in_audit_mode_a_relay_takes_over,
        installing::enforcing_needs_no_restart_and_stops_the_theft,
        crashing::the_watchdog_replaces_a_daemon_that_hangs,
        crashing::in_enforce_mode_a_hold_takes_over,
        crashing::told_to_block_nothing_takes_over,
        upgrading::pods_start_throughout_a_restart_and_an_upgrade,
        upgrading::a_program_that_exits_at_once_gives_way_to_the_last_good_one,
        upgrading::settings_that_do_not_come_up_give_way_to_the_last_good_ones,
        bypasses::a_rewrite_by_kubeadm_leaves_us_in_the_path,
        bypasses::doctor_sees_an_endpoint_that_goes_past_us_and_its_pulls_are_not_exempt,
        bypasses::an_image_service_of_the_kubelets_own_stays_in_the_path,
        removing::uninstall_works_with_the_daemon_dead,
        removing::a_pull_made_while_uninstalled_is_not_exempt,
        bystanders::no_container_has_restarted_and_the_node_has_stayed_ready,
        bypasses::the_guard_is_back_after_a_reboot,
        removing::removing_the_package_points_the_kubelet_back,
    );
}

impl Cluster {
    #[track_caller]
    fn run_installer(&self, flags: &str) -> Ran {
        self.sh(&format!("pullproof install --timeout {}s {flags}", 30 * patience())).exits(0)
    }

    fn rewrite_with_kubeadm(&self) {
        let phase = "upgrade node phase kubelet-config --kubeconfig /etc/kubernetes/admin.conf";
        self.sh(&format!("kubeadm {phase}")).exits(0);
    }

    fn note_stock_files(&self) {
        // From here on, kubeadm's rewrite gives the same bytes each time.
        self.rewrite_with_kubeadm();
        std::fs::write(self.file("stock-files"), self.node_files()).unwrap();
    }

    #[track_caller]
    fn assert_stock_files(&self) {
        self.assert_node_files_are(&std::fs::read_to_string(self.file("stock-files")).unwrap());
    }
}
