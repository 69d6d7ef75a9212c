//! Makes a history's CRI calls in the scripted kubelet's order, and holds our answers against the runtime's.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use prost::Message;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::ServiceExt;

use super::fakes::image_manager::{ImageManager, StartError};
use super::history::{PodKind, Policy, millis, seconds};
use super::liveness::{Fact, PENDING};
use super::names::{Content, Login, Name, auth_of};
use super::world::{Pod, Shared};
use crate::proto::cri;
use crate::relay::Upstream;

/// A header by which the runtime's answer to a call can be found.
pub const CALL_NUMBER: &str = "call-number";
/// More than a write takes, and less than a check of a slow or hanging registry.
const LONGEST_AUDIT_DELAY: Duration = seconds(1);

#[derive(Clone)]
pub struct Caller {
    world: Shared,
    proxy: Upstream,
}

struct Answer {
    message: Result<Bytes, Status>,
    is_the_runtimes: bool,
}

impl Caller {
    pub fn new(world: Shared, socket: PathBuf) -> Self {
        Self { world, proxy: Upstream::new(socket) }
    }

    /// One try, for a pod that is marked as starting. Returns the image that it runs.
    pub async fn start(&self, number: usize) -> Result<Content, Status> {
        let pod = self.world.get().pods[number].clone();
        if !pod.has_sandbox {
            let config = pod.sandbox_config().encode_to_vec().into();
            let request = cri::RunPodSandboxRequest { config, ..Default::default() };
            self.call("RuntimeService/RunPodSandbox", request).await.message?;
        }
        let image = match pod.ensured.clone() {
            Some(image) => image,
            None => self.ensure_image(&pod).await?,
        };
        let pause = {
            let mut world = self.world.get();
            world.pods[number].ensured = Some(image.clone());
            world.dice.pick(&[0, 0, 0, 500])
        };
        tokio::time::sleep(millis(pause)).await;

        let bare = cri::ImageSpec { image: image.clone(), ..Default::default() };
        let answer = self.status(bare).await;
        if answer.message.is_ok() && !answer.is_the_runtimes {
            self.world.get().promise_broken("the image's user was hidden, so it runs as root");
        }
        answer.message?;
        self.create(&pod, image.clone()).await?;
        Ok(Name::parse(&image).content().unwrap())
    }

    pub async fn create(&self, pod: &Pod, image: String) -> Result<(), Status> {
        let mut spec = cri::ImageSpec { image, ..Default::default() };
        let (began, is_enforced) = {
            let mut world = self.world.get();
            world.note_askers();
            let content = Name::parse(&spec.image).content();
            if let Some(content) = content.filter(|_| world.settings.only_audits) {
                world.safety.runs_unenforced(pod.number, content);
            }
            let is_permitted = content.is_some_and(|content| world.safety.may_run(pod, content));
            world.pods[pod.number].is_permitted = is_permitted;
            world.pods[pod.number].asked_at = Some(world.now);
            if world.setup.kubelet_minor >= 28 {
                spec.user_specified_image = pod.plan.image.text();
            }
            (world.now, !world.settings.only_audits)
        };
        let metadata = Some(cri::ContainerMetadata { name: "app".into() });
        let request = cri::CreateContainerRequest {
            config: Some(cri::ContainerConfig {
                metadata,
                image: Some(spec),
                ..Default::default()
            }),
            sandbox_config: pod.sandbox_config().encode_to_vec().into(),
        };
        let answer = self.call("RuntimeService/CreateContainer", request).await.message;
        if answer.as_ref().is_err_and(|status| status.code() == Code::PermissionDenied) {
            self.world.get().figures.count("containers refused");
        }
        let id = cri::CreateContainerResponse::decode(answer?).unwrap().container_id;
        let mut world = self.world.get();
        let was_calm = world.is_calm_since(began);
        world.start_container(&id, is_enforced, was_calm);
        Ok(())
    }

    pub async fn remove_image(&self, content: Content) -> Result<Bytes, Status> {
        let image = Some(cri::ImageSpec { image: Name::Id(content).text(), ..Default::default() });
        self.call("ImageService/RemoveImage", cri::ImageStatusRequest { image }).await.message
    }

    async fn ensure_image(&self, pod: &Pod) -> Result<String, Status> {
        let minor = self.world.get().setup.kubelet_minor;
        let ensured = ForPod(self, pod).ensure_image(pod.plan.policy, minor).await;
        ensured.map_err(|error| match error {
            StartError::Inspect(status) | StartError::Pull(status) => status,
            _ => Status::not_found("ErrImageNeverPull"),
        })
    }

