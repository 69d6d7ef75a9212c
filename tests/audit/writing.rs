//! What the daemon writes, and that no trouble with the log reaches the kubelet.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use rustix::process::Signal;
use serde_json::Value;

use super::log::{APP, Follower};
use crate::support::{Content, Flavour, Node, Pod, eventually};

/// Not yet started, with a preloaded image: each pod gives one line.
pub fn node() -> Node {
    let node = Node::new(Flavour::Containerd, 34);
    node.runtime.side_load(APP, &Content::new("app"));
    node
}

pub async fn start_pods(node: &Node, names: impl IntoIterator<Item = u32>) {
    for name in names {
        node.kubelet.start(&Pod::new(&name.to_string(), APP)).await.unwrap();
    }
}

#[tokio::test]
async fn tail_follows_the_daemon_across_its_rotations_and_restarts() {
    let mut node = node();
    node.daemon.config("auditLogMaxSize: 2Ki\nauditLogMaxFiles: 50\n").start().await;
    let mut follower = Follower::start(&node.daemon.audit_log(), "-n 1000 --outcome allowed");
    start_pods(&node, 0..40).await;
    node.daemon.restart().await;
    node.kubelet.restart().await;
    start_pods(&node, 40..60).await;
    follower.expect(0..60).await;
    assert!(node.daemon.audit_log().with_added_extension("10").exists());
    assert_eq!(follower.stderr().await, "");
}

#[tokio::test]
async fn the_log_can_go_to_standard_output() {
    let mut node = node();
    node.daemon.set("--audit-log", "stdout").start().await;
    start_pods(&node, [7]).await;
    node.daemon.stop().await;
    let output = node.daemon.stderr();
    let mut lines = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert!(lines.any(|line| line["pod"]["name"] == "7"), "{output}");
    assert!(!node.daemon.folder().join("stdout").exists());
}

#[tokio::test]
async fn pods_start_on_a_full_disk_and_the_gap_is_written_later() {
    let mut node = node();
    symlink("/dev/full", node.daemon.audit_log()).unwrap();
    node.daemon.start().await;
    start_pods(&node, 0..5).await;
    eventually(|| node.daemon.stderr().contains("No space left")).await;
    fs::remove_file(node.daemon.audit_log()).unwrap();
    node.daemon.stop().await;
    let lines = node.daemon.audit();
    assert_eq!(lines[0]["reason"], "lines-dropped");
    let (pods, arrival, start_and_stop) = (5, 1, 2);
    let total = lines[0]["count"].as_u64().unwrap() + lines[1..].len() as u64;
    assert_eq!(total, pods + arrival + start_and_stop);
}

#[tokio::test]
async fn a_reader_that_is_stuck_stops_neither_pods_nor_shutdown() {
    let mut node = node();
    let path = node.daemon.audit_log();
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, 0o600.into()).unwrap();
    let _unread = File::options().read(true).write(true).open(&path).unwrap();
    node.daemon.start().await;
    start_pods(&node, 0..250).await;
    node.daemon.stop().await;
    assert!(node.daemon.stderr().contains("the audit log is stuck"));
}

#[tokio::test]
async fn a_folder_for_a_log_is_refused_at_start() {
    let mut node = node();
    fs::create_dir(node.daemon.audit_log()).unwrap();
    let exit = node.daemon.try_start().await.unwrap_err();
    assert!(
        exit.stderr.contains("audit.jsonl") && exit.stderr.contains("Is a directory"),
        "{exit:?}"
    );
}

#[tokio::test]
async fn a_reload_applies_the_new_settings() {
    let mut node = node();
    node.daemon.config("clusterName: east\n").start().await;
    let path = node.daemon.audit_log();
    fs::rename(&path, path.with_added_extension("1")).unwrap();
    node.daemon.config("clusterName: west\n").signal(Signal::HUP);
    eventually(|| path.exists()).await;
    start_pods(&node, [0]).await;
    assert_eq!(node.daemon.audit_line(|line| line["event"] == "create").await["cluster"], "west");
}

#[tokio::test]
async fn a_pod_in_a_retry_loop_does_not_flush_other_lines_out() {
    let mut node = node();
    node.daemon.config("auditLogMaxSize: 20Ki\nauditLogMaxFiles: 0\n").start().await;
    let private = node.registry.push("team/private:v1", &Content::new("private"));
    let owner =
        Pod::new("owner", &private.name).credentials(&node.registry.user("alice", "secret"));
    node.kubelet.start(&owner).await.unwrap();
    let thief = Pod::new("thief", &private.name);
    node.kubelet.run_sandbox(&thief).await.unwrap();
    for _ in 0..300 {
        node.kubelet.create(&thief, &private.name).await.unwrap_err();
    }
    node.daemon.stop().await;
    let lines = node.daemon.decisions();
    assert_eq!(lines[0]["pod"]["name"], "owner");
    let refusals = lines.iter().filter(|line| line["outcome"] == "refused");
    assert_eq!(refusals.map(|line| line["count"].as_u64().unwrap_or(1)).sum::<u64>(), 300);
}
