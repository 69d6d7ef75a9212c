//! What we remember of one pod from one of its calls to the next.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::last_events::{LastEvents, MAX_IMAGES_PER_POD};
use crate::image::ImageId;
use crate::policy::Holder;

/// The kubelet tries a pod's credentials one straight after another.
const NEXT_CREDENTIALS_WITHIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Notes {
    /// By image name.
    pub nudges: Memo<String, Nudge>,
    /// Kubelets before 1.28 give CreateContainer the ID alone.
    pub names: Memo<ImageId, String>,
    /// When its owner was last told of each topic.
    pub told: Memo<u64, Instant>,
    pub last_events: Mutex<LastEvents>,
}

/// We answered "absent", so the pull that follows is ours to answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nudge {
    /// The node proof that this pull is to renew.
    pub rechecks: Option<Holder>,
    /// Set once a pull has failed: only the kubelet's next credentials may still use it.
    pub until: Option<Instant>,
}

/// A small map that forgets when it is full. That is safe: a pull without its nudge is forwarded,
/// and an Event is repeated.
pub struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl Notes {
    /// After a failure, the kubelet's pull with the pod's next credentials is ours too.
    pub fn pass_nudge_on(&self, name: &str, nudge: Nudge) {
        let until = Some(Instant::now() + NEXT_CREDENTIALS_WITHIN);
        self.nudges.put(name.into(), Nudge { until, ..nudge });
    }

    pub fn take_nudge(&self, name: &str) -> Option<Nudge> {
        let nudge = self.nudges.take(&name.into())?;
        nudge.until.is_none_or(|until| Instant::now() < until).then_some(nudge)
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn put(&self, key: K, value: V) {
        let mut map = self.0.lock();
        if map.len() >= MAX_IMAGES_PER_POD {
            map.clear();
        }
        map.insert(key, value);
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.0.lock().get(key).cloned()
    }

    pub fn take(&self, key: &K) -> Option<V> {
        self.0.lock().remove(key)
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
