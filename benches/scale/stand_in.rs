//! The tests' runtime on a thread of its own, with answers that take no longer for more images.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use crate::support::cri::{self, Image};
use crate::support::{Content, Flavour, Runtime, grpc};

pub struct StandIn {
    pub runtime: Runtime,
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
        Self { runtime, threads: Some(threads) }
    }

    /// From now on the runtime holds just these, and makes no containers.
    pub fn hold(&self, images: Vec<Image>) {
        let status = |image: &Image| cri::ImageStatusResponse { image: Some(image.clone()) };
        let by_name: HashMap<String, Bytes> = images
            .iter()
            .map(|image| (image.repo_tags[0].clone(), status(image).encode_to_vec().into()))
            .collect();
        self.answer("ImageStatus", move |request| {
            by_name[&cri::ImageRequest::decode(request).unwrap().image.unwrap().image].clone()
        });
        self.always("ListImages", &cri::ListImagesResponse { images });
        self.always("CreateContainer", &cri::Id { id: Content::new("container").id() });
        let runtime_name = "containerd".to_owned();
        self.always("Version", &cri::VersionResponse { runtime_name, ..Default::default() });
    }

    pub fn always(&self, method: &str, reply: &impl Message) {
        let reply = Bytes::from(reply.encode_to_vec());
        self.answer(method, move |_| reply.clone());
    }

    fn answer(&self, method: &str, reply: impl Fn(Bytes) -> Bytes + Send + Sync + 'static) {
        let reply = Arc::new(reply);
        self.runtime.handle(&cri::path("v1", method), move |mut exchange| {
            let reply = reply.clone();
            async move {
                let Ok(body) = exchange.body().await else { return };
                _ = exchange.reply(Ok(&reply(grpc::unframe(&body.data).unwrap())));
            }
        });
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.threads.take().unwrap().shutdown_background();
    }
}
