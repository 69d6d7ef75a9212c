//! From a pull that succeeded to a proof, by way of any question that `policy` has for the registry.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::guard::authorizer::Authorizer;
use crate::guard::request::Candidate;
use crate::image::Digest;
use crate::ledger::Moment;
use crate::policy::{Diagnosis, Evidence, Question, Reason, Source};
use crate::registry::{Query, Registries};
use crate::runtime::Runtime;

const RUNTIME_CONFIG_LIFE: Duration = Duration::from_secs(60);

pub struct PullExaminer {
    registries: Registries,
    /// When `registries` last learnt the runtime's settings, which it does only when needed.
    learnt: Mutex<Option<Instant>>,
    runtime: Arc<Runtime>,
    authorizer: Arc<Authorizer>,
}

impl PullExaminer {
    pub fn new(runtime: &Arc<Runtime>, authorizer: &Arc<Authorizer>) -> Arc<Self> {
        let (runtime, authorizer) = (runtime.clone(), authorizer.clone());
        Arc::new(Self {
            registries: Registries::new(),
            learnt: Mutex::default(),
            runtime,
            authorizer,
        })
    }

    /// Whether [`Self::credit`] may have to wait for a registry.
    pub fn may_ask_registry(&self, candidate: &Candidate) -> bool {
        self.question(candidate, false).is_some()
    }

    pub async fn credit(
        &self,
        candidate: &Candidate,
        source: Source,
        began: Moment,
        digest: Option<Digest>,
    ) -> Result<Reason, Diagnosis> {
        let mut answered = None;
        if self.may_ask_registry(candidate) {
            answered = Box::pin(self.ask_registry(candidate, digest.as_ref())).await?;
        }
        let random = getrandom::u32().unwrap_or_default() as u8;
        self.authorizer.note_success(
            candidate,
            began,
            &Evidence { source, digest, answered, random },
        )
    }

    /// Returns the question that the registry answered with yes, if there was one.
    async fn ask_registry(
        &self,
        candidate: &Candidate,
        digest: Option<&Digest>,
    ) -> Result<Option<Question>, Diagnosis> {
        let Candidate { request, credentials, image, repository } = candidate;
        let registries = self.registries().await;
        let is_mirrored = registries.is_mirrored(repository).await;
        let Some(question) = self.question(candidate, is_mirrored) else { return Ok(None) };
        let tag = || request.reference().and_then(|name| name.tag).unwrap_or_default();
        let query = Query {
            repository: repository.clone(),
            manifest: digest.map_or_else(tag, Digest::to_string),
            credentials: credentials.decoded(),
            uses_runtime_password: false,
            namespace: request.namespace().unwrap_or_default().to_owned(),
        };
        let answer = match question {
            Question::Accepts => registries.accepts(&query).await,
            Question::NotBorrowed | Question::AcceptsAndHolds => {
                registries.possesses(&query, image.id).await
            }
        };
        answer.map(|()| Some(question)).map_err(|diagnosis| question.unanswered(diagnosis))
    }

    fn question(&self, candidate: &Candidate, is_mirrored: bool) -> Option<Question> {
        self.authorizer.ask(candidate.image.id, |policy, record| {
            policy.rules.question(record, &candidate.repository, is_mirrored)
        })
    }

    async fn registries(&self) -> &Registries {
        let mut learnt = self.learnt.lock().await;
        if learnt.is_none_or(|at| at.elapsed() > RUNTIME_CONFIG_LIFE)
            && let (Some(identity), Some(socket)) = (self.runtime.identity(), self.runtime.socket())
        {
            let info = self.runtime.info().await;
            *learnt = info.is_ok().then(Instant::now);
            self.registries.learn(&identity.name, &info.unwrap_or_default(), &socket).await;
        }
        &self.registries
    }
}
