//! ImageStatus: "absent" for a pod that the gate would refuse, so that the kubelet shows its
//! credentials.

use super::call::{Call, decode_reply, reply_with};
use super::handlers::Handlers;
use crate::audit::{EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::guard::callers::Caller;
use crate::guard::inventory::Nudge;
use crate::guard::prover::Patience;
use crate::guard::request::ImageRequest;
use crate::image::Image;
use crate::policy::{Mode, Reason, Verdict};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::{self, Sandbox};

impl Handlers {
    pub(super) async fn image_status(&self, caller: &Caller, call: Call<'_>) -> Reply {
        // A bare request asks for the image's user. Hide the image there, and it runs as root.
        let spec = call.decode::<cri::ImageStatusRequest>().ok().and_then(|request| request.image);
        let Some((spec, first_seen)) = spec.and_then(|spec| {
            let first_seen = runtime::first_seen(&spec.annotations)?.clone();
            Some((spec, first_seen))
        }) else {
            return call.forward().await;
        };
        let pods = &self.inventory.pods;
        let known = pods.by_first_seen(&first_seen);
        self.inventory.catch_up(self.strictest_mode_for(known.as_deref())).await;
        let reply = call.forward().await;
        let Some(sandbox) = pods.by_first_seen(&first_seen) else { return reply };

        let (notes, mode) =
            (pods.notes(&sandbox.pod.uid), self.authorizer.mode_for(Some(&sandbox.pod)));
        let mut request = ImageRequest::new(Some(sandbox.clone()), mode, spec);
        let ignored_last_nudge =
            notes.take_nudge(&request.name).is_some_and(|nudge| nudge.until.is_none());
        let found = decode_reply::<cri::ImageStatusResponse>(&reply).ok().and_then(|r| r.image);
        let Some(image) = found.and_then(|it| self.runtime.image_from(it)) else { return reply };
        notes.names.put(image.id, request.name.clone());
        if mode != Mode::Enforce {
            self.own_check.note_present(caller, request, image.id);
            return reply;
        }

        let kubelet = caller.kubelet().await;
        let Some((nudge, reason)) = self.needs_nudge(&mut request, &image).await else {
            // Such a kubelet pulls all the same while another pod, which we nudged, pulls that name.
            let own_check = kubelet.and_then(|it| it.own_check());
            if own_check != self.runtime.in_effect(own_check) {
                notes.pass_nudge_on(&request.name, Nudge::default());
            }
            self.own_check.note_present(caller, request, image.id);
            return reply;
        };
        // A pod that did not pull last time (Never, or backing off) gets no share of the rate.
        if let Some(kubelet) = kubelet.filter(|_| !ignored_last_nudge) {
            self.pacer.before_nudge(kubelet.pull_limits).await;
        }
        notes.nudges.put(request.name.clone(), nudge);
        let event = request.event(EventKind::Status, Outcome::Nudged, reason, Some(image.id));
        self.reporter.report(event);
        reply_with(&cri::ImageStatusResponse { image: None })
    }

    /// A pod that we have not met yet may be in any namespace.
    fn strictest_mode_for(&self, sandbox: Option<&Sandbox>) -> Mode {
        let mode = self.authorizer.mode_for(sandbox.map(|it| &it.pod));
        let may_be_enforced = || self.authorizer.settings().rules.may_apply(mode, Mode::Enforce);
        if sandbox.is_none() && may_be_enforced() { Mode::Enforce } else { mode }
    }

    async fn needs_nudge(
        &self,
        request: &mut ImageRequest,
        image: &Image,
    ) -> Option<(Nudge, Reason)> {
        self.inventory.images.note_status(image);
        self.inventory.prepare_record(request.pod(), image.id).await;
        let verdict = self.prover.verdict(request, image.id).await;
        let reason = match verdict {
            Verdict::Allow(Reason::NodeCredentials) => {
                let holder = Box::pin(self.prover.rechecks.node_proof_to_renew(request, image));
                let nudge = Nudge { rechecks: Some(holder.await?), until: None };
                return Some((nudge, Reason::ProofExpired));
            }
            Verdict::Allow(_) => return None,
            Verdict::Refuse(reason) => reason,
        };
        let Some(spec) = self.credentials.pod_spec(request).await else {
            return Some((Nudge::default(), reason));
        };
        if request.pull_policies(&spec) == [PullPolicy::Always] {
            // The kubelet pulls whatever we say.
            return None;
        }
        match Box::pin(self.prover.prove_with_secrets(request, &spec, image, Patience::Brief)).await
        {
            Ok(reason) => {
                let event =
                    self.reporter.allowed_event(EventKind::Status, request, image.id, reason);
                self.reporter.report(event);
                None
            }
            Err(unproven) => Some((Nudge::default(), unproven.reason().unwrap_or(reason))),
        }
    }
}
