//! Which layers an image has, and how the runtime came by them.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::Value;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use super::crio_store::CrioStore;
use super::{Identity, Runtime, in_time};
use crate::image::{ImageId, LayerId, LayerKind, LayerList};
use crate::proto::{containerd, cri};

/// containerd labels a config with this and a snapshotter's name once all its layers are unpacked.
const UNPACKED_BY: &str = "containerd.io/gc.ref.snapshot.";
/// And with this and a host, whatever it downloads.
const FETCHED_FROM: &str = "containerd.io/distribution.source.";

impl Runtime {
    /// `None` where the runtime's answer is no list of layers, as a tenant's config can make it.
    /// The runtime's reading of the config counts: another JSON parser could see other layers.
    pub async fn layers(&self, id: ImageId) -> Result<Option<LayerList>, Status> {
        let spec = cri::ImageSpec { image: self.spelled(id), ..Default::default() };
        let request = cri::VerboseImageStatusRequest { image: Some(spec), verbose: true };
        let reply = match self.query("ImageService/ImageStatus", request).await {
            Err(status) if status.message().contains("marshal data") => return Ok(None),
            reply => reply?,
        };
        let cri::VerboseImageStatusResponse { image, info } = reply;
        let image = image.and_then(|it| self.image_from(it)).filter(|image| image.id == id);
        if image.ok_or_else(|| Status::not_found("the image is gone"))?.is_artifact() {
            return Ok(self.crio_store().await?.files_of_artifact(id).await);
        }
        // containerd and CRI-O always send it, so no tenant can cause this.
        let Some(info) = info.get("info") else { return Ok(Some(LayerList::EMPTY)) };
        let Some(diff_ids) = diff_ids_in(info) else { return Ok(None) };
        if self.is(Identity::is_crio) && diff_ids.iter().all(String::is_empty) {
            return Ok(self.crio_store().await?.blobs_of_image(id).await);
        }
        Ok(LayerList::parse(LayerKind::DiffId, &diff_ids))
    }

    /// Whether each of these layers is on the node as a layer of this image. An error means that
    /// the runtime did not answer.
    ///
    /// Both runtimes name a stack of layers by the hash of some text, and take a lowest layer with
    /// that ID for the whole stack. So the lowest layer must have no parent.
    pub async fn has_unpacked(&self, id: ImageId, list: &LayerList) -> Result<bool, Status> {
        let Some(lowest) = list.ids.first().filter(|_| list.kind == LayerKind::DiffId) else {
            return Ok(true);
        };
        let answer = match self.identity() {
            None => Err(Status::unavailable("the runtime has not said who it is")),
            Some(identity) if identity.is_crio() => self.crio_has_unpacked(id, list, *lowest).await,
            Some(_) => self.containerd_has_unpacked(id, *lowest).await,
        };
        answer.or_else(
            |status| if status.code() == Code::Unavailable { Err(status) } else { Ok(false) },
        )
    }

    /// Only containerd can rule that out.
    pub async fn may_have_fetched(&self, id: ImageId) -> bool {
        let labels = self.config_labels(id).await.ok();
        labels.is_none_or(|labels| labels.keys().any(|it| it.starts_with(FETCHED_FROM)))
    }

    /// CRI-O ignores the diff IDs that a config lists beyond its manifest's layers.
    async fn crio_has_unpacked(
        &self,
        id: ImageId,
        list: &LayerList,
        lowest: LayerId,
    ) -> Result<bool, Status> {
        let store = self.crio_store().await?;
        let blobs = store.clone().blobs_of_image(id).await;
        Ok(blobs.is_some_and(|it| it.ids.len() == list.ids.len())
            && store.has_lowest_layer(lowest).await)
    }

    /// From 2.1, containerd can finish a pull without unpacking it.
    async fn containerd_has_unpacked(&self, id: ImageId, lowest: LayerId) -> Result<bool, Status> {
        let labels = self.config_labels(id).await?;
        let Some(snapshotter) = labels.keys().find_map(|it| it.strip_prefix(UNPACKED_BY)) else {
            return Ok(false);
        };
        let parent = self.parent_of(snapshotter.to_owned(), lowest.to_string()).await?;
        Ok(parent.is_some_and(|it| it.is_empty()))
    }

    /// The stack of layers under one of containerd's containers.
    pub(super) async fn chain_under(&self, container_id: &str) -> Option<String> {
        let request = containerd::GetContainerRequest { id: container_id.to_owned() };
        let reply: containerd::GetContainerResponse =
            self.ask_containerd("containers.v1.Containers/Get", request).await.ok()?;
        let containerd::Container { snapshotter, snapshot_key } = reply.container?;
        self.parent_of(snapshotter, snapshot_key).await.ok()?
    }

    async fn parent_of(&self, snapshotter: String, key: String) -> Result<Option<String>, Status> {
        let request = containerd::StatSnapshotRequest { snapshotter, key };
        let snapshot: containerd::StatSnapshotResponse =
            self.ask_containerd("snapshots.v1.Snapshots/Stat", request).await?;
        Ok(snapshot.info.map(|it| it.parent))
    }

    async fn config_labels(&self, id: ImageId) -> Result<BTreeMap<String, String>, Status> {
        let request = containerd::ContentInfoRequest { digest: id.to_string() };
        let config: containerd::ContentInfoResponse =
            self.ask_containerd("content.v1.Content/Info", request).await?;
        Ok(config.info.unwrap_or_default().labels)
    }

    async fn ask_containerd<Q, R>(&self, method: &str, request: Q) -> Result<R, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let mut request = tonic::Request::new(request);
        request.metadata_mut().insert("containerd-namespace", MetadataValue::from_static("k8s.io"));
        in_time(method, self.unary(format!("/containerd.services.{method}"), request)).await
    }

    async fn crio_store(&self) -> Result<CrioStore, Status> {
        if let Some(known) = self.crio_store.lock().clone() {
            return Ok(known);
        }
        let reply = self.query("ImageService/ImageFsInfo", cri::ImageFsInfoRequest {}).await?;
        let store = CrioStore::new(reply).ok_or_else(|| Status::unknown("no image store"))?;
        Ok(self.crio_store.lock().insert(store).clone())
    }
}

/// containerd sends an error's text instead where it cannot write the config out again.
fn diff_ids_in(info: &[u8]) -> Option<Vec<String>> {
    let mut info: Value = serde_json::from_slice(info).ok()?;
    let listed = info.pointer_mut("/imageSpec/rootfs/diff_ids")?.take();
    Some(serde_json::from_value::<Option<_>>(listed).ok()?.unwrap_or_default())
}
