//! PullImage: where credentials are seen. Only a pull that we caused may be answered by us.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Guard;
use super::calls::{Call, Unreadable, reply_with};
use super::check::Patience;
use super::claim::{Claim, Claimant, Refusal, Subject};
use super::client::Client;
use super::pods::Nudge;
use crate::audit::{EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::kubelet::{Kubelet, Version};
use crate::policy::{Diagnosis, Failure, Mode, Reason};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::{self, Sandbox};

/// From this version on, `Always` skips ImageStatus, so a nudged pull is never `Always`.
const SKIPS_STATUS_FOR_ALWAYS: Version = Version { major: 1, minor: 32 };
/// The kubelet tries a pod's credentials one straight after another.
const NEXT_CREDENTIALS_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Pull {
    pub subject: Subject,
    pub auth: Option<cri::AuthConfig>,
    pub nudge: Option<Nudge>,
    /// The runtime may use credentials that are not in the call.
    pub is_opaque: bool,
}

impl Pull {
    /// Set if we caused this pull, and can check its credentials ourselves.
    pub fn own_nudge(&self) -> Option<Nudge> {
        self.nudge.filter(|_| self.subject.mode == Mode::Enforce && !self.is_opaque)
    }
}

impl Guard {
    pub(super) async fn pull_image(self: &Arc<Self>, client: &Client, call: Call<'_>) -> Reply {
        let (sandbox, spec, auth) = match decode(&call) {
            Ok(request) => request,
            Err(why) => return self.unreadable(EventKind::Pull, why, call).await,
        };
        let subject = self.subject(self.note_pod(sandbox), spec);
        let nudge = subject.pod().and_then(|pod| self.pods.take_nudge(&pod.uid, &subject.name));
        let kubelet = client.kubelet().await;
        if let Some(kubelet) = &kubelet {
            self.pacer.pull_arrived(kubelet.pull_limits, nudge.is_some());
        }
        if subject.pod().is_some() {
            self.catch_up().await;
        }
        let auth = auth.filter(|auth| runtime::credentials_from(auth).is_some());
        let mut pull = Pull {
            is_opaque: auth.is_none() && self.runtime_may_add_credentials().await,
            subject,
            auth,
            nudge,
        };

        let mut cancelled = Cancelled(Some((self, pull.subject.clone())));
        let reply = match self.answer_ourselves(&mut pull, kubelet.as_deref()).await {
            Some(reply) => reply,
            None => self.forward_pull(pull, call).await,
        };
        cancelled.0 = None;
        if let Some(kubelet) = &kubelet {
            self.pacer.before_pull_reply(kubelet.pull_limits).await;
        }
        reply
    }

    /// Answers only on this request's own proof: the kubelet keeps records of what it pulled.
    async fn answer_ourselves(
        self: &Arc<Self>,
        pull: &mut Pull,
        kubelet: Option<&Kubelet>,
    ) -> Option<Reply> {
        let nudge = pull.own_nudge()?;
        if !self.is_surely_not_always(&mut pull.subject, kubelet).await {
            return None;
        }
        let claimant = self.claimant(&mut pull.subject, pull.auth.clone()).await;
        let claim = self.claim_on_cached(&pull.subject, claimant).await?;
        match self.prove(&claim, Patience::Brief).await {
            Ok(reason) => {
                self.report(claim.event(EventKind::Pull, Outcome::Allowed, reason));
                Some(reply_with(&cri::PullImageResponse { image_ref: claim.image.runtime_id }))
            }
            // Only the kubelet's own pull by tag can help.
            Err(refusal) if refusal.diagnosis.failure == Failure::NotFound => None,
            Err(refusal) => {
                self.end_node_proof_if_denied(&claim, pull.nudge, &refusal.diagnosis);
                self.pass_nudge_on(&claim.subject, nudge);
                Some(self.refuse_pull(&claim, &refusal))
            }
        }
    }

    /// After a failure, the kubelet's pull with the pod's next credentials is ours too.
    pub(super) fn pass_nudge_on(&self, subject: &Subject, nudge: Nudge) {
        if let Some(pod) = subject.pod() {
            let until = Some(Instant::now() + NEXT_CREDENTIALS_WITHIN);
            self.pods.nudge(&pod.uid, &subject.name, Nudge { until, ..nudge });
        }
    }

    async fn is_surely_not_always(&self, subject: &mut Subject, kubelet: Option<&Kubelet>) -> bool {
        let policies = self.pod_spec(subject).await.map(|spec| subject.pull_policies(&spec));
        match policies.filter(|policies| !policies.is_empty()) {
            Some(policies) => !policies.contains(&PullPolicy::Always),
            None => {
                let configured = self.settings().config.kubelet_version;
                configured
                    .or(kubelet.and_then(|k| k.version))
                    .is_some_and(|v| v >= SKIPS_STATUS_FOR_ALWAYS)
            }
        }
    }

    /// The node may have lost its credentials altogether, and then pulls with none.
    pub(super) fn end_node_proof_if_denied(
        &self,
        claim: &Claim,
        nudge: Option<Nudge>,
        diagnosis: &Diagnosis,
    ) {
        if let Some(holder) = nudge.and_then(|nudge| nudge.rechecks)
            && diagnosis.failure == Failure::Denied
        {
            self.ledger.update(claim.image.id, |record| {
                record.end_proof(holder, &claim.repository).is_some()
            });
        }
    }

    pub(super) async fn claim_on_cached(
        &self,
        subject: &Subject,
        claimant: Claimant,
    ) -> Option<Claim> {
        let image = self.runtime.resolve(&subject.name, &subject.runtime_handler).await.ok()??;
        self.meet(subject.pod(), image.id).await;
        let repository = self.repository_named(subject, &image)?;
        Some(Claim { subject: subject.clone(), claimant, image, repository })
    }

    pub(super) fn refuse_pull(&self, claim: &Claim, refusal: &Refusal) -> Reply {
        self.report(claim.failure_event(EventKind::Pull, Outcome::Refused, &refusal.diagnosis));
        Reply::error(refusal.status(&claim.subject))
    }
}

/// Writes the audit line of a pull whose caller went away.
struct Cancelled<'a>(Option<(&'a Guard, Subject)>);

impl Drop for Cancelled<'_> {
    fn drop(&mut self) {
        if let Some((guard, subject)) = &self.0 {
            guard.report(subject.event(EventKind::Pull, Outcome::Failed, Reason::Cancelled, None));
        }
    }
}

fn decode(
    call: &Call<'_>,
) -> Result<(Option<Sandbox>, cri::ImageSpec, Option<cri::AuthConfig>), Unreadable> {
    let cri::PullImageRequest { image, auth, sandbox_config } = call.decode()?;
    let spec = image.filter(|spec| !spec.image.is_empty()).ok_or(Unreadable::NoImage)?;
    Ok((Sandbox::decode(&sandbox_config.unwrap_or_default())?, spec, auth))
}
