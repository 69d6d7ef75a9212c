//! Folds repeats of a refusal into a count, so that no tenant can flush other lines out.
//!
//! A refusal passes two token buckets. Its pod's stops a retry loop. Its namespace's stops pods
//! that come and go, and ignores what a tenant can vary without end, such as names.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::entry::Entry;
use crate::audit::{Event, Outcome};
use crate::rate::{Rate, TokenBucket};

const POD: Rate = Rate { burst: 10, interval: Duration::from_mins(10) };
/// The burst lets every pod of a full node use its own.
const NAMESPACE: Rate = Rate { burst: 250 * POD.burst, interval: Duration::from_secs(10) };
/// A container in a crash loop restarts slower than this. One that cannot be created does not.
const ALLOWED: Rate = Rate { burst: 30, interval: Duration::from_mins(4) };
const MAX_BUCKETS: usize = 2048;

#[derive(Default)]
pub struct RepeatLimiter {
    hasher: RandomState,
    pods: Buckets,
    namespaces: Buckets,
    allowed: Buckets,
}

impl RepeatLimiter {
    /// Returns what is to be written now.
    pub fn offer(&mut self, entry: Entry, now: Instant) -> Vec<Entry> {
        let key = self.pod_key(&entry.event);
        match entry.event.outcome {
            Outcome::Noted => vec![entry],
            // The loop is over: its count belongs before this line, and a new refusal is news.
            Outcome::Allowed => {
                let counts = self.pods.remove_subject(key.0);
                let mut entries = self.through_namespace(counts, now);
                entries.extend(self.allowed.offer(ALLOWED, key, entry, now));
                entries
            }
            _ => {
                let passed = self.pods.offer(POD, key, entry, now);
                self.through_namespace(passed, now)
            }
        }
    }

    /// Returns the counts whose time has come.
    pub fn release(&mut self, now: Instant) -> Vec<Entry> {
        let counts = self.pods.release(POD, now);
        let mut entries = self.through_namespace(counts, now);
        entries.extend(self.namespaces.release(NAMESPACE, now));
        entries.extend(self.allowed.release(ALLOWED, now));
        entries
    }

    pub fn release_all(&mut self) -> Vec<Entry> {
        let all = [&mut self.pods, &mut self.namespaces, &mut self.allowed]
            .map(|b| std::mem::take(&mut b.0));
        all.into_iter().flatten().filter_map(|(_, bucket)| Some(*bucket.folded?)).collect()
    }

    pub fn is_empty(&self) -> bool {
        [&self.pods, &self.namespaces, &self.allowed].iter().all(|b| b.0.is_empty())
    }

    fn through_namespace(
        &mut self,
        entries: impl IntoIterator<Item = Entry>,
        now: Instant,
    ) -> Vec<Entry> {
        let offer = |e: Entry| match e.event.event.is_a_start(e.event.outcome, Some(e.event.reason))
        {
            // No pod may run without a line of its own.
            true if e.event.pod.is_some() => Some(e),
            _ => self.namespaces.offer(NAMESPACE, self.namespace_key(&e.event), e, now),
        };
        entries.into_iter().filter_map(offer).collect()
    }

    fn pod_key(&self, e: &Event) -> Key {
        let subject = (&e.pod, e.image.as_ref().map(|image| &image.name));
        let what = (e.mode, e.event, e.outcome, e.reason, &e.image, &e.container, &e.auth_hash);
        (self.hasher.hash_one(subject), self.hasher.hash_one(what))
    }

    fn namespace_key(&self, e: &Event) -> Key {
        let subject = e.pod.as_ref().map(|pod| &pod.namespace);
        let what = (e.mode, e.event, e.outcome, e.reason, e.image.as_ref().and_then(|i| i.id));
        (self.hasher.hash_one(subject), self.hasher.hash_one(what))
    }
}

/// Hashes of whom a line is about, and of what it says.
type Key = (u64, u64);

#[derive(Default)]
struct Buckets(BTreeMap<Key, Bucket>);

impl Buckets {
    fn offer(&mut self, rate: Rate, key: Key, mut entry: Entry, now: Instant) -> Option<Entry> {
        let has_room = self.0.len() < MAX_BUCKETS;
        let bucket = match self.0.entry(key) {
            Occupied(bucket) => bucket.into_mut(),
            Vacant(slot) if has_room => {
                slot.insert(Bucket { tokens: TokenBucket::new(now), folded: None })
            }
            Vacant(_) => return Some(entry),
        };
        if let Some(earlier) = bucket.folded.take() {
            entry.count = Some(earlier.count.unwrap_or(1) + entry.count.unwrap_or(1));
        }
        if bucket.tokens.take(rate, now) {
            return Some(entry);
        }
        entry.count.get_or_insert(1);
        bucket.folded = Some(Box::new(entry));
        None
    }

