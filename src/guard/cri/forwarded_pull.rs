//! A pull that goes on to the runtime, and what is recorded of it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;
use tokio::time::timeout;
use tonic::Status;

use super::call::decode_reply;
use super::handlers::Handlers;
use crate::audit::{Event, EventKind, Outcome};
use crate::guard::callers::Caller;
use crate::guard::inventory::Nudge;
use crate::guard::prover::{Examination, Patience, Watch};
use crate::guard::request::{Candidate, ImageRequest, PullCredentials, Refusal};
use crate::guard::waiting;
use crate::image::{Digest, Image, Reference, Repository};
use crate::kubelet::ProviderMatch;
use crate::ledger::Moment;
use crate::policy::{
    Answer, Diagnosis, Failure, Holder, Login, Mode, NudgedPull, ProofState, Reason, Source,
};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::{self};
use crate::store::Lease;

const CHECK_BESIDE_AFTER: Duration = Duration::from_secs(5);
/// For a pod that runs anyway. Without a lease, what its pull brought may have to be shown.
const UNENFORCED_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Pull {
    pub request: ImageRequest,
    pub caller: Arc<Caller>,
    pub auth: Option<cri::AuthConfig>,
    pub nudge: Option<Nudge>,
    pub has_auth_file: bool,
    pub source: Source,
    pub began: Moment,
}

impl Pull {
    /// Set if we caused this pull, and can check its credentials ourselves.
    pub fn own_nudge(&self) -> Option<Nudge> {
        let facts = NudgedPull { mode: self.request.mode, has_auth_file: self.has_auth_file };
        self.nudge.filter(|_| facts.is_ours())
    }
}

impl Handlers {
    /// Call before the pull reaches the runtime.
    pub async fn watch(&self, pull: &Pull) -> Watch {
        let running = self.inventory.pulls.begin(pull.request.reference());
        let auth_file = match pull.has_auth_file {
            true => self.credentials.auth_file_for(&pull.request).await,
            false => None,
        };
        Watch { running, auth_file, lease: self.lease(pull.request.mode).await }
    }

    async fn lease(&self, mode: Mode) -> Option<Lease> {
        let patience = match mode {
            Mode::Enforce => waiting::LIMIT,
            Mode::Audit => UNENFORCED_PATIENCE,
            Mode::Off => return None,
        };
        let take = async { self.stores.current().await?.lease().await };
        timeout(patience, take).await.ok()?.ok()?
    }

    /// The pull reaches the runtime when `forwarded` is first polled.
    pub async fn forward(
        self: &Arc<Self>,
        mut pull: Pull,
        watch: Watch,
        forwarded: impl Future<Output = Reply>,
    ) -> Reply {
        let outage = self.outage_during(pull.clone());
        let (asked, has_login) =
            (pull.request.clone(), pull.source != Source::Pull || pull.auth.is_some());
        let openers = async {
            let matters = has_login
                && asked.mode != Mode::Off
                && asked.reference().is_some_and(|it| it.digest.is_none());
            if matters { self.prover.rechecks.openers_of(&asked).await } else { Vec::new() }
        };
        let credentials = async {
            // Its files tell which credentials are the node's.
            pull.caller.kubelet().await;
            self.credentials.attribute(&mut pull.request, pull.auth.clone()).await
        };
        let (reply, credentials, openers) = tokio::select! {
            done = join3(forwarded, credentials, openers) => done,
            Some(refusal) = outage => return refusal,
        };

        let returned = match decode_reply::<cri::PullImageResponse>(&reply) {
            Ok(response) => response.image_ref,
            Err(status) => {
                drop(watch);
                let is_enforced = pull.request.mode == Mode::Enforce;
                self.note_error(pull, credentials, &status).await;
                let masked = runtime::without_layer_content(&status).filter(|_| is_enforced);
                return masked.map_or(reply, Reply::error);
            }
        };
        let request = &pull.request;
        let report = |outcome, reason, id| {
            let event = request.event(EventKind::Pull, outcome, reason, id);
            self.reporter.report(credentials.sign(event));
        };
        let (images, names) = (&self.inventory.images, (request.name.as_str(), returned.as_str()));
        let Some(image) =
            images.meet_pulled(names, &request.runtime_handler, pull.began.time).await
        else {
            report(Outcome::Failed, Reason::UnknownImage, None);
            return reply;
        };
        if let Some(pod) = request.pod() {
            self.inventory.pods.notes(&pod.uid).names.put(image.id, request.name.clone());
        }
        let id = image.id;
        let needs_proof = || {
            self.authorizer
                .ask(id, |it, record| it.needs_proof(request.mode, request.pod(), record))
        };
        let Some(repository) = self.repository_pulled(request, &image, &returned) else {
            let needs_proof = needs_proof();
            // With no registry to hold to its word, the pull proves nothing.
            let outcome = if needs_proof { Outcome::Refused } else { Outcome::Failed };
            report(outcome, Reason::UnknownRepository, Some(image.id));
            let refusal = || Reply::error(request.refusal(Reason::UnknownRepository, None));
            return if needs_proof { refusal() } else { reply };
        };

        let candidate = Candidate { request: request.clone(), credentials, image, repository };
        let digest = Box::pin(self.digest_pulled(&candidate, &returned)).await;
        let examiner = &self.prover.examiner;
        let mut it = examiner.begin(candidate, pull.source, pull.began, digest, Some(watch)).await;
        // Only then is it known whether an exemption of the repository covers the image.
        let next = Box::pin(examiner.ask_the_node(&mut it)).await;
        let needs_proof = needs_proof();
        if needs_proof || !next.waits_for_registry() {
            let refusal = self.credit(&pull, it, needs_proof, openers).await;
            // So that a crash does not cost the pod its new proof.
            self.ledger.sync_briefly().await;
            return refusal.unwrap_or(reply);
        }
        let this = self.clone();
        tokio::spawn(async move { this.credit(&pull, it, false, openers).await });
        reply
    }

