//! The check: a pull by digest that we make, so it downloads nothing and never moves a tag.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tonic::Status;

use super::Guard;
use super::claim::{Claim, Refusal};
use crate::audit::{EventKind, Outcome};
use crate::image::{Digest, Host, ImageId, Repository};
use crate::ledger::PullScope;
use crate::policy::{Diagnosis, Failure, Holder, Reason};
use crate::proto::cri;
use crate::runtime::{self, Sandbox};

const CALL_WAITS: Duration = Duration::from_secs(5);
const WAIT_ON_HANGING_HOST: Duration = Duration::from_secs(1);
const HOST_HANGS_AFTER: Duration = Duration::from_secs(10);
const CHECK_ENDS_AFTER: Duration = Duration::from_secs(30);
const OUTAGE_MEMORY: Duration = Duration::from_secs(5);
/// Doubles with each refusal in a row, like the kubelet's own back-off, so we never log in more.
const REFUSAL_MEMORY: Duration = Duration::from_secs(15);
const LONGEST_MEMORY: Duration = Duration::from_secs(300);
const MAX_RUNNING_PER_NAMESPACE_AND_HOST: usize = 128;
const MAX_REMEMBERED_PER_NAMESPACE: usize = 512;
/// CRI-O lists pairs of repository and digest that never existed.
const MAX_DIGESTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// A pod is waiting.
    Brief,
    UntilDone,
}

type Key = (Holder, Repository, ImageId);
type Answer = Result<(), Refusal>;

/// Checks that are running, and failures that are replayed so that retries do not lock accounts.
#[derive(Default)]
pub struct Checks(Mutex<State>);

#[derive(Default)]
struct State {
    checks: HashMap<Key, Check>,
    hanging: HashMap<Host, Instant>,
}

#[derive(Clone)]
struct Check {
    namespace: Option<String>,
    began: Instant,
    answer: watch::Receiver<Option<Answer>>,
    replay_until: Option<Instant>,
    refusals: u32,
}

impl Check {
    /// A check whose task died counts as over.
    fn is_running(&self) -> bool {
        self.replay_until.is_none() && self.answer.has_changed().is_ok()
    }
}

impl Checks {
    pub fn forget_old(&self) {
        let mut state = self.0.lock();
        let is_recent = |at: &Instant| at.elapsed() < LONGEST_MEMORY;
        state
            .checks
            .retain(|_, c| c.is_running() || c.replay_until.as_ref().is_some_and(is_recent));
        state.hanging.retain(|_, since| is_recent(since));
    }

    fn finish(&self, key: &Key, answer: &Answer) {
        let mut state = self.0.lock();
        let failure = answer.as_ref().err().map(|refusal| refusal.diagnosis.failure);
        if failure != Some(Failure::Outage) {
            state.hanging.remove(&key.1.registry());
        }
        match (failure, state.checks.get_mut(key)) {
            (Some(Failure::Outage | Failure::TooManyChecks), Some(check)) => {
                check.replay_until = Some(Instant::now() + OUTAGE_MEMORY)
            }
            (Some(_), Some(check)) => {
                let memory = REFUSAL_MEMORY * (1 << check.refusals.min(8));
                check.replay_until = Some(Instant::now() + memory.min(LONGEST_MEMORY));
                check.refusals += 1;
            }
            _ => drop(state.checks.remove(key)),
        }
    }
}

impl State {
    /// A namespace at its limits loses its own oldest memory, or its own new check.
    fn make_room(&mut self, namespace: Option<&str>, repository: &Repository) -> Answer {
        let theirs =
            self.checks.iter().filter(|(_, check)| check.namespace.as_deref() == namespace);
        let (running, over): (Vec<_>, Vec<_>) = theirs.partition(|(_, check)| check.is_running());
        let on_host = running.iter().filter(|((_, other, _), _)| other.host() == repository.host());
        if on_host.count() >= MAX_RUNNING_PER_NAMESPACE_AND_HOST {
            let cause = format!("{MAX_RUNNING_PER_NAMESPACE_AND_HOST} are running");
            return Err(Diagnosis::new(Failure::TooManyChecks, cause).into());
        }
        if over.len() >= MAX_REMEMBERED_PER_NAMESPACE
            && let Some(oldest) =
                over.iter().min_by_key(|(_, c)| c.began).map(|(key, _)| (*key).clone())
        {
            self.checks.remove(&oldest);
        }
        Ok(())
    }
}

impl Guard {
    /// Starts or joins the claim's check, which outlives this call. Success leaves a proof.
    pub(super) async fn check(
        self: &Arc<Self>,
        claim: &Claim,
        patience: Patience,
        has_grace: bool,
    ) -> Answer {
        let Check { began, mut answer, .. } = self.start_check(claim)?;
        let wait = match patience {
            Patience::UntilDone => CHECK_ENDS_AFTER * 2,
            _ if self.checks.0.lock().hanging.contains_key(&claim.repository.registry()) => {
                WAIT_ON_HANGING_HOST
            }
            _ if has_grace => CALL_WAITS,
            _ => HOST_HANGS_AFTER.min(began.elapsed() + CALL_WAITS),
        };
        let answered = timeout_at(began + wait, answer.wait_for(Option::is_some)).await;
        answered.ok().and_then(|answer| answer.ok()?.clone()).unwrap_or_else(|| Err(no_answer()))
    }

