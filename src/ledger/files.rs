//! The state folder's files and their format. `docs/formats.md` describes them.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

#[cfg(not(test))]
use super::disk::{append, remove, replace, write};
#[cfg(test)]
use super::simulation::{append, remove, replace, write};
use super::{journal, upgrade};
use crate::credentials::HashKey;
use crate::files::{format_of, if_present};
use crate::image::ImageId;
use crate::policy::{ModeOverride, Record, SharedNames};

pub const FORMAT: u32 = 2;

/// What the ledger keeps about the node as a whole.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    /// Every image that was here before us has its record.
    pub has_listed: bool,
    /// An earlier ledger is gone, so those images may include claims that it refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_a_loss: bool,
    pub adopted: bool,
    /// The latest time seen, to notice a clock that went back while we were down.
    pub clock: Timestamp,
    /// The kernel's ID of the boot in which we last ran.
    pub boot: Option<String>,
    /// The time since that boot when `clock` was read, to tell how long we were down.
    pub uptime: Option<Duration>,
    pub mode_override: Option<ModeOverride>,
}

/// All that a state folder holds, but its key.
#[derive(Default)]
pub struct Contents {
    pub node: Option<NodeState>,
    pub records: Vec<(ImageId, Record)>,
    pub unreadable: Vec<ImageId>,
    /// The format of a file that a newer version wrote.
    pub newer_format: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct StateDir(pub PathBuf);

impl StateDir {
    /// Reads without locking or changing anything.
    pub fn read(&self) -> io::Result<Contents> {
        let mut contents = Contents::default();
        contents.node = contents.parse(&self.node_path(), upgrade::node_from_format_1);
        let mut names = SharedNames::default();
        for (id, path) in self.record_files()? {
            match contents.parse::<StoredRecord<Record>>(&path, upgrade::record_from_format_1) {
                Some(mut stored) if stored.id == id => {
                    names.compact(&mut stored.record);
                    contents.records.push((id, stored.record));
                }
                _ => contents.unreadable.push(id),
            }
        }
        Ok(contents)
    }

    /// Says that the kubelet is about to reach the runtime without us, so that a later run adopts
    /// the pods that were started meanwhile.
    pub fn mark_bypassed(&self) -> io::Result<()> {
        if !self.0.exists() {
            return Ok(());
        }
        write(&self.bypassed_path(), b"")?;
        File::open(&self.0)?.sync_all()
    }

    /// Whether the release that last ran here is from before format 2.
    pub fn has_format_1(&self) -> bool {
        fs::read(self.node_path()).is_ok_and(|bytes| format_of(&bytes) == Some(1))
    }

    /// For an upgrade that is undone. `node.json` goes last, since until then that release leaves the
    /// folder alone.
    pub fn return_to_format_1(&self) -> io::Result<()> {
        let convert = |path: &Path, convert: fn(&mut Value)| {
            let (format, bytes) = document_in(fs::read(path)?).unwrap_or_default();
            if format != FORMAT {
                return Ok(());
            }
            let mut file: Value = serde_json::from_slice(&bytes)?;
            convert(&mut file);
            file["format"] = 1.into();
            replace(path, file.to_string().as_bytes())
        };
        for (_, path) in self.record_files()? {
            convert(&path, upgrade::record_to_format_1)?;
        }
        self.sync_records()?;
        convert(&self.node_path(), upgrade::node_to_format_1)?;
        File::open(&self.0)?.sync_all()
    }

    /// For while the daemon is down. It reads no record.
    pub fn mode_override(&self) -> Option<ModeOverride> {
        self.read_node()?.mode_override
    }

    /// For while the daemon is down. A file that cannot be read stays as it is.
    pub fn set_mode_override(&self, mode_override: Option<ModeOverride>) -> io::Result<()> {
        let node = self.read_node().ok_or(ErrorKind::InvalidData)?;
        self.write_node(&NodeState { mode_override, ..node })
    }

    /// Every file that any release keeps here, whether or not it is the ledger's.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let names = ["key", "orders.json", "caches.txt"];
        let staging = [".orders.staging", ".caches.staging", ".staging", "images/.staging"];
        let named =
            names.iter().chain(&staging).chain(&upgrade::OBSOLETE).map(|name| self.0.join(name));
        let named = named.chain([self.node_path(), self.bypassed_path()]).filter(|it| it.is_file());
        Ok(self.record_files()?.into_iter().map(|(_, path)| path).chain(named).collect())
    }

