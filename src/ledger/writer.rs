//! The thread that brings the disk up to date, so that no call waits for it.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;
use zeroize::Zeroizing;

use super::files::StateDir;
use super::index::Index;
use crate::image::ImageId;

const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Writer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Condvar,
    /// Also sent after each record, as a sign of life.
    progress: watch::Sender<Progress>,
}

#[derive(Default)]
struct Queue {
    changes: Changes,
    /// Counts requests, so that a waiter knows which attempt covers its own.
    requested: u64,
    stopped: bool,
}

#[derive(Default)]
struct Changes {
    records: BTreeSet<ImageId>,
    node: bool,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    attempted: u64,
    failed: bool,
}

impl Writer {
    /// `unsaved_key` is written ahead of any record, as soon as the disk allows.
    pub fn start(
        dir: StateDir,
        index: Arc<Index>,
        unsaved_key: Option<Zeroizing<Vec<u8>>>,
        run: impl FnOnce(Unsaved) -> Running,
    ) -> io::Result<Self> {
        let (shared, changes) = (Arc::<Shared>::default(), Changes::default());
        let thread = run(Unsaved { dir, index, unsaved_key, changes, shared: shared.clone() })?;
        Ok(Self { shared, thread })
    }

    /// Queues a record, or with `None` the node's state.
    pub fn queue(&self, id: Option<ImageId>) {
        self.request(|queue| match id {
            Some(id) => drop(queue.changes.records.insert(id)),
            None => queue.changes.node = true,
        });
    }

    /// Whether everything queued so far reached the disk. Gives up once no record has been written
    /// for `stall`.
    pub async fn sync_unless_stuck(&self, stall: Duration) -> bool {
        let (request, mut progress) = (self.request(|_| {}), self.shared.progress.subscribe());
        while progress.borrow_and_update().attempted < request {
            if tokio::time::timeout(stall, progress.changed()).await.is_err() {
                return false;
            }
        }
        self.is_healthy()
    }

    pub fn is_healthy(&self) -> bool {
        !self.shared.progress.borrow().failed
    }

    fn request(&self, change: impl FnOnce(&mut Queue)) -> u64 {
        let mut queue = self.shared.queue.lock();
        change(&mut queue);
        queue.requested += 1;
        self.shared.wake.notify_one();
        queue.requested
    }
}

impl Drop for Writer {
    /// Nothing may be written once the folder's lock is released.
    fn drop(&mut self) {
        self.request(|queue| queue.stopped = true);
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

/// What has not reached the disk yet.
pub struct Unsaved {
    dir: StateDir,
    index: Arc<Index>,
    unsaved_key: Option<Zeroizing<Vec<u8>>>,
    changes: Changes,
    shared: Arc<Shared>,
}

/// The thread that writes, if one does.
pub type Running = io::Result<Option<JoinHandle<()>>>;

impl Unsaved {
    pub fn spawn(self) -> Running {
        std::thread::Builder::new().name("ledger".into()).spawn(|| self.run()).map(Some)
    }

    fn run(mut self) {
        loop {
            let last = *self.shared.progress.borrow();
            let (mut locked, wake) = (self.shared.queue.lock(), &self.shared.wake);
            let is_idle = |queue: &mut Queue| !queue.stopped && queue.requested == last.attempted;
            if last.failed {
                wake.wait_while_for(&mut locked, is_idle, RETRY_PAUSE);
            } else {
                wake.wait_while(&mut locked, is_idle);
            }
            if locked.stopped {
                return;
            }
            drop(locked);
            self.attempt();
        }
    }

    /// Takes in what is queued, and tells whether everything could be written.
    pub fn attempt(&mut self) -> bool {
        let last = *self.shared.progress.borrow();
        let mut queue = self.shared.queue.lock();
        let (new, attempted) = (std::mem::take(&mut queue.changes), queue.requested);
        drop(queue);
        if attempted == last.attempted && !last.failed {
            return true;
        }
        self.changes.records.extend(new.records);
        self.changes.node |= new.node;
        let result = self.write(last.failed);
        match (&result, last.failed) {
            (Err(error), false) => tracing::error!(
                "cannot write the ledger in {}: {error}; going on from memory until the folder \
                 is writable and has room",
                self.dir.0.display()
            ),
            (Ok(()), true) => tracing::info!("the ledger is on disk again"),
            _ => {}
        }
        self.shared.progress.send_replace(Progress { attempted, failed: result.is_err() });
        result.is_ok()
    }

    fn write(&mut self, follows_a_failure: bool) -> io::Result<()> {
        self.dir.create()?;
        if let Some(key) = &self.unsaved_key {
            self.dir.write_key(key)?;
            (self.unsaved_key, self.changes.node) = (None, true);
        }
        // Read first: it must not vouch for records that changed after this batch was taken.
        let node = self.changes.node.then(|| self.index.node.lock().clone());
        if !self.changes.records.is_empty() {
            let mut result = Ok(());
            self.changes.records.retain(|id| {
                let record = self.index.get(*id).map(|record| record.clone());
                let written = self.dir.write_record(*id, record.as_ref(), follows_a_failure);
                self.shared.progress.send_modify(|_| {});
                written.map_err(|error| result = Err(error)).is_err()
            });
            self.dir.sync_records()?;
            result?;
        }
        if let Some(node) = node {
            self.dir.write_node(&node)?;
            self.changes.node = false;
        }
        Ok(())
    }
}
