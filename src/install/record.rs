//! What install has done to a node, so that uninstall can take it back. `docs/install.md` has the format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::files::{Change, FileError, read_text};
use super::{HEADER, layout, plan};
use crate::kubelet::Tree;

pub const PATH: &str = "/opt/pullproof/install.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(super) format: u32,
    pub(super) state: State,
    /// The kubelet's files have changed since it started.
    pub(super) kubelet_restart_due: bool,
    pub(super) files: BTreeMap<PathBuf, Entry>,
    /// The folders that install made.
    pub(super) folders: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// A first install, or an uninstall, has not finished.
    Partial,
    /// An upgrade or another later change has not finished.
    Changing,
    Installed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Entry {
    /// A file that is ours as a whole.
    Text {
        sha256: String,
        /// The operator's file that it replaced.
        original: Option<String>,
    },
    /// Text that we put into a file of the operator's.
    Insertion {
        text: String,
    },
    Program,
    Link {
        target: PathBuf,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{PATH} has format {0}, from a newer pullproof; use {binary}", binary = super::BINARY)]
    Newer(u32),
    #[error("{PATH} is damaged; delete it and run this again, and the files will be searched for")]
    Damaged,
}

impl Record {
    /// Whether install has left anything on this machine, or in a folder.
    pub fn exists(root: Option<&Path>) -> bool {
        !matches!(Self::load(&Tree::at(root.unwrap_or(Path::new("/")))), Ok(None))
    }

    pub(super) fn new() -> Self {
        Self {
            format: FORMAT,
            state: State::Partial,
            kubelet_restart_due: false,
            files: BTreeMap::new(),
            folders: BTreeSet::new(),
        }
    }

    pub(super) fn load(tree: &Tree) -> Result<Option<Self>, RecordError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let Some(text) = read_text(tree, Path::new(PATH))? else { return Ok(Self::salvage(tree)) };
        match serde_json::from_str(&text) {
            Ok(Header { format }) if format > FORMAT => Err(RecordError::Newer(format)),
            _ => serde_json::from_str(&text).map(Some).map_err(|_| RecordError::Damaged),
        }
    }

    pub(super) fn save(&self, tree: &Tree) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        Ok(Change::text(tree, Path::new(PATH), Some(text))?.make(tree)?)
    }

    /// A file's text as it would be without our part in it.
    pub(super) fn read_without_us(
        &self,
        tree: &Tree,
        path: &Path,
    ) -> Result<Option<String>, FileError> {
        let text = read_text(tree, path)?;
        Ok(match self.files.get(path) {
            Some(Entry::Insertion { text: ours }) => text.map(|text| text.replace(ours, "")),
            Some(Entry::Text { original, .. }) => original.clone(),
            _ => text,
        })
    }

    /// With the record lost, the files that bear our header can still be found.
    fn salvage(tree: &Tree) -> Option<Self> {
        let mut record = Self::new();
        for path in layout::usual_drop_ins().chain(plan::unit_paths()) {
            let text = read_text(tree, &path).ok().flatten();
            if let Some(text) = text.filter(|text| text.starts_with(HEADER)) {
                record.files.insert(path, Entry::Text { sha256: hash(&text), original: None });
            }
        }
        if record.files.is_empty() {
            return None;
        }
        record.files.extend(plan::programs_and_links());
        Some(record)
    }
}

pub fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
