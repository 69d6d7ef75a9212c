//! What a step of the wall clock does to stored times. No step makes a proof last longer, and a
//! step that is put right leaves every time as it was.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::transitions::{Change, TimeShift};

/// Time servers make steps of up to this size in the usual course of things.
const SMALL_STEP: SignedDuration = SignedDuration::from_mins(1);
const MAX_STANDING: usize = 8;

/// The wall clock was set.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClockStep {
    pub to: Timestamp,
    pub by: SignedDuration,
    /// So `by` may include time that really passed.
    pub while_down: bool,
}

impl ClockStep {
    /// `standing` holds the large steps that have not been put right.
    ///
    /// A step forward ages the proofs, since that time may really have passed. A step back takes
    /// them along, so that they keep their age.
    pub fn changes(self, standing: &mut Vec<Self>) -> Vec<Change<'static>> {
        let shift = |since, by| Change::ClockStepped(TimeShift { since, by });
        let is_undone = |it: &Self| (it.by + self.by).abs() <= it.by.abs() / 10;
        let undone = standing.iter().rposition(is_undone).map(|index| standing.remove(index));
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
            None if self.by.abs() > SMALL_STEP => {
                // Every reboot adds one, so the smallest make room.
                standing.sort_by_key(|it| -it.by.abs());
                standing.truncate(MAX_STANDING - 1);
                standing.push(self);
            }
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
