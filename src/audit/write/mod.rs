//! Callers only queue lines. A thread of its own writes them, so that a slow disk or a stuck pipe
//! never holds up a call.

mod entry;
mod file;
mod numbers;
mod queue;
mod repeats;
mod settings;
mod sink;
mod stream;
mod writer;

#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use settings::{AuditSettings, Destination};

use super::Event;
use entry::{Entry, Place};
use queue::{Queue, Shared};
use sink::Sink;
use writer::Writer;

const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

pub struct AuditLog(Arc<Shared>);

impl AuditLog {
    /// Fails only if the destination can never work. A full or read-only disk may recover.
    pub fn open(settings: AuditSettings, node: String) -> io::Result<Self> {
        let sink = Sink::open(&settings)?;
        let shared = Arc::new(Shared::default());
        shared.queue.lock().place = Place { node, cluster: settings.cluster };
        let (its_share, destination) = (shared.clone(), settings.destination);
        let write = || Writer::new(its_share, sink, destination).run();
        std::thread::Builder::new().name("audit".into()).spawn(write)?;
        Ok(Self(shared))
    }

    pub fn set_node(&self, node: String) {
        self.0.queue.lock().place.node = node;
    }

    /// Reopens the log. A destination that can never work is reported, and the old one stays.
    pub fn reconfigure(&self, settings: AuditSettings) {
        self.update(|queue| {
            queue.place.cluster.clone_from(&settings.cluster);
            queue.new_settings = Some(settings);
        });
    }

    pub fn write(&self, event: Event) {
        self.update(|queue| queue.offer(Entry::now(event)));
    }

    pub fn dropped_lines(&self) -> u64 {
        self.0.queue.lock().dropped
    }

    /// How far back the log goes, once it is full and each rotation loses lines.
    pub fn span(&self) -> Option<Duration> {
        let oldest = self.0.queue.lock().full_back_to?;
        Some(jiff::Timestamp::now().duration_since(oldest).try_into().unwrap_or_default())
    }

    /// Writes what is queued or folded, unless the destination is stuck.
    pub fn close(&self) {
        self.update(Queue::close);
        let mut queue = self.0.queue.lock();
        self.0.changed.wait_while_for(&mut queue, |queue| !queue.is_finished, CLOSE_PATIENCE);
        if !queue.is_finished {
            drop(queue);
            tracing::warn!("the audit log is stuck; its last lines are lost");
        }
    }

    fn update(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.0.queue.lock());
        self.0.changed.notify_all();
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        self.update(Queue::close);
    }
}
