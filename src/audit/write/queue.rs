use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::AuditSettings;
use super::entry::{Entry, Place};
use super::repeats::RepeatLimiter;
use crate::policy::Mode;

const MAX_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Shared {
    pub queue: Mutex<Queue>,
    pub changed: Condvar,
}

/// What callers and the writing thread share. Nobody does I/O while holding it.
#[derive(Default)]
pub struct Queue {
    pub place: Place,
    pub new_settings: Option<AuditSettings>,
    pub dropped: u64,
    pub full_back_to: Option<jiff::Timestamp>,
    /// That of the latest event, for the lines that the log writes about itself.
    pub mode: Mode,
    pub is_closed: bool,
    pub is_finished: bool,
    /// One block, which the system gets back after a flood. Many small ones would stay with us.
    lines: String,
    limiter: RepeatLimiter,
}

impl Queue {
    pub fn offer(&mut self, entry: Entry) {
        self.mode = entry.event.mode;
        let entries = self.limiter.offer(entry, Instant::now());
        self.push(entries);
    }

    pub fn release_folded(&mut self) {
        let entries = self.limiter.release(Instant::now());
        self.push(entries);
    }

    pub fn close(&mut self) {
        let entries = self.limiter.release_all();
        self.push(entries);
        self.is_closed = true;
    }

    pub fn has_work(&self) -> bool {
        !self.lines.is_empty() || self.new_settings.is_some() || self.is_closed
    }

    pub fn is_folding(&self) -> bool {
        !self.limiter.is_empty()
    }

    pub fn take_lines(&mut self) -> String {
        std::mem::take(&mut self.lines)
    }

    fn push(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            if self.lines.len() >= MAX_BYTES || self.is_finished {
                self.dropped += 1;
                continue;
            }
            self.lines += &entry.line(&self.place);
        }
    }
}
