//! Notices a pod that Kubernetes' own check keeps from an image, so that the log can say so.

use std::sync::Arc;

use derive_more::Deref;

use super::callers::Caller;
use super::request::ImageRequest;
use super::services::Services;
use crate::audit::{Event, EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::image::ImageId;
use crate::policy::{Reason, RepeatedQuestion};

const REPEATED: &str = "the kubelet keeps asking for the image, and creates no container";

#[derive(Clone, Deref)]
pub struct OwnCheckWatch(pub Arc<Services>);

impl OwnCheckWatch {
    /// The kubelet is told that the image is present. This never makes it wait.
    pub fn note_present(&self, caller: &Caller, request: ImageRequest, id: ImageId) {
        let Some(policy) = caller.known_kubelet().and_then(|it| it.own_check()) else { return };
        if self.has_passed(&request, id) {
            return;
        }
        let is_likely = self.authorizer.ask(id, |_, it| it.kubelet_wants_credentials(policy));
        let outcome = if is_likely { Outcome::Unknown } else { Outcome::Noted };
        let event = request.event(EventKind::Status, outcome, Reason::KubeletCheck, Some(id));
        match self.inventory.latest_like(&event) {
            Some((earlier, Reason::KubeletCheck)) if earlier != Outcome::Noted => {
                let was_refused = earlier == Outcome::Refused;
                tokio::spawn(self.clone().report_repeat(request, id, was_refused));
            }
            // Not for the log, since a container usually follows at once.
            _ => self.inventory.note_event(&event),
        }
    }

    async fn report_repeat(self, mut request: ImageRequest, id: ImageId, was_refused: bool) {
        let spec = self.credentials.pod_spec(&mut request).await;
        let question = RepeatedQuestion {
            never_pulls: spec.as_ref().map(|it| request.pull_policies(it) == [PullPolicy::Never]),
            may_have_secrets: spec.is_none_or(|spec| !spec.pull_secrets.is_empty()),
            was_refused,
        };
        if let Some(outcome) = question.outcome().filter(|_| !self.has_passed(&request, id)) {
            let event = request.event(EventKind::Status, outcome, Reason::KubeletCheck, Some(id));
            self.reporter.report(Event { detail: Some(REPEATED.into()), ..event });
        }
    }

    fn has_passed(&self, request: &ImageRequest, id: ImageId) -> bool {
        request.pod().is_none_or(|pod| self.authorizer.ask(id, |_, it| it.has_passed_kubelet(pod)))
    }
}
