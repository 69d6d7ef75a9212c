//! The pods on the node, and which one an ImageStatus is for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::last_events::LastEvents;
use super::notes::Notes;
use crate::policy::{CROWD, Pod, PodUid};
use crate::runtime::Sandbox;

/// Reached only while the runtime does not list its pods. A forgotten pod costs itself a check.
const MAX_PODS: usize = 8 * CROWD;
const LINGER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct PodTable {
    table: Mutex<Table>,
    crowded: Notify,
}

#[derive(Default)]
struct Table {
    pods: HashMap<PodUid, Entry>,
    by_first_seen: HashMap<Bytes, PodUid>,
}

struct Entry {
    sandbox: Arc<Sandbox>,
    noted: Instant,
    notes: Arc<Notes>,
}

impl PodTable {
    pub fn note(&self, mut sandbox: Sandbox) -> Arc<Sandbox> {
        let mut table = self.table.lock();
        if let Some(known) = table.pods.get(&sandbox.pod.uid)
            && sandbox.runtime_handler.is_empty()
        {
            sandbox.runtime_handler.clone_from(&known.sandbox.runtime_handler);
        }
        let sandbox = Arc::new(sandbox);
        if table.pods.len() >= MAX_PODS {
            table.forget_oldest(CROWD);
        }
        let before = table.pods.len();
        table.insert(sandbox.clone());
        if table.pods.len() > before.max(CROWD) && before.is_multiple_of(CROWD / 4) {
            self.crowded.notify_one();
        }
        sandbox
    }

    /// Ends when so many pods have come that the table should be swept early.
    pub async fn crowded(&self) {
        self.crowded.notified().await;
    }

    pub fn by_first_seen(&self, first_seen: &Bytes) -> Option<Arc<Sandbox>> {
        let table = self.table.lock();
        Some(table.pods.get(table.by_first_seen.get(first_seen)?)?.sandbox.clone())
    }

    pub fn sandbox(&self, uid: &PodUid) -> Option<Arc<Sandbox>> {
        self.table.lock().pods.get(uid).map(|entry| entry.sandbox.clone())
    }

    pub fn contains(&self, uid: &PodUid) -> bool {
        self.table.lock().pods.contains_key(uid)
    }

    /// Those on a pod that is not known are empty, and are not kept.
    pub fn notes(&self, uid: &PodUid) -> Arc<Notes> {
        self.table.lock().pods.get(uid).map(|entry| entry.notes.clone()).unwrap_or_default()
    }

    /// The pod of that name that the kubelet spoke of last, and what happened to its images.
    pub fn find(&self, namespace: &str, name: &str) -> Option<(Pod, LastEvents)> {
        let table = self.table.lock();
        let is_named = |pod: &Pod| pod.namespace == namespace && pod.name == name;
        let entry =
            table.pods.values().filter(|e| is_named(&e.sandbox.pod)).max_by_key(|e| e.noted)?;
        Some((entry.sandbox.pod.clone(), entry.notes.last_events.lock().clone()))
    }

    /// Learns the pods that the runtime listed at `listed_at`, and forgets those that are gone.
    pub fn follow(&self, listed: &HashMap<PodUid, Arc<Sandbox>>, listed_at: Instant) {
        let mut table = self.table.lock();
        for (uid, sandbox) in listed {
            if !table.pods.contains_key(uid) {
                table.insert(sandbox.clone());
            }
        }
        let linger = if table.pods.len() > CROWD { Duration::ZERO } else { LINGER };
        table.retain(|uid, entry| listed.contains_key(uid) || entry.noted + linger >= listed_at);
    }
}

impl Table {
    fn retain(&mut self, keep: impl Fn(&PodUid, &Entry) -> bool) {
        let Self { pods, by_first_seen } = self;
        pods.retain(|uid, entry| keep(uid, entry));
        by_first_seen.retain(|seen, uid| {
            pods.get(uid).is_some_and(|entry| entry.sandbox.first_seen.as_ref() == Some(seen))
        });
    }

    /// From the namespace that has the most pods, and no more than half of them.
    fn forget_oldest(&mut self, most: usize) {
        let mut by_namespace = HashMap::<&str, Vec<_>>::new();
        for (uid, entry) in &self.pods {
            by_namespace.entry(&entry.sandbox.pod.namespace).or_default().push((entry.noted, uid));
        }
        let mut pods = by_namespace.into_values().max_by_key(Vec::len).unwrap_or_default();
        pods.sort();
        pods.truncate(most.min(pods.len().div_ceil(2)));
        let oldest = HashSet::<PodUid>::from_iter(pods.into_iter().map(|(_, uid)| uid.clone()));
        self.retain(|uid, _| !oldest.contains(uid));
    }

    fn insert(&mut self, sandbox: Arc<Sandbox>) {
        let (uid, noted) = (sandbox.pod.uid.clone(), Instant::now());
        if let Some(seen) = &sandbox.first_seen {
            self.by_first_seen.insert(Bytes::copy_from_slice(seen), uid.clone());
        }
        match self.pods.get_mut(&uid) {
            Some(entry) => (entry.sandbox, entry.noted) = (sandbox, noted),
            None => drop(self.pods.insert(uid, Entry { sandbox, noted, notes: Arc::default() })),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_listings_the_table_stays_bounded_at_the_busiest_namespaces_cost() {
        let pods = PodTable::default();
        let note = |namespace: &str, n: usize| {
            let (uid, namespace) = (PodUid::new(&n.to_string()).unwrap(), namespace.into());
            let pod = Pod { uid, namespace, name: "p".into(), is_static: false };
            let (first_seen, (config, runtime_handler)) =
                (Some(n.to_string().into()), Default::default());
            pods.note(Sandbox { pod, first_seen, config, runtime_handler, workload: None })
        };
        let quiet = note("quiet", 0);
        (1..3 * MAX_PODS).for_each(|n| drop(note("busy", n)));
        assert!(pods.contains(&quiet.pod.uid));
        let table = pods.table.lock();
        assert!(table.pods.len() <= MAX_PODS && table.by_first_seen.len() <= MAX_PODS);
    }
}