    async fn pull(&self, pod: &Pod, login: Login) -> Result<String, Status> {
        let request = cri::PullImageRequest {
            image: Some(pod.image_spec()),
            auth: auth_of(login),
            sandbox_config: Some(pod.sandbox_config().encode_to_vec().into()),
        };
        let began = self.world.get().now;
        let answer = self.call("ImageService/PullImage", request).await;
        let image = cri::PullImageResponse::decode(answer.message?).unwrap().image_ref;
        let content = Name::parse(&image).content().expect("no pull returns a tag");

        let world = &mut *self.world.get();
        if !answer.is_the_runtimes {
            world.figures.count("pulls answered from the ledger");
            if pod.plan.policy == Policy::Always {
                world.promise_broken("a pull for Always did not reach the registry");
            } else if !world.pods[pod.number].meant.contains(&content) {
                world.promise_broken(format_args!("pod {} was given another image", pod.number));
            }
        } else if world.is_calm_since(began) {
            let repository = pod.plan.image.repository().unwrap();
            if world.registries.serves(login, Name::Digest(repository, content)).is_some() {
                let pulled = Fact::Pulled((login, repository, content));
                world.liveness.learns(pulled, began, world.now + PENDING);
            }
        }
        Ok(image)
    }

    async fn status(&self, spec: cri::ImageSpec) -> Answer {
        let request = cri::ImageStatusRequest { image: Some(spec) };
        let answer = self.call("ImageService/ImageStatus", request).await;
        let is_present = answer.message.as_ref().is_ok_and(|message| !message.is_empty());
        if is_present && !answer.is_the_runtimes {
            self.world.get().promise_broken("an ImageStatus describes another image");
        }
        answer
    }

    async fn call(&self, method: &str, request: impl Message) -> Answer {
        let (number, began) = {
            let mut world = self.world.get();
            world.note_askers();
            world.note_traffic();
            (world.figures.count("calls by the kubelet"), world.now)
        };
        let request = http::Request::post(format!("/runtime.v1.{method}"))
            .header(CALL_NUMBER, number)
            .body(Body::new(Full::new(framed(&request.encode_to_vec()))));
        let message = async {
            let (head, body) = self.proxy.clone().oneshot(request.unwrap()).await?.into_parts();
            let body = body.collect().await?;
            match Status::from_header_map(body.trailers().unwrap_or(&head.headers)).unwrap() {
                status if status.code() == Code::Ok => Ok(body.to_bytes().slice(5..)),
                status => Err(status),
            }
        };
        let message = message.await;

        let mut world = self.world.get();
        world.note_traffic();
        if message.as_ref().is_err_and(|status| status.message().contains("internal error")) {
            world.promise_broken(format_args!("{method} panicked"));
        }
        let as_text = message.clone().map_err(|status| status.message().to_owned());
        let answer = world.answers.remove(&number).filter(|(answer, _)| *answer == as_text);
        if world.is_calm_since(began) {
            if method.ends_with("PullImage") || method.ends_with("CreateContainer") {
                world.note_adoption();
            }
            let delay = answer.as_ref().map(|(_, runtimes)| world.now - began - *runtimes);
            if world.settings.only_audits && delay.is_none_or(|it| it > LONGEST_AUDIT_DELAY) {
                world.promise_broken(format_args!("audit mode changed or delayed {method}"));
            }
        }
        Answer { is_the_runtimes: answer.is_some(), message }
    }
}

struct ForPod<'a>(&'a Caller, &'a Pod);

impl ImageManager for ForPod<'_> {
    type Credentials = Login;

    fn keyring(&self) -> Vec<Login> {
        self.1.logins().collect()
    }

    async fn status(&self) -> Result<Option<String>, Status> {
        let found = self.0.status(self.1.image_spec()).await.message?;
        Ok(cri::ImageStatusResponse::decode(found).unwrap().image.map(|image| image.id))
    }

    async fn pull_with(&self, login: Option<Login>) -> Result<String, Status> {
        self.0.pull(self.1, login.flatten()).await
    }
}

impl Pod {
    pub fn uid(&self) -> String {
        self.number.to_string()
    }

    pub fn namespace(&self) -> &'static str {
        match self.plan.kind {
            PodKind::System => "kube-system",
            _ if self.plan.is_neighbours => "grey",
            _ => ["red", "blue"][self.number % 2],
        }
    }

    pub fn sandbox_config(&self) -> cri::PodSandboxConfig {
        let (name, namespace) = (self.uid(), self.namespace().to_owned());
        let source = if self.plan.kind == PodKind::Static { "file" } else { "api" };
        let annotations = [
            ("kubernetes.io/config.seen".into(), format!("{}.{}", self.number, self.seen).into()),
            ("kubernetes.io/config.source".into(), source.into()),
        ];
        let metadata = Some(cri::PodSandboxMetadata { name, namespace, uid: self.uid() });
        cri::PodSandboxConfig { metadata, annotations: annotations.into() }
    }

    fn image_spec(&self) -> cri::ImageSpec {
        let annotations = self.sandbox_config().annotations;
        cri::ImageSpec { image: self.plan.image.text(), annotations, ..Default::default() }
    }
}

pub fn framed(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}
