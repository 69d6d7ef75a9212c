//! Putting pullproof in, and installs that fail on the way.

use super::bystanders::PRELOADED;
use super::{DROP_IN, GUARDED, USUAL_SETTINGS, debs};
use crate::harness::{Cluster, Ran};
use crate::node::NODE;

pub fn the_package_changes_no_kubelet(cluster: &Cluster) {
    cluster.note_stock_files();
    let kubelet = cluster.pid_of("kubelet");
    debs::install(cluster, "first").exits(0);
    let plan = cluster.sh("pullproof install --dry-run").exits(0).says("restart kubelet.service");
    plan.says_in_one_line(&["+ExecStart=/usr/bin/kubelet", "--image-service-endpoint"]);
    assert_eq!(cluster.pid_of("kubelet"), kubelet);
    cluster.assert_stock_files();
}

pub fn a_node_that_cannot_run_programs_from_opt_is_refused(cluster: &Cluster) {
    cluster.sh("mount -t tmpfs -o noexec tmpfs /opt").exits(0);
    let refused = cluster.sh("pullproof install").exits(1);
    refused.says("/opt is mounted read-only or noexec. Nothing was changed");
    cluster.sh("umount /opt").exits(0);
    cluster.assert_stock_files();
}

pub fn a_kubelet_that_does_not_come_through_is_rolled_back(cluster: &Cluster) {
    let folder = "/run/systemd/system/kubelet.service.d";
    let hide = "[Service]\nInaccessiblePaths=-/run/pullproof";
    cluster.sh(&format!("mkdir -p {folder} && echo '{hide}' >{folder}/hide.conf")).exits(0);
    let failed = cluster.sh("pullproof install --timeout 5s").exits(1);
    failed.says("did not come through").says("was rolled back");
    cluster.assert_stock_files();
    cluster.sh("systemctl is-active pullproof.socket pullproof.service").exits(3);
    cluster.sh("systemctl is-active kubelet").exits(0);
    cluster.sh(&format!("rm -r {folder}")).exits(0);
}

pub fn an_install_that_is_told_to_stop_is_rolled_back(cluster: &Cluster) {
    interrupt_install(cluster, "TERM").exits(1).says("interrupted").says("was rolled back");
    cluster.assert_stock_files();
    cluster.sh("systemctl is-active kubelet").exits(0);
    // The next step is to meet a node that has never had pullproof.
    cluster.sh("rm -r /var/lib/pullproof").exits(0);
}

pub fn an_install_that_is_killed_is_finished_by_the_next(cluster: &Cluster) {
    interrupt_install(cluster, "KILL").exits(137);
    cluster.sh("pullproof doctor").exits(3).says("FAIL install a run was interrupted");
    let finished = cluster.run_installer("").says("The kubelet comes through");
    let finished = finished.says("The mode is audit").says("--mode enforce");
    let finished = finished.says_in_one_line(&["cached image", "exempt"]);
    assert!(!finished.has(" 0 cached") && cluster.kubelet_comes_through(NODE));
}

pub fn a_second_install_changes_nothing(cluster: &Cluster) {
    let (processes, files) = (cluster.kubelet_and_daemon(), cluster.node_files());
    assert_eq!(cluster.sh("pullproof install --dry-run").output(), "Nothing would change.");
    cluster.run_installer("");
    assert_eq!(cluster.kubelet_and_daemon(), processes);
    cluster.assert_node_files_are(&files);
}

pub fn enforcing_needs_no_restart_and_stops_the_theft(cluster: &Cluster) {
    let processes = cluster.kubelet_and_daemon();
    cluster.run_installer("--mode enforce");
    assert_eq!(cluster.kubelet_and_daemon(), processes);
    cluster.sh(&format!("cp /etc/pullproof/config.yaml {USUAL_SETTINGS}")).exits(0);
    cluster.push(GUARDED);
    cluster.pod("owner").create_with_login(GUARDED).assert_runs();
    cluster.assert_theft_fails("thief", GUARDED);

    // The API and the kubelet's version show that the unit's hardening leaves the daemon what it needs.
    let doctor = cluster.sh("pullproof doctor").exits(0).says("ok api the API server answers");
    doctor.says_in_one_line(&["WARN preloaded", PRELOADED]);
    cluster.sh("pullproof status").exits(0).says("version 1.");
}

/// As soon as it has changed the kubelet's files.
fn interrupt_install(cluster: &Cluster, signal: &str) -> Ran {
    cluster.sh(&format!(
        "pullproof install & until [[ -f {DROP_IN} || -z $(jobs -r) ]]; do sleep 0.05; done; \
         kill -{signal} $!; wait $!"
    ))
}
