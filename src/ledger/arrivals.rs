//! Keeps track of the pulls and the mishaps that can have brought an image, for `policy` to judge.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::files::{NodeState, StoredDoubt};
use crate::image::{Image, ImageId};
use crate::policy::{BRIEF_DOUBT, Doubts, LONG_DOUBT, Origin, Scope};

/// A pull in flight.
pub struct PullTicket {
    arrivals: Arc<Mutex<Arrivals>>,
    number: u64,
}

impl PullTicket {
    pub(super) fn issue(arrivals: &Arc<Mutex<Arrivals>>, scope: Option<Scope>) -> Self {
        let mut locked = arrivals.lock();
        locked.issued += 1;
        let number = locked.issued;
        locked.in_flight.extend(scope.map(|scope| (number, scope)));
        Self { arrivals: arrivals.clone(), number }
    }

    pub fn brought_nothing(self) {
        self.arrivals.lock().in_flight.remove(&self.number);
    }
}

impl Drop for PullTicket {
    fn drop(&mut self) {
        let mut arrivals = self.arrivals.lock();
        if let Some(scope) = arrivals.in_flight.remove(&self.number) {
            arrivals.doubt(scope);
        }
    }
}

pub(super) struct Arrivals {
    pub doubts: Doubts,
    /// No listing has been applied to this ledger yet.
    pub is_new: bool,
    /// Doubts are timed from here.
    started: Instant,
    issued: u64,
    in_flight: HashMap<u64, Scope>,
    pulled: HashSet<ImageId>,
}

impl Arrivals {
    pub fn new() -> Self {
        let (doubts, in_flight, pulled) = Default::default();
        Self { doubts, is_new: false, started: Instant::now(), issued: 0, in_flight, pulled }
    }

    pub fn doubt(&mut self, scope: Scope) {
        let until = self.started.elapsed() + scope.lasts();
        self.doubts.cast(scope, until);
    }

    pub fn origin_of(&self, image: &Image) -> Option<Origin> {
        self.doubts.origin_of(image, self.in_flight.values(), self.is_new)
    }

    pub fn is_open(&self, scope: &Scope) -> bool {
        self.in_flight.values().chain(self.doubts.iter().map(|it| it.0)).any(|it| it == scope)
    }

    pub fn end_pull(&mut self, ticket: &PullTicket, id: ImageId) {
        self.in_flight.remove(&ticket.number);
        self.pulled.insert(id);
    }

    pub fn begin_listing(&mut self) {
        self.pulled.clear();
    }

    pub fn pulled_since_listing(&self, id: ImageId) -> bool {
        self.pulled.contains(&id)
    }

    pub fn end_listing(&mut self, began: Instant) {
        self.doubts.lift(began - self.started);
        self.is_new = false;
    }

    pub fn next_doubt_ends(&self) -> Option<Instant> {
        self.doubts.iter().map(|(_, until)| self.started + until).min()
    }

    /// The next start inherits the doubts, and takes the pulls in flight for failed.
    pub fn store_in(&self, node: &mut NodeState) {
        let left =
            self.doubts.iter().map(|(it, end)| (it, end.saturating_sub(self.started.elapsed())));
        let all = left.chain(self.in_flight.values().map(|scope| (scope, scope.lasts())));
        let stored = |(scope, left): (&Scope, Duration)| StoredDoubt {
            scope: scope.clone(),
            seconds_left: left.as_secs(),
        };
        node.timed_doubts = all.map(stored).collect();
        let widened = node.timed_doubts.iter().filter_map(|doubt| doubt.scope.for_format_1());
        node.doubts = Vec::from_iter(BTreeSet::from_iter(widened));
    }

    /// The time while we were down does not count.
    pub fn inherit(&mut self, node: &NodeState) {
        let untimed = node.doubts.iter().filter(|_| node.timed_doubts.is_empty());
        let timed = node.timed_doubts.iter().map(|it| (&it.scope, it.seconds_left));
        for (scope, seconds) in untimed.map(|scope| (scope, 0)).chain(timed) {
            let left = Duration::from_secs(seconds).clamp(BRIEF_DOUBT, LONG_DOUBT);
            self.doubts.cast(scope.clone(), self.started.elapsed() + left);
        }
    }
}
