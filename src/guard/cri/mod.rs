//! The calls that the guard answers. ImageStatus nudges, PullImage proves, CreateContainer gates.

mod call;
mod create_container;
mod creation;
mod footing;
mod forwarded_pull;
mod handlers;
mod image_status;
mod inspector;
mod pacing;
mod pull_image;
mod unenforced_pull;

use std::sync::Arc;

pub use call::{Call, Method};
pub use creation::Creation;
pub use handlers::Handlers;
pub use inspector::Inspector;
pub use pull_image::PullCall;

use super::callers::Caller;
use crate::audit::{Event, EventKind, Outcome};
use crate::policy::{Mode, Reason};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::Sandbox;
use call::Unreadable;

impl Handlers {
    pub async fn answer(
        self: &Arc<Self>,
        method: Method,
        caller: &Arc<Caller>,
        call: Call<'_>,
    ) -> Reply {
        match method {
            Method::ImageStatus => self.image_status(caller, call).await,
            Method::PullImage => match PullCall::decode(&call) {
                Ok(pull) => Box::pin(self.pull_image(pull, caller, call)).await,
                Err(why) => Box::pin(self.unreadable(EventKind::Pull, why, call)).await,
            },
            Method::CreateContainer | Method::RestorePod => match Creation::decode(method, &call) {
                Ok(creation) => self.create_container(creation, caller, call).await,
                Err(why) => Box::pin(self.unreadable(EventKind::Create, why, call)).await,
            },
            Method::RunPodSandbox => self.run_pod_sandbox(call).await,
            Method::RemoveImage => self.remove_image(call).await,
        }
    }

    async fn unreadable(&self, kind: EventKind, why: Unreadable, call: Call<'_>) -> Reply {
        let mode = self.authorizer.mode();
        let refuses = self.authorizer.settings().rules.refuses_unreadable_calls(mode);
        let outcome = if refuses { Outcome::Refused } else { Outcome::WouldRefuse };
        let event = Event::new(mode, kind, outcome, Reason::UnreadableRequest);
        self.reporter.report(Event { detail: Some(why.to_string()), ..event });
        if refuses {
            return Reply::error(why.refusal());
        }
        call.forward().await
    }

    async fn run_pod_sandbox(&self, call: Call<'_>) -> Reply {
        let sandbox = call.decode::<cri::RunPodSandboxRequest>().ok().and_then(|request| {
            let sandbox = Sandbox::decode(&request.config).ok()??;
            Some(Sandbox { runtime_handler: request.runtime_handler, ..sandbox })
        });
        let Some(sandbox) = sandbox else { return call.forward().await };
        // Before, in case the call is cancelled; after, since a sweep may have missed the sandbox.
        self.inventory.pods.note(sandbox.clone());
        self.cluster.meet_pod(&sandbox.pod.namespace, &sandbox.pod.name, sandbox.pod.uid.as_str());
        if self.authorizer.mode_for(Some(&sandbox.pod)) == Mode::Enforce {
            self.inspector.mend_sandbox_image(|it| self.inventory.pulls.is_any_from(it)).await;
        }
        let reply = call.forward().await;
        self.inventory.pods.note(sandbox);
        reply
    }

    async fn remove_image(&self, call: Call<'_>) -> Reply {
        let reply = call.forward().await;
        if reply.outcome().is_ok() {
            // The record must be gone before the image can come again.
            self.inventory.backlog.spawn(self.inventory.images.start_survey().answer());
        }
        reply
    }
}
