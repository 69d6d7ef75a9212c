//! Our own calls to the runtime, and the ways in which containerd and CRI-O differ.

pub mod auth_files;
mod convert;
mod errors;
mod identity;
mod pods;
mod sandbox_config;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tonic::body::Body;
use tonic::{Code, Request, Status, Streaming};
use tower::util::BoxCloneSyncService;

use convert::image_named_if;
pub use convert::{Sandbox, credentials_from, credentials_to, first_seen};
#[cfg(fuzzing)]
pub use errors::without_queries;
pub use errors::{as_the_pods_own, diagnose, without_layer_content};
pub use identity::Identity;
pub use pods::{Base, ImageInUse};

use crate::blocking::Turn;
use crate::image::{Image, ImageId, Reference};
use crate::policy::PreloadPolicy;
use crate::proto::cri;

/// Where containerd, CRI-O and k3s (or RKE2) listen.
pub const USUAL_SOCKETS: [&str; 3] = [
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/k3s/containerd/containerd.sock",
];

const QUERY_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 128 << 20;

pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

pub struct Runtime {
    channel: Channel,
    socket: Box<dyn Fn() -> Option<PathBuf> + Send + Sync>,
    only_v1alpha2: AtomicBool,
    identity: Mutex<Option<Arc<Identity>>>,
}

/// The sockets to try when none is configured. On a k3s node, another containerd is Docker's.
pub fn candidate_sockets() -> Vec<PathBuf> {
    let is_k3s = ["k3s", "rke2"]
        .iter()
        .any(|d| Path::new(&format!("/var/lib/rancher/{d}/agent/containerd")).exists());
    let [containerd, crio, k3s] = USUAL_SOCKETS;
    let sockets = if is_k3s { vec![k3s] } else { vec![crio, containerd, k3s] };
    sockets.into_iter().map(PathBuf::from).collect()
}

impl Runtime {
    /// `socket` tells where the channel leads, once that is known.
    pub fn new(
        channel: Channel,
        socket: impl Fn() -> Option<PathBuf> + Send + Sync + 'static,
    ) -> Self {
        let socket = Box::new(socket);
        let (only_v1alpha2, identity) = Default::default();
        Self { channel, socket, only_v1alpha2, identity }
    }

    pub fn socket(&self) -> Option<PathBuf> {
        (self.socket)()
    }

    /// Asks the runtime who it is, and remembers.
    pub async fn identify(&self) -> Result<Arc<Identity>, Status> {
        let reply: cri::VersionResponse =
            self.query("RuntimeService/Version", cri::VersionRequest {}).await?;
        let mut identity = Identity::new(reply.runtime_name, reply.runtime_version);
        if identity.restores_checkpoints
            && let Some(config) = self.info().await.unwrap_or_default().get("config")
        {
            identity.follow_settings(config);
        }
        Ok(self.identity.lock().insert(Arc::new(identity)).clone())
    }

    /// Asks only if that is not known yet.
    pub async fn identified(&self) -> Result<Arc<Identity>, Status> {
        match self.identity() {
            Some(known) => Ok(known),
            None => self.identify().await,
        }
    }

    pub fn identity(&self) -> Option<Arc<Identity>> {
        self.identity.lock().clone()
    }

    /// containerd reads a short name as Docker Hub. CRI-O searches, and any other runtime might.
    pub fn searches_short_names(&self) -> bool {
        self.identity().is_none_or(|identity| !identity.is_containerd())
    }

    /// CRI-O takes a namespace's credentials from this folder, with no `auth` in the call.
    pub async fn may_use_auth_files_in(&self, folder: &Path) -> bool {
        self.searches_short_names() && auth_files::has_any(folder).await
    }

    /// Whether a container may be built on another image than the one that its creation names.
    pub fn restores_checkpoints(&self) -> bool {
        self.identity().is_none_or(|identity| identity.restores_checkpoints)
    }