    /// The candidate for the image that the request's name means now.
    pub async fn candidate_for_cached(
        &self,
        request: &ImageRequest,
        credentials: PullCredentials,
    ) -> Option<Candidate> {
        let image = self.inventory.images.by_name(&request.name, &request.runtime_handler).await?;
        self.inventory.prepare_record(request.pod(), image.id).await;
        self.credentials.candidate(request, credentials, image)
    }

    pub fn refuse_pull(&self, candidate: &Candidate, refusal: &Refusal) -> Reply {
        let event = candidate.failure_event(EventKind::Pull, Outcome::Refused, &refusal.diagnosis);
        self.reporter.report(event);
        Reply::error(refusal.status(&candidate.request))
    }

    pub fn pass_nudge_on(&self, pull: &Pull) {
        if let Some((nudge, pod)) = pull.own_nudge().zip(pull.request.pod()) {
            self.inventory.pods.notes(&pod.uid).pass_nudge_on(&pull.request.name, nudge);
        }
    }

    /// A denial counts only against the credentials that were sent. But a node that has no provider
    /// for the repository any more has lost its credentials altogether.
    pub fn note_failed_renewal(&self, pull: &Pull, candidate: &Candidate, failure: Failure) {
        if let Some(holder) = pull.nudge.and_then(|nudge| nudge.rechecks)
            && self.credentials.provider(&candidate.repository) == ProviderMatch::None
        {
            let login = Login { holder, ..candidate.login() };
            self.authorizer.note_failure(candidate.image.id, &login, pull.began, failure);
        }
    }

    /// A pull that we caused must not hang with the registry, and hold up the kubelet's queue. If
    /// a check beside it finds an outage, the pod gets its grace for the kubelet's next try.
    async fn outage_during(&self, mut pull: Pull) -> Option<Reply> {
        pull.own_nudge()?;
        tokio::time::sleep(CHECK_BESIDE_AFTER).await;
        let credentials = self.credentials.attribute(&mut pull.request, pull.auth.take()).await;
        let candidate = self.candidate_for_cached(&pull.request, credentials).await?;
        // Without grace to gain, only a full timeout is reason to end a pull that may be working.
        let has_grace =
            self.authorizer.proof_state(&candidate).is_some_and(ProofState::survives_outage);
        let patience = if has_grace { Patience::Brief } else { Patience::UntilDone };
        let refusal = self.prover.checker.check(&candidate, patience).await.err();
        let outage = refusal.filter(|refusal| refusal.diagnosis.failure == Failure::Outage)?;
        self.prepare_next_try(&pull, &candidate, Failure::Outage);
        Some(self.refuse_pull(&candidate, &outage))
    }

