//! Could a pull have brought this image? Only if not may it count as preloaded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::image::{Image, ImageId, Repository};

/// Runtimes store an image and then fail, or finish after a cancel.
const AFTERMATH: Duration = Duration::from_secs(60);

/// The images that a pull can bring.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PullScope {
    Repository(Repository),
    /// A finished pull always leaves a digest, and on containerd an import does not.
    Digested,
    Anything,
}

impl PullScope {
    /// containerd lists an image by ID a moment before it has a name.
    fn covers(&self, image: &Image) -> bool {
        match self {
            Self::Repository(pulled) => {
                image.names.is_empty() || image.repositories().any(|name| name == pulled)
            }
            Self::Digested => image.names.iter().any(|name| name.digest.is_some()),
            Self::Anything => true,
        }
    }
}

/// A pull in flight.
pub struct PullTicket {
    arrivals: Arc<Mutex<Arrivals>>,
    number: u64,
}

impl PullTicket {
    pub(super) fn issue(arrivals: &Arc<Mutex<Arrivals>>, scope: PullScope) -> Self {
        let mut locked = arrivals.lock();
        locked.issued += 1;
        let number = locked.issued;
        locked.in_flight.insert(number, scope);
        Self { arrivals: arrivals.clone(), number }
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

#[derive(PartialEq)]
pub(super) enum Origin {
    Preloaded,
    MaybePulled,
    /// Gets no record until it has a name, or the pulls in flight have ended.
    Undecided,
}

#[derive(Default)]
pub(super) struct Arrivals {
    issued: u64,
    in_flight: HashMap<u64, PullScope>,
    /// A doubt outlasts its time until a later listing has given every image a record.
    doubts: HashMap<PullScope, Instant>,
    unreadable: HashSet<ImageId>,
    pulled: HashSet<ImageId>,
}

impl Arrivals {
    pub fn doubt(&mut self, scope: PullScope) {
        self.doubts.insert(scope, Instant::now() + AFTERMATH);
    }

    pub fn note_unreadable(&mut self, ids: impl IntoIterator<Item = ImageId>) {
        self.unreadable.extend(ids);
    }

    pub fn origin_of(&self, image: &Image) -> Origin {
        if self.unreadable.contains(&image.id) || self.doubts.keys().any(|d| d.covers(image)) {
            Origin::MaybePulled
        } else if !self.in_flight.values().any(|pull| pull.covers(image)) {
            Origin::Preloaded
        } else if image.names.is_empty() {
            Origin::Undecided
        } else {
            Origin::MaybePulled
        }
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

    /// Lifts the doubts that ended before the listing began. Returns the unreadable records,
    /// which can now be replaced or deleted.
    pub fn end_listing(&mut self, began: Instant) -> HashSet<ImageId> {
        self.doubts.retain(|_, until| *until > began);
        std::mem::take(&mut self.unreadable)
    }

    pub fn next_doubt_ends(&self) -> Option<Instant> {
        self.doubts.values().min().copied()
    }

    /// The doubts that the next start inherits.
    pub fn close(&self) -> Vec<PullScope> {
        self.doubts.keys().chain(self.in_flight.values()).cloned().collect()
    }
}
