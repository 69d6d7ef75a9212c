//! CreateContainer and RestorePod: the one security decision, on the pod's UID and the image's ID.

use std::sync::Arc;

use tonic::Status;

use super::Guard;
use super::calls::{Call, Method, Unreadable};
use super::check::Patience;
use super::claim::Subject;
use super::client::Client;
use crate::audit::{Event, EventKind, Outcome};
use crate::image::ImageId;
use crate::policy::{Basis, Grant, Mode, Reason, Standing, Verdict};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::Sandbox;

/// An image that a new container runs or mounts.
struct Wanted {
    container: String,
    spec: cri::ImageSpec,
}

impl Guard {
    pub(super) async fn create(
        self: &Arc<Self>,
        method: Method,
        client: &Arc<Client>,
        call: Call<'_>,
    ) -> Reply {
        let (sandbox, wanted) = match decode(method, &call) {
            Ok(request) => request,
            Err(why) => return Box::pin(self.unreadable(EventKind::Create, why, call)).await,
        };
        let sandbox = self.note_pod(sandbox);
        if sandbox.is_some() {
            self.catch_up().await;
        }
        if self.mode_for(sandbox.as_ref().map(|sandbox| &sandbox.pod)) != Mode::Enforce {
            tokio::spawn(self.clone().observe(client.clone(), sandbox, wanted));
            return call.forward().await;
        }

        client.kubelet().await;
        let mut permits = Vec::new();
        for wanted in wanted {
            match self.admit(sandbox.clone(), wanted).await {
                Ok(permit) => permits.push(permit),
                Err(refusal) => return Reply::error(refusal),
            }
        }
        let events = permits.into_iter().map(|(subject, id, reason)| match id {
            Some(id) => {
                self.note_use(&subject, id, reason);
                self.allowed(EventKind::Create, &subject, id, reason)
            }
            None => subject.event(EventKind::Create, Outcome::Allowed, reason, None),
        });
        tokio::spawn(self.clone().report_once_forwarded(events.collect()));
        call.forward().await
    }

    /// The lines are made while the runtime works, and also for a call that is then cancelled.
    async fn report_once_forwarded(self: Arc<Self>, events: Vec<Event>) {
        tokio::task::yield_now().await;
        events.into_iter().for_each(|event| self.report(event));
    }

    /// The verdict from the ledger alone, once the image has a record.
    pub(super) async fn verdict(&self, subject: &Subject, id: ImageId) -> Verdict {
        self.meet(subject.pod(), id).await;
        let (settings, now) = (self.settings(), self.ledger.now());
        self.ledger.read(id, |record| settings.rules.gate(subject.pod(), record, now))
    }

    /// A pod that has run an image can restart it, whatever becomes of the image's standing.
    pub(super) fn note_use(self: &Arc<Self>, subject: &Subject, id: ImageId, reason: Reason) {
        self.recheck_if_due(subject, id);
        let Some(pod) = subject.pod() else { return };
        let (settings, now) = (self.settings(), self.ledger.now());
        self.ledger.update(id, |record| {
            if let Some(grant) = record.grants.get_mut(&pod.uid) {
                grant.unused = None;
                return false;
            }
            let basis = match (settings.rules.standing(record), settings.rules.exemption(pod)) {
                (Standing::Open(_, proof), _) => Basis::Proof(proof.clone().into()),
                (Standing::Exempt(_), _) | (_, Some(_)) => Basis::Exempt,
                // Either nothing is enforced, or the grant was revoked a moment ago.
                (Standing::Restricted, None) if reason == Reason::NoProof => Basis::Unenforced,
                (Standing::Restricted, None) => return false,
            };
            record.add_grant(pod.uid.clone(), Grant::new(pod, basis, now));
            true
        });
    }