    /// Turns a successful pull into a proof and a grant, or into the reply that refuses it.
    async fn credit(
        &self,
        pull: &Pull,
        it: Examination,
        needs_proof: bool,
        openers: Vec<Holder>,
    ) -> Option<Reply> {
        let candidate = &it.candidate.clone();
        let credited = self.prover.examiner.conclude(it, needs_proof).await;
        let event = match credited
            .or_else(|it| self.after_failure(pull, candidate, it.failure).ok_or(it))
        {
            Ok(reason) => candidate.event(EventKind::Pull, Outcome::Allowed, reason),
            Err(diagnosis) if needs_proof => {
                return Some(self.refuse_pull(candidate, &diagnosis.into()));
            }
            Err(diagnosis) => candidate.failure_event(EventKind::Pull, Outcome::Failed, &diagnosis),
        };
        self.reporter.report(event);
        Box::pin(self.prover.rechecks.open_like(openers, candidate)).await;
        None
    }

    /// The error goes back unchanged. In an outage, a pod that we sent here gets its grace, and so
    /// starts on the kubelet's next try.
    async fn note_error(
        self: &Arc<Self>,
        pull: Pull,
        credentials: PullCredentials,
        status: &Status,
    ) {
        let diagnosis = runtime::diagnose(status, &pull.request.name);
        let failure = diagnosis.failure;
        if (failure == Failure::Denied || pull.nudge.is_some())
            && let Some(it) = self.candidate_for_cached(&pull.request, credentials.clone()).await
        {
            self.reporter.report(it.failure_event(EventKind::Pull, Outcome::Failed, &diagnosis));
            // Only a pod that we sent here is kept waiting for the registry.
            let waits = pull.nudge.is_some()
                || !self.access.describe(&it, failure).await.needs_the_registry();
            let conclude = self.clone().conclude_from_error(pull, it, diagnosis);
            return if waits { conclude.await } else { drop(tokio::spawn(conclude)) };
        }
        let event = pull.request.event(EventKind::Pull, Outcome::Failed, failure.reason(), None);
        self.reporter.report(credentials.sign(Event { detail: Some(diagnosis.cause), ..event }));
    }

    async fn conclude_from_error(
        self: Arc<Self>,
        pull: Pull,
        candidate: Candidate,
        error: Diagnosis,
    ) {
        let answer = self.access.ask_the_registry(&candidate, None, error.into()).await;
        // Where the registry accepts, it is the mirror that has an outage.
        let failure = answer.err().map_or(Failure::Outage, |refusal| refusal.diagnosis.failure);
        self.note_failed_renewal(&pull, &candidate, failure);
        self.prepare_next_try(&pull, &candidate, failure);
    }

    /// In an outage that gives these credentials no grace, the pod's next ones may still get it.
    fn prepare_next_try(&self, pull: &Pull, candidate: &Candidate, failure: Failure) {
        if self.after_failure(pull, candidate, failure).is_none() && failure == Failure::Outage {
            self.pass_nudge_on(pull);
        }
    }

    /// Records a failure, and tells why the pod gets a grant all the same.
    fn after_failure(
        &self,
        pull: &Pull,
        candidate: &Candidate,
        failure: Failure,
    ) -> Option<Reason> {
        self.authorizer.note_failure(candidate.image.id, &candidate.login(), pull.began, failure);
        self.authorizer.present(candidate, Answer::Failed(failure))
    }

    fn repository_pulled(
        &self,
        request: &ImageRequest,
        image: &Image,
        returned: &str,
    ) -> Option<Repository> {
        let (name, returned) = (request.reference()?, returned.parse().ok());
        if !(name.is_short && self.runtime.searches_short_names()) {
            return Some(name.repository);
        }
        self.authorizer
            .ask(image.id, |_, record| record.repository_searched(&name, image, returned))
    }

    /// The digest by which a pull of the candidate's name went, where that can be told.
    async fn digest_pulled(&self, candidate: &Candidate, returned: &str) -> Option<Digest> {
        let Candidate { request, image, repository, .. } = candidate;
        let name = request.reference()?;
        let returned = returned.parse::<Reference>().ok().filter(|it| it.repository == *repository);
        let mut listed = image.digests_in(repository);
        let only_listed = listed.next().filter(|_| listed.next().is_none());
        match name.digest.clone().or(returned.and_then(|it| it.digest)).or(only_listed.cloned()) {
            None => self.stores.current().await.ok()?.digest_of(&name).await.ok()?,
            known => known,
        }
    }
}
