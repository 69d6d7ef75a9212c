//! What is known about each image: an in-memory index over one file per image ID.
//!
//! Memory is the truth and the disk follows. A lost write costs a recheck and never exempts
//! an image, because "preloaded" is a record too, and [`arrivals`] decides who may get one.

mod arrivals;
mod clock;
mod files;
mod index;
mod startup;
mod writer;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

pub use arrivals::PullTicket;
pub use clock::Moment;
pub use files::{ModeOverride, NodeState, StateDir};
#[cfg(test)]
pub use simulation::SimulatedDisk;

use crate::credentials::HashKey;
use crate::image::{Image, ImageId};
use crate::policy::{Change, ClockStep, Effect, Leftovers, Origin, Record, Scope};
use arrivals::Arrivals;
use clock::Clock;
use files::Marker;
use index::Index;
use writer::Writer;

/// The longest that a CRI call waits for the disk.
const DISK_PATIENCE: Duration = Duration::from_secs(2);
/// A disk that finishes no file in this time counts as stuck.
const DISK_STALL: Duration = Duration::from_secs(4);
/// Less than a command waits for its answer.
const LONGEST_SYNC: Duration = Duration::from_secs(45);

pub struct Ledger {
    index: Arc<Index>,
    arrivals: Arc<Mutex<Arrivals>>,
    /// Records that the first listing replaces or deletes.
    unreadable: Mutex<Vec<ImageId>>,
    key: HashKey,
    clock: Clock,
    dir: StateDir,
    /// `None` when the folder belongs to a newer version, and must not be touched.
    disk: Option<Disk>,
}

struct Disk {
    writer: Writer,
    marker: Marker,
    marked: OnceCell<()>,
    /// A bypass that is announced while we run lies ahead, so only the next run may end it.
    began_bypassed: bool,
    _lock: std::fs::File,
}

