//! ImageStatus: "absent" for a pod that the gate would refuse, so that the kubelet shows its
//! credentials. Nothing here is a security decision.

use std::sync::Arc;

use super::Guard;
use super::calls::{Call, decode_reply, reply_with};
use super::check::Patience;
use super::claim::Subject;
use super::client::Client;
use super::pods::Nudge;
use crate::audit::{EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::image::Image;
use crate::policy::{Mode, Reason, Verdict};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime;

impl Guard {
    pub(super) async fn image_status(self: &Arc<Self>, client: &Client, call: Call<'_>) -> Reply {
        // A bare request asks for the image's user. Hide the image there, and it runs as root.
        let spec = call.decode::<cri::ImageStatusRequest>().ok().and_then(|request| request.image);
        let Some((spec, first_seen)) = spec.and_then(|spec| {
            let first_seen = runtime::first_seen(&spec.annotations)?.clone();
            Some((spec, first_seen))
        }) else {
            return call.forward().await;
        };
        self.catch_up().await;
        let reply = call.forward().await;
        let Some(sandbox) = self.pods.place(&first_seen) else { return reply };

        let uid = &sandbox.pod.uid;
        let mut subject = self.subject(Some(sandbox.clone()), spec);
        let ignored_last_nudge =
            self.pods.take_nudge(uid, &subject.name).is_some_and(|n| n.until.is_none());
        let found = decode_reply::<cri::ImageStatusResponse>(&reply).ok().and_then(|r| r.image);
        let Some(image) = found.and_then(runtime::image_from) else { return reply };
        self.pods.note_name(uid, image.id, &subject.name);
        if subject.mode != Mode::Enforce {
            return reply;
        }

        let kubelet = client.kubelet().await;
        let Some((nudge, reason)) = self.needs_nudge(&mut subject, &image).await else {
            return reply;
        };
        // A pod that did not pull last time (Never, or backing off) gets no share of the rate.
        if let Some(kubelet) = kubelet.filter(|_| !ignored_last_nudge) {
            self.pacer.before_nudge(kubelet.pull_limits).await;
        }
        self.pods.nudge(uid, &subject.name, nudge);
        self.report(subject.event(EventKind::Status, Outcome::Nudged, reason, Some(image.id)));
        reply_with(&cri::ImageStatusResponse { image: None })
    }

    async fn needs_nudge(
        self: &Arc<Self>,
        subject: &mut Subject,
        image: &Image,
    ) -> Option<(Nudge, Reason)> {
        self.ledger.note_pinned(image);
        let reason = match self.verdict(subject, image.id).await {
            Verdict::Allow(Reason::NodeCredentials) => {
                let rechecks = Some(Box::pin(self.node_proof_to_renew(subject, image)).await?);
                return Some((Nudge { rechecks, until: None }, Reason::ProofExpired));
            }
            Verdict::Allow(_) => return None,
            Verdict::Refuse(reason) => reason,
        };
        let Some(spec) = self.pod_spec(subject).await else {
            return Some((Nudge::default(), reason));
        };
        if subject.pull_policies(&spec) == [PullPolicy::Always] {
            // The kubelet pulls whatever we say.
            return None;
        }
        match Box::pin(self.prove_with_secrets(subject, &spec, image, Patience::Brief)).await {
            Ok(reason) => {
                self.report(self.allowed(EventKind::Status, subject, image.id, reason));
                None
            }
            Err(unproven) => Some((Nudge::default(), unproven.reason().unwrap_or(reason))),
        }
    }
}
