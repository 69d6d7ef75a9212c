//! What `/proc` says of the kubelet or the runtime.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tokio::net::UnixStream;
use zeroize::Zeroizing;

/// All that we keep of an environment, which may hold secrets, beside CRI-O's `CONTAINER*` settings.
const VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "HOME"];
const K3S_VARIABLES: [&str; 3] = ["K3S_CONFIG_FILE", "K3S_DATA_DIR", "K3S_NODE_NAME"];

#[derive(Default)]
pub struct Process {
    /// With the program's name first.
    pub command: Vec<String>,
    /// `None` where we lack the privilege to look.
    pub binary: Option<PathBuf>,
    pub cwd: PathBuf,
    pub environment: Environment,
}

/// It cannot be printed: a proxy's URL may hold a password.
#[derive(Default)]
pub struct Environment(BTreeMap<String, String>);

pub async fn listening_on(socket: &Path) -> Option<i32> {
    UnixStream::connect(socket).await.ok()?.peer_cred().ok()?.pid()
}

impl Process {
    pub fn inspect(pid: i32) -> Self {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let read = |name| {
            let bytes = Zeroizing::new(fs::read(folder.join(name)).unwrap_or_default());
            Zeroizing::new(String::from_utf8_lossy(&bytes).into_owned())
        };
        Self {
            command: read("cmdline").split_terminator('\0').map(str::to_owned).collect(),
            binary: fs::read_link(folder.join("exe")).ok(),
            cwd: fs::read_link(folder.join("cwd")).unwrap_or_else(|_| "/".into()),
            environment: Environment::parse(&read("environ")),
        }
    }

    /// The last value of a flag with one of these names, after one dash or two.
    pub fn flag(&self, names: &[&str]) -> Option<&str> {
        self.command.iter().enumerate().rev().find_map(|(at, argument)| {
            let flag = argument.strip_prefix('-')?.trim_start_matches('-');
            let next = self.command.get(at + 1).map_or("", String::as_str);
            let (name, value) = flag.split_once('=').unwrap_or((flag, next));
            names.contains(&name).then_some(value)
        })
    }

    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.cwd.join(path)
    }
}

impl Environment {
    /// From `NAME=value` entries that end in NUL.
    pub fn parse(entries: &str) -> Self {
        let is_kept = |name: &str| {
            name.starts_with("CONTAINER")
                || K3S_VARIABLES.contains(&name)
                || VARIABLES.iter().any(|v| v.eq_ignore_ascii_case(name))
        };
        let variables = entries.split('\0').filter_map(|entry| entry.split_once('='));
        let kept = variables.filter(|(name, value)| is_kept(name) && !value.is_empty());
        Self(kept.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// A proxy that the operator gave to pullproof itself replaces the runtime's.
    pub fn with_own_proxy(mut self) -> Self {
        let own = |name: &str| {
            let value = env::var(name).or_else(|_| env::var(name.to_ascii_lowercase()));
            value.ok().filter(|value| !value.is_empty())
        };
        for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
            if let Some(proxy) = own(name).or_else(|| own("ALL_PROXY")) {
                self.0.insert(name.to_owned(), proxy);
                self.0.insert("NO_PROXY".to_owned(), own("NO_PROXY").unwrap_or_default());
            }
        }
        self
    }

    /// The variable, or else its lower-case twin.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).or_else(|| self.0.get(&name.to_ascii_lowercase())).map(String::as_str)
    }
}
