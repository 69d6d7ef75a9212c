//! Registries, reached with the runtime's current settings and a pull's credentials.

use std::sync::Arc;
use std::time::Duration;

use derive_more::Deref;
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::Status;

use crate::guard::basics::Basics;
use crate::guard::request::{Candidate, Refusal};
use crate::guard::waiting::SharedQuery;
use crate::image::{Digest, Image, Repository};
use crate::policy::{Failure, ProofState, PullError};
use crate::registry::{AuthFile, Query, Registries, RuntimeRegistryConfig, Sources};

const RUNTIME_CONFIG_LIFE: Duration = Duration::from_secs(60);

#[derive(Deref)]
pub struct RegistryAccess {
    registries: Registries,
    /// When `registries` last learnt the runtime's settings, which it does only when needed.
    learnt: Mutex<Option<Instant>>,
    learning: SharedQuery,
    #[deref]
    basics: Arc<Basics>,
}

impl RegistryAccess {
    pub fn new(basics: &Arc<Basics>) -> Arc<Self> {
        let (learnt, learning) = Default::default();
        Arc::new(Self {
            registries: Registries::with_state_in(
                &basics.authorizer.settings().config.state_dir,
                true,
            ),
            learnt,
            learning,
            basics: basics.clone(),
        })
    }

    /// `digest` is the manifest that was pulled, where that is known.
    pub async fn sources(
        self: &Arc<Self>,
        candidate: &Candidate,
        digest: Option<Digest>,
        auth_file: Option<Arc<AuthFile>>,
    ) -> Sources {
        let Candidate { request, credentials, repository, .. } = candidate;
        let named = request.reference().filter(|_| request.pod().is_some());
        let own = self.anonymous_query(repository);
        let is_by_tag = named.as_ref().is_none_or(|it| it.digest.is_none());
        let proof = self.authorizer.proof_state(candidate);
        let query = Query {
            tag: candidate.tags().into_iter().next().filter(|_| is_by_tag),
            digest: digest.or(named.and_then(|it| it.digest)),
            credentials: credentials.decoded(),
            auth_file,
            namespace: request.namespace().map_or(own.namespace.clone(), str::to_owned),
            is_hurried: proof.is_some_and(ProofState::survives_outage),
            ..own
        };
        self.registries().await.sources(query).await
    }

    /// Whether a pull of the image could have got blobs from a peer cache.
    pub async fn has_peer_in_reach_of(self: &Arc<Self>, image: &Image) -> bool {
        let Some(repository) = image.repositories().next() else { return false };
        let query = self.anonymous_query(repository);
        self.registries().await.sources(query).await.mirrors().peer_in_reach
    }

    /// What tells whether a pull's failure may be a mirror's, and not the registry's.
    pub async fn describe(self: &Arc<Self>, candidate: &Candidate, failure: Failure) -> PullError {
        let sandbox = candidate.request.sandbox.as_ref();
        PullError {
            failure,
            has_mirrors: self.sources(candidate, None, None).await.mirrors().any_in_path,
            has_runtime_handler: sandbox.is_some_and(|it| !it.runtime_handler.is_empty()),
            was_not_tried: self.runtime.breaks_if_pulled_by_digest(&candidate.image),
        }
    }

    /// `Ok` means that the registry accepts, or a cache that would answer the pod's own pull.
    pub async fn ask_the_registry(
        self: &Arc<Self>,
        candidate: &Candidate,
        digest: Option<&Digest>,
        refusal: Refusal,
    ) -> Result<(), Refusal> {
        let error = self.describe(candidate, refusal.diagnosis.failure).await;
        if !error.needs_the_registry() {
            return Err(refusal);
        }
        let mut sources = self.sources(candidate, digest.cloned(), None).await;
        let mut answer = Box::pin(sources.registry_accepts()).await;
        if answer.is_err() && sources.has_mirror_for_tags_alone() {
            Box::pin(sources.probe(&candidate.image.id.into())).await;
            answer = Box::pin(sources.accepts()).await;
        }
        answer.map_err(|it| if error.stands_against(it.failure) { refusal } else { it.into() })
    }

    pub async fn registries(self: &Arc<Self>) -> &Registries {
        if self.is_stale() {
            let access = self.clone();
            self.learning.ask(move || access.clone().learn()).briefly().await;
        }
        &self.registries
    }

    async fn learn(self: Arc<Self>) -> Result<(), Status> {
        if self.is_stale() {
            let name = if self.stores.is_containerd().await? { "containerd" } else { "cri-o" };
            let info = self.runtime.info().await;
            // Settings from the runtime's files alone are better than none.
            if info.is_ok() || self.learnt.lock().is_none() {
                let (status, socket) = (info.clone().unwrap_or_default(), self.runtime.socket());
                self.registries
                    .learn(RuntimeRegistryConfig::read(name, &status, socket.as_deref()).await);
            }
            *self.learnt.lock() = Some(info.map(|_| Instant::now())?);
        }
        Ok(())
    }

    fn anonymous_query(&self, repository: &Repository) -> Query {
        Query::anonymous(repository.clone(), self.authorizer.settings().rules.terms_for(repository))
    }

    fn is_stale(&self) -> bool {
        self.learnt.lock().is_none_or(|at| at.elapsed() > RUNTIME_CONFIG_LIFE)
    }
}
