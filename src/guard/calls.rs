//! Which calls reach the guard, and what becomes of one that it cannot read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prost::Message;
use tonic::Status;

use super::Guard;
use super::client::Client;
use crate::audit::{Event, EventKind, Outcome};
use crate::policy::{Mode, Reason};
use crate::proto::cri;
use crate::relay::{self, FramingError, Interceptor, Peer, Reply};
use crate::runtime::Sandbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ImageStatus,
    PullImage,
    CreateContainer,
    RestorePod,
    /// Only watched, like the next.
    RunPodSandbox,
    RemoveImage,
}

impl Method {
    fn of_path(path: &str) -> Option<Self> {
        let path = path.trim_start_matches('/').strip_prefix("runtime.")?;
        Some(match path.strip_prefix("v1.").or_else(|| path.strip_prefix("v1alpha2."))? {
            "ImageService/ImageStatus" => Self::ImageStatus,
            "ImageService/PullImage" => Self::PullImage,
            "ImageService/RemoveImage" => Self::RemoveImage,
            "RuntimeService/CreateContainer" => Self::CreateContainer,
            "RuntimeService/RestorePod" => Self::RestorePod,
            "RuntimeService/RunPodSandbox" => Self::RunPodSandbox,
            _ => return None,
        })
    }

    fn metric_label(self) -> &'static str {
        match self {
            Self::ImageStatus => "status",
            Self::PullImage => "pull",
            Self::CreateContainer | Self::RestorePod => "create",
            Self::RunPodSandbox | Self::RemoveImage => "relayed",
        }
    }
}

impl Interceptor for Guard {
    type Method = Method;
    type Client = Arc<Client>;

    fn connected(self: &Arc<Self>, peer: Peer) -> Arc<Client> {
        self.greet(peer)
    }

    fn route(&self, client: &Arc<Client>, path: &str) -> Option<Method> {
        client.note_call(path);
        if client.is_known_kubelet() {
            self.metrics.kubelet_called();
        }
        Method::of_path(path)
    }

    async fn intercept(
        self: Arc<Self>,
        method: Method,
        client: Arc<Client>,
        call: relay::Call,
    ) -> Reply {
        let (began, in_runtime) = (Instant::now(), Mutex::default());
        let call = Call { call, in_runtime: &in_runtime };
        let reply = match method {
            Method::ImageStatus => self.image_status(&client, call).await,
            Method::PullImage => Box::pin(self.pull_image(&client, call)).await,
            Method::CreateContainer | Method::RestorePod => {
                self.create(method, &client, call).await
            }
            Method::RunPodSandbox => self.run_pod_sandbox(call).await,
            Method::RemoveImage => self.remove_image(call).await,
        };
        self.metrics
            .call(method.metric_label(), began.elapsed().saturating_sub(*in_runtime.lock()));
        reply
    }

    fn relayed(&self, added: Duration) {
        self.metrics.call("relayed", added);
    }
}

/// An intercepted call, which keeps the runtime's time apart from ours.
pub struct Call<'a> {
    call: relay::Call,
    in_runtime: &'a Mutex<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Framing(#[from] FramingError),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error("it names no image")]
    NoImage,
}

impl Call<'_> {
    pub fn decode<M: Message + Default>(&self) -> Result<M, Unreadable> {
        Ok(M::decode(self.call.message()?)?)
    }

    pub async fn forward(self) -> Reply {
        let began = Instant::now();
        let reply = self.call.forward().await;
        *self.in_runtime.lock() = began.elapsed();
        reply
    }
}

/// The message of a successful reply.
pub fn decode_reply<M: Message + Default>(reply: &Reply) -> Result<M, Status> {
    M::decode(reply.outcome()?).map_err(|error| Status::internal(error.to_string()))
}

pub fn reply_with(message: &impl Message) -> Reply {
    Reply::ok(message.encode_to_vec().into())
}

impl Guard {
    /// A pull or create that we cannot read goes through only where no pod is enforced.
    pub(super) async fn unreadable(
        &self,
        kind: EventKind,
        why: Unreadable,
        call: Call<'_>,
    ) -> Reply {
        let mode = self.mode();
        let has_enforced_namespaces = !self.settings().config.enforce_namespaces.is_empty();
        let refuses = mode == Mode::Enforce || (mode == Mode::Audit && has_enforced_namespaces);
        let outcome = if refuses { Outcome::Refused } else { Outcome::WouldRefuse };
        let event = Event::new(mode, kind, outcome, Reason::UnreadableRequest);
        self.report(Event { detail: Some(why.to_string()), ..event });
        if refuses {
            let remedy = Reason::UnreadableRequest.remedy().unwrap_or_default();
            let message = format!("pullproof: cannot read this request: {why}. {remedy}");
            return Reply::error(Status::invalid_argument(message));
        }
        let _never_lands = match kind {
            EventKind::Pull => Some(self.begin_pull(None).await),
            _ => None,
        };
        call.forward().await
    }

    async fn run_pod_sandbox(&self, call: Call<'_>) -> Reply {
        let sandbox = call.decode::<cri::RunPodSandboxRequest>().ok().and_then(|request| {
            let sandbox = Sandbox::decode(&request.config).ok()??;
            Some(Sandbox { runtime_handler: request.runtime_handler, ..sandbox })
        });
        // Before, in case the call is cancelled; after, since a sweep may have missed the sandbox.
        self.note_pod(sandbox.clone());
        let reply = call.forward().await;
        self.note_pod(sandbox);
        reply
    }

    async fn remove_image(&self, call: Call<'_>) -> Reply {
        let reply = call.forward().await;
        if reply.outcome().is_ok() {
            self.survey().await.ok();
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_api_versions_are_guarded_and_nothing_else() {
        for path in
            ["/runtime.v1.ImageService/PullImage", "runtime.v1alpha2.ImageService/PullImage"]
        {
            assert_eq!(Method::of_path(path), Some(Method::PullImage));
        }
        assert_eq!(Method::of_path("/runtime.v1.ImageService/ListImages"), None);
        assert_eq!(Method::of_path("/other.v1.ImageService/PullImage"), None);
    }
}
