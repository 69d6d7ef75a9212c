//! The pods on the node, and the images that their containers use.

use std::collections::HashMap;
use std::sync::Arc;

use tonic::{Code, Status};

use super::{Runtime, Sandbox};
use crate::image::ImageId;
use crate::policy::PodUid;
use crate::proto::cri;

const RUNNING: i32 = 1;

/// An image that a container was created from, or mounts.
pub struct ImageInUse {
    pub sandbox: Arc<Sandbox>,
    pub container: String,
    pub is_running: bool,
    pub id: ImageId,
    /// The name in the pod's spec, where the runtime kept it.
    pub name: Option<String>,
}

impl Runtime {
    /// By sandbox ID.
    pub async fn sandboxes(&self) -> Result<HashMap<String, Arc<Sandbox>>, Status> {
        let reply: cri::ListPodSandboxResponse =
            self.query("RuntimeService/ListPodSandbox", cri::ListPodSandboxRequest {}).await?;
        let entry =
            |item: cri::PodSandbox| Some((item.id.clone(), Sandbox::of_listed(item)?.into()));
        Ok(reply.items.into_iter().filter_map(entry).collect())
    }

    /// Of one pod, or of all.
    pub async fn images_in_use(&self, pod: Option<&PodUid>) -> Result<Vec<ImageInUse>, Status> {
        let reply: cri::ListContainersResponse =
            self.query("RuntimeService/ListContainers", cri::ListContainersRequest {}).await?;
        let sandboxes = self.sandboxes().await?;
        let mut uses = Vec::new();
        for container in reply.containers {
            let sandbox = sandboxes.get(&container.pod_sandbox_id);
            let Some(sandbox) = sandbox.filter(|s| pod.is_none_or(|uid| s.pod.uid == *uid)) else {
                continue;
            };
            let mut own = container.image.unwrap_or_default();
            // `image` may be a tag that has moved since; the other two never move.
            let fixed =
                [container.image_id, container.image_ref].into_iter().find(|r| !r.is_empty());
            own.image = fixed.unwrap_or(own.image);
            for spec in [own].into_iter().chain(self.image_volumes(container.id).await?) {
                let Some(id) = unless_gone(self.resolve_id(&spec.image).await)? else { continue };
                uses.push(ImageInUse {
                    sandbox: sandbox.clone(),
                    container: container.metadata.clone().unwrap_or_default().name,
                    is_running: container.state == RUNNING,
                    id,
                    name: Some(spec.user_specified_image).filter(|name| !name.is_empty()),
                });
            }
        }
        Ok(uses)
    }

    async fn image_volumes(&self, container_id: String) -> Result<Vec<cri::ImageSpec>, Status> {
        let request = cri::ContainerStatusRequest { container_id };
        let reply = self
            .query::<_, cri::ContainerStatusResponse>("RuntimeService/ContainerStatus", request);
        let status = unless_gone(reply.await)?.status.unwrap_or_default();
        Ok(cri::mounted_images(status.mounts).collect())
    }
}

/// One container that was removed meanwhile, or that the runtime chokes on, must not hide the rest.
fn unless_gone<T: Default>(answer: Result<T, Status>) -> Result<T, Status> {
    answer.or_else(
        |status| if status.code() == Code::Unavailable { Err(status) } else { Ok(T::default()) },
    )
}