    fn release(&mut self, rate: Rate, now: Instant) -> Vec<Entry> {
        let mut counts = Vec::new();
        self.0.retain(|_, bucket| {
            if bucket.folded.is_some() && bucket.tokens.take(rate, now) {
                counts.extend(bucket.folded.take().map(|entry| *entry));
            }
            !bucket.tokens.is_full(now)
        });
        counts
    }

    fn remove_subject(&mut self, subject: u64) -> Vec<Entry> {
        let removed = self.0.extract_if((subject, 0)..=(subject, u64::MAX), |_, _| true);
        removed.filter_map(|(_, bucket)| Some(*bucket.folded?)).collect()
    }
}

struct Bucket {
    tokens: TokenBucket,
    /// The latest event held back, with the count of all.
    folded: Option<Box<Entry>>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::write::tests::event;

    fn offer(limiter: &mut RepeatLimiter, pod: &str, outcome: Outcome, now: Instant) -> Vec<Entry> {
        limiter.offer(Entry::now(event(pod, outcome)), now)
    }

    fn events_in(entries: &[Entry]) -> u64 {
        entries.iter().map(|entry| entry.count.unwrap_or(1)).sum()
    }

    #[test]
    fn a_day_long_retry_loop_takes_few_lines_and_is_counted_in_full() {
        let (mut limiter, start, mut written) =
            (RepeatLimiter::default(), Instant::now(), Vec::new());
        for second in 0..86_400 {
            let now = start + Duration::from_secs(second);
            written.extend(offer(&mut limiter, "a/loop", Outcome::Refused, now));
            written.extend(limiter.release(now));
        }
        written.extend(limiter.release(start + Duration::from_hours(25)));
        assert_eq!((written.len(), events_in(&written)), (10 + 144, 86_400));
        assert!(limiter.release(start + Duration::from_hours(30)).is_empty());
        assert!(limiter.is_empty());
    }

    #[test]
    fn a_namespace_that_churns_pods_is_folded_and_no_other_is() {
        let (mut limiter, now) = (RepeatLimiter::default(), Instant::now());
        let mut written: Vec<_> = (0..20_000)
            .flat_map(|n| offer(&mut limiter, &format!("churn/{n}"), Outcome::Refused, now))
            .collect();
        assert_eq!(written.len(), NAMESPACE.burst as usize);
        assert_eq!(limiter.pods.0.len(), MAX_BUCKETS);
        assert_eq!(offer(&mut limiter, "quiet/web", Outcome::Refused, now).len(), 1);
        assert_eq!(offer(&mut limiter, "churn/web", Outcome::Nudged, now).len(), 1);
        written.extend(limiter.release_all());
        assert_eq!(events_in(&written), 20_000);
    }

    #[test]
    fn every_pod_that_runs_has_a_line_however_many_its_namespace_starts() {
        let (mut limiter, now) = (RepeatLimiter::default(), Instant::now());
        let start = |n| offer(&mut limiter, &format!("churn/{n}"), Outcome::WouldRefuse, now);
        assert_eq!((0..5000).flat_map(start).count(), 5000);
    }

    #[test]
    fn ordinary_use_gives_a_line_for_each_event() {
        let (mut limiter, now) = (RepeatLimiter::default(), Instant::now());
        let retries = (0..250 * 5).map(|n| (format!("a/{}", n % 250), Outcome::Refused));
        let restarts = (0..30).map(|_| ("a/crash".to_owned(), Outcome::Allowed));
        for (pod, outcome) in retries.chain(restarts) {
            let written = offer(&mut limiter, &pod, outcome, now);
            assert!(matches!(written[..], [Entry { count: None, .. }]), "{pod}");
        }
    }

    #[test]
    fn a_container_that_is_allowed_again_and_again_is_folded_too() {
        let (mut limiter, now) = (RepeatLimiter::default(), Instant::now());
        let attempts =
            (0..5000).flat_map(|_| offer(&mut limiter, "a/stuck", Outcome::Allowed, now));
        let mut written: Vec<_> = attempts.collect();
        assert_eq!(written.len(), 30);
        written.extend(limiter.release_all());
        assert_eq!(events_in(&written), 5000);
    }

    #[test]
    fn admission_ends_the_loop_and_the_next_refusal_is_written_at_once() {
        let (mut limiter, now) = (RepeatLimiter::default(), Instant::now());
        for _ in 0..30 {
            offer(&mut limiter, "a/web", Outcome::Refused, now);
        }
        let written = offer(&mut limiter, "a/web", Outcome::Allowed, now);
        let summary: Vec<_> = written.iter().map(|e| (e.event.outcome, e.count)).collect();
        assert_eq!(summary, [(Outcome::Refused, Some(20)), (Outcome::Allowed, None)]);
        assert_eq!(offer(&mut limiter, "a/web", Outcome::Refused, now).len(), 1);
    }
}
