//! What a CreateContainer or a RestorePod asks for.

use std::sync::Arc;

use super::call::{Call, Method, Unreadable, decode_reply};
use crate::guard::request::ImageRequest;
use crate::policy::Mode;
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::Sandbox;
use crate::store::{NewContainer, Part};

pub struct Creation {
    pub sandbox: Option<Sandbox>,
    /// Each image that a new container runs or mounts, with that container's name.
    images: Vec<(String, cri::ImageSpec)>,
    /// CreateContainer, whose first image is the container's own.
    is_one_container: bool,
    user_namespace: Option<cri::UserNamespace>,
}

pub fn container_in(reply: &Reply) -> Option<String> {
    decode_reply::<cri::CreateContainerResponse>(reply).ok().map(|it| it.container_id)
}

impl Creation {
    pub fn decode(method: Method, call: &Call<'_>) -> Result<Self, Unreadable> {
        let (sandbox, containers) = if method == Method::RestorePod {
            let cri::RestorePodRequest { config, runtime_handler, container_configs } =
                call.decode()?;
            (Sandbox::decode(&config)?.map(|s| Sandbox { runtime_handler, ..s }), container_configs)
        } else {
            let cri::CreateContainerRequest { config, sandbox_config } = call.decode()?;
            (Sandbox::decode(&sandbox_config)?, Vec::from_iter(config))
        };
        let (mut images, mut user_namespace) = (Vec::new(), None);
        for config in containers {
            let options = config.linux.and_then(|it| it.security_context?.namespace_options);
            user_namespace = options.and_then(|it| it.userns_options);
            let own = config.image.filter(|it| !it.image.is_empty()).ok_or(Unreadable::NoImage)?;
            let container = config.metadata.unwrap_or_default().name;
            let specs = [own].into_iter().chain(cri::mounted_images(config.mounts));
            images.extend(specs.map(|spec| (container.clone(), spec)));
        }
        if images.is_empty() {
            return Err(Unreadable::NoImage);
        }
        let is_one_container = method == Method::CreateContainer;
        Ok(Self { sandbox, images, is_one_container, user_namespace })
    }

    /// One for each image, with the name in the pod's spec where the kubelet gives that.
    pub fn requests(
        &self,
        sandbox: Option<&Arc<Sandbox>>,
        mode: Mode,
    ) -> Vec<(ImageRequest, String)> {
        let request = |(container, mut spec): (String, cri::ImageSpec)| {
            let given_name = std::mem::take(&mut spec.user_specified_image);
            let request = ImageRequest::new(sandbox.cloned(), mode, spec);
            (ImageRequest { container: Some(container), ..request }, given_name)
        };
        self.images.iter().cloned().map(request).collect()
    }

    /// Where the container has each of its images.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let volumes = self.images.iter().skip(1).map(|(_, spec)| Part::Volume(spec.image.clone()));
        [Part::Root].into_iter().chain(volumes)
    }

    /// The one container that the runtime has made, if it has.
    pub fn created(&self, reply: &Reply) -> Option<NewContainer> {
        let id = container_in(reply).filter(|_| self.is_one_container)?;
        Some(NewContainer { id, user_namespace: self.user_namespace.clone() })
    }
}
