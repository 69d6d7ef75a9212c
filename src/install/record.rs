//! What install has done to a node, so that uninstall can take it back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::files::{Change, names_in, read_link, read_text};
use super::paths::{
    self, BINARY, COMMAND_LINK, HEADER, LAST_GOOD_BINARY, LAST_GOOD_CONFIG, SERVICE, SOCKET, UNITS,
};
use crate::config::DEFAULT_PATH;
use crate::file_tree::Tree;
use crate::files::format_of;

pub const PATH: &str = "/opt/pullproof/install.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, educe::Educe)]
#[educe(Default)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[educe(Default = FORMAT)]
    pub(super) format: u32,
    #[educe(Default = State::Partial)]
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

impl Record {
    /// Whether install has left anything on this machine, or in a folder.
    pub fn exists(root: Option<&Path>) -> bool {
        !matches!(Self::load(&Tree::at(root.unwrap_or(Path::new("/")))), Ok(None))
    }

    pub(super) fn load(tree: &Tree) -> anyhow::Result<Option<Self>> {
        let Some(text) = read_text(tree, Path::new(PATH))? else { return Ok(Self::salvage(tree)) };
        if let Some(format) = format_of(text.as_bytes()).filter(|format| *format > FORMAT) {
            bail!("{PATH} has format {format}, from a newer pullproof; use {BINARY}");
        }
        serde_json::from_str(&text).ok().map(Some).with_context(|| format!("{PATH} is damaged; delete it and run this again, and the files will be searched for"))
    }

    pub(super) fn save(&self, tree: &Tree) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        Change::text(tree, Path::new(PATH), Some(text))?.make(tree)
    }

    /// A file's text as it would be without our part in it.
    pub(super) fn read_without_us(
        &self,
        tree: &Tree,
        path: &Path,
    ) -> anyhow::Result<Option<String>> {
        let text = read_text(tree, path)?;
        Ok(match self.files.get(path) {
            Some(Entry::Insertion { text: ours }) => text.map(|text| text.replace(ours, "")),
            Some(Entry::Text { original, .. }) => original.clone(),
            _ => text,
        })
    }

    /// Plans to write a file, and notes what it replaces.
    pub(super) fn plan_write(
        &mut self,
        tree: &Tree,
        path: &Path,
        text: String,
    ) -> anyhow::Result<Change> {
        let original = self.read_without_us(tree, path)?;
        self.files.insert(path.to_owned(), Entry::Text { sha256: hash(&text), original });
        Change::text(tree, path, Some(text))
    }

    pub(super) fn is_edited(&self, tree: &Tree, path: &Path) -> anyhow::Result<bool> {
        let Some(Entry::Text { sha256, .. }) = self.files.get(path) else { return Ok(false) };
        Ok(read_text(tree, path)?.is_some_and(|text| hash(&text) != *sha256))
    }

    /// With the record lost, the files that bear our header can still be found.
    fn salvage(tree: &Tree) -> Option<Self> {
        let mut record = Self::default();
        let in_units = names_in(tree, Path::new(UNITS));
        for path in paths::possible_drop_ins(&in_units).chain(paths::unit_paths()) {
            let text = read_text(tree, &path).ok().flatten();
            if let Some(text) = text.filter(|text| text.starts_with(HEADER)) {
                record.files.insert(path, Entry::Text { sha256: hash(&text), original: None });
            }
        }
        if record.files.is_empty() {
            return None;
        }
        record.files.extend(programs_and_links());
        Some(record)
    }
}

impl Entry {
    pub fn is_for_kubelet(&self, path: &Path) -> bool {
        matches!(self, Self::Insertion { .. }) || paths::is_drop_in(path)
    }

    /// What takes one entry back. Nothing that the operator wrote is lost.
    pub fn undo(&self, tree: &Tree, path: &Path) -> anyhow::Result<Vec<Change>> {
        Ok(match self {
            Self::Program => vec![Change::program(tree, path, None)?],
            Self::Link { target } if read_link(tree, path).as_ref() == Some(target) => {
                vec![Change::link(tree, path, None)]
            }
            Self::Link { .. } => Vec::new(),
            Self::Insertion { text: ours } => {
                let rest = read_text(tree, path)?.map(|text| text.replace(ours, ""));
                let summary = Some(format!("remove{ours} from ExecStart"));
                vec![Change { summary, ..Change::text(tree, path, rest)? }]
            }
            Self::Text { sha256, original } => {
                let Some(text) = read_text(tree, path)? else { return Ok(Vec::new()) };
                let restore = Change::text(tree, path, original.clone())?;
                let is_ours = hash(&text) == *sha256 || path == Path::new(LAST_GOOD_CONFIG);
                if is_ours || !restore.is_needed() {
                    vec![restore]
                } else if path == Path::new(DEFAULT_PATH) {
                    Vec::new()
                } else {
                    vec![
                        Change::text(tree, &path.with_added_extension("edited"), Some(text))?,
                        restore,
                    ]
                }
            }
        })
    }
}

pub fn programs_and_links() -> [(PathBuf, Entry); 5] {
    let wanted_by = |target, name| {
        let link = Entry::Link { target: Path::new(UNITS).join(name) };
        (format!("{UNITS}/{target}.target.wants/{name}").into(), link)
    };
    [
        (BINARY.into(), Entry::Program),
        (LAST_GOOD_BINARY.into(), Entry::Program),
        (COMMAND_LINK.into(), Entry::Link { target: BINARY.into() }),
        wanted_by("sockets", SOCKET),
        wanted_by("multi-user", SERVICE),
    ]
}

fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
