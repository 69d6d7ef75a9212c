//! Keeps the ledger and the pod table in step with what the runtime holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::Guard;
use super::pods::CROWD;
use crate::audit::{Event, EventKind, Outcome};
use crate::image::ImageId;
use crate::policy::{Pod, PodUid, Reason};
use crate::runtime::Sandbox;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Each failed pull asks for a sweep a minute later.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Sandboxes are replaced, and CRI-O wipes them at boot, so a missing one proves little at first.
const POD_ENDS_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Sweeper {
    wake: Notify,
    surveys_begun: AtomicU64,
    /// The number and result of the last survey. Held during one, so listings apply in order.
    last_survey: tokio::sync::Mutex<Option<(u64, Result<(), Status>)>>,
    /// Pods that have grants and no sandbox.
    missing_since: Mutex<HashMap<PodUid, Instant>>,
}

impl Guard {
    pub async fn keep_sweeping(self: Arc<Self>) {
        loop {
            let next = match self.sweep().await {
                Ok(()) => {
                    let usual = Instant::now() + SWEEP_INTERVAL;
                    let soonest = Instant::now() + SHORTEST_INTERVAL;
                    self.ledger.next_doubt_ends().map_or(usual, |end| end.clamp(soonest, usual))
                }
                Err(_) => Instant::now() + RETRY_INTERVAL,
            };
            timeout_at(next, self.sweeper.wake.notified()).await.ok();
        }
    }

    pub(super) fn sweep_soon(&self) {
        self.sweeper.wake.notify_one();
    }

    pub(super) async fn sweep(self: &Arc<Self>) -> Result<(), Status> {
        self.runtime.identify().await.ok();
        self.survey().await?;
        self.ledger.mark_running().await;
        let live = self.follow_sandboxes().await?;
        self.end_grants_of_pods_not_in(&live);
        self.cluster
            .retain_pods(|uid| PodUid::new(uid).is_some_and(|uid| self.pods.contains(&uid)));
        self.checks.forget_old();
        self.ledger.keep_time();
        self.apply_revocations();
        self.settle_adoptions().await;
        self.review_if_due();
        Ok(())
    }

    /// Brings the ledger in step with a listing of images that begins after this call.
    pub async fn survey(&self) -> Result<(), Status> {
        let begun_before = self.sweeper.surveys_begun.load(Ordering::SeqCst);
        let mut last = self.sweeper.last_survey.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(number, _)| *number > begun_before) {
            return result.clone();
        }
        let number = self.sweeper.surveys_begun.fetch_add(1, Ordering::SeqCst) + 1;
        if self.runtime.identity().is_none() {
            Box::pin(self.runtime.identify()).await.ok();
        }
        let start = self.ledger.begin_listing();
        let result = Box::pin(self.runtime.images_named_if(|id| !self.ledger.contains(id)))
            .await
            .map(|images| self.ledger.apply_listing(start, images));
        *last = Some((number, result.clone()));
        result
    }

    /// Makes sure that an image has a record, and a settled one if this pod depends on that.
    pub(super) async fn meet(&self, pod: Option<&Pod>, id: ImageId) {
        if !self.ledger.contains(id) {
            self.survey().await.ok();
        }
        let is_stranger = |pod: &Pod| {
            self.ledger.read(id, |r| r.adoption_pending && !r.grants.contains_key(&pod.uid))
        };
        if pod.is_some_and(is_stranger) {
            Box::pin(self.settle_adoption(id)).await;
        }
    }

    pub(super) fn note_pod(&self, sandbox: Option<Sandbox>) -> Option<Arc<Sandbox>> {
        let before = self.pods.len();
        let sandbox = self.pods.note(sandbox?);
        if self.pods.len() > before.max(CROWD) && before.is_multiple_of(CROWD / 4) {
            self.sweep_soon();
        }
        Some(sandbox)
    }

    pub(super) async fn follow_sandboxes(&self) -> Result<HashMap<PodUid, Arc<Sandbox>>, Status> {
        let listed_at = Instant::now();
        let sandboxes = self.runtime.sandboxes().await?.into_values();
        let live = sandboxes.map(|sandbox| (sandbox.pod.uid.clone(), sandbox)).collect();
        self.pods.follow(&live, listed_at);
        Ok(live)
    }

    pub(super) fn apply_revocations(&self) {
        for revocation in self.settings().config.revocations_due() {
            let (selector, mut proofs, mut grants) = (revocation.selector(), 0, 0);
            self.ledger.update_all(|_, record| {
                let revoked = record.revoke(&selector, revocation.before);
                (proofs, grants) = (proofs + revoked.proofs.len(), grants + revoked.grants.len());
                !revoked.is_empty()
            });
            if proofs + grants > 0 {
                let before = revocation.before;
                let detail = format!(
                    "configuration: {selector} before {before}: {proofs} proofs, {grants} grants"
                );
                let event =
                    Event::new(self.mode(), EventKind::Admin, Outcome::Noted, Reason::Revoked);
                self.report(Event { detail: Some(detail), ..event });
            }
        }
    }

    fn end_grants_of_pods_not_in(&self, live: &HashMap<PodUid, Arc<Sandbox>>) {
        let mut namespaces: HashMap<PodUid, String> = HashMap::new();
        self.ledger.read_all(|_, record| {
            let missing = record.grants.iter().filter(|(uid, _)| !live.contains_key(uid));
            namespaces.extend(missing.map(|(uid, grant)| (uid.clone(), grant.namespace.clone())));
        });
        let mut missing_since = self.sweeper.missing_since.lock();
        missing_since.retain(|uid, _| namespaces.contains_key(uid));
        let mut waiting: HashMap<String, Vec<(Instant, PodUid)>> = HashMap::new();
        let mut ended = Vec::new();
        for (uid, namespace) in namespaces {
            let since = *missing_since.entry(uid.clone()).or_insert_with(Instant::now);
            if since.elapsed() >= POD_ENDS_AFTER {
                ended.push(uid);
            } else if !self.pods.contains(&uid) {
                waiting.entry(namespace).or_default().push((since, uid));
            }
        }
        // Past the limit, the namespace that churns most gives up its longest-gone pods early.
        waiting.values_mut().for_each(|pods| pods.sort_by(|a, b| b.cmp(a)));
        for _ in CROWD..waiting.values().map(Vec::len).sum() {
            let busiest = waiting.values_mut().max_by_key(|pods| pods.len());
            ended.extend(busiest.and_then(Vec::pop).map(|(_, uid)| uid));
        }
        if !ended.is_empty() {
            let now = self.ledger.now();
            self.ledger.update_all(|_, record| {
                ended.iter().filter(|uid| record.end_grant(uid, now)).count() > 0
            });
        }
    }
}
