//! CreateContainer and RestorePod: the gate, on the pod's UID and the image's ID.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio_util::sync::DropGuard;
use tonic::Status;

use super::call::Call;
use super::creation::{Creation, container_in};
use super::handlers::Handlers;
use crate::audit::{Event, EventKind, Outcome};
use crate::guard::backlog;
use crate::guard::callers::Caller;
use crate::guard::pending_starts;
use crate::guard::prover::Patience;
use crate::guard::request::ImageRequest;
use crate::image::ImageId;
use crate::policy::{Mode, Reason, Verdict};
use crate::relay::Reply;
use crate::runtime;
use crate::store::{NewContainer, Part};

/// Made at once after a mend, so that no tenant can spoil an image again between the kubelet's tries.
const TRIES: u32 = 3;

/// While the pod is enforced, a call goes on only with one of these for each of its images.
#[derive(Clone)]
pub(super) struct Permit {
    pub request: ImageRequest,
    pub id: Option<ImageId>,
    /// `None` for a checkpoint, whose container stands on its base.
    pub part: Option<Part>,
    reason: Reason,
}

impl Handlers {
    pub(super) async fn create_container(
        self: &Arc<Self>,
        mut creation: Creation,
        caller: &Arc<Caller>,
        call: Call<'_>,
    ) -> Reply {
        let sandbox = creation.sandbox.take().map(|sandbox| self.inventory.pods.note(sandbox));
        let mode = || self.authorizer.mode_for(sandbox.as_ref().map(|sandbox| &sandbox.pod));
        if sandbox.is_some() {
            self.inventory.catch_up(mode()).await;
        }
        let mode = mode();
        let wanted = creation.requests(sandbox.as_ref(), mode);
        if mode != Mode::Enforce {
            let own = wanted[0].0.clone();
            let earlier_notes = self.inventory.backlog.cleared(backlog::IN_BACKGROUND);
            let observed =
                self.clone().observe(caller.clone(), wanted, self.inventory.backlog.begin());
            tokio::spawn(earlier_notes.then(|()| observed));
            let reply = self.inventory.create_unenforced(call.forward(), container_in).await;
            if let Some(container) = creation.created(&reply) {
                tokio::spawn(self.clone().observe_base(caller.clone(), own, container));
            }
            return reply;
        }

        caller.kubelet().await;
        let mut permits = Vec::new();
        let parts = Vec::from_iter(creation.parts());
        for ((request, given_name), part) in wanted.into_iter().zip(parts) {
            match self.admit(request, given_name, part).await {
                Ok(permit) => permits.push(permit),
                Err(refusal) => return Reply::error(refusal),
            }
        }
        // Ahead of the call, so that a revocation during it finds the grants.
        permits.iter().for_each(|permit| self.redeem(permit));
        let mut tries_left = TRIES;
        loop {
            let mut reply = call.clone().forward().await;
            let was_created = reply.outcome().is_ok();
            if was_created {
                match Box::pin(self.accept(creation.created(&reply), permits.clone())).await {
                    Ok(()) => return reply,
                    Err(refusal) => reply = Reply::error(refusal),
                }
            }
            tries_left -= 1;
            if !Box::pin(self.mend(&permits)).await || tries_left == 0 {
                // The runtime's own failure does not change the verdict.
                permits.into_iter().filter(|_| !was_created).for_each(|it| self.report(it));
                let masked =
                    reply.outcome().err().and_then(|it| runtime::without_layer_content(&it));
                return masked.map_or(reply, Reply::error);
            }
        }
    }

    /// Logs what the runtime has created, or removes a container that stands on other images.
    async fn accept(
        &self,
        container: Option<NewContainer>,
        mut permits: Vec<Permit>,
    ) -> Result<(), Status> {
        let redeemed = permits.len();
        if let Some(container) = container
            && let Err(refusal) = self.confirm(&container, &mut permits).await
        {
            self.inspector.remove(container).await;
            return Err(refusal);
        }
        permits[redeemed..].iter().for_each(|base| self.redeem(base));
        permits.into_iter().for_each(|permit| self.report(permit));
        Ok(())
    }

