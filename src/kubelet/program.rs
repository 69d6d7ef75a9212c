//! The programs that are or hold a kubelet.

use std::path::Path;
use std::process::Stdio;

use super::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Kubelet,
    K3s,
}

impl Program {
    /// `None` for any other program.
    pub fn recognise(command: &[String], binary: Option<&Path>) -> Option<Self> {
        let (first, arguments) = command.split_first()?;
        let is_kubelet = |path: &Path| path.file_name().is_some_and(|name| name == "kubelet");
        if is_kubelet(Path::new(first)) || binary.is_some_and(is_kubelet) {
            return Some(Self::Kubelet);
        }
        // k3s overwrites its command line with one string, such as "/usr/local/bin/k3s server".
        let mut words = first.split_whitespace().chain(arguments.iter().map(String::as_str));
        let runs_a_node = match Path::new(words.next()?).file_name()?.to_str()? {
            "k3s" => matches!(words.find(|word| !word.starts_with('-')), Some("server" | "agent")),
            name => matches!(name, "k3s-server" | "k3s-agent"),
        };
        runs_a_node.then_some(Self::K3s)
    }

    /// Asks the binary that is running, which an upgrade may since have replaced on disk.
    pub async fn version(self, pid: i32) -> Option<Version> {
        let (name, banner) = match self {
            Self::Kubelet => ("kubelet", "Kubernetes "),
            Self::K3s => ("k3s", "k3s version "),
        };
        let output = tokio::process::Command::new(format!("/proc/{pid}/exe"))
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
            let found = Program::recognise(&words, Some(Path::new(binary)));
            assert_eq!(found, expected, "{command:?}");
        }
    }
}
