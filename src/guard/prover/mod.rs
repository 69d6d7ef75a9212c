//! From credentials to a grant: on a fresh proof, after a check, or in grace.

mod checker;
mod examiner;
mod rechecks;
mod shared_checks;
mod waiters;

use std::sync::Arc;

use derive_more::Deref;
pub use examiner::{Examination, Watch};
pub use shared_checks::Patience;

use super::request::{Candidate, ImageRequest, PullCredentials, Refusal};
use crate::cluster::{PodSpec, PullPolicy};
use crate::guard::services::Services;
use crate::image::{Image, ImageId};
use crate::policy::{Diagnosis, Failure, LoginKind, Move, Petition, Reason, Verdict};
use checker::Checker;
use examiner::Examiner;
use rechecks::Rechecks;

#[derive(Deref)]
pub struct Prover {
    pub examiner: Arc<Examiner>,
    pub checker: Arc<Checker>,
    pub rechecks: Arc<Rechecks>,
    #[deref]
    services: Arc<Services>,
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
    pub fn new(services: &Arc<Services>) -> Arc<Self> {
        let examiner = Examiner::new(services);
        let checker = Checker::new(services, &examiner);
        let rechecks = Rechecks::new(services, &checker);
        Arc::new(Self { examiner, checker, rechecks, services: services.clone() })
    }

    /// The gate's verdict, before anyone looks at the pod's credentials.
    pub async fn verdict(&self, request: &ImageRequest, id: ImageId) -> Verdict {
        let gate = || self.authorizer.ask(id, |it, record| it.gate(request.pod(), record));
        match gate() {
            Verdict::Refuse(_) => self.rechecks.reopen(id).await,
            allowed => return allowed,
        }
        gate()
    }

    /// Gets the candidate's pod a grant, or says why not.
    pub async fn prove(
        &self,
        candidate: &Candidate,
        patience: Patience,
    ) -> Result<Reason, Refusal> {
        let refusal = self.petition(&[(candidate.clone(), LoginKind::Checkable)], patience).await;
        refusal.map_err(|it| it.unwrap_or_else(proof_is_gone))
    }

    /// Like [`Self::prove_with_secrets`], from the image's ID alone.
    pub async fn prove_pod(
        &self,
        request: &mut ImageRequest,
        id: ImageId,
        patience: Patience,
    ) -> Result<Reason, Unproven> {
        let spec = self.credentials.pod_spec(request).await.ok_or_else(Unproven::default)?;
        let image = self.runtime.image(id).await.ok_or_else(Unproven::default)?;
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
        let (candidates, is_complete) = self.credentials.candidates(request, spec, image).await;
        let with_kind = |it: Candidate| {
            let kind = it.credentials.kind();
            (it, kind)
        };
        let mut candidates = Vec::from_iter(candidates.into_iter().map(with_kind));
        // A checkpoint's base is in no spec, and so has no policy.
        if request.pull_policies(spec).iter().all(|it| *it == PullPolicy::Never) {
            candidates.extend(self.last_resort(request, image.clone()));
        }
        let result = self.petition(&candidates, patience).await;
        result.map_err(|it| Unproven { diagnosis: it.map(|it| it.diagnosis), is_complete })
    }

    /// For a pod that has no credentials for the image, which may be public after all.
    pub async fn prove_anonymously(
        &self,
        request: &ImageRequest,
        image: Image,
        patience: Patience,
        unproven: Unproven,
    ) -> Result<Reason, Unproven> {
        let result = self.petition(self.last_resort(request, image).as_slice(), patience).await;
        result.map_err(|it| Unproven { diagnosis: it.map(|it| it.diagnosis), ..unproven })
    }

    fn last_resort(&self, request: &ImageRequest, image: Image) -> Option<(Candidate, LoginKind)> {
        let candidate = self.credentials.candidate(request, PullCredentials::ANONYMOUS, image);
        candidate.zip(Some(LoginKind::LastResort))
    }

    /// Carries out `policy`'s moves for the candidates of one pod and image.
    async fn petition(
        &self,
        candidates: &[(Candidate, LoginKind)],
        patience: Patience,
    ) -> Result<Reason, Option<Refusal>> {
        let id = candidates.first().ok_or(None)?.0.image.id;
        let logins = candidates.iter().map(|(candidate, kind)| (candidate.login(), *kind));
        let mut petition = self.authorizer.ask(id, |it, record| Petition::new(it, record, logins));
        let mut refusals = vec![None; candidates.len()];
        loop {
            let next = self.authorizer.ask(id, |it, record| it.next_move(&petition, record));
            let answer = match next {
                Move::Check(index) => {
                    let result = self.checker.check(&candidates[index].0, patience).await;
                    refusals[index] = result.clone().err();
                    result
                }
                Move::CheckWithoutCredentials(index) => {
                    self.checker.check_anew(&candidates[index].0.anonymous(), patience).await
                }
                Move::Grant(index, answer) => {
                    return self.authorizer.present(&candidates[index].0, answer).ok_or(None);
                }
                Move::Open => return Ok(Reason::Public),
                Move::Refuse(index) => {
                    return Err(index.map(|it| refusals[it].take().unwrap_or_else(proof_is_gone)));
                }
            };
            petition.learn(next, answer.map_err(|refusal| refusal.diagnosis.failure));
        }
    }
}

fn proof_is_gone() -> Refusal {
    Diagnosis::new(Failure::NotFound, "the new proof is gone already").into()
}
