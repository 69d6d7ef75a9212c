//! A pull that goes on to the runtime, and what is recorded of it.

use std::sync::Arc;
use std::time::Duration;

use tonic::Status;

use super::Guard;
use super::calls::{Call, decode_reply};
use super::check::Patience;
use super::claim::{Claim, Claimant, Subject};
use super::pull::Pull;
use crate::audit::{Event, EventKind, Outcome};
use crate::image::Image;
use crate::policy::{Basis, Diagnosis, Failure, Mode, ProofState, Reason, Standing};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime;

const CHECK_BESIDE_AFTER: Duration = Duration::from_secs(5);

impl Guard {
    pub(super) async fn forward_pull(self: &Arc<Self>, mut pull: Pull, call: Call<'_>) -> Reply {
        let (ticket, repository) = self.begin_pull(pull.subject.reference()).await;
        let outage = self.outage_during(pull.clone());
        let claimant = self.claimant(&mut pull.subject, pull.auth.clone());
        let (reply, claimant) = tokio::select! {
            done = futures_util::future::join(call.forward(), claimant) => done,
            Some(refusal) = outage => return refusal,
        };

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
        let searched = || self.repository_searched(&pull.subject, &image, &returned);
        let Some(repository) = repository.or_else(searched) else {
            // With no registry to hold to its word, the pull proves nothing.
            let (subject, reason) = (&pull.subject, Reason::UnknownRepository);
            let refuses = self.depends_on_proof(subject, &image);
            let outcome = if refuses { Outcome::Refused } else { Outcome::Failed };
            self.report(claimant.sign(subject.event(
                EventKind::Pull,
                outcome,
                reason,
                Some(image.id),
            )));
            return if refuses { Reply::error(subject.refusal(reason, None)) } else { reply };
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

    /// A pull that we caused must not hang with the registry, and hold up the kubelet's queue. If
    /// a check beside it finds an outage, the pod gets its grace for the kubelet's next try.
    async fn outage_during(self: &Arc<Self>, mut pull: Pull) -> Option<Reply> {
        pull.own_nudge()?;
        tokio::time::sleep(CHECK_BESIDE_AFTER).await;
        let claimant = self.claimant(&mut pull.subject, pull.auth.take()).await;
        let claim = self.claim_on_cached(&pull.subject, claimant).await?;
        // Without grace to gain, only a full timeout is reason to end a pull that may be working.
        let has_grace = self.proof_state(&claim).is_some_and(|state| state != ProofState::Lapsed);
        let patience = if has_grace { Patience::Brief } else { Patience::UntilDone };
        let refusal = self.check(&claim, patience, has_grace).await.err();
        let outage = refusal.filter(|refusal| refusal.diagnosis.failure == Failure::Outage)?;
        self.after_failed_pull(&pull, &claim, &outage.diagnosis);
        Some(self.refuse_pull(&claim, &outage))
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
        self.after_failed_pull(pull, &claim, &diagnosis);
        self.report(claim.failure_event(EventKind::Pull, Outcome::Failed, &diagnosis));
    }

    /// In an outage that gives these credentials no grace, the pod's next ones may still get it.
    fn after_failed_pull(&self, pull: &Pull, claim: &Claim, diagnosis: &Diagnosis) {
        let has_grace = self.after_failure(claim, diagnosis).is_some();
        if let Some(nudge) = pull.own_nudge()
            && diagnosis.failure == Failure::Outage
            && !has_grace
        {
            self.pass_nudge_on(&claim.subject, nudge);
        }
    }

    fn depends_on_proof(&self, subject: &Subject, image: &Image) -> bool {
        let settings = self.settings();
        subject.mode == Mode::Enforce
            && subject.pod().is_none_or(|pod| settings.rules.exemption(pod).is_none())
            && self
                .ledger
                .read(image.id, |record| settings.rules.standing(record) == Standing::Restricted)
    }
}