    fn start_check(self: &Arc<Self>, claim: &Claim) -> Result<Check, Refusal> {
        let key = (claim.claimant.holder, claim.repository.clone(), claim.image.id);
        let digests = self.digests_to_try(claim);
        let mut state = self.checks.0.lock();
        let last = state.checks.get(&key);
        if let Some(check) =
            last.filter(|c| c.is_running() || c.replay_until > Some(Instant::now()))
        {
            return Ok(check.clone());
        }
        if digests.is_empty() {
            return Err(
                Diagnosis::new(Failure::NotFound, "no digest is known in this repository").into()
            );
        }
        let refusals = last.map_or(0, |check| check.refusals);
        state.make_room(claim.subject.namespace(), &claim.repository)?;
        let (tell, answer) = watch::channel(None);
        let namespace = claim.subject.namespace().map(str::to_owned);
        let check =
            Check { namespace, began: Instant::now(), answer, replay_until: None, refusals };
        state.checks.insert(key.clone(), check.clone());

        let (guard, claim) = (self.clone(), claim.clone());
        tokio::spawn(async move {
            let answer = guard.run_check(&claim, digests).await;
            guard.checks.finish(&key, &answer);
            tell.send_replace(Some(answer));
        });
        Ok(check)
    }

    async fn run_check(&self, claim: &Claim, digests: Vec<Digest>) -> Answer {
        let began = Instant::now();
        let mut attempts = Box::pin(async {
            let mut answer = Ok(());
            for digest in digests {
                answer = self.pull_by_digest(claim, digest).await;
                if !answer.as_ref().is_err_and(|r| r.diagnosis.failure == Failure::NotFound) {
                    break;
                }
            }
            answer
        });
        let answer = match timeout(HOST_HANGS_AFTER, &mut attempts).await {
            Ok(answer) => answer,
            Err(_) => {
                self.checks.0.lock().hanging.insert(claim.repository.registry(), Instant::now());
                timeout_at(began + CHECK_ENDS_AFTER, attempts)
                    .await
                    .unwrap_or_else(|_| Err(no_answer()))
            }
        };
        let event = match &answer {
            Ok(()) => claim.event(EventKind::Check, Outcome::Allowed, Reason::Checked),
            Err(Refusal { diagnosis, .. }) => {
                self.end_proof_if_denied(claim, diagnosis);
                claim.failure_event(EventKind::Check, Outcome::Failed, diagnosis)
            }
        };
        self.metrics.check(event.reason, began.elapsed());
        self.report(event);
        answer
    }

    async fn pull_by_digest(&self, claim: &Claim, digest: Digest) -> Answer {
        let name = format!("{}@{digest}", claim.repository);
        let ticket = self.ledger.begin_pull(PullScope::Repository(claim.repository.clone())).await;
        let reply = self.runtime.pull(claim.pull_request(&name)).await.map_err(|status| {
            // As the kubelet's own pull would read. The digest is not this pod's to learn.
            let mut text =
                runtime::without_queries(status.message()).replace(&name, &claim.subject.name);
            if let Some(tag) = claim.subject.reference().and_then(|named| named.tag) {
                text = text.replace(&digest.to_string(), &tag);
            }
            if let Some(credentials) = claim.claimant.credentials() {
                text = credentials.redact(&text);
            }
            let error = Some(Status::new(status.code(), text).into());
            Refusal { diagnosis: runtime::diagnose(&status, &name), error }
        })?;
        let landed = self.land(ticket, &reply.image_ref, &claim.subject).await;
        if landed.is_none_or(|image| image.id != claim.image.id) {
            return Err(Diagnosis::new(Failure::NotFound, "the digest led to another image").into());
        }
        self.confirm(claim, Some(&digest)).await?;
        self.add_proof(claim, Some(digest));
        Ok(())
    }

    /// Only digests of the claim's own repository: the image's list can hold a tenant's host.
    fn digests_to_try(&self, claim: &Claim) -> Vec<Digest> {
        let mut proven = self.ledger.read(claim.image.id, |record| {
            let proofs = record.proofs.iter().filter(|proof| proof.repository == claim.repository);
            proofs.filter_map(|proof| Some((proof.at, proof.digest.clone()?))).collect::<Vec<_>>()
        });
        proven.sort();
        let newest_first = proven.iter().rev().map(|(_, digest)| digest);
        let mut digests = Vec::new();
        for digest in newest_first.chain(claim.image.digests_in(&claim.repository)) {
            if digests.len() < MAX_DIGESTS && !digests.contains(digest) {
                digests.push(digest.clone());
            }
        }
        digests
    }
}

impl Claim {
    /// The pull that the kubelet would make for this pod, but for the name.
    fn pull_request(&self, name: &str) -> cri::PullImageRequest {
        let sandbox = self.subject.sandbox.as_deref();
        let (sandbox_config, annotations) = sandbox.map(Sandbox::for_check).unzip();
        let runtime_handler = match sandbox {
            Some(sandbox) if self.subject.runtime_handler.is_empty() => &sandbox.runtime_handler,
            _ => &self.subject.runtime_handler,
        };
        let spec = cri::ImageSpec {
            image: name.to_owned(),
            annotations: annotations.unwrap_or_default(),
            runtime_handler: runtime_handler.clone(),
            ..Default::default()
        };
        cri::PullImageRequest {
            image: Some(spec),
            auth: self.claimant.auth.clone(),
            sandbox_config,
        }
    }
}

fn no_answer() -> Refusal {
    Diagnosis::new(Failure::Outage, "no answer in time").into()
}
