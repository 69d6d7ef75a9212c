//! From credentials to a grant: on a fresh proof, after a check, or in grace.

use std::sync::Arc;

use super::Guard;
use super::check::Patience;
use super::claim::{Claim, Refusal, Subject};
use crate::cluster::PodSpec;
use crate::image::{Image, ImageId};
use crate::policy::{Basis, Diagnosis, Failure, Grant, Proof, ProofState, Reason};

/// Why the API could not get a pod its grant.
#[derive(Default)]
pub struct Unproven {
    /// The last answer of the registry. `None` where there was nothing to ask it.
    pub refusal: Option<Refusal>,
    /// We saw all of the pod's own credentials.
    pub is_complete: bool,
}

impl Unproven {
    pub fn reason(&self) -> Option<Reason> {
        self.refusal.as_ref().map(|refusal| refusal.diagnosis.failure.reason())
    }

    pub fn cause(&self) -> Option<String> {
        self.refusal.as_ref().map(|refusal| refusal.diagnosis.cause.clone())
    }
}

impl Guard {
    /// Grants the claim's pod the image, or says why not.
    pub(super) async fn prove(
        self: &Arc<Self>,
        claim: &Claim,
        patience: Patience,
    ) -> Result<Reason, Refusal> {
        let state = self.proof_state(claim);
        if state == Some(ProofState::Fresh) && self.grant_on_proof(claim, Reason::Proof) {
            return Ok(Reason::Proof);
        }
        match self.check(claim, patience, state == Some(ProofState::InGrace)).await {
            Ok(()) if self.grant_on_proof(claim, Reason::Checked) => Ok(Reason::Checked),
            Ok(()) => {
                Err(Diagnosis::new(Failure::NotFound, "the new proof is gone already").into())
            }
            Err(refusal) => self.grace(claim, &refusal.diagnosis).ok_or(refusal),
        }
    }

    /// Like [`Self::prove_with_secrets`], from the image's ID alone.
    pub(super) async fn prove_pod(
        self: &Arc<Self>,
        subject: &mut Subject,
        id: ImageId,
        patience: Patience,
    ) -> Result<Reason, Unproven> {
        let spec = self.pod_spec(subject).await.ok_or_else(Unproven::default)?;
        let image = self.runtime.image(id).await.ok_or_else(Unproven::default)?;
        self.prove_with_secrets(subject, &spec, &image, patience).await
    }

    /// Tries the credentials that the kubelet would try, with no pull by the kubelet.
    pub(super) async fn prove_with_secrets(
        self: &Arc<Self>,
        subject: &Subject,
        spec: &PodSpec,
        image: &Image,
        patience: Patience,
    ) -> Result<Reason, Unproven> {
        let (mut claims, is_complete) = self.claims_of(subject, spec, image).await;
        // Known credentials go first, so that the others cost no login.
        claims.sort_by_cached_key(|claim| match self.proof_state(claim) {
            Some(ProofState::Fresh) => 0,
            Some(ProofState::InGrace) => 1,
            _ => 2,
        });
        let mut refusal = None;
        for claim in claims {
            let failure = match self.prove(&claim, patience).await {
                Ok(reason) => return Ok(reason),
                Err(latest) => refusal.insert(latest).diagnosis.failure,
            };
            if !matches!(failure, Failure::Denied | Failure::Rejected | Failure::NotFound) {
                break;
            }
        }
        Err(Unproven { refusal, is_complete })
    }

    /// A denial ends the claim's proof. An outage may leave it good enough for a grant.
    pub(super) fn after_failure(&self, claim: &Claim, diagnosis: &Diagnosis) -> Option<Reason> {
        self.end_proof_if_denied(claim, diagnosis);
        self.grace(claim, diagnosis)
    }

    pub(super) fn end_proof_if_denied(&self, claim: &Claim, diagnosis: &Diagnosis) {
        if diagnosis.failure == Failure::Denied {
            let holder = claim.claimant.holder;
            self.ledger
                .update(claim.image.id, |r| r.end_proof(holder, &claim.repository).is_some());
        }
    }

    /// Whether there is a proof. The grant keeps a copy that names this pod's Secret and workload.
    pub(super) fn grant_on_proof(&self, claim: &Claim, reason: Reason) -> bool {
        let Some(proof) = self.ledger.read(claim.image.id, |record| claim.proof(record).cloned())
        else {
            return false;
        };
        let Proof { digest, at, jitter, stale, .. } = proof;
        let copy = Proof { digest, jitter, stale, ..claim.as_proof(at) };
        self.grant(&claim.subject, claim.image.id, Basis::Proof(copy.into()), reason);
        true
    }

    pub(super) fn grant(&self, subject: &Subject, id: ImageId, basis: Basis, reason: Reason) {
        let Some(pod) = subject.pod() else { return };
        let grant = Grant {
            unused: Some(reason),
            in_grace: reason == Reason::Grace,
            ..Grant::new(pod, basis, self.ledger.now())
        };
        self.ledger.update(id, |record| {
            record.add_grant(pod.uid.clone(), grant);
            true
        });
    }

    pub(super) fn proof_state(&self, claim: &Claim) -> Option<ProofState> {
        let (settings, now) = (self.settings(), self.ledger.now());
        self.ledger.read(claim.image.id, |record| {
            Some(settings.rules.proof_state(claim.proof(record)?, record, now))
        })
    }

    fn grace(&self, claim: &Claim, diagnosis: &Diagnosis) -> Option<Reason> {
        let reason =
            match self.proof_state(claim).filter(|_| diagnosis.failure == Failure::Outage)? {
                ProofState::Fresh => Reason::Proof,
                ProofState::InGrace => Reason::Grace,
                ProofState::Lapsed => return None,
            };
        self.grant_on_proof(claim, reason).then_some(reason)
    }
}