    pub(super) async fn admit(
        &self,
        mut request: ImageRequest,
        given_name: String,
        part: Part,
    ) -> Result<Permit, Status> {
        let part = Some(part);
        let resolved = self.resolve(&mut request, given_name).await;
        let id = resolved.as_ref().ok().copied().flatten();
        let verdict = match id {
            Some(id) => self.prover.verdict(&request, id).await,
            None => self.authorizer.with_policy(|policy| policy.gate_unknown_image(request.pod())),
        };
        let (reason, cause) = match (verdict, resolved) {
            (Verdict::Allow(reason), _) => return Ok(Permit { request, id, part, reason }),
            (Verdict::Refuse(_), Err(runtime_error)) => return Err(runtime_error),
            (Verdict::Refuse(reason), Ok(None)) => (reason, None),
            (Verdict::Refuse(reason), Ok(Some(known))) => {
                match Box::pin(self.prover.prove_pod(&mut request, known, Patience::Brief)).await {
                    Ok(reason) => return Ok(Permit { request, id, part, reason }),
                    Err(unproven) => (unproven.reason().unwrap_or(reason), unproven.cause()),
                }
            }
        };
        Err(self.refuse(&request, id, reason, cause))
    }

    fn redeem(&self, permit: &Permit) {
        if let Some(id) = permit.id {
            self.note_use(&permit.request, id);
            // The pod's next container may have `Always`, and its pull is not ours to answer.
            let notes = permit.request.pod().map(|it| self.inventory.pods.notes(&it.uid));
            notes.and_then(|it| it.take_nudge(&it.names.get(&id)?));
        }
    }

    /// A line is written as it is made: in `report`, a late "allowed" would hide a newer finding.
    fn report(&self, Permit { request, id, reason, .. }: Permit) {
        self.reporter.report(match id {
            Some(id) => self.reporter.allowed_event(EventKind::Create, &request, id, reason),
            None => request.event(EventKind::Create, Outcome::Allowed, reason, None),
        });
    }

    pub(super) fn refuse(
        &self,
        request: &ImageRequest,
        id: Option<ImageId>,
        reason: Reason,
        cause: Option<String>,
    ) -> Status {
        let refusal = request.refusal(reason, cause.as_deref());
        let event = request.event(EventKind::Create, Outcome::Refused, reason, id);
        self.reporter.report(Event { detail: cause, ..event });
        refusal
    }

    /// What the gate does while it is not enforcing: the container is already on its way.
    pub(super) fn observe(
        self: Arc<Self>,
        caller: Arc<Caller>,
        wanted: Vec<(ImageRequest, String)>,
        note: DropGuard,
    ) -> impl Future<Output = ()> {
        let begin =
            |(request, name): &(_, String)| self.reporter.pending_starts.begin(request, name);
        let pending = Vec::from_iter(wanted.iter().map(begin));
        async move {
            caller.kubelet().await;
            let mut lines = Vec::new();
            for ((mut request, given_name), pending) in wanted.into_iter().zip(pending) {
                let unjudged = pending_starts::unjudged(&request, &given_name);
                let Ok(Some(id)) = self.resolve(&mut request, given_name).await else {
                    self.reporter.report(unjudged);
                    continue;
                };
                let forecast =
                    self.authorizer.ask(id, |it, record| it.forecast(request.pod(), record));
                self.note_use(&request, id);
                let line = self.audit_mode.assess(EventKind::Create, request, id, forecast);
                lines.push(line.map(|event| (self.reporter.report(event), drop(pending))));
            }
            drop(note);
            futures_util::future::join_all(lines).await;
        }
    }

    /// The decision rests on the ID, as the runtime's does. The request gets the name in the pod's
    /// spec, for the log and for choosing credentials.
    async fn resolve(
        &self,
        request: &mut ImageRequest,
        given_name: String,
    ) -> Result<Option<ImageId>, Status> {
        let resolved = self.runtime.resolve_id(&request.name).await;
        let id = resolved.as_ref().ok().copied().flatten();
        let seen = || self.inventory.pods.notes(&request.pod()?.uid).names.get(&id?);
        if let Some(name) = Some(given_name).filter(|name| !name.is_empty()).or_else(seen) {
            request.name = name;
        }
        if let Some(id) = id {
            self.inventory.prepare_record(request.pod(), id).await;
        }
        resolved
    }

    fn note_use(&self, request: &ImageRequest, id: ImageId) {
        self.prover.rechecks.start_if_due(request, id);
        if let Some(pod) = request.pod() {
            self.authorizer.note_use(id, pod, request.mode);
        }
    }
}
