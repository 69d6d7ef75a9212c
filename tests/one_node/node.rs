//! The one node, as root on it sees it.

use crate::harness::{CONTROL_PLANE, Cluster, KEPT_PROGRAM, Ran, eventually};

pub const NODE: &str = "node-1";
pub const PUBLIC_IMAGE: &str = "10.77.0.1:5001/web:1";

pub fn private_image(name: &str) -> String {
    format!("{CONTROL_PLANE}:5000/{name}:1")
}

impl Cluster {
    pub fn sh(&self, shell_line: &str) -> Ran {
        self.on(NODE, shell_line)
    }

    pub fn pid_of(&self, unit: &str) -> String {
        self.sh(&format!("systemctl show --value --property MainPID {unit}")).output()
    }

    pub fn kubelet_and_daemon(&self) -> [String; 2] {
        ["kubelet", "pullproof"].map(|unit| self.pid_of(unit))
    }

    /// The mode, owner and checksum of all that an install may touch.
    pub fn node_files(&self) -> String {
        let find = "find /etc/systemd /etc/default /etc/kubernetes/*.conf /etc/pull* /opt /usr/local \
                    /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env \
                    -printf '%p %m %u %l\\n' -type f -exec sha256sum {} +";
        self.sh(&format!("{find} | sort")).says("/var/lib/kubelet/config.yaml").output()
    }

    #[track_caller]
    pub fn assert_node_files_are(&self, before: &str) {
        let now = self.node_files();
        assert!(now == before, "{}", similar::TextDiff::from_lines(before, &now).unified_diff());
    }

    #[track_caller]
    pub fn await_kubelet(&self) {
        eventually("the kubelet comes through", || self.kubelet_comes_through(NODE));
    }

    #[track_caller]
    pub fn assert_theft_fails(&self, pod: &str, image: &str) {
        let thief = self.pod(pod).create(image);
        thief.assert_does_not_start();
        self.sh(&format!("{KEPT_PROGRAM} explain {image}")).exits(0).says("restricted");
        thief.delete();
    }
}
