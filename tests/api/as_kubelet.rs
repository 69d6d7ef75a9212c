//! A test process that the daemon takes for the kubelet.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::site::Site;
use crate::support::Flavour;

const KUBELET_FLAGS: [&str; 4] = [
    "--kubeconfig=node.conf",
    "--root-dir=.",
    "--hostname-override=learnt",
    "--image-credential-provider-config=providers.json",
];

/// Runs the calling test again in a process that has a kubelet's command line and a folder of its
/// own. Only there does it return a site, whose daemon is not yet started.
pub fn as_kubelet(provider: serde_json::Value) -> Option<Site> {
    as_kubelet_with(&[], provider)
}

pub fn as_kubelet_with(more_flags: &[&str], provider: serde_json::Value) -> Option<Site> {
    if std::env::args().next().unwrap() != "kubelet" {
        let folder = TempDir::new().unwrap();
        let output = Command::new(std::env::current_exe().unwrap())
            .arg0("kubelet")
            .args(["--include-ignored", "--exact", std::thread::current().name().unwrap(), "--"])
            .args(KUBELET_FLAGS)
            .args(more_flags)
            .current_dir(&folder)
            .env("HOME", folder.path())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
        return None;
    }
    let mut site = Site::new(Flavour::Containerd, 34);
    site.api.write_kubeconfig("node.conf".as_ref());
    fs::write("providers.json", json!({ "providers": [provider] }).to_string()).unwrap();
    site.daemon.unset("--kubeconfig").unset("--node-name");
    Some(site)
}
