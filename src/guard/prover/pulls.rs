//! From a pull that succeeded to a proof, by way of any question that `policy` has for the registry.

use std::sync::Arc;

use super::layers::LayerProver;
use super::registry_access::RegistryAccess;
use crate::guard::authorizer::Authorizer;
use crate::guard::request::{Candidate, ImageRequest, Refusal};
use crate::image::{Digest, Repository};
use crate::ledger::Moment;
use crate::policy::{
    Diagnosis, Evidence, Failure, LayerCheck, Mode, PullNumber, Question, Reason, Source,
};
use crate::registry::{AuthFile, Query, Registries};
use crate::runtime::Runtime;

pub struct PullExaminer {
    layers: Arc<LayerProver>,
    access: Arc<RegistryAccess>,
    runtime: Arc<Runtime>,
    authorizer: Arc<Authorizer>,
}

/// A pull or a check that succeeded.
pub struct Success {
    pub source: Source,
    pub began: Moment,
    pub digest: Option<Digest>,
    pub pull: Option<PullNumber>,
    pub auth_file: Option<Arc<AuthFile>>,
}

impl Success {
    pub fn of_check(began: Moment, digest: Option<Digest>) -> Self {
        Self { source: Source::Check, began, digest, pull: None, auth_file: None }
    }
}

impl PullExaminer {
    pub fn new(
        layers: &Arc<LayerProver>,
        access: &Arc<RegistryAccess>,
        runtime: &Arc<Runtime>,
        authorizer: &Arc<Authorizer>,
    ) -> Arc<Self> {
        let (runtime, authorizer) = (runtime.clone(), authorizer.clone());
        Arc::new(Self { layers: layers.clone(), access: access.clone(), runtime, authorizer })
    }

    /// Whether [`Self::credit`] may have to wait for a registry.
    pub fn may_ask_registry(&self, candidate: &Candidate, success: &Success) -> bool {
        let census = self.authorizer.census(candidate, success.pull);
        let waits_for_layers = self.layer_mode(candidate, success) == Mode::Enforce;
        census.question().is_some() || (waits_for_layers && census.has_layer_questions())
    }

    /// A check's pull is credited once the node has told all that it can. `on_download` is called
    /// before any wait for a layer.
    pub async fn credit_check(
        &self,
        candidate: &Candidate,
        success: Success,
        on_download: impl FnOnce(),
    ) -> Result<Reason, Diagnosis> {
        self.layers.take_stock(candidate, None).await;
        if self.authorizer.census(candidate, None).has_layer_questions() {
            on_download();
        }
        self.credit(candidate, success).await
    }

    pub async fn credit(
        &self,
        candidate: &Candidate,
        success: Success,
    ) -> Result<Reason, Diagnosis> {
        let auth_file = success.auth_file.clone();
        let query = Query { auth_file, ..self.query(candidate, success.digest.as_ref()) };
        let census = self.authorizer.census(candidate, success.pull);
        if let Some(question) = census.question() {
            Box::pin(self.ask_registry(candidate, &query, question)).await?;
        }
        let mode = self.layer_mode(candidate, &success);
        let layers = match mode {
            _ if !census.has_layer_questions() => LayerCheck::Passed,
            Mode::Enforce => {
                Box::pin(self.layers.prove(candidate, &query, success.pull)).await?;
                LayerCheck::Passed
            }
            Mode::Audit | Mode::Off => LayerCheck::Skipped,
        };
        let reason =
            self.record(candidate, success, census.question(), census.makes_supplier(), layers)?;
        if (mode, layers) == (Mode::Audit, LayerCheck::Skipped) {
            tokio::spawn(self.layers.clone().audit(candidate.clone(), query));
        }
        Ok(reason)
    }

    /// Whether a pull can fail so while its registry is well: at a mirror, or as it unpacks the
    /// image anew for a runtime handler's snapshotter.
    pub async fn may_fail_elsewhere(&self, candidate: &Candidate, failure: Failure) -> bool {
        let sandbox = candidate.request.sandbox.as_ref();
        (failure == Failure::Outage && sandbox.is_some_and(|it| !it.runtime_handler.is_empty()))
            || self.registries().await.has_mirrors(&candidate.repository).await
    }

    /// Where the runtime's settings may send the request's name, if that is a short one.
    pub async fn aliases_of(&self, request: &ImageRequest) -> Vec<Repository> {
        match request.reference().filter(|it| it.is_short && self.runtime.searches_short_names()) {
            Some(name) => {
                let registries = self.access.registries_for(request.mode);
                Box::pin(async { registries.await.aliases(name.repository).await }).await
            }
            None => Vec::new(),
        }
    }

