//! A throwaway cluster, and commands inside it.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::ran::{ROOT, Ran, run};

pub const CONTROL_PLANE: &str = "10.77.0.1";
pub const PRIVATE_IMAGE: &str = "10.77.0.1:5000/shop/web:1";
pub(super) const NODE_SCRIPT: &str = "tests/systemd/node";
const CLUSTER_SCRIPT: &str = "tests/cluster/cluster";

pub struct Cluster {
    pub folder: PathBuf,
    pub(super) helm: String,
    is_ours: bool,
}

pub fn static_binary() -> String {
    std::env::var("STATIC_BINARY").expect("STATIC_BINARY names no build; see packaging/binary")
}

impl Cluster {
    /// `node-1` and up, each with its own systemd, containerd and kubelet.
    pub fn with_nodes(count: usize) -> Self {
        Self::start(Command::new(NODE_SCRIPT).args(["up", &count.to_string()]))
    }

    /// No controller runs either.
    pub fn without_nodes() -> Self {
        Self::start(Command::new(CLUSTER_SCRIPT).arg("up"))
    }

    fn start(up: &mut Command) -> Self {
        let given = std::env::var("CLUSTER").ok();
        let is_ours = given.is_none();
        up.env("CLUSTER_OWNER", std::process::id().to_string());
        let folder = given.unwrap_or_else(|| run(up).output()).into();
        Self { folder, helm: "helm".into(), is_ours }
    }

    pub fn file(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    pub fn command(&self, line: &str) -> Command {
        self.verb(&format!("run {line}"))
    }

    pub fn inside(&self, line: &str) -> Ran {
        run(&mut self.command(line))
    }

    /// In the background, and in place of an earlier process of that name.
    pub fn start_process(&self, name: &str, line: &str) {
        run(&mut self.verb(&format!("start {name} {line}"))).exits(0);
    }

    pub fn stop_process(&self, name: &str, signal: &str) {
        run(&mut self.verb(&format!("stop {name} {signal}"))).exits(0);
    }

    pub fn log_of(&self, process: &str) -> String {
        std::fs::read_to_string(self.file(&format!("log/{process}.log"))).unwrap()
    }

    /// `image` is the name by which the nodes pull it.
    pub fn push(&self, image: &str) {
        run(self.verb("push").arg(image.replace(CONTROL_PLANE, "127.0.0.1"))).exits(0);
    }

    pub fn kubectl(&self, line: &str) -> Ran {
        self.inside(&format!("kubectl {line}"))
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} -o json")).exits(0).json()
    }

    #[track_caller]
    pub fn apply(&self, object: Value) {
        let file = NamedTempFile::new_in(&self.folder).unwrap();
        std::fs::write(&file, object.to_string()).unwrap();
        self.kubectl(&format!("apply -f {}", file.path().display())).exits(0);
    }

    pub(super) fn script(&self, path: &str) -> Command {
        let mut command = Command::new(path);
        command.env("CLUSTER", &self.folder).current_dir(ROOT);
        command
    }

    fn verb(&self, line: &str) -> Command {
        let mut command = self.script(CLUSTER_SCRIPT);
        command.args(shlex::split(line).unwrap());
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.is_ours {
            let keep_logs = std::thread::panicking().then_some("--keep-logs");
            self.verb("down").args(keep_logs).status().ok();
        }
    }
}