    /// The inner one first.
    pub fn folders(&self) -> [PathBuf; 2] {
        [self.images_path(), self.0.clone()]
    }

    fn read_node(&self) -> Option<NodeState> {
        Contents::default().parse(&self.node_path(), upgrade::node_from_format_1)
    }

    fn record_files(&self) -> io::Result<Vec<(ImageId, PathBuf)>> {
        let entries = if_present(fs::read_dir(self.images_path()))?.into_iter().flatten();
        let entries = entries.collect::<io::Result<Vec<_>>>()?;
        let file = |entry: fs::DirEntry| {
            Some((entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok()?, entry.path()))
        };
        Ok(entries.into_iter().filter_map(file).collect())
    }

    pub(super) fn remove_obsolete_files(&self) {
        let paths = upgrade::OBSOLETE.iter().map(|name| self.0.join(name));
        paths.filter(|path| path.exists()).for_each(|path| drop(remove(&path)));
    }

    pub(super) fn is_bypassed(&self) -> bool {
        self.bypassed_path().exists()
    }

    pub(super) fn end_bypass(&self) {
        remove(&self.bypassed_path()).ok();
    }

    pub(super) fn create(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(self.images_path())
    }

    pub(super) fn read_key(&self) -> Option<HashKey> {
        HashKey::from_bytes(&Zeroizing::new(fs::read(self.0.join("key")).ok()?))
    }

    pub(super) fn write_key(&self, key: &[u8]) -> io::Result<()> {
        replace(&self.0.join("key"), key)
    }

    pub(super) fn write_node(&self, node: &NodeState) -> io::Result<()> {
        replace(&self.node_path(), &encode(node)?)?;
        File::open(&self.0)?.sync_all()
    }

    /// Deletes the file when there is no record. After a failure, what a file seems to hold may not be
    /// on the disk, so it is replaced.
    pub(super) fn write_record(
        &self,
        id: ImageId,
        record: Option<&Record>,
        follows_a_failure: bool,
    ) -> io::Result<()> {
        let path = self.images_path().join(format!("{}.json", id.hex()));
        let Some(record) = record else { return remove(&path) };
        let whole = encode(&StoredRecord { id, record })?;
        let stored = fs::read(&path).ok().filter(|_| !follows_a_failure);
        match stored.and_then(|stored| journal::addition(&stored, &whole)) {
            Some(line) => append(&path, &line),
            None => replace(&path, &whole),
        }
    }

    pub(super) fn sync_records(&self) -> io::Result<()> {
        File::open(self.images_path())?.sync_all()
    }

    fn bypassed_path(&self) -> PathBuf {
        self.0.join("bypassed")
    }

    fn node_path(&self) -> PathBuf {
        self.0.join("node.json")
    }

    fn images_path(&self) -> PathBuf {
        self.0.join("images")
    }
}

impl Contents {
    /// Of all records, readable or not.
    pub fn ids(&self) -> impl Iterator<Item = ImageId> {
        self.records.iter().map(|(id, _)| *id).chain(self.unreadable.iter().copied())
    }

    fn parse<T: DeserializeOwned>(&mut self, path: &Path, upgrade: fn(&mut Value)) -> Option<T> {
        let (format, bytes) = document_in(fs::read(path).ok()?)?;
        match format {
            FORMAT => serde_json::from_slice(&bytes).ok(),
            1 => {
                let mut file = serde_json::from_slice(&bytes).ok()?;
                upgrade(&mut file);
                serde_json::from_value(file).ok()
            }
            other => {
                self.newer_format = self.newer_format.or((other > FORMAT).then_some(other));
                None
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredRecord<R> {
    id: ImageId,
    record: R,
}

/// With its format.
fn document_in(file: Vec<u8>) -> Option<(u32, Vec<u8>)> {
    if let Some(format) = format_of(&file) {
        return Some((format, file));
    }
    let document = journal::replay(&file)?.to_string().into_bytes();
    Some((format_of(&document)?, document))
}

fn encode<T: Serialize>(body: &T) -> io::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u32,
        #[serde(flatten)]
        body: &'a T,
    }
    let mut bytes = serde_json::to_vec(&Versioned { format: FORMAT, body })?;
    bytes.push(b'\n');
    Ok(bytes)
}
