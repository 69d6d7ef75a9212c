//! What systemd starts in place of a daemon that crashes or hangs.

use super::{GUARDED, USUAL_SETTINGS};
use crate::harness::{Cluster, eventually};
use crate::node::{PUBLIC_IMAGE, private_image};

pub fn in_audit_mode_a_relay_takes_over(cluster: &Cluster) {
    crash_thrice(cluster);
    cluster.sh("pullproof doctor").exits(3).says("FAIL daemon it kept crashing");
    cluster.sh("test -f /var/lib/pullproof/bypassed").exits(0);
    cluster.pod("relayed").create_with_login(&private_image("before")).assert_runs();
    cluster.sh("cat /var/log/pullproof/audit.log").says("as a plain relay");
    // The daemon is tried again by itself.
    cluster.await_kubelet();
}

pub fn the_watchdog_replaces_a_daemon_that_hangs(cluster: &Cluster) {
    signal_and_await_the_next(cluster, "STOP");
    cluster.await_kubelet();
}

pub fn in_enforce_mode_a_hold_takes_over(cluster: &Cluster) {
    let held = private_image("held");
    cluster.push(&held);
    let resident = cluster.pod("resident").create_with_login(GUARDED).assert_runs();
    crash_thrice(cluster);
    cluster.sh("pullproof status").exits(3).says("keeps crashing");
    let newcomers =
        [cluster.pod("held").create_with_login(&held), cluster.pod("held-thief").create(GUARDED)];
    for pod in newcomers {
        let why = pod.assert_does_not_start();
        assert!(why.contains("keeps crashing") && why.contains("CreateContainerError"), "{why}");
        pod.delete();
    }
    cluster.pod("kube-system/exempt").create(PUBLIC_IMAGE).assert_runs();
    let id = resident.container()["containerID"].as_str().unwrap().replace("containerd://", "");
    cluster.sh(&format!("ctr --namespace k8s.io tasks kill --signal KILL {id}")).exits(0);
    resident.assert_restarts_once();
    resident.delete();

    cluster.sh("pullproof mode off --for 1h").exits(0);
    cluster.pod("urgent").create_with_login(GUARDED).assert_runs();
    cluster.sh("pullproof mode reset && systemctl restart pullproof").exits(0);
    cluster.await_kubelet();
    cluster.assert_theft_fails("thief-of-held", &held);
}

pub fn told_to_block_nothing_takes_over(cluster: &Cluster) {
    cluster
        .sh(&format!("echo 'onFailure: block' | cat {USUAL_SETTINGS} - >/root/block.yaml"))
        .exits(0);
    cluster.run_installer("--config-from /root/block.yaml");
    crash_thrice(cluster);
    cluster.await_kubelet();
    cluster.run_installer(&format!("--config-from {USUAL_SETTINGS}"));
    cluster.sh("systemctl restart pullproof").exits(0);
}

fn crash_thrice(cluster: &Cluster) {
    for _ in 0..3 {
        signal_and_await_the_next(cluster, "KILL");
    }
}

fn signal_and_await_the_next(cluster: &Cluster, signal: &str) {
    let signalled = format!("MainPID={}", cluster.pid_of("pullproof"));
    cluster.sh(&format!("systemctl kill --kill-who main --signal {signal} pullproof")).exits(0);
    eventually("the service runs anew", || {
        let unit = cluster.sh("systemctl show --property MainPID,ActiveState pullproof");
        unit.has("ActiveState=active") && unit.stdout.lines().all(|line| line != signalled)
    });
}
