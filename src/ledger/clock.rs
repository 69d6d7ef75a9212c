//! The time for proofs and grants. No step of the wall clock makes a proof last longer, and a step
//! that is put right leaves every time as it was.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::policy::{Change, TimeShift};

/// Two clocks are never read at quite the same instant.
const NOISE: SignedDuration = SignedDuration::from_secs(1);
/// Time servers make steps of up to this size in the usual course of things.
const SMALL_STEP: SignedDuration = SignedDuration::from_mins(1);

/// A reading of the wall clock, and of the time since boot, which nobody can set.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub time: Timestamp,
    pub uptime: Duration,
}

pub type ReadClocks = Box<dyn Fn() -> Moment + Send + Sync>;

impl Moment {
    pub fn now() -> Self {
        let uptime = clock_gettime(ClockId::Boottime).try_into().unwrap_or_default();
        Self { time: Timestamp::now(), uptime }
    }

    /// What the wall clock would say at `uptime`, had nobody set it.
    pub fn time_at(self, uptime: Duration) -> Timestamp {
        self.time.checked_add(uptime.saturating_sub(self.uptime)).unwrap_or(Timestamp::MAX)
    }

    /// When this was, as of `now`. Where the clock was set in between, the earlier of two readings.
    pub fn as_of(self, now: Self) -> Timestamp {
        let by_uptime = now.time.checked_sub(now.uptime.saturating_sub(self.uptime));
        by_uptime.unwrap_or(Timestamp::MIN).min(self.time)
    }
}

pub struct Clock {
    read: ReadClocks,
    anchor: Mutex<Moment>,
}

/// The wall clock was set.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub to: Timestamp,
    pub by: SignedDuration,
    /// So `by` may include time that really passed.
    pub while_down: bool,
}

impl Clock {
    pub fn new(read: ReadClocks) -> Self {
        Self { anchor: Mutex::new(read()), read }
    }

    /// The time, and the step that the wall clock has made since the last reading.
    pub fn read(&self) -> (Moment, Option<Step>) {
        let mut anchor = self.anchor.lock();
        let now = (self.read)();
        let expected = anchor.time_at(now.uptime);
        let step = Step::between(expected, now.time, false);
        let time = if step.is_some() { now.time } else { now.time.max(expected) };
        *anchor = Moment { time, ..now };
        (*anchor, step)
    }

    /// Takes up from an earlier run, by which it must be `at_least` this late.
    pub fn resume(&self, at_least: Timestamp) -> Option<Step> {
        let mut anchor = self.anchor.lock();
        let step = Step::between(at_least, anchor.time, true);
        if step.is_none() {
            anchor.time = anchor.time.max(at_least);
        }
        step
    }
}

impl Step {
    fn between(expected: Timestamp, to: Timestamp, while_down: bool) -> Option<Self> {
        let by = to.duration_since(expected);
        (by.abs() > NOISE).then_some(Self { to, by, while_down })
    }

    /// What must happen to the stored times. `last` is the latest large step that still stands.
    ///
    /// A step forward ages the proofs, since that time may really have passed. A step back takes
    /// them along, so that they keep their age. A step that puts the last one right undoes it.
    pub fn changes(self, last: &mut Option<Self>) -> Vec<Change<'static>> {
        let shift = |since, by| Change::ClockStepped(TimeShift { since, by });
        let undone = last.take_if(|last| (last.by + self.by).abs() <= last.by.abs() / 10);
        let mut changes = Vec::new();
        let mut rest = self.by;
        match undone {
            Some(forward) if forward.by.is_positive() => {
                // Only what was made since then has a wrong time.
                let midway = forward.to.checked_sub(forward.by / 2).unwrap_or(Timestamp::MIN);
                changes.push(shift(midway, self.by.max(-forward.by)));
                rest += forward.by;
            }
            Some(back) => changes.push(shift(Timestamp::MIN, self.by.min(-back.by))),
            None if self.by.abs() > SMALL_STEP => *last = Some(self),
            None => {}
        }
        if rest.is_negative() {
            changes.push(shift(Timestamp::MIN, rest));
        }
        let is_guess = undone.is_some_and(|undone| undone.while_down || self.while_down);
        if is_guess || (self.while_down && self.by < -SMALL_STEP) {
            changes.push(Change::AgesLost);
        }
        changes
    }
}
