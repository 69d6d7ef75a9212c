//! Putting pullproof on a node, taking it off, and checking on it. `docs/install.md` has the steps.
//!
//! A [`Plan`] lists the files that differ from what they should be. They are written in an order in
//! which the node works after every step, and the [`Record`] is written first, so a run that is
//! killed can be repeated or undone.

mod apply;
pub mod crashes;
pub mod doctor;
mod files;
mod layout;
mod live;
mod plan;
mod record;
mod remove;
mod settings;
mod systemctl;
mod unit;

use std::fmt::Display;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};

pub use apply::Installation;
pub use plan::Request;
pub use record::Record;
pub use remove::Removal;

use crate::kubelet::Tree;
use crate::text::printable;
use systemctl::Systemd;

/// What the service runs. A package's own file may be replaced by anything at any time.
const BINARY: &str = "/opt/pullproof/bin/pullproof";
const LAST_GOOD_BINARY: &str = "/opt/pullproof/bin/pullproof-last-good";
const LAST_GOOD_CONFIG: &str = "/opt/pullproof/last-good.yaml";
const PACKAGED_BINARY: &str = "/usr/bin/pullproof";
const UNITS: &str = "/etc/systemd/system";
const SERVICE: &str = "pullproof.service";
const SOCKET: &str = "pullproof.socket";
const HEADER: &str = "# Written by `pullproof install`, and removed by `pullproof uninstall`.\n";
const LOCK: &str = "/run/pullproof-install.lock";

/// This machine, or a folder that holds a node's files.
pub struct Target {
    tree: Tree,
    /// `None` for a folder, in which nothing runs.
    systemd: Option<Systemd>,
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
fn progress(message: impl Display) {
    writeln!(io::stdout(), "{}", printable(&message.to_string())).ok();
}
