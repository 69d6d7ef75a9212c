//! Tells the audit log, the metrics, `explain` and the pod's owner what was decided.

use derive_more::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::inventory::Inventory;
use super::pending_starts::PendingStarts;
use super::pod_events::PodEvents;
use super::request::ImageRequest;
use crate::audit::{Event, EventKind, Outcome};
use crate::config;
use crate::guard::basics::Basics;
use crate::image::ImageId;
use crate::policy::{Effect, Pod, PodUid, Reason};

#[derive(Deref)]
pub struct Reporter {
    pub pending_starts: Arc<PendingStarts>,
    pod_events: Arc<PodEvents>,
    inventory: Arc<Inventory>,
    #[deref]
    basics: Arc<Basics>,
}

impl Reporter {
    pub fn new(basics: &Arc<Basics>, inventory: &Arc<Inventory>) -> Arc<Self> {
        let pod_events = PodEvents::new(basics, inventory);
        let (pending_starts, inventory) = (PendingStarts::new(basics), inventory.clone());
        Arc::new(Self { pending_starts, pod_events, inventory, basics: basics.clone() })
    }

    pub fn set_node(&self, node: String) {
        self.pod_events.set_node(node.clone());
        self.audit.set_node(node);
    }

    pub fn report(&self, event: Event) {
        let by_kubelet = self.refusal_by_kubelet(&event);
        [event].into_iter().chain(by_kubelet).for_each(|event| self.record(event));
    }

    /// A failed pull of an image that we had called present: only the kubelet's check asks for one.
    fn refusal_by_kubelet(&self, event: &Event) -> Option<Event> {
        let has_failed = (event.event, event.outcome) == (EventKind::Pull, Outcome::Failed);
        if !has_failed || event.reason == Reason::Cancelled {
            return None;
        }
        let (_, Reason::KubeletCheck) = self.inventory.latest_like(event)? else {
            return None;
        };
        let cause = event.detail.as_deref().unwrap_or(event.reason.meaning());
        let detail = Some(format!("it pulled the cached image again, which failed: {cause}"));
        Some(Event {
            outcome: Outcome::Refused,
            reason: Reason::KubeletCheck,
            detail,
            ..event.clone()
        })
    }

    /// Adds the image's digest, and for a container that runs, what it rests on.
    fn complete(&self, event: &mut Event) {
        let Some((id, image)) = event.image.as_mut().and_then(|it| Some((it.id?, it))) else {
            return;
        };
        let is_a_start = event.event.is_a_start(event.outcome, Some(event.reason));
        let pod = event.pod.as_ref().filter(|_| is_a_start).and_then(|it| {
            let (namespace, name) = (it.namespace.clone(), it.name.clone());
            let is_static = event.reason == Reason::StaticPod;
            Some(Pod { uid: PodUid::new(&it.uid)?, namespace, name, is_static })
        });
        self.authorizer.ask(id, |policy, record| {
            let proofs = record.proofs().iter().filter(|it| it.digest.is_some());
            let best =
                proofs.max_by_key(|it| (Some(&it.repository) == image.repository.as_ref(), it.at));
            image.digest = best.and_then(|it| it.digest.clone());
            event.basis = pod.and_then(|pod| policy.basis(&pod, record));
        });
    }

    fn record(&self, mut event: Event) {
        self.complete(&mut event);
        self.metrics.decision(event.event, event.outcome, event.reason);
        self.inventory.note_event(&event);
        self.pod_events.offer(&event);
        self.audit.write(event);
    }

    pub fn report_check(&self, event: Event, took: Duration) {
        self.metrics.check(event.reason, took);
        self.report(event);
    }

    /// Something that the operator did.
    pub fn note(&self, reason: Reason, detail: String) {
        let event = Event::new(self.authorizer.mode(), EventKind::Admin, Outcome::Noted, reason);
        self.report(Event { detail: Some(detail), ..event });
    }

    pub fn revoked_by_configuration(
        &self,
        applied: Vec<(config::Revocation, Vec<(ImageId, Effect)>)>,
    ) {
        for (entry, effects) in applied {
            let proofs: usize = effects.iter().map(|(_, it)| it.ended_proofs.len()).sum();
            let grants: usize = effects.iter().map(|(_, it)| it.ended_grants.len()).sum();
            let what = format!("configuration: {} before {}", entry.selector(), entry.before);
            self.note(Reason::Revoked, format!("{what}: {proofs} proofs, {grants} grants"));
        }
    }

    /// The line for a pod that is let through, with the proof that it rests on.
    pub fn allowed_event(
        &self,
        kind: EventKind,
        request: &ImageRequest,
        id: ImageId,
        reason: Reason,
    ) -> Event {
        let mut event = request.event(kind, Outcome::Allowed, reason, Some(id));
        self.authorizer.ask(id, |policy, record| {
            let Some(proof) = policy.proof_behind(request.pod(), record) else { return event };
            if policy.would_refuse_layers(request.pod(), record) {
                (event.outcome, event.reason) = (Outcome::WouldRefuse, Reason::BorrowedLayer);
            }
            // A proof that opens an image names whoever happened to pull it.
            let own = Some(&proof).filter(|proof| proof.holder.is_pod());
            let known = || Some(own?.workload.as_deref()?.into());
            event.workload = request.workload.clone().or_else(known).or(event.workload);
            let secret = own.and_then(|proof| proof.secret.as_ref());
            event.at(&proof.repository).by(proof.holder, secret.map(AsRef::as_ref))
        })
    }
}