/// When the runtime was asked for its images. Take and apply one listing at a time.
pub struct ListingStart(Instant);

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

    /// Whether the time is sure enough to forget things by.
    pub fn believes_clock(&self) -> bool {
        let now = self.now().time;
        !self.index.node.lock().clock_steps.iter().any(|step| step.casts_doubt_on(now))
    }

    pub fn contains(&self, id: ImageId) -> bool {
        self.index.records.contains_key(&id)
    }

    /// An image with no record reads as "restricted, no proofs".
    pub fn read<T>(&self, id: ImageId, read: impl FnOnce(&Record) -> T) -> T {
        match self.index.records.get(&id) {
            Some(record) => read(&record),
            None => read(&Record::default()),
        }
    }

    pub fn read_all(&self, mut read: impl FnMut(ImageId, &Record)) {
        self.index.records.iter().for_each(|entry| read(*entry.key(), entry.value()));
    }

    /// Does nothing to an image that has no record.
    pub fn apply(&self, id: ImageId, change: Change<'_>) -> Effect {
        let record = self.index.records.get_mut(&id);
        let effect = record.map(|mut record| record.apply(id, change)).unwrap_or_default();
        if effect.is_changed {
            self.save(Some(id));
        }
        effect
    }

    /// Returns the effects on the records that changed.
    pub fn apply_to_all(&self, change: Change<'_>) -> Vec<Effect> {
        let ids = Vec::from_iter(self.index.records.iter().map(|entry| *entry.key()));
        ids.into_iter().map(|id| self.apply(id, change)).filter(|it| it.is_changed).collect()
    }

    pub fn read_leftovers<T>(&self, read: impl FnOnce(&Leftovers) -> T) -> T {
        read(&self.index.leftovers.lock())
    }

    /// Saves the unfinished pulls. The departed images are many, and have [`Self::save_departed`].
    pub fn change_leftovers<T>(&self, change: impl FnOnce(&mut Leftovers) -> T) -> T {
        let mut leftovers = self.index.leftovers.lock();
        let (result, pulls) = (change(&mut leftovers), leftovers.pulls());
        drop(leftovers);
        self.update_node(|node| node.unfinished_pulls = pulls);
        result
    }

    pub fn save_departed(&self) {
        if let Some(disk) = &self.disk {
            disk.writer.queue_departed();
        }
    }

    /// Call before a pull reaches the runtime. Dropping the ticket means that it ended badly.
    pub async fn begin_pull(&self, scope: Option<Scope>) -> PullTicket {
        let ticket = PullTicket::issue(&self.arrivals, scope);
        self.mark_running().await;
        ticket
    }

    /// Notes the image that a pull returned. It has no new proof yet.
    pub fn end_pull(&self, ticket: PullTicket, image: &Image) {
        self.arrivals.lock().end_pull(&ticket, image.id);
        self.set_origin(image, Origin::Pulled);
    }

    /// The runtime has removed the image, so it is new if it comes again.
    pub fn note_removed(&self, id: ImageId) {
        self.arrivals.lock().doubts.forget(id);
        self.save_doubts();
    }

    /// The kubelet may have pulled without us. A new ledger's first listing is of what came before us.
    pub fn doubt_unseen_pulls(&self) {
        let mut arrivals = self.arrivals.lock();
        if !arrivals.is_new {
            arrivals.doubt(Scope::Digested);
        }
    }

    /// The runtime may have downloaded a checkpoint's base.
    pub fn doubt_fetched_images(&self) {
        self.arrivals.lock().doubt(Scope::Fetched);
    }

    /// So that they outlast a crash.
    pub fn save_doubts(&self) {
        let arrivals = self.arrivals.lock();
        self.update_node(|node| arrivals.store_in(node));
    }

    /// Whether a listing must tell this image's names.
    pub fn needs_names(&self, id: ImageId) -> bool {
        self.index.records.get(&id).is_none_or(|record| record.awaits_name())
    }

    /// Whether a listing must tell which of its new images came from a registry.
    pub fn needs_sources(&self) -> bool {
        self.arrivals.lock().is_open(&Scope::Fetched)
    }

    pub fn begin_listing(&self) -> ListingStart {
        self.arrivals.lock().begin_listing();
        ListingStart(Instant::now())
    }

    /// Gives every listed image a record, and drops the records of images that are gone. Returns
    /// the images whose origin it decided.
    pub fn apply_listing(
        &self,
        start: ListingStart,
        images: impl IntoIterator<Item = Image>,
    ) -> Vec<(Image, Origin)> {
        // Most listings hold nothing new, and so need not touch the disk.
        let is_bypassed = LazyCell::new(|| self.dir.is_bypassed());
        let now = self.now().time;
        let mut arrivals = self.arrivals.lock();
        let (mut listed, mut decided) = (HashSet::new(), Vec::new());
        for image in images {
            listed.insert(image.id);
            self.apply(image.id, Change::Pinned(image.pinned));
            if self.needs_names(image.id) {
                if *is_bypassed {
                    arrivals.doubt(Scope::Anything);
                }
                let origin = arrivals.origin_of(&image).filter(|it| self.set_origin(&image, *it));
                decided.extend(origin.map(|origin| (image, origin)));
            }
        }
        let mut gone = std::mem::take(&mut *self.unreadable.lock());
        let mut departed = Vec::new();
        self.index.records.retain(|id, record| {
            let keep = listed.contains(id) || arrivals.pulled_since_listing(*id);
            if !keep && !record.is_preloaded() {
                arrivals.doubt(Scope::Image(*id));
            }
            if !keep {
                gone.push(*id);
                departed.push(std::mem::take(record));
            }
            keep
        });
        arrivals.end_listing(start.0);
        drop(arrivals);
        if !gone.is_empty() {
            let depart =
                |all: &mut Leftovers| departed.iter().filter(|it| all.depart(it, now)).count();
            if self.change_leftovers(depart) > 0 {
                self.save_departed();
            }
            self.save_doubts();
            gone.into_iter().for_each(|id| self.save(Some(id)));
        }
        decided
    }

    /// When a listing can next lift a doubt about where unknown images come from.
    pub fn next_doubt_ends(&self) -> Option<Instant> {
        self.arrivals.lock().next_doubt_ends()
    }

    pub fn is_adopted(&self) -> bool {
        self.index.node.lock().adopted
    }

    /// The kubelet is back, which also ends a bypass.
    pub fn set_adopted(&self) {
        if self.disk.as_ref().is_some_and(|disk| disk.began_bypassed) {
            self.arrivals.lock().doubt(Scope::Anything);
            self.dir.end_bypass();
        }
        self.update_node(|node| node.adopted = true);
    }

    pub fn mode_override(&self) -> Option<ModeOverride> {
        self.index.node.lock().mode_override.filter(ModeOverride::is_current)
    }

    pub fn set_mode_override(&self, mode_override: Option<ModeOverride>) {
        self.update_node(|node| node.mode_override = mode_override);
    }

    /// Notes the time on disk, so that the next start can tell whether the clock went back, and
    /// how long each doubt has left.
    pub fn keep_time(&self) {
        let now = self.now();
        self.save_doubts();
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

    /// A new ledger gets its marker only here, once its first records are on disk, so that an
    /// early crash does not cost preloaded images their exemption.
    pub async fn mark_running(&self) {
        let Some(disk) = &self.disk else { return };
        let mark = async || {
            self.sync_briefly().await;
            // A disk that hangs must not hide a crash.
            for marker in [disk.marker.clone(), disk.marker.clone().only_fallback()] {
                let set = tokio::task::spawn_blocking(move || marker.set());
                if timeout(DISK_PATIENCE, set).await.is_ok() {
                    break;
                }
            }
        };
        disk.marked.get_or_init(mark).await;
    }

    /// A clean stop: everything is written, and only then is the marker removed.
    pub async fn close(&self) {
        let Some(disk) = &self.disk else { return };
        self.keep_time();
        self.update_node(|node| node.records = self.index.records.len());
        if self.sync().await {
            self.dir.forget_hold();
            disk.marker.clear();
        } else {
            tracing::warn!("the ledger is not all on disk; the next start counts as unclean");
        }
    }

    /// Whether that is news.
    fn set_origin(&self, image: &Image, origin: Origin) -> bool {
        if self.contains(image.id) {
            return self.apply(image.id, Change::Traced(image, origin)).is_changed;
        }
        self.index.records.insert(image.id, Record::new(image, origin));
        self.index.leftovers.lock().note_newcomer(image.id);
        self.save(Some(image.id));
        true
    }

    fn follow(&self, step: ClockStep, now: Moment) {
        let changes = step.changes(&mut self.index.node.lock().clock_steps);
        for change in changes {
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