    /// The policy of the kubelet's own check, unless it has no effect on this runtime.
    pub fn in_effect(&self, own_check: Option<PreloadPolicy>) -> Option<PreloadPolicy> {
        own_check.filter(|it| self.identity().is_none_or(|me| !me.defeats_kubelets_check(*it)))
    }

    /// Whether a pull by digest would leave this image unusable for every pod.
    pub fn breaks_if_pulled_by_digest(&self, image: &Image) -> bool {
        self.is(Identity::allows_one_name_per_artifact) && image.is_artifact()
    }

    /// `None` for an ID that is not a SHA-256, which can then have no record.
    pub fn image_from(&self, image: cri::Image) -> Option<Image> {
        image_named_if(image, self.is(Identity::tells_pinned_artifacts), |_| true)
    }

    /// The runtime's verbose status, which for containerd holds its configuration.
    pub async fn info(&self) -> Result<std::collections::BTreeMap<String, String>, Status> {
        let request = cri::StatusRequest { verbose: true };
        Ok(self.query::<_, cri::StatusResponse>("RuntimeService/Status", request).await?.info)
    }

    pub async fn images(&self) -> Result<Vec<Image>, Status> {
        let (mut images, mut turn) = (Vec::new(), Turn::begin());
        for image in self.images_named_if(|_| true).await? {
            turn.pass_if_long().await;
            images.push(image?);
        }
        Ok(images)
    }

    /// Reading names takes most of a listing's time, so only those that are wanted are read.
    pub async fn images_named_if(
        &self,
        is_wanted: impl Fn(ImageId) -> bool,
    ) -> Result<impl Iterator<Item = Result<Image, Status>>, Status> {
        let reply: cri::ListImagesResponse =
            self.query("ImageService/ListImages", cri::ListImagesRequest {}).await?;
        let tells_pins = self.is(Identity::tells_pinned_artifacts);
        Ok(reply.images.into_iter().filter_map(move |it| match cri::Image::decode(it) {
            Ok(image) => image_named_if(image, tells_pins, &is_wanted).map(Ok),
            Err(error) => Some(Err(Status::internal(error.to_string()))),
        }))
    }

    /// What a name, a digest or an ID means on this node now.
    pub async fn resolve(
        &self,
        name: &str,
        runtime_handler: &str,
    ) -> Result<Option<Image>, Status> {
        let (image, runtime_handler) = (name.to_owned(), runtime_handler.to_owned());
        let spec = cri::ImageSpec { image, runtime_handler, ..Default::default() };
        let request = cri::ImageStatusRequest { image: Some(spec) };
        let reply: cri::ImageStatusResponse =
            self.query("ImageService/ImageStatus", request).await?;
        Ok(reply.image.and_then(|image| self.image_from(image)))
    }

    /// Like [`Self::resolve`], for what an operator types. CRI-O knows an ID only without its `sha256:`.
    pub async fn find(&self, name: &str) -> Result<Option<Image>, Status> {
        Ok(match (self.resolve(name, "").await?, name.parse()) {
            (None, Ok(id)) => self.image(id).await,
            (found, _) => found,
        })
    }

    pub async fn image(&self, id: ImageId) -> Option<Image> {
        self.resolve(&self.spelled(id), "").await.ok()?.filter(|image| image.id == id)
    }

    fn spelled(&self, id: ImageId) -> String {
        if self.searches_short_names() { id.hex() } else { id.to_string() }
    }

    /// The name by which to find what a pull of `asked` returned. CRI-O 1.33 and 1.34 may list an
    /// artifact under another digest than they return, since they write its manifest out anew.
    pub async fn name_after_pull<'a>(&self, asked: &'a str, returned: &'a str) -> &'a str {
        let Ok(Reference { repository, .. }) = returned.parse() else { return returned };
        let is_it =
            |image: Image| image.is_artifact() && image.repositories().all(|it| *it == repository);
        let is_unlisted = matches!(self.resolve(returned, "").await, Ok(None));
        if is_unlisted && self.resolve(asked, "").await.ok().flatten().is_some_and(is_it) {
            return asked;
        }
        returned
    }

