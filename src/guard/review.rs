//! Audit mode: what enforcing would have done, settled as far as checks can settle it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Guard;
use super::check::Patience;
use super::claim::{Claim, Claimant, Subject};
use super::prove::Unproven;
use crate::audit::{Event, EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::image::ImageId;
use crate::kubelet::ProviderMatch;
use crate::policy::{Basis, Failure, Mode, PodUid, ProofState, Reason, Verdict};
use crate::proto::cri;
use crate::runtime::ImageInUse;

/// Each review can cost a failed login for every dead secret.
const REVIEW_INTERVAL: Duration = Duration::from_secs(3600);
const REVIEWS_AT_ONCE: usize = 4;

type Finding = (PodUid, String, ImageId, Outcome);

#[derive(Default)]
pub struct Reviews {
    last: Mutex<Option<Instant>>,
    /// What the last review found, so that a healthy pod is logged once. Held during a review.
    found: tokio::sync::Mutex<HashSet<Finding>>,
}

impl Guard {
    /// For when the mode, the settings or the kubelet have changed.
    pub fn review_soon(&self) {
        *self.reviews.last.lock() = None;
        self.sweep_soon();
    }

    pub(super) fn review_if_due(self: &Arc<Self>) {
        let mut last = self.reviews.last.lock();
        let is_due = last.is_none_or(|at| at.elapsed() >= REVIEW_INTERVAL);
        if is_due && self.mode() == Mode::Audit && self.ledger.is_adopted() {
            *last = Some(Instant::now());
            tokio::spawn(self.clone().review_running_pods());
        }
    }

    /// A stable pod with a dead secret never starts a container, and would never show otherwise.
    async fn review_running_pods(self: Arc<Self>) {
        let mut found = self.reviews.found.lock().await;
        let Ok(uses) = self.runtime.images_in_use(None).await else {
            *self.reviews.last.lock() = None;
            return;
        };
        let earlier = std::mem::take(&mut *found);
        let reviews: Vec<_> =
            uses.into_iter().filter(|used| used.is_running).map(|used| self.review(used)).collect();
        let mut reviews = futures_util::stream::iter(reviews).buffer_unordered(REVIEWS_AT_ONCE);
        while let Some(reviewed) = reviews.next().await {
            let Some((finding, event)) = reviewed else { continue };
            if event.outcome != Outcome::Allowed || !earlier.contains(&finding) {
                self.report(event);
            }
            found.insert(finding);
        }
    }

    /// Judges the pod as its replacement would be judged: without its grant.
    async fn review(self: &Arc<Self>, used: ImageInUse) -> Option<(Finding, Event)> {
        let ImageInUse { sandbox, container, id, name, .. } = used;
        let pod = sandbox.pod.clone();
        let image =
            name.or_else(|| self.pods.name_of(&pod.uid, id)).unwrap_or_else(|| id.to_string());
        let subject = self.subject(Some(sandbox), cri::ImageSpec { image, ..Default::default() });
        let subject = Subject { container: Some(container.clone()), ..subject };
        if subject.mode != Mode::Audit {
            return None;
        }
        let (settings, now) = (self.settings(), self.ledger.now());
        let verdict = match settings.rules.exemption(&pod) {
            Some(reason) => Verdict::Allow(reason),
            None => self.ledger.read(id, |record| settings.rules.gate(None, record, now)),
        };
        let event = self.assess(EventKind::Review, subject, id, verdict).await;
        Some(((pod.uid, container, id, event.outcome), event))
    }

    /// The audit line for a container that runs whatever the gate's `verdict` is.
    pub(super) async fn assess(
        self: &Arc<Self>,
        kind: EventKind,
        mut subject: Subject,
        id: ImageId,
        verdict: Verdict,
    ) -> Event {
        let (settings, now) = (self.settings(), self.ledger.now());
        let (is_unenforced, has_fresh_proof) = self.ledger.read(id, |record| {
            let grant = subject.pod().and_then(|pod| record.grants.get(&pod.uid));
            let proof =
                grant.and_then(|g| g.proof()).and_then(|p| record.proof(p.holder, &p.repository));
            (
                grant.is_some_and(|grant| grant.basis == Basis::Unenforced),
                proof.is_some_and(|proof| {
                    settings.rules.proof_state(proof, record, now) == ProofState::Fresh
                }),
            )
        });
        let result = match verdict {
            Verdict::Allow(reason) if !(reason == Reason::Granted && is_unenforced) => Ok(reason),
            _ => match self.prove_pod(&mut subject, id, Patience::UntilDone).await {
                Err(Unproven { refusal: None, is_complete: false }) if has_fresh_proof => {
                    Ok(Reason::Proof)
                }
                Err(unproven) if unproven.refusal.is_none() => {
                    self.try_anonymously(&mut subject, id, unproven).await
                }
                result => result,
            },
        };
        let unproven = match result {
            Ok(reason) => return self.allowed(kind, &subject, id, reason),
            Err(unproven) => unproven,
        };
        let is_final = unproven.refusal.as_ref().is_none_or(|refusal| {
            matches!(
                refusal.diagnosis.failure,
                Failure::Denied | Failure::Rejected | Failure::BorrowedDigest
            )
        });
        let has_provider = subject
            .reference()
            .is_some_and(|n| self.provider_match(&n.repository) != ProviderMatch::None);
        let may_get_credentials = has_provider || self.runtime_may_add_credentials().await;
        let is_certain = unproven.is_complete
            && if self.never_pulls(&mut subject).await {
                unproven.reason() != Some(Reason::Outage)
            } else {
                is_final && !may_get_credentials
            };
        let outcome = if is_certain { Outcome::WouldRefuse } else { Outcome::Unknown };
        let reason = unproven.reason().unwrap_or(Reason::NoProof);
        Event { detail: unproven.cause(), ..subject.event(kind, outcome, reason, Some(id)) }
    }

    /// With no credentials that match, the kubelet would pull with none.
    async fn try_anonymously(
        self: &Arc<Self>,
        subject: &mut Subject,
        id: ImageId,
        unproven: Unproven,
    ) -> Result<Reason, Unproven> {
        if self.never_pulls(subject).await || self.runtime_may_add_credentials().await {
            return Err(unproven);
        }
        let image = self.runtime.image(id).await;
        let Some((repository, image)) =
            image.and_then(|i| Some((self.repository_named(subject, &i)?, i)))
        else {
            return Err(unproven);
        };
        let claim =
            Claim { subject: subject.clone(), claimant: Claimant::ANONYMOUS, image, repository };
        match self.prove(&claim, Patience::UntilDone).await {
            Ok(_) => Ok(Reason::Public),
            // The pod's fault is that it has no credentials, not that the registry denied them.
            Err(refusal) if refusal.diagnosis.failure == Failure::Denied => Err(unproven),
            Err(refusal) => Err(Unproven { refusal: Some(refusal), ..unproven }),
        }
    }

    async fn never_pulls(&self, subject: &mut Subject) -> bool {
        self.pod_spec(subject)
            .await
            .is_some_and(|spec| subject.pull_policies(&spec) == [PullPolicy::Never])
    }
}
