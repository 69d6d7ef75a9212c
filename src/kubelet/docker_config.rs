//! The node's own docker config, from where the kubelet looks for it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use zeroize::Zeroizing;

use crate::credentials::keyring::{Keyring, MAX_CONFIG_BYTES};
use crate::file_tree::Tree;

#[derive(Debug)]
pub struct DockerConfig {
    /// The first of these that parses is the config, even if it holds nothing.
    search_path: Vec<PathBuf>,
    last: Mutex<(Vec<Option<Stamp>>, Arc<Keyring>)>,
}

/// Inode, size and time of last change.
type Stamp = (u64, u64, i64, i64);

impl DockerConfig {
    pub fn new(root_dir: &Path, home: &Path, tree: &Tree) -> Self {
        let (cwd, top) = (tree.locate(""), tree.locate("/"));
        let modern = [root_dir, &cwd, &home.join(".docker"), &top.join(".docker")]
            .map(|folder| folder.join("config.json"));
        let legacy = [root_dir, &cwd, home, &top].map(|folder| folder.join(".dockercfg"));
        Self { search_path: [modern, legacy].concat(), last: Mutex::default() }
    }

    pub fn keyring(&self) -> Arc<Keyring> {
        let stamps: Vec<_> = self.search_path.iter().map(|path| stamp(path)).collect();
        let mut last = self.last.lock();
        if last.0 != stamps {
            let mut present = self.search_path.iter().zip(&stamps).filter(|(_, at)| at.is_some());
            let keyring = present.find_map(|(path, _)| {
                read(path)
                    .inspect_err(|error| tracing::warn!("skipping docker config {path:?}: {error}"))
                    .ok()
            });
            *last = (stamps, Arc::new(keyring.unwrap_or_default()));
        }
        last.1.clone()
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    use std::os::unix::fs::MetadataExt;
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn read(path: &Path) -> std::io::Result<Keyring> {
    let limit = MAX_CONFIG_BYTES + 1;
    let mut bytes = Zeroizing::new(Vec::with_capacity(limit));
    File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    let is_legacy = path.ends_with(".dockercfg");
    let parse = if is_legacy { Keyring::parse_dockercfg } else { Keyring::parse_config_json };
    parse(&bytes).map_err(std::io::Error::other)
}