    async fn admit(
        self: &Arc<Self>,
        sandbox: Option<Arc<Sandbox>>,
        wanted: Wanted,
    ) -> Result<(Subject, Option<ImageId>, Reason), Status> {
        let exemption = sandbox.as_ref().and_then(|s| self.settings().rules.exemption(&s.pod));
        let (mut subject, id) = self.resolve(sandbox, wanted).await;
        let (id, verdict) = match (id, exemption) {
            (Ok(Some(id)), _) => (Some(id), self.verdict(&subject, id).await),
            (_, Some(reason)) => (None, Verdict::Allow(reason)),
            (Ok(None), None) => (None, Verdict::Refuse(Reason::UnknownImage)),
            (Err(runtime_error), None) => return Err(runtime_error),
        };
        let (reason, cause) = match (verdict, id) {
            (Verdict::Allow(reason), _) => return Ok((subject, id, reason)),
            (Verdict::Refuse(reason), None) => (reason, None),
            (Verdict::Refuse(reason), Some(id)) => {
                match Box::pin(self.prove_pod(&mut subject, id, Patience::Brief)).await {
                    Ok(reason) => return Ok((subject, Some(id), reason)),
                    Err(unproven) => (unproven.reason().unwrap_or(reason), unproven.cause()),
                }
            }
        };
        let refusal = subject.refusal(reason, cause.as_deref());
        self.report(Event {
            detail: cause,
            ..subject.event(EventKind::Create, Outcome::Refused, reason, id)
        });
        Err(refusal)
    }

    /// What the gate does while it is not enforcing: the container is already on its way.
    async fn observe(
        self: Arc<Self>,
        client: Arc<Client>,
        sandbox: Option<Arc<Sandbox>>,
        wanted: Vec<Wanted>,
    ) {
        client.kubelet().await;
        let mut assessments = Vec::new();
        for wanted in wanted {
            let (subject, Ok(Some(id))) = self.resolve(sandbox.clone(), wanted).await else {
                continue;
            };
            let verdict = self.verdict(&subject, id).await;
            self.note_use(&subject, id, Reason::NoProof);
            if subject.mode == Mode::Audit {
                assessments.push(self.assess(EventKind::Create, subject, id, verdict));
            }
        }
        for event in futures_util::future::join_all(assessments).await {
            self.report(event);
        }
    }

    /// The decision rests on `spec.image`, as the runtime's does. The name is for the log, and
    /// for choosing credentials.
    async fn resolve(
        &self,
        sandbox: Option<Arc<Sandbox>>,
        Wanted { container, mut spec }: Wanted,
    ) -> (Subject, Result<Option<ImageId>, Status>) {
        let id = self.runtime.resolve_id(&spec.image).await;
        let given =
            Some(std::mem::take(&mut spec.user_specified_image)).filter(|name| !name.is_empty());
        let seen = || self.pods.name_of(&sandbox.as_ref()?.pod.uid, id.clone().ok()??);
        spec.image = given.or_else(seen).unwrap_or(spec.image);
        (Subject { container: Some(container), ..self.subject(sandbox, spec) }, id)
    }
}

fn decode(method: Method, call: &Call<'_>) -> Result<(Option<Sandbox>, Vec<Wanted>), Unreadable> {
    let (sandbox, containers) = if method == Method::RestorePod {
        let cri::RestorePodRequest { config, runtime_handler, container_configs } =
            call.decode()?;
        (Sandbox::decode(&config)?.map(|s| Sandbox { runtime_handler, ..s }), container_configs)
    } else {
        let cri::CreateContainerRequest { config, sandbox_config } = call.decode()?;
        (Sandbox::decode(&sandbox_config)?, Vec::from_iter(config))
    };
    let mut wanted = Vec::new();
    for config in containers {
        let own = config.image.filter(|spec| !spec.image.is_empty()).ok_or(Unreadable::NoImage)?;
        let container = config.metadata.unwrap_or_default().name;
        let specs = [own].into_iter().chain(cri::mounted_images(config.mounts));
        wanted.extend(specs.map(|spec| Wanted { container: container.clone(), spec }));
    }
    if wanted.is_empty() { Err(Unreadable::NoImage) } else { Ok((sandbox, wanted)) }
}
