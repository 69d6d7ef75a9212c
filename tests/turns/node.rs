//! A folder that plays a node, and the real installer that runs on it.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::fleet::Fleet;
use crate::harness::eventually;

pub const STARTUP_TAINT: &str = "pullproof/not-ready";
/// Below the node's folder.
pub const WORK_DIR: &str = "var/lib/fleet";

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub fleet: &'a Fleet,
    pub name: &'static str,
}

impl Node<'_> {
    /// Beside `taint`, it has the taint `other`.
    pub fn join(&self, taint: &str) {
        self.fleet.lay_out(&format!("lay_out_node {}", self.name));
        let taints = ["other", taint].map(|key| json!({"key": key, "effect": "NoSchedule"}));
        let (metadata, spec) = (json!({"name": self.name}), json!({"taints": taints}));
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec});
        self.fleet.cluster.apply(node);
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.fleet.cluster.folder.join(self.name).join(file)
    }

    pub fn has(&self, file: &str) -> bool {
        self.path(file).exists()
    }

    /// One of the files that steer `stand-in`.
    pub fn set(&self, file: &str) {
        fs::write(self.path(file), "").unwrap();
    }

    pub fn clear(&self, file: &str) {
        fs::remove_file(self.path(file)).unwrap();
    }

    pub fn start_installer(&self) {
        self.start_installer_with("values", "1");
    }

    pub fn start_installer_with(&self, values: &str, max_unavailable: &str) {
        let (name, cluster) = (self.name, &self.fleet.cluster);
        let line = format!(
            "env --chdir {folder} KUBECONFIG=installer.conf {program} fleet agent --node {name} \
             --lease pullproof --values {values} --host-root {folder}/{name} --work-dir /{WORK_DIR} \
             --ready-file {name}/ready --startup-taint {STARTUP_TAINT} --max-unavailable {max_unavailable}",
            folder = cluster.folder.display(),
            program = env!("CARGO_BIN_EXE_pullproof"),
        );
        cluster.start_process(name, &line);
    }

    pub fn stop_installer(&self, signal: &str) {
        self.fleet.cluster.stop_process(self.name, signal);
    }

    /// The change that systemd would be running, apart from the installer's pod.
    pub fn kill_job(&self) {
        let group = fs::read_to_string(self.path("job.pid")).unwrap();
        self.fleet.cluster.inside(&format!("bash -c 'kill -KILL -- -{}'", group.trim())).exits(0);
    }

    pub fn log(&self) -> String {
        self.fleet.cluster.log_of(self.name)
    }

    pub fn clear_log(&self) {
        fs::write(self.fleet.cluster.file(&format!("log/{}.log", self.name)), "").unwrap();
    }

    pub fn taints(&self) -> Vec<String> {
        let keys = format!("get node {} -o jsonpath={{.spec.taints[*].key}}", self.name);
        self.fleet.cluster.kubectl(&keys).output().split(' ').map(Into::into).collect()
    }
}

/// Until each has the current values, and is ready.
#[track_caller]
pub fn await_installed(nodes: &[Node]) {
    for node in nodes {
        let config = fs::read(node.fleet.cluster.file("values/config.yaml")).unwrap();
        eventually(&format!("node {} is installed", node.name), || {
            fs::read(node.path("installed")).is_ok_and(|it| it == config) && node.has("ready")
        });
    }
}

#[track_caller]
pub fn await_log(nodes: &[Node], text: &str) {
    for node in nodes {
        eventually(&format!("node {} logs {text:?}", node.name), || node.log().contains(text));
    }
}
