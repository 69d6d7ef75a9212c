//! The node that is being changed, and telling the operator how that goes.

use std::fmt::Display;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::systemctl::Systemd;
use crate::file_tree::Tree;
use crate::text::printable;

const LOCK: &str = "/run/pullproof-install.lock";

/// This machine, or a folder that holds a node's files.
pub struct Target {
    pub(super) tree: Tree,
    /// `None` for a folder, in which nothing runs.
    pub(super) systemd: Option<Systemd>,
}

impl Target {
    pub fn new(root: Option<&Path>) -> anyhow::Result<Self> {
        let Some(root) = root else {
            return Ok(Self { tree: Tree::at("/"), systemd: Some(Systemd::find()?) });
        };
        let folder = root.canonicalize().ok().filter(|folder| folder.is_dir());
        let folder = folder.with_context(|| format!("--root {root:?} is not a folder"))?;
        Ok(Self { tree: Tree::at(folder), systemd: None })
    }

    /// Keeps other installers out until the file is dropped.
    pub fn lock(&self) -> anyhow::Result<File> {
        let file = if self.systemd.is_some() {
            ensure!(rustix::process::geteuid().is_root(), "this changes the node; run it as root");
            File::options().append(true).create(true).mode(0o600).open(LOCK)
        } else {
            File::open(&self.tree.root)
        };
        let file = file.context("cannot open the installer's lock")?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                bail!("another pullproof install or uninstall is running; wait for it to end")
            }
            Err(TryLockError::Error(error)) => {
                Err(error).context("cannot take the installer's lock")
            }
        }
    }
}

/// A terminal that has gone away must not stop a change halfway.
pub fn progress(message: impl Display) {
    writeln!(io::stdout(), "{}", printable(&message.to_string())).ok();
}
