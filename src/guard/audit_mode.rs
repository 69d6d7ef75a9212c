//! Audit mode: what enforcing would have done, settled as far as checks can settle it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use derive_more::Deref;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::prover::{Patience, Prover, Unproven};
use super::request::ImageRequest;
use crate::audit::{Event, EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::guard::services::Services;
use crate::image::ImageId;
use crate::kubelet::ProviderMatch;
use crate::policy::{Mode, PodUid, Prospects, Reason, Verdict};
use crate::proto::cri;
use crate::runtime::ImageInUse;

/// Each review can cost a failed login for every dead secret.
const REVIEW_INTERVAL: Duration = Duration::from_secs(3600);
const REVIEWS_AT_ONCE: usize = 4;

type Finding = (PodUid, String, ImageId, Outcome);

#[derive(Deref)]
pub struct AuditMode {
    last_review: Mutex<Option<Instant>>,
    /// What the last review found, so that a healthy pod is logged once. Held during a review.
    found: tokio::sync::Mutex<HashSet<Finding>>,
    prover: Arc<Prover>,
    #[deref]
    services: Arc<Services>,
}

impl AuditMode {
    pub fn new(services: &Arc<Services>, prover: &Arc<Prover>) -> Arc<Self> {
        let (last_review, found) = Default::default();
        Arc::new(Self { last_review, found, prover: prover.clone(), services: services.clone() })
    }

    /// The audit line for a container that runs whatever the `forecast` is. In `off` nobody is asked.
    pub async fn assess(
        &self,
        kind: EventKind,
        mut request: ImageRequest,
        id: ImageId,
        forecast: Verdict,
    ) -> Event {
        let result = match forecast {
            Verdict::Allow(reason) => Ok(reason),
            Verdict::Refuse(_) if request.mode == Mode::Off => Ok(Reason::Unenforced),
            Verdict::Refuse(_) => self.prove_as_the_kubelet_would(&mut request, id).await,
        };
        let unproven = match result {
            Ok(reason) => return self.reporter.allowed_event(kind, &request, id, reason),
            Err(unproven) => unproven,
        };
        let provider = request.reference().map(|name| self.credentials.provider(&name.repository));
        let prospects = Prospects {
            failure: unproven.diagnosis.as_ref().map(|diagnosis| diagnosis.failure),
            saw_all_secrets: unproven.is_complete,
            never_pulls: self.never_pulls(&mut request).await,
            may_get_credentials: provider.is_some_and(|it| it != ProviderMatch::None)
                || self.credentials.runtime_may_add_credentials().await,
        };
        let reason = unproven.reason().unwrap_or(Reason::NoProof);
        let event = request.event(kind, prospects.outcome(), reason, Some(id));
        Event { detail: unproven.cause(), ..event }
    }

    pub fn make_review_due(&self) {
        *self.last_review.lock() = None;
    }

    pub fn review_if_due(self: &Arc<Self>) {
        let mut last = self.last_review.lock();
        let is_due =
            self.ledger.is_adopted() && last.is_none_or(|at| at.elapsed() >= REVIEW_INTERVAL);
        let (rules, mode) = (&self.authorizer.settings().rules, self.authorizer.mode());
        if is_due && rules.may_apply(mode, Mode::Audit) {
            *last = Some(Instant::now());
            tokio::spawn(self.clone().review_running_pods());
        }
    }

    /// A stable pod with a dead secret never starts a container, and would never show otherwise.
    async fn review_running_pods(self: Arc<Self>) {
        let mut found = self.found.lock().await;
        let Ok(uses) = self.runtime.images_in_use(None).await else {
            return self.make_review_due();
        };
        let earlier = std::mem::take(&mut *found);
        let reviews: Vec<_> =
            uses.into_iter().filter(|used| used.is_running).map(|used| self.review(used)).collect();
        let mut reviews = futures_util::stream::iter(reviews).buffer_unordered(REVIEWS_AT_ONCE);
        while let Some(reviewed) = reviews.next().await {
            let Some((finding, event)) = reviewed else { continue };
            if event.outcome != Outcome::Allowed || !earlier.contains(&finding) {
                self.reporter.report(event);
            }
            found.insert(finding);
        }
    }

    async fn review(&self, used: ImageInUse) -> Option<(Finding, Event)> {
        let ImageInUse { sandbox, container, id, name, .. } = used;
        let pod = sandbox.pod.clone();
        if self.authorizer.mode_for(Some(&pod)) != Mode::Audit {
            return None;
        }
        let name = name.or_else(|| self.inventory.pods.notes(&pod.uid).names.get(&id));
        let spec = cri::ImageSpec { image: name.unwrap_or(id.to_string()), ..Default::default() };
        let mut request = ImageRequest::new(Some(sandbox), Mode::Audit, spec);
        request.container = Some(container.clone());
        let forecast =
            self.authorizer.ask(id, |it, record| it.forecast_replacement(Some(&pod), record));
        let event = self.assess(EventKind::Review, request, id, forecast).await;
        Some(((pod.uid, container, id, event.outcome), event))
    }

    async fn prove_as_the_kubelet_would(
        &self,
        request: &mut ImageRequest,
        id: ImageId,
    ) -> Result<Reason, Unproven> {
        let unproven = match self.prover.prove_pod(request, id, Patience::UntilDone).await {
            Err(unproven) if unproven.diagnosis.is_none() => unproven,
            result => return result,
        };
        if !unproven.is_complete
            && self.authorizer.ask(id, |it, record| it.rests_on_fresh_proof(request.pod(), record))
        {
            return Ok(Reason::Proof);
        }
        // With no credentials that match, the kubelet would pull with none.
        let Some(image) = self.runtime.image(id).await else { return Err(unproven) };
        self.prover.prove_anonymously(request, image, Patience::UntilDone, unproven).await
    }

    async fn never_pulls(&self, request: &mut ImageRequest) -> bool {
        let spec = self.credentials.pod_spec(request).await;
        spec.is_some_and(|spec| request.pull_policies(&spec) == [PullPolicy::Never])
    }
}
