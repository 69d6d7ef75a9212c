//! A node's files in a temporary folder, and the real binary run on them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

pub const CONFIG: &str = "/etc/pullproof/config.yaml";
pub const RECORD: &str = "/opt/pullproof/install.json";
pub const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/zz-pullproof.conf";
pub const FLAGS: &str = "--container-runtime-endpoint=unix:///run/pullproof/pullproof.sock \
                         --image-service-endpoint=unix:///run/pullproof/pullproof.sock";

pub struct Tree {
    /// Holds the root, and what must stay outside it.
    folder: TempDir,
}

/// Every path, with its mode and content.
pub type Snapshot = BTreeMap<PathBuf, String>;

impl Tree {
    pub fn new() -> Self {
        let tree = Self { folder: TempDir::new().unwrap() };
        fs::create_dir(tree.path("/")).unwrap();
        // Stands in for our own program, which is slow to copy.
        fs::write(tree.outside("program"), "\x7fELF one").unwrap();
        tree
    }

    pub fn with(self, path: &str, text: &str) -> Self {
        self.write(path, text);
        self
    }

    pub fn with_link(self, path: &str, target: impl AsRef<Path>) -> Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        symlink(target, self.path(path)).unwrap();
        self
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn append(&self, path: &str, text: &str) {
        self.write(path, &(self.read(path) + text));
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).expect(path)
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.outside("root").join(path.trim_start_matches('/'))
    }

    pub fn outside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns its standard output.
    #[track_caller]
    pub fn install(&self, arguments: &[&str]) -> String {
        succeeded(self.try_install(arguments))
    }

    pub fn try_install(&self, arguments: &[&str]) -> Output {
        self.run(&[&["install", "--binary", "program"], arguments].concat())
    }

    #[track_caller]
    pub fn uninstall(&self) -> String {
        succeeded(self.run(&["uninstall"]))
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.run_program(env!("CARGO_BIN_EXE_pullproof").as_ref(), arguments)
    }

    /// With an empty PATH, so that it could not find systemctl.
    pub fn run_program(&self, program: &Path, arguments: &[&str]) -> Output {
        let mut command = Command::new(program);
        command.args(arguments).arg("--root").arg(self.path("/"));
        command.current_dir(&self.folder).env_clear().env("PATH", "").output().unwrap()
    }

    /// The command fails with this in its error, and leaves every file as it was.
    #[track_caller]
    pub fn assert_refuses(&self, command: impl FnOnce(&Self) -> Output, expected: &str) {
        let before = self.snapshot();
        let output = command(self);
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_contains(&String::from_utf8_lossy(&output.stderr), expected);
        assert_eq!(self.snapshot(), before);
    }

    pub fn snapshot(&self) -> Snapshot {
        let (mut snapshot, mut pending) = (Snapshot::new(), vec![self.path("/")]);
        while let Some(path) = pending.pop() {
            let found = path.symlink_metadata().unwrap();
            let content = if found.is_symlink() {
                path.read_link().unwrap().display().to_string()
            } else if found.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                String::new()
            } else {
                fs::read_to_string(&path).unwrap()
            };
            snapshot.insert(path, format!("{:o} {content}", found.permissions().mode()));
        }
        snapshot
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
