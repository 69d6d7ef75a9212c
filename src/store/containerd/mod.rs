//! containerd's store, through its own API.

mod api;
mod footing;
mod leases;
mod manifests;
mod names;
mod origins;
mod platform;

use std::future::ready;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::BoxStream;
use jiff::Timestamp;
use tokio::sync::OnceCell;
use tonic::Status;

use super::dates::first_made;
use super::go_json::AnyCase;
use super::image_config::Config;
use super::interface::{Lease, NewContainer, Part, Store};
use crate::blocking::off_thread;
use crate::image::{
    Blob, Digest, Image, ImageId, LayerId, LayerList, Manifest, Reference, Repository,
};
use crate::policy::{Arrival, Download, StrayNames};
use crate::proto::containerd as wire;
use crate::runtime::{Identity, Runtime};
use api::{Api, CRI_NAMESPACE};
use leases::Leases;

/// A config has this label, with a snapshotter's name, once all its layers are unpacked.
const UNPACKED_BY: &str = "containerd.io/gc.ref.snapshot.";

pub struct Containerd {
    api: Api,
    leases: Leases,
    root: OnceCell<PathBuf>,
}

impl Containerd {
    pub fn new(runtime: &Arc<Runtime>) -> Self {
        Self { api: Api(runtime.clone()), leases: Leases::default(), root: OnceCell::new() }
    }

    pub async fn answers(&self) -> bool {
        self.api.names_in("namespaces.v1.Namespaces/List").await.is_ok()
    }

    async fn config(&self) -> Result<serde_json::Value, Status> {
        let config = self.api.0.info().await?.remove("config").unwrap_or_default();
        Ok(serde_json::from_str(&config).unwrap_or_default())
    }

    async fn root(&self) -> Result<PathBuf, Status> {
        let ask = async || {
            let config = self.config().await?;
            let root = config["containerdRootDir"].as_str().unwrap_or("/var/lib/containerd");
            Ok(PathBuf::from(root))
        };
        self.root.get_or_try_init(ask).await.cloned()
    }
}

#[tonic::async_trait]
impl Store for Containerd {
    async fn layers(&self, id: ImageId) -> Result<Option<LayerList>, Status> {
        let config = self.api.json::<AnyCase<Config>>(&id.to_string()).await?;
        Ok(config.and_then(|it| it.0.layers()))
    }

    /// From 2.1, containerd can finish a pull without unpacking it.
    async fn is_unpacked(&self, id: ImageId, layers: &LayerList) -> Result<bool, Status> {
        let Some(lowest) = layers.ids.first() else { return Ok(true) };
        let labels = self.api.blob(&id.to_string()).await?.unwrap_or_default().labels;
        let Some(snapshotter) = labels.keys().find_map(|it| it.strip_prefix(UNPACKED_BY)) else {
            return Ok(false);
        };
        let parent = self.api.parent_of(snapshotter, &lowest.to_string()).await?;
        Ok(parent.is_some_and(|it| it.is_empty()))
    }

    async fn arrival(&self, image: &Image) -> Result<Arrival, Status> {
        self.api.arrival(&self.root().await?, image.id).await
    }

    async fn downloads(&self, image: &Image, layers: &LayerList) -> Result<Vec<Download>, Status> {
        self.api.downloads(&self.root().await?, image.id, layers).await
    }

    async fn manifest(&self, id: ImageId, name: &Reference) -> Result<Option<Manifest>, Status> {
        let found = match self.api.manifest_under(&name.to_string(), id).await? {
            None => self.api.last_manifest(id).await?,
            found => found,
        };
        Ok(found.map(|it| Manifest { config: Some(Blob::named(id)), layers: it.blobs }))
    }

    async fn unpacked_to(&self, blobs: &[Blob]) -> Result<Vec<Option<LayerId>>, Status> {
        let mut layers = Vec::new();
        for blob in blobs {
            let stored = self.api.blob(&blob.digest.to_string()).await?;
            layers.push(stored.as_ref().and_then(origins::unpacked_to));
        }
        Ok(layers)
    }

    fn spell(&self, repository: &Repository) -> String {
        let host = repository.host();
        let name = match host.strip_prefix('[') {
            Some(address) => address.split(']').next(),
            None => host.split(':').next(),
        };
        format!("{}/{}", name.unwrap_or(host), repository.path())
    }

    async fn stands_on(
        &self,
        container: &NewContainer,
        part: &Part,
        id: ImageId,
        layers: Option<LayerList>,
    ) -> Result<bool, Status> {
        let layers = if layers.is_some() { layers } else { self.layers(id).await? };
        let layers = layers.ok_or_else(|| Status::not_found("the image has no list of layers"))?;
        self.api.stands_on(container, part, &layers).await
    }

    async fn mend(&self, image: &Image, strays: &[StrayNames]) -> Result<usize, Status> {
        self.api.mend(image, strays).await
    }

    async fn sandbox_names(&self) -> Vec<Reference> {
        let filters = vec![r#"labels."io.cri-containerd.pinned"==pinned"#.into()];
        let pinned =
            self.api.call::<_, wire::Listing>("images.v1.Images/List", wire::Filters { filters });
        let config = (!self.api.0.is(Identity::names_no_sandbox_image)).then(|| self.config());
        let (pinned, config) = tokio::join!(pinned, OptionFuture::from(config));
        let configured = config.and_then(|it| it.ok()?["sandboxImage"].as_str()?.parse().ok());
        let pinned =
            pinned.unwrap_or_default().items.into_iter().filter_map(|it| it.name.parse().ok());
        pinned.chain(configured).collect()
    }

    async fn digest_of(&self, name: &Reference) -> Result<Option<Digest>, Status> {
        let stored = self.api.image(&name.to_string()).await?;
        Ok(stored.and_then(|it| it.target?.digest.parse().ok()))
    }

    async fn first_pod(&self) -> Result<Option<Timestamp>, Status> {
        let sandboxes = self.root().await?.join("io.containerd.grpc.v1.cri/sandboxes");
        Ok(off_thread(move || first_made(&sandboxes)).await)
    }

    /// CRI gives each image that it learns of its ID as a name.
    async fn new_images(&self) -> Result<BoxStream<'static, ImageId>, Status> {
        let filters = vec![format!(r#"topic=="/images/create",namespace=="{CRI_NAMESPACE}""#)];
        let events = self.api.subscribe("events.v1.Events/Subscribe", wire::Filters { filters });
        let id = |it: wire::Envelope| it.event?.value?.name.parse().ok();
        let events = events.await?.take_while(|it| ready(it.is_ok()));
        Ok(events.filter_map(move |it| ready(it.ok().and_then(id))).boxed())
    }

    async fn lease(&self) -> Result<Option<Lease>, Status> {
        self.leases.take(&self.api).await.map(Some)
    }

    async fn end_old_leases(&self) -> Result<(), Status> {
        self.leases.end_old(&self.api).await
    }
}
