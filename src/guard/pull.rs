//! PullImage: where credentials are seen. Only a pull that we caused may be answered by us.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tonic::Status;

use super::Guard;
use super::calls::{Call, Unreadable, decode_reply, reply_with};
use super::check::Patience;
use super::claim::{Claim, Claimant, Refusal, Subject};
use super::client::Client;
use super::pods::Nudge;
use crate::audit::{Event, EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::image::Image;
use crate::kubelet::{Kubelet, Version};
use crate::policy::{Basis, Diagnosis, Failure, Mode, Reason, Standing};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::{self, Sandbox};

/// From this version on, `Always` skips ImageStatus, so a nudged pull is never `Always`.
const SKIPS_STATUS_FOR_ALWAYS: Version = Version { major: 1, minor: 32 };
/// The kubelet tries a pod's credentials one straight after another.
const NEXT_CREDENTIALS_WITHIN: Duration = Duration::from_secs(5);

struct Pull {
    subject: Subject,
    auth: Option<cri::AuthConfig>,
    nudge: Option<Nudge>,
    /// The runtime may use credentials that are not in the call.
    is_opaque: bool,
}

impl Guard {
    pub(super) async fn pull_image(self: &Arc<Self>, client: &Client, call: Call<'_>) -> Reply {
        let (sandbox, spec, auth) = match decode(&call) {
            Ok(request) => request,
            Err(why) => return self.unreadable(EventKind::Pull, why, call).await,
        };
        let subject = self.subject(self.note_pod(sandbox), spec);
        let nudge = subject.pod().and_then(|pod| self.pods.take_nudge(&pod.uid, &subject.name));
        let kubelet = self.kubelet_behind(client).await;
        if let Some(kubelet) = &kubelet {
            self.pacer.pull_arrived(kubelet.pull_limits, nudge.is_some());
        }
        if subject.pod().is_some() {
            self.catch_up().await;
        }
        let auth = auth.filter(|auth| runtime::credentials_from(auth).is_some());
        let mut pull = Pull {
            is_opaque: auth.is_none() && self.runtime_may_add_credentials(),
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
        let nudge = pull.nudge.filter(|_| pull.subject.mode == Mode::Enforce && !pull.is_opaque)?;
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
                let until = Some(Instant::now() + NEXT_CREDENTIALS_WITHIN);
                self.pods.nudge(
                    &claim.subject.pod()?.uid,
                    &claim.subject.name,
                    Nudge { until, ..nudge },
                );
                Some(self.refuse_pull(&claim, &refusal))
            }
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

    async fn forward_pull(self: &Arc<Self>, mut pull: Pull, call: Call<'_>) -> Reply {
        let (ticket, repository) = self.begin_pull(pull.subject.reference()).await;
        let (reply, claimant) =
            tokio::join!(call.forward(), self.claimant(&mut pull.subject, pull.auth.clone()));

        let returned = match decode_reply::<cri::PullImageResponse>(&reply) {
            Ok(response) => response.image_ref,
            Err(status) => {
                drop(ticket);
                self.note_failed_pull(&pull, claimant, &status).await;
                return reply;
            }
        };
        let Some(image) = self.land(ticket, &returned, &pull.subject).await else {
            let event =
                pull.subject.event(EventKind::Pull, Outcome::Failed, Reason::UnknownImage, None);
            self.report(claimant.sign(event));
            return reply;
        };
        let Some(repository) = repository.or_else(|| self.repository_named(&pull.subject, &image))
        else {
            self.grant(&pull.subject, image.id, Basis::OwnPull, Reason::Pulled);
            let event = pull.subject.event(
                EventKind::Pull,
                Outcome::Allowed,
                Reason::Pulled,
                Some(image.id),
            );
            self.report(claimant.sign(event));
            return reply;
        };

        let claim = Claim { subject: pull.subject, claimant, image, repository };
        let must_wait = self.depends_on_proof(&claim.subject, &claim.image);
        if must_wait || !self.needs_registrys_own_word(&claim) {
            let refusal = self.credit_pull(&claim, &returned, pull.is_opaque, must_wait).await;
            self.ledger.sync().await;
            return refusal.unwrap_or(reply);
        }
        let guard = self.clone();
        tokio::spawn(async move {
            guard.credit_pull(&claim, &returned, pull.is_opaque, false).await.is_some()
        });
        reply
    }

    /// Turns a successful pull into a proof and a grant, or into the reply that refuses it.
    async fn credit_pull(
        &self,
        claim: &Claim,
        returned: &str,
        is_opaque: bool,
        refuses: bool,
    ) -> Option<Reply> {
        let digest = claim.digest_pulled(returned);
        let reason = match self.confirm(claim, digest.as_ref()).await {
            Ok(()) if is_opaque => {
                self.grant(&claim.subject, claim.image.id, Basis::OwnPull, Reason::Pulled);
                Ok(Reason::Pulled)
            }
            Ok(()) => {
                self.add_proof(claim, digest);
                self.grant_on_proof(claim, Reason::Pulled);
                Ok(Reason::Pulled)
            }
            Err(diagnosis) => self.after_failure(claim, &diagnosis).ok_or(diagnosis),
        };
        match reason {
            Ok(reason) => self.report(claim.event(EventKind::Pull, Outcome::Allowed, reason)),
            Err(diagnosis) if refuses => return Some(self.refuse_pull(claim, &diagnosis.into())),
            Err(diagnosis) => {
                self.report(claim.failure_event(EventKind::Pull, Outcome::Failed, &diagnosis))
            }
        }
        None
    }

    /// The error goes back unchanged. A denial ends the proof; in an outage, a pod that we sent
    /// here gets its grace, and so starts on the kubelet's next try.
    async fn note_failed_pull(&self, pull: &Pull, claimant: Claimant, status: &Status) {
        let diagnosis = runtime::diagnose(status, &pull.subject.name);
        let reason = diagnosis.failure.reason();
        let event =
            claimant.sign(pull.subject.event(EventKind::Pull, Outcome::Failed, reason, None));
        let matters = diagnosis.failure == Failure::Denied || pull.nudge.is_some();
        let claim =
            if matters { self.claim_on_cached(&pull.subject, claimant).await } else { None };
        let Some(claim) = claim else {
            return self.report(Event { detail: Some(diagnosis.cause), ..event });
        };
        self.end_node_proof_if_denied(&claim, pull.nudge, &diagnosis);
        self.after_failure(&claim, &diagnosis);
        self.report(claim.failure_event(EventKind::Pull, Outcome::Failed, &diagnosis));
    }

    /// The node may have lost its credentials altogether, and then pulls with none.
    fn end_node_proof_if_denied(&self, claim: &Claim, nudge: Option<Nudge>, diagnosis: &Diagnosis) {
        if let Some(holder) = nudge.and_then(|nudge| nudge.rechecks)
            && diagnosis.failure == Failure::Denied
        {
            self.ledger.update(claim.image.id, |record| {
                record.end_proof(holder, &claim.repository).is_some()
            });
        }
    }

    async fn claim_on_cached(&self, subject: &Subject, claimant: Claimant) -> Option<Claim> {
        let image = self.runtime.resolve(&subject.name, &subject.runtime_handler).await.ok()??;
        self.meet(subject.pod(), image.id).await;
        let repository = self.repository_named(subject, &image)?;
        Some(Claim { subject: subject.clone(), claimant, image, repository })
    }

    fn depends_on_proof(&self, subject: &Subject, image: &Image) -> bool {
        let settings = self.settings();
        subject.mode == Mode::Enforce
            && subject.pod().is_none_or(|pod| settings.rules.exemption(pod).is_none())
            && self
                .ledger
                .read(image.id, |record| settings.rules.standing(record) == Standing::Restricted)
    }

    fn refuse_pull(&self, claim: &Claim, refusal: &Refusal) -> Reply {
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
