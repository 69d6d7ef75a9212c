//! Checks in the background for images that were here before us: those of adopted pods, which may be
//! open, and those that an earlier release marked as preloaded, which may be private.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use derive_more::Deref;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::prover::{Patience, Prover};
use super::request::{Candidate, ImageRequest, PullCredentials};
use crate::guard::services::Services;
use crate::image::{Image, ImageId, Repository};
use crate::policy::{Change, Failure, Mode, Origin, Record};

const AT_ONCE: usize = 4;
const RETRY_AFTER: Duration = Duration::from_mins(10);

#[derive(Deref)]
pub struct FirstChecks {
    /// When an image that got no answer was last tried, or `None` once it has got one.
    tried: Mutex<HashMap<ImageId, Option<Instant>>>,
    running: tokio::sync::Mutex<()>,
    prover: Arc<Prover>,
    #[deref]
    services: Arc<Services>,
}

impl FirstChecks {
    pub fn new(services: &Arc<Services>, prover: &Arc<Prover>) -> Arc<Self> {
        let (tried, running) = Default::default();
        Arc::new(Self { tried, running, prover: prover.clone(), services: services.clone() })
    }

    pub fn make_due(&self) {
        self.tried.lock().retain(|_, last| last.is_none());
    }

    pub async fn run(self: Arc<Self>) {
        let Ok(_turn) = self.running.try_lock() else { return };
        if self.authorizer.mode() == Mode::Off {
            return;
        }
        let is_marked = |record: &Record| matches!(record.origin(), Origin::Marked(_));
        self.inventory.tracer.trace_all().answer().await.ok();
        let mut ids = self
            .authorizer
            .find(|it, record| is_marked(record) || it.wants_first_check(record))
            .await;
        let is_due = |last: &Option<Instant>| last.is_some_and(|at| at.elapsed() >= RETRY_AFTER);
        ids.retain(|id| self.tried.lock().get(id).is_none_or(is_due));
        let check = async |id| {
            let Some(image) = self.runtime.image(id).await else { return };
            let is_answered = match self.authorizer.ask(id, |_, record| is_marked(record)) {
                true => self.review_mark(&image).await.is_some(),
                false => self.try_to_open(&image).await,
            };
            self.tried.lock().insert(id, (!is_answered).then(Instant::now));
        };
        futures_util::stream::iter(ids).for_each_concurrent(AT_ONCE, check).await;
    }

    /// `None` until the store and the registry have answered.
    async fn review_mark(&self, image: &Image) -> Option<()> {
        let (arrival, first_kubelet) = self.inventory.tracer.arrival(image).await.ok()?;
        let mut answers = Vec::new();
        if arrival.is_download_since(first_kubelet) {
            for repository in self.repositories_of(image) {
                answers.push(self.check(image, repository, PullCredentials::ANONYMOUS).await);
            }
        }
        let is_private = Origin::is_private(&answers)?;
        self.ledger.apply(image.id, Change::MarkReviewed { is_private });
        Some(())
    }

    /// Tells whether the registry has answered.
    async fn try_to_open(&self, image: &Image) -> bool {
        let mut is_answered = true;
        for repository in self.repositories_of(image) {
            let of_node = self.credentials.of_node(&repository).await;
            for credentials in [PullCredentials::ANONYMOUS].into_iter().chain(of_node) {
                match self.check(image, repository.clone(), credentials).await {
                    Ok(()) => return true,
                    Err(failure) => is_answered &= !failure.is_passing(),
                }
            }
        }
        is_answered
    }

    fn repositories_of(&self, image: &Image) -> Vec<Repository> {
        self.authorizer.ask(image.id, |_, record| record.repositories().cloned().collect())
    }

    async fn check(
        &self,
        image: &Image,
        repository: Repository,
        credentials: PullCredentials,
    ) -> Result<(), Failure> {
        let request = ImageRequest::without_pod(self.authorizer.mode(), repository.to_string());
        let candidate = Candidate { request, credentials, image: image.clone(), repository };
        let result = self.prover.checker.check(&candidate, Patience::UntilDone).await;
        result.map_err(|refusal| refusal.diagnosis.failure)
    }
}
