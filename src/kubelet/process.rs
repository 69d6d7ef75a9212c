//! What `/proc` says of a process that may be the kubelet.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::Version;

/// All that we keep of an environment, which may hold secrets.
const VARIABLES: [&str; 4] = ["HOME", "K3S_CONFIG_FILE", "K3S_DATA_DIR", "K3S_NODE_NAME"];

pub struct Process {
    pub pid: i32,
    pub program: Program,
    pub arguments: Vec<String>,
    /// `None` where we lack the privilege to look.
    pub binary: Option<PathBuf>,
    pub cwd: PathBuf,
    pub environment: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Kubelet,
    K3s,
}

impl Process {
    /// `None` for any other program.
    pub fn inspect(pid: i32) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let binary = fs::read_link(folder.join("exe")).ok();
        let (program, arguments) = recognise(&strings(&folder.join("cmdline")), binary.as_deref())?;
        let environment = strings(&folder.join("environ"));
        let environment = environment
            .iter()
            .filter_map(|entry| entry.split_once('='))
            .filter(|(name, _)| VARIABLES.contains(name))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        let cwd = fs::read_link(folder.join("cwd")).unwrap_or_else(|_| "/".into());
        Some(Self { pid, program, arguments, binary, cwd, environment })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.environment.iter().find(|(given, _)| given == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// Asks the binary that is running, which an upgrade may since have replaced on disk.
    pub async fn version(&self) -> Option<Version> {
        let (name, banner) = match self.program {
            Program::Kubelet => ("kubelet", "Kubernetes "),
            Program::K3s => ("k3s", "k3s version "),
        };
        let output = tokio::process::Command::new(format!("/proc/{}/exe", self.pid))
            .arg0(name)
            .arg("--version")
            .env_remove("NOTIFY_SOCKET")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output = String::from_utf8(output.await.ok()?.stdout).ok()?;
        output.strip_prefix(banner)?.split_whitespace().next()?.parse().ok()
    }
}

/// The program and its arguments.
fn recognise(command: &[String], binary: Option<&Path>) -> Option<(Program, Vec<String>)> {
    let (first, arguments) = command.split_first()?;
    let is_kubelet = |path: &Path| path.file_name().is_some_and(|name| name == "kubelet");
    if is_kubelet(Path::new(first)) || binary.is_some_and(is_kubelet) {
        return Some((Program::Kubelet, arguments.to_vec()));
    }
    // k3s overwrites its command line with one string, such as "/usr/local/bin/k3s server".
    let mut words = first.split_whitespace().chain(arguments.iter().map(String::as_str));
    let runs_a_node = match Path::new(words.next()?).file_name()?.to_str()? {
        "k3s" => matches!(words.find(|word| !word.starts_with('-')), Some("server" | "agent")),
        name => matches!(name, "k3s-server" | "k3s-agent"),
    };
    runs_a_node.then(|| (Program::K3s, arguments.to_vec()))
}

fn strings(path: &Path) -> Vec<String> {
    let bytes = zeroize::Zeroizing::new(fs::read(path).unwrap_or_default());
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kubelet_or_a_k3s_node_is_taken_for_one() {
        for (command, binary, expected) in [
            ("/usr/bin/kubelet\0--v=2", "/usr/bin/kubelet (deleted)", Some(Program::Kubelet)),
            ("node-agent", "/opt/1.34/kubelet", Some(Program::Kubelet)),
            ("/usr/local/bin/k3s server\0\0\0", "/data/bin/k3s", Some(Program::K3s)),
            ("k3s\0--debug\0agent", "/data/bin/k3s", Some(Program::K3s)),
            ("k3s-agent", "/data/bin/k3s", Some(Program::K3s)),
            ("k3s\0crictl\0logs\0server", "/data/bin/k3s", None),
            ("crictl\0ps", "/data/bin/k3s", None),
            ("/bin/kubelet-exporter", "/bin/kubelet-exporter", None),
            ("crictl\0inspect\0kubelet", "/usr/bin/crictl", None),
            ("", "/usr/bin/crictl", None),
        ] {
            let words: Vec<_> = command.split('\0').map(str::to_owned).collect();
            let found = recognise(&words, Some(Path::new(binary)));
            assert_eq!(found.map(|(program, _)| program), expected, "{command:?}");
        }
    }
}
