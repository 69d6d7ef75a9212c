//! New programs and new settings, which never restart the kubelet or replace its socket.

use std::thread;

use super::{GUARDED, debs};
use crate::harness::{Cluster, KEPT_PROGRAM, eventually};

const SETTINGS: &str = "/etc/pullproof/config.yaml";
const UNUSABLE_LOG: &str = "auditLog: /dev/null/audit.log";
const MOST_PODS: usize = 30;

pub fn pods_start_throughout_a_restart_and_an_upgrade(cluster: &Cluster) {
    let before = kubelet_and_socket(cluster);
    let create = |number| cluster.pod(&format!("stream-{number}")).create_with_login(GUARDED);
    create(0).assert_runs();
    thread::scope(|scope| {
        let changes = scope.spawn(|| {
            cluster.sh("systemctl restart pullproof").exits(0);
            debs::install(cluster, "newer").exits(0).says("Starting pullproof.service");
        });
        let mut starting = create(1);
        for number in (2..MOST_PODS).take_while(|_| !changes.is_finished()) {
            // The next is already starting when this one runs.
            std::mem::replace(&mut starting, create(number)).assert_runs();
        }
        starting.assert_runs();
    });
    assert_daemon_is_the_packages(cluster);
    assert_eq!(kubelet_and_socket(cluster), before);

    // On a slow machine a drain can outlast the 5 s that the kubelet gives a new connection. It retries.
    let warnings = cluster.kubectl("get events --field-selector type=Warning").output();
    for warning in warnings.lines().filter(|line| line.contains("pod/stream-")) {
        assert!(warning.contains("error reading server preface"), "{warning}");
    }
}

pub fn a_program_that_exits_at_once_gives_way_to_the_last_good_one(cluster: &Cluster) {
    let (before, files) = (kubelet_and_socket(cluster), cluster.node_files());
    debs::install(cluster, "broken").exits(1);
    cluster.sh("systemctl restart pullproof").exits(0);
    let upgrade = format!("{KEPT_PROGRAM} install --upgrade-only --binary /usr/bin/pullproof");
    cluster.sh(&upgrade).exits(1).says("did not start").says("was rolled back");
    debs::install(cluster, "newer").exits(0);
    assert_daemon_is_the_packages(cluster);
    cluster.assert_node_files_are(&files);

    // As if the installer had been killed just after it put the program in place.
    let new = format!("{KEPT_PROGRAM}.new");
    cluster.sh(&format!("cp /usr/bin/false {new} && mv {new} {KEPT_PROGRAM}")).exits(0);
    restart_fails_and_the_last_good_takes_over(cluster);
    cluster.sh(&format!("readlink /proc/{}/exe", cluster.pid_of("pullproof"))).says("last-good");
    cluster.run_installer("");
    cluster.assert_node_files_are(&files);
    assert_eq!(kubelet_and_socket(cluster), before);
}

pub fn settings_that_do_not_come_up_give_way_to_the_last_good_ones(cluster: &Cluster) {
    let (kubelet, files) = (cluster.pid_of("kubelet"), cluster.node_files());
    cluster.sh(&format!("echo 'mode: enforce\n{UNUSABLE_LOG}' >/root/unusable.yaml")).exits(0);
    let failed = cluster.sh("pullproof install --config-from /root/unusable.yaml").exits(1);
    failed.says("cannot write the audit log").says("was rolled back");
    cluster.assert_node_files_are(&files);

    // This edit is the operator's own, so it stays in the file.
    cluster.sh(&format!("echo '{UNUSABLE_LOG}' >>{SETTINGS}")).exits(0);
    cluster.sh("pullproof install").exits(1).says("was rolled back");
    cluster.await_kubelet();
    cluster.sh(&format!("sed -i /auditLog/d {SETTINGS}")).exits(0);
    cluster.run_installer("");

    cluster.sh(&format!("echo 'polcy: AlwaysVerify' >>{SETTINGS}")).exits(0);
    restart_fails_and_the_last_good_takes_over(cluster);
    cluster.assert_theft_fails("thief-after-a-typo", GUARDED);
    cluster.sh(&format!("sed -i /polcy/d {SETTINGS}")).exits(0);
    cluster.run_installer("");
    cluster.assert_node_files_are(&files);
    assert_eq!(cluster.pid_of("kubelet"), kubelet);
}

fn restart_fails_and_the_last_good_takes_over(cluster: &Cluster) {
    cluster.sh("systemctl restart pullproof").exits(1);
    eventually("a daemon answers", || cluster.sh("pullproof status").succeeded());
}

fn assert_daemon_is_the_packages(cluster: &Cluster) {
    cluster
        .sh(&format!("cmp /usr/bin/pullproof /proc/{}/exe", cluster.pid_of("pullproof")))
        .exits(0);
}

fn kubelet_and_socket(cluster: &Cluster) -> [String; 2] {
    let socket = cluster.sh("stat --format '%i %z' /run/pullproof/pullproof.sock");
    [cluster.pid_of("kubelet"), socket.output()]
}
