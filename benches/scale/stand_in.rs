//! The tests' runtime on a thread of its own, with answers that take no longer for more images.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use prost::Message;
use tonic::Status;

use crate::support::cri::{self, Image};
use crate::support::{Flavour, Runtime, containerd_wire as wire, digest_of, grpc};

/// The one account that may pull.
pub const OWNER: &str = "alice";
pub const HANGING_REGISTRY: &str = "slow.test";

pub struct StandIn {
    pub runtime: Runtime,
    hanging: Arc<AtomicUsize>,
    threads: Option<tokio::runtime::Runtime>,
}

impl StandIn {
    pub fn new() -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let threads = builder.worker_threads(1).enable_all().build().unwrap();
        let runtime = {
            let _on_that_thread = threads.enter();
            Runtime::new(Flavour::Containerd)
        };
        Self { runtime, hanging: Arc::default(), threads: Some(threads) }
    }

    /// From now on the runtime holds just these, and a container is only its image's ID.
    pub fn hold(&self, images: Vec<Image>) {
        let status = |image: &Image| cri::ImageStatusResponse { image: Some(image.clone()) };
        let by_name: HashMap<String, Bytes> = images
            .iter()
            .flat_map(|image| {
                let reply = Bytes::from(status(image).encode_to_vec());
                [&image.id, &image.repo_tags[0]].map(|name| (name.clone(), reply.clone()))
            })
            .collect();
        self.answer("ImageStatus", move |request| {
            let name = cri::ImageRequest::decode(request).unwrap().image.unwrap().image;
            Some(Ok(by_name.get(&name).cloned().unwrap_or_default()))
        });
        let ids: HashMap<_, _> =
            images.iter().map(|image| (image.repo_tags[0].clone(), image.id.clone())).collect();
        self.answer("PullImage", move |request| {
            let request = cri::PullImageRequest::decode(request).unwrap();
            let name = request.image.unwrap().image;
            if name.starts_with(HANGING_REGISTRY) {
                return None;
            }
            Some(match request.auth.unwrap().username.as_str() {
                OWNER => Ok(cri::Id { id: ids[&name].clone() }.encode_to_vec().into()),
                _ => Err(Status::unknown("unexpected status: 401 Unauthorized")),
            })
        });
        self.always("ListImages", &cri::ListImagesResponse { images });
        self.answer("CreateContainer", |request| {
            let config = cri::CreateContainerRequest::decode(request).unwrap().config.unwrap();
            Some(Ok(cri::Id { id: config.image.unwrap().image }.encode_to_vec().into()))
        });
        let runtime_name = "containerd".to_owned();
        self.always("Version", &cri::VersionResponse { runtime_name, ..Default::default() });
    }

    /// Says that each container stands on its image's layers.
    pub fn stack(&self, images: impl Iterator<Item = (String, Vec<String>)>) {
        let on_top = |below, layer| digest_of(format!("{below} {layer}"));
        let chains: HashMap<_, _> =
            images.map(|(id, layers)| (id, layers.into_iter().reduce(on_top).unwrap())).collect();
        self.answer_at("/containerd.services.containers.v1.Containers/Get", |request| {
            let snapshot_key = cri::Id::decode(request).unwrap().id;
            Some(Ok(wire::reply([wire::Container { snapshot_key, ..Default::default() }]).into()))
        });
        self.answer_at("/containerd.services.snapshots.v1.Snapshots/Stat", move |request| {
            let parent = chains[&wire::StatRequest::decode(request).unwrap().key].clone();
            Some(Ok(wire::reply([wire::Snapshot { parent }]).into()))
        });
    }

    pub fn always(&self, method: &str, reply: &impl Message) {
        self.always_encoded(method, reply.encode_to_vec().into());
    }

    pub fn always_encoded(&self, method: &str, reply: Bytes) {
        self.answer(method, move |_| Some(Ok(reply.clone())));
    }

    pub fn hanging_calls(&self) -> usize {
        self.hanging.load(Ordering::Relaxed)
    }

    fn answer(
        &self,
        method: &str,
        reply: impl Fn(Bytes) -> Option<Result<Bytes, Status>> + Send + Sync + 'static,
    ) {
        self.answer_at(&cri::path("v1", method), reply);
    }

    /// With `None`, the call hangs.
    fn answer_at(
        &self,
        path: &str,
        reply: impl Fn(Bytes) -> Option<Result<Bytes, Status>> + Send + Sync + 'static,
    ) {
        let (reply, hanging) = (Arc::new(reply), self.hanging.clone());
        self.runtime.handle(path, move |mut exchange| {
            let (reply, hanging) = (reply.clone(), hanging.clone());
            async move {
                let Ok(body) = exchange.body().await else { return };
                let Some(reply) = reply(grpc::unframe(&body.data).unwrap()) else {
                    hanging.fetch_add(1, Ordering::Relaxed);
                    return std::future::pending().await;
                };
                _ = exchange.reply(reply.as_deref().map_err(Status::clone));
            }
        });
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.threads.take().unwrap().shutdown_background();
    }
}