    /// What a pull's failure comes to. `Ok` means that the registry itself accepts, where a mirror
    /// failed or the runtime could not be asked.
    pub async fn look_past_mirrors(
        &self,
        candidate: &Candidate,
        digest: Option<&Digest>,
        refusal: Refusal,
    ) -> Result<(), Refusal> {
        let was_not_pulled = self.runtime.breaks_if_pulled_by_digest(&candidate.image);
        let is_in_doubt = refusal.diagnosis.may_be_a_mirrors()
            && self.may_fail_elsewhere(candidate, refusal.diagnosis.failure).await;
        if !(is_in_doubt || was_not_pulled) {
            return Err(refusal);
        }
        let answer =
            Box::pin(self.registries().await.accepts(&self.query(candidate, digest))).await;
        answer.map_err(|of_registry| match refusal.diagnosis.clone().overruled_by(of_registry) {
            same if same.failure == refusal.diagnosis.failure => refusal,
            // On a closed network, only the kubelet's own pull can ask the mirror.
            it if it.failure == Failure::Outage && was_not_pulled && is_in_doubt => refusal,
            other => other.into(),
        })
    }

    pub fn may_renew(&self, candidate: &Candidate) -> bool {
        let login = candidate.login();
        self.authorizer.ask(candidate.image.id, |_, record| record.renews_on_any_manifest(&login))
    }

    /// For when the registry has dropped the image's digests. `None` where it settles nothing.
    pub async fn renew_without_digest(
        &self,
        candidate: &Candidate,
        began: Moment,
    ) -> Option<Result<(), Refusal>> {
        if !self.may_renew(candidate) {
            return None;
        }
        // With no manifest, nothing can be shown.
        let success = Success::of_check(began, None);
        self.layers.take_stock(candidate, None).await;
        let census = self.authorizer.census(candidate, None);
        let layers =
            if census.has_layer_questions() { LayerCheck::Skipped } else { LayerCheck::Passed };
        if census.question() == Some(Question::NotBorrowed)
            || (layers, self.layer_mode(candidate, &success))
                == (LayerCheck::Skipped, Mode::Enforce)
        {
            return None;
        }
        let names = candidate.request.reference().into_iter().chain(candidate.image.names.clone());
        let own = names.filter(|name| name.repository == candidate.repository);
        let mut tags = Vec::from_iter(own.filter_map(|name| name.tag));
        tags.dedup();
        let query = self.query(candidate, None);
        match Box::pin(self.registries().await.offers_any(&query, &tags)).await {
            Ok(()) => {
                let renewed =
                    self.record(candidate, success, Some(Question::Accepts), false, layers);
                Some(renewed.map(drop).map_err(Refusal::from))
            }
            Err(diagnosis) => (diagnosis.failure == Failure::Denied).then(|| Err(diagnosis.into())),
        }
    }

    fn record(
        &self,
        candidate: &Candidate,
        Success { source, began, digest, .. }: Success,
        answered: Option<Question>,
        makes_supplier: bool,
        layers: LayerCheck,
    ) -> Result<Reason, Diagnosis> {
        let random = getrandom::u32().unwrap_or_default() as u8;
        let evidence = Evidence { source, digest, answered, makes_supplier, layers, random };
        self.authorizer.note_success(candidate, began, &evidence)
    }

    async fn ask_registry(
        &self,
        candidate: &Candidate,
        query: &Query,
        question: Question,
    ) -> Result<(), Diagnosis> {
        let registries = self.registries().await;
        let answer = match question {
            Question::Accepts => registries.accepts(query).await,
            Question::NotBorrowed | Question::AcceptsAndHolds => {
                registries.possesses(query, candidate.image.id).await
            }
        };
        let has_proof = self.authorizer.proof_state(candidate).is_some();
        answer.map_err(|diagnosis| question.unanswered(diagnosis, has_proof))
    }

    /// Pods of any mode may share a check.
    fn layer_mode(&self, candidate: &Candidate, success: &Success) -> Mode {
        let mode =
            if success.source == Source::Check { Mode::Enforce } else { candidate.request.mode };
        self.authorizer.settings().rules.layer_mode(&candidate.repository, mode)
    }

    fn query(&self, candidate: &Candidate, digest: Option<&Digest>) -> Query {
        let Candidate { request, credentials, repository, .. } = candidate;
        self.access.query(request, repository, digest, credentials.decoded())
    }

    async fn registries(&self) -> &Registries {
        self.access.registries().await
    }
}
