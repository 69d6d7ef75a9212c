//! Lets a test stand in for the disk under a folder: it sees every write coming and may fail it,
//! and it runs the writer itself, so that the same history always makes the same writes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::clock::ReadClocks;
use super::startup::LedgerError;
use super::writer::Unsaved;
use super::{Ledger, StateDir, disk};

type WriteHook = dyn Fn(&Path) -> io::Result<()> + Send + Sync;

static DISKS: Mutex<Vec<Weak<SimulatedDisk>>> = Mutex::new(Vec::new());

pub struct SimulatedDisk {
    folder: PathBuf,
    before_write: Box<WriteHook>,
    writer: Mutex<Option<Unsaved>>,
}

impl SimulatedDisk {
    /// Applies to everything below `folder`, until it is dropped.
    pub fn mount(
        folder: &Path,
        before_write: impl Fn(&Path) -> io::Result<()> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (folder, before_write) = (folder.to_owned(), Box::new(before_write));
        let disk = Arc::new(Self { folder, before_write, writer: Mutex::default() });
        let mut disks = DISKS.lock();
        disks.retain(|disk| disk.strong_count() > 0);
        disks.push(Arc::downgrade(&disk));
        disk
    }

    /// Gives the writer a turn, and tells whether every change so far is on disk.
    pub fn run_writer(&self) -> bool {
        self.writer.lock().as_mut().is_some_and(Unsaved::attempt)
    }

    fn under(path: &Path) -> Option<Arc<Self>> {
        DISKS.lock().iter().filter_map(Weak::upgrade).find(|disk| path.starts_with(&disk.folder))
    }

    /// Loads the ledger in a folder that is mounted. Only [`Self::run_writer`] saves its changes.
    pub fn load_ledger(dir: StateDir, clocks: ReadClocks) -> Result<Ledger, LedgerError> {
        let disk = Self::under(&dir.0).expect("the folder is mounted");
        Ledger::load_with(dir, clocks, |unsaved| {
            *disk.writer.lock() = Some(unsaved);
            Ok(None)
        })
    }
}

pub(super) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    before_write(path).and_then(|()| disk::write(path, bytes))
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write(&path.with_file_name(".staging"), bytes)?;
    before_write(path).and_then(|()| disk::replace(path, bytes))
}

pub(super) fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    before_write(path).and_then(|()| disk::append(path, bytes))
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    before_write(path).and_then(|()| disk::remove(path))
}

fn before_write(path: &Path) -> io::Result<()> {
    SimulatedDisk::under(path).map_or(Ok(()), |disk| (disk.before_write)(path))
}
