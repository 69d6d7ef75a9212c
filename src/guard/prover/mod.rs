//! From credentials to a grant: on a fresh proof, after a check, or in grace.

mod checker;
mod pulls;
mod rechecks;
mod shared_checks;

use std::sync::Arc;

pub use shared_checks::Patience;

use super::authorizer::Authorizer;
use super::credentials::CredentialSources;
use super::inventory::Inventory;
use super::reporter::Reporter;
use super::request::{Candidate, ImageRequest, Refusal};
use crate::cluster::PodSpec;
use crate::image::{Image, ImageId};
use crate::policy::{Answer, Diagnosis, Failure, ProofState, Reason};
use crate::runtime::Runtime;
use checker::Checker;
use pulls::PullExaminer;
use rechecks::Rechecks;

pub struct Prover {
    pub examiner: Arc<PullExaminer>,
    pub checker: Arc<Checker>,
    pub rechecks: Arc<Rechecks>,
    inventory: Arc<Inventory>,
    credentials: Arc<CredentialSources>,
    authorizer: Arc<Authorizer>,
}

/// Why a pod's Secrets did not get it a grant.
#[derive(Default)]
pub struct Unproven {
    /// The last answer of the registry. `None` where there was nothing to ask it.
    pub diagnosis: Option<Diagnosis>,
    /// We saw all of the pod's own credentials.
    pub is_complete: bool,
}

impl Unproven {
    pub fn reason(&self) -> Option<Reason> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.failure.reason())
    }

    pub fn cause(&self) -> Option<String> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.cause.clone())
    }
}

impl Prover {
    pub fn new(
        runtime: &Arc<Runtime>,
        reporter: &Arc<Reporter>,
        inventory: &Arc<Inventory>,
        credentials: &Arc<CredentialSources>,
        authorizer: &Arc<Authorizer>,
    ) -> Arc<Self> {
        let examiner = PullExaminer::new(runtime, authorizer);
        let checker = Checker::new(&examiner, runtime, reporter, inventory, authorizer);
        Arc::new(Self {
            rechecks: Rechecks::new(&checker, inventory, credentials, authorizer),
            examiner,
            checker,
            inventory: inventory.clone(),
            credentials: credentials.clone(),
            authorizer: authorizer.clone(),
        })
    }

    /// Gets the candidate's pod a grant, or says why not.
    pub async fn prove(
        &self,
        candidate: &Candidate,
        patience: Patience,
    ) -> Result<Reason, Refusal> {
        if let Some(reason) = self.authorizer.present(candidate, Answer::NotAsked) {
            return Ok(reason);
        }
        let (answer, refusal) = match self.checker.check(candidate, patience).await {
            Ok(()) => {
                let gone = Diagnosis::new(Failure::NotFound, "the new proof is gone already");
                (Answer::Accepted, gone.into())
            }
            Err(refusal) => (Answer::Failed(refusal.diagnosis.failure), refusal),
        };
        self.authorizer.present(candidate, answer).ok_or(refusal)
    }

    /// Like [`Self::prove_with_secrets`], from the image's ID alone.
    pub async fn prove_pod(
        &self,
        request: &mut ImageRequest,
        id: ImageId,
        patience: Patience,
    ) -> Result<Reason, Unproven> {
        let spec = self.credentials.pod_spec(request).await.ok_or_else(Unproven::default)?;
        let image = self.inventory.images.by_id(id).await.ok_or_else(Unproven::default)?;
        self.prove_with_secrets(request, &spec, &image, patience).await
    }

    /// Tries the credentials that the kubelet would try, with no pull by the kubelet.
    pub async fn prove_with_secrets(
        &self,
        request: &ImageRequest,
        spec: &PodSpec,
        image: &Image,
        patience: Patience,
    ) -> Result<Reason, Unproven> {
        let (mut candidates, is_complete) = self.credentials.candidates(request, spec, image).await;
        // Known credentials go first, so that the others cost no login.
        let state = |it: &Candidate| self.authorizer.proof_state(it).unwrap_or(ProofState::Lapsed);
        candidates.sort_by_cached_key(state);
        let mut diagnosis = None;
        for candidate in candidates {
            let failure = match self.prove(&candidate, patience).await {
                Ok(reason) => return Ok(reason),
                Err(refusal) => diagnosis.insert(refusal.diagnosis).failure,
            };
            if !failure.is_about_credentials() {
                break;
            }
        }
        Err(Unproven { diagnosis, is_complete })
    }

    pub fn forget_old_checks(&self) {
        self.checker.forget_old();
    }
}
