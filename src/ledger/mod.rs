//! What is known about each image: an in-memory index over one file per image ID.
//!
//! Memory is the truth and the disk follows. A lost write costs a recheck and never exempts an image,
//! since the runtime's store says where an image came from.

mod clock;
mod disk;
mod files;
mod index;
mod journal;
mod startup;
mod upgrade;
mod writer;

#[cfg(test)]
#[path = "../../tests/model/simulated_disk.rs"]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

pub use clock::Moment;
pub use files::{NodeState, StateDir};
#[cfg(test)]
pub use simulation::SimulatedDisk;

use crate::blocking::Turn;
use crate::credentials::HashKey;
use crate::image::{Image, ImageId};
use crate::policy::{Change, ClockStep, Effect, ModeOverride, Record, Sharers};
use clock::Clock;
use index::{Index, Others};
use writer::Writer;

/// The longest that a CRI call waits for the disk.
const DISK_PATIENCE: Duration = Duration::from_secs(2);
/// A disk that finishes no file in this time counts as stuck.
const DISK_STALL: Duration = Duration::from_secs(4);
/// Less than a command waits for its answer.
const LONGEST_SYNC: Duration = Duration::from_secs(45);

pub struct Ledger {
    index: Arc<Index>,
    /// The images that a listing which is on its way may not show yet.
    met_since_listing: Mutex<HashSet<ImageId>>,
    key: HashKey,
    clock: Clock,
    dir: StateDir,
    /// `None` when the folder belongs to a newer version, and must not be touched.
    disk: Option<Disk>,
}

struct Disk {
    writer: Writer,
    /// A bypass that is announced while we run lies ahead, so only the next run may end it.
    began_bypassed: bool,
    began_empty: bool,
    _lock: std::fs::File,
}

impl Ledger {
    pub fn key(&self) -> &HashKey {
        &self.key
    }

    /// The time for proofs and grants. If the wall clock was set, every record follows it first, so
    /// this must not be called while one is being read.
    pub fn now(&self) -> Moment {
        let (now, step) = self.clock.read();
        if let Some(step) = step {
            tracing::warn!("the clock was set by {:#}; no proof lasts longer for it", step.by);
            self.follow(step, now);
        }
        now
    }

    pub fn contains(&self, id: ImageId) -> bool {
        self.index.get(id).is_some()
    }

    /// An image with no record reads as "restricted, no proofs".
    pub fn read<T>(&self, id: ImageId, read: impl FnOnce(&Record) -> T) -> T {
        match self.index.get(id) {
            Some(record) => read(&record),
            None => read(&Record::default()),
        }
    }

    pub fn read_all(&self, read: impl FnMut(ImageId, &Record)) {
        self.index.read_all(read);
    }

    /// Goes through the images that have a record, and lets calls through in between.
    pub async fn visit_all(&self, mut visit: impl FnMut(ImageId)) {
        let mut turn = Turn::begin();
        for id in self.index.ids() {
            turn.pass_if_long().await;
            if self.contains(id) {
                visit(id);
            }
        }
    }

    /// The images other than this one.
    pub fn sharers(&self, id: ImageId) -> impl Sharers {
        Others(&self.index, id)
    }

    /// Does nothing to an image that has no record.
    pub fn apply(&self, id: ImageId, change: Change<'_>) -> Effect {
        let effect = self.index.apply(id, change);
        if effect.is_changed {
            self.save(Some(id));
        }
        effect
    }

    /// In one step, so that no call finds it half done. Returns the effects on the records that changed.
    pub fn apply_to_all(&self, change: Change<'_>) -> Vec<(ImageId, Effect)> {
        let effects = self.index.ids().into_iter().map(|id| (id, self.apply(id, change)));
        effects.filter(|(_, it)| it.is_changed).collect()
    }

    /// Gives an image that the runtime has just shown a record, if it has none.
    pub fn meet(&self, image: &Image) {
        self.met_since_listing.lock().insert(image.id);
        self.note(image, false);
    }

    /// Take and apply one listing at a time.
    pub fn begin_listing(&self) {
        self.met_since_listing.lock().clear();
    }