    /// Like [`Self::resolve`], with no call for a name that is an ID already.
    pub async fn resolve_id(&self, name: &str) -> Result<Option<ImageId>, Status> {
        match name.parse() {
            Ok(id) => Ok(Some(id)),
            Err(_) => Ok(self.resolve(name, "").await?.map(|image| image.id)),
        }
    }

    /// A check's pull by digest. It has no deadline, and dropping the future cancels it.
    pub async fn pull(
        &self,
        mut request: cri::PullImageRequest,
        auth_folder: &Path,
    ) -> Result<cri::PullImageResponse, Status> {
        if let Some(spec) = &request.image
            && self.is(Identity::allows_one_name_per_artifact)
            && self
                .resolve(&spec.image, "")
                .await?
                .is_some_and(|it| self.breaks_if_pulled_by_digest(&it))
        {
            return Err(Status::not_found("this runtime cannot pull an artifact again by digest"));
        }
        if self.may_use_auth_files_in(auth_folder).await {
            // A check must test its own credentials, and leave the namespace's file to the kubelet.
            // The price is that CRI-O applies the node's signature policy, not the namespace's.
            request.sandbox_config =
                request.sandbox_config.as_deref().map(auth_files::without_namespace);
        }
        self.call("ImageService/PullImage", request).await
    }

    /// `false` until the runtime is identified.
    pub fn is(&self, habit: fn(&Identity) -> bool) -> bool {
        self.identity().is_some_and(|identity| habit(&identity))
    }

    pub async fn query<Q, R>(&self, method: &str, request: Q) -> Result<R, Status>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        in_time(method, self.call(method, request)).await
    }

    /// Speaks `runtime.v1`, or `v1alpha2` to a runtime that has nothing newer.
    async fn call<Q, R>(&self, method: &str, request: Q) -> Result<R, Status>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        let is_old = self.only_v1alpha2.load(Ordering::Relaxed);
        match self.call_version(is_old, method, request.clone()).await {
            Err(status) if status.code() == Code::Unimplemented => {
                let reply = self.call_version(!is_old, method, request).await?;
                self.only_v1alpha2.store(!is_old, Ordering::Relaxed);
                Ok(reply)
            }
            reply => reply,
        }
    }

    async fn call_version<Q, R>(&self, is_old: bool, method: &str, request: Q) -> Result<R, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let path = format!("/runtime.{}.{method}", if is_old { "v1alpha2" } else { "v1" });
        self.unary(path, Request::new(request)).await
    }

    /// A call to any service on the runtime's socket.
    pub async fn unary<Q, R>(&self, path: String, request: Request<Q>) -> Result<R, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let mut replies = self.stream(path, request).await?;
        let reply = replies.message().await?;
        replies.trailers().await?;
        reply.ok_or_else(|| Status::internal("the runtime's answer is empty"))
    }

    pub async fn stream<Q, R>(
        &self,
        path: String,
        request: Request<Q>,
    ) -> Result<Streaming<R>, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let path = path.try_into().map_err(|_| Status::internal("invalid method name"))?;
        let grpc = tonic::client::Grpc::new(self.channel.clone());
        let mut grpc = grpc.max_decoding_message_size(MAX_REPLY_BYTES);
        grpc.ready().await?;
        let codec = tonic_prost::ProstCodec::default();
        Ok(grpc.server_streaming(request, path, codec).await?.into_inner())
    }
}

pub async fn in_time<R>(
    method: &str,
    call: impl Future<Output = Result<R, Status>>,
) -> Result<R, Status> {
    let reply = tokio::time::timeout(QUERY_TIMEOUT, call).await;
    reply.unwrap_or_else(|_| {
        Err(Status::unavailable(format!("the runtime did not answer {method}")))
    })
}
