//! From credentials to a grant: on a fresh proof, after a check, or in grace.

mod checker;
mod layers;
mod pulls;
mod rechecks;
mod registry_access;
mod shared_checks;
mod unpacking;

use std::sync::Arc;

pub use pulls::Success;
pub use shared_checks::Patience;
pub use unpacking::Unpacking;

use super::authorizer::Authorizer;
use super::credentials::CredentialSources;
use super::inventory::Inventory;
use super::reporter::Reporter;
use super::request::{Candidate, ImageRequest, PullCredentials, Refusal};
use crate::cluster::{PodSpec, PullPolicy};
use crate::image::{Image, ImageId};
use crate::ledger::Ledger;
use crate::policy::{Answer, Diagnosis, Failure, ProofState, Reason};
use crate::runtime::Runtime;
use checker::Checker;
use layers::LayerProver;
use pulls::PullExaminer;
use rechecks::Rechecks;
use registry_access::RegistryAccess;
use unpacking::Unpackings;

pub struct Prover {
    pub examiner: Arc<PullExaminer>,
    pub checker: Arc<Checker>,
    pub layers: Arc<LayerProver>,
    pub unpackings: Arc<Unpackings>,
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
        ledger: &Arc<Ledger>,
        reporter: &Arc<Reporter>,
        inventory: &Arc<Inventory>,
        credentials: &Arc<CredentialSources>,
        authorizer: &Arc<Authorizer>,
    ) -> Arc<Self> {
        let access = RegistryAccess::new(runtime, authorizer);
        let unpackings = Unpackings::new(&access, ledger, authorizer);
        let layers =
            LayerProver::new(&unpackings, &access, runtime, reporter, inventory, authorizer);
        let examiner = PullExaminer::new(&layers, &access, runtime, authorizer);
        let checker = Checker::new(&examiner, runtime, reporter, inventory, authorizer);
        Arc::new(Self {
            rechecks: Rechecks::new(&checker, inventory, credentials, authorizer),
            examiner,
            checker,
            layers,
            unpackings,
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
        match self.authorizer.present(candidate, answer) {
            None if refusal.diagnosis.failure == Failure::Outage => {
                self.inherit_grace(candidate, patience).await.ok_or(refusal)
            }
            passes => passes.ok_or(refusal),
        }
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
        let (mut diagnosis, mut failed_hosts) = (None, Vec::new());
        for candidate in candidates {
            if !candidate.credentials.can_be_checked() {
                match self.authorizer.present(&candidate, Answer::NotAsked) {
                    Some(reason) => return Ok(reason),
                    None => continue,
                }
            }
            let host = candidate.repository.registry();
            if !failed_hosts.contains(&host) {
                let failure = match self.prove(&candidate, patience).await {
                    Ok(reason) => return Ok(reason),
                    Err(refusal) => diagnosis.insert(refusal.diagnosis).failure,
                };
                failed_hosts.extend((!failure.is_about_credentials()).then_some(host));
            }
        }
        let unproven = Unproven { diagnosis, is_complete };
        // The kubelet would pull with no credentials, but this pod does not let it, or does not name
        // the image, as with a checkpoint's base.
        let is_never_pulled = request.pull_policies(spec).iter().all(|it| *it == PullPolicy::Never);
        if unproven.diagnosis.is_none() && is_never_pulled {
            return self.prove_anonymously(request, image.clone(), patience, unproven).await;
        }
        Err(unproven)
    }

    /// For a pod that has no credentials for the image, which may be public after all.
    pub async fn prove_anonymously(
        &self,
        request: &ImageRequest,
        image: Image,
        patience: Patience,
        unproven: Unproven,
    ) -> Result<Reason, Unproven> {
        let candidate = self.credentials.candidate(request, PullCredentials::ANONYMOUS, image);
        let Some(candidate) = candidate else { return Err(unproven) };
        match self.prove(&candidate, patience).await {
            Ok(_) => Ok(Reason::Public),
            // The pod's fault is that it has no credentials, not that the registry denied them.
            Err(refusal) if refusal.diagnosis.failure == Failure::Denied => Err(unproven),
            Err(refusal) => Err(Unproven { diagnosis: Some(refusal.diagnosis), ..unproven }),
        }
    }

    /// The answer to a check that no tenant has shaped.
    pub async fn check_without_credentials(
        &self,
        candidate: &Candidate,
        patience: Patience,
    ) -> Result<(), Failure> {
        let result = self.checker.check_anew(&candidate.anonymous(), patience).await;
        result.map_err(|refusal| refusal.diagnosis.failure)
    }

    async fn inherit_grace(&self, candidate: &Candidate, patience: Patience) -> Option<Reason> {
        let login = candidate.login();
        self.authorizer
            .ask(candidate.image.id, |it, record| it.predecessor(&login, record).map(drop))?;
        match self.check_without_credentials(candidate, patience).await {
            Ok(()) => Some(Reason::Public),
            Err(Failure::Outage) => self.authorizer.present_in_outage(candidate),
            Err(_) => None,
        }
    }
}
