//! What root on a node can do and see, with no help from the chart.

use serde_json::Value;

use super::cluster::{Cluster, NODE_SCRIPT};
use super::ran::{Ran, run};

/// The installer's own copy, which a broken package leaves alone.
pub const KEPT_PROGRAM: &str = "/opt/pullproof/bin/pullproof";

impl Cluster {
    pub fn on(&self, node: &str, shell_line: &str) -> Ran {
        run(self.script(NODE_SCRIPT).args(["--name", node, "run", "bash", "-c", shell_line]))
    }

    pub fn copy_to(&self, node: &str, file: &str, path: &str) {
        run(self.script(NODE_SCRIPT).args(["--name", node, "copy", file, path])).exits(0);
    }

    pub fn reboot(&self, node: &str) {
        run(self.script(NODE_SCRIPT).args(["--name", node, "reboot"])).exits(0);
    }

    pub fn protection(&self, node: &str) -> String {
        self.status(node)["protection"]["state"].as_str().unwrap_or_default().into()
    }

    pub fn kubelet_comes_through(&self, node: &str) -> bool {
        self.status(node)["daemon"]["kubelet"]["comesThrough"] == true
    }

    pub fn status(&self, node: &str) -> Value {
        self.on(node, &format!("{KEPT_PROGRAM} status -o json")).json()
    }

    pub fn metrics(&self, node: &str) -> String {
        let number = node.trim_start_matches("node-");
        self.inside(&format!("curl -s --max-time 5 http://10.77.{number}.2:9478/metrics")).stdout
    }

    #[track_caller]
    pub fn assert_stock(&self, nodes: &[&str]) {
        for node in nodes {
            let files = "find /etc /opt /usr/local /var/lib/pullproof-fleet -path '*pullproof*'";
            let kubelet = "/proc/$(systemctl show --value -p MainPID kubelet)/cmdline";
            let traces = self.on(node, &format!("{files}; grep -a pullproof {kubelet}"));
            assert_eq!(traces.stdout, "", "{node}");
            assert!(!self.on(node, "systemctl is-active pullproof pullproof.socket").succeeded());
            let object = self.get(&format!("node {node}"));
            let marks = format!("{} {}", object["spec"], object["status"]["conditions"]);
            assert!(!marks.contains("pullproof"), "{marks}");
        }
    }
}