    /// Gives every listed image a record, and drops the records of images that are gone. An entry that
    /// cannot be read may be any image, so it ends the work.
    pub async fn apply_listing<E>(
        &self,
        images: impl Iterator<Item = Result<Image, E>>,
    ) -> Result<(), E> {
        let (is_first, mut listed) = (!self.has_listed(), HashSet::new());
        let mut turn = Turn::begin();
        for image in images {
            turn.pass_if_long().await;
            let image = image?;
            listed.insert(image.id);
            self.note(&image, is_first);
        }
        let drop_if_gone = |id| {
            if !listed.contains(&id) && !self.met_since_listing.lock().contains(&id) {
                self.index.remove(id);
                self.save(Some(id));
            }
        };
        self.visit_all(drop_if_gone).await;
        if is_first {
            self.update_node(|node| node.has_listed = true);
        }
        Ok(())
    }

    /// Something outside the state folder shows that pullproof has run on this node before.
    pub fn note_earlier_run(&self) {
        if self.disk.as_ref().is_some_and(|disk| disk.began_empty) {
            self.update_node(|node| node.follows_a_loss = true);
        }
    }

    pub fn has_listed(&self) -> bool {
        self.index.node.lock().has_listed
    }

    pub fn is_adopted(&self) -> bool {
        self.index.node.lock().adopted
    }

    pub fn began_bypassed(&self) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.began_bypassed)
    }

    /// The kubelet is back, which also ends a bypass.
    pub fn set_adopted(&self) {
        if self.began_bypassed() {
            self.dir.end_bypass();
        }
        self.update_node(|node| node.adopted = true);
    }

    pub fn mode_override(&self) -> Option<ModeOverride> {
        self.index.node.lock().mode_override
    }

    pub fn set_mode_override(&self, mode_override: Option<ModeOverride>) {
        self.update_node(|node| node.mode_override = mode_override);
    }

    /// Notes the time on disk, so that the next start can tell whether the clock went back.
    pub fn keep_time(&self) {
        let now = self.now();
        self.update_node(|node| (node.clock, node.uptime) = (now.time, Some(now.uptime)));
    }

    /// Tells whether all changes so far are on disk. It waits for as long as the disk gets on with
    /// them, since a command can change thousands of records.
    pub async fn sync(&self) -> bool {
        let Some(disk) = &self.disk else { return false };
        timeout(LONGEST_SYNC, disk.writer.sync_unless_stuck(DISK_STALL)).await.unwrap_or(false)
    }

    /// For a CRI call.
    pub async fn sync_briefly(&self) {
        timeout(DISK_PATIENCE, self.sync()).await.ok();
    }

    /// Whether the last attempt to write succeeded.
    pub fn is_saving(&self) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.writer.is_healthy())
    }

    pub async fn close(&self) {
        self.keep_time();
        if self.disk.is_some() && !self.sync().await {
            tracing::warn!("the ledger is not all on disk, so some proofs must be made again");
        }
    }

    fn note(&self, image: &Image, is_in_first_listing: bool) {
        let is_after_loss = is_in_first_listing && self.index.node.lock().follows_a_loss;
        let new = || match is_after_loss {
            true => Record::after_loss(image),
            false => Record::new(image, is_in_first_listing),
        };
        if self.index.insert(image.id, new) {
            self.save(Some(image.id));
        }
        self.apply(image.id, Change::Pinned(image.pinned));
    }

    fn follow(&self, step: ClockStep, now: Moment) {
        for change in step.changes() {
            if matches!(change, Change::AgesLost) {
                tracing::warn!("the age of proofs is unknown, so each is due for a recheck");
            }
            self.apply_to_all(change);
        }
        self.update_node(|node| (node.clock, node.uptime) = (now.time, Some(now.uptime)));
    }

    fn update_node(&self, change: impl FnOnce(&mut NodeState)) {
        change(&mut self.index.node.lock());
        self.save(None);
    }

    /// Queues a record, or with `None` the node's state.
    fn save(&self, id: Option<ImageId>) {
        if let Some(disk) = &self.disk {
            disk.writer.queue(id);
        }
    }
}
