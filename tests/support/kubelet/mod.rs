//! The calls that a kubelet makes to start a container, together or one at a time.

mod image_manager;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use image_manager::ImageManager;
pub use image_manager::{PullPolicy, StartError};
use parking_lot::Mutex;
use prost::Message;
use tonic::Status;

use super::cri::{self, *};
use super::{Client, Credentials, Pod};

const RETRIES: usize = 3;

/// Clones are the same kubelet, for use in spawned tasks.
#[derive(Clone)]
pub struct Kubelet {
    pub client: Client,
    /// 34 for 1.34.
    pub minor: u32,
    /// `v1`, or `v1alpha2`.
    pub api: &'static str,
    /// The node's own, tried after a pod's.
    pub node_credentials: Vec<Credentials>,
    memory: Arc<Mutex<Memory>>,
}

/// Both by pod UID.
#[derive(Default)]
struct Memory {
    sandboxes: BTreeMap<String, String>,
    seen: BTreeMap<String, String>,
}

/// A running container, in the runtime's own account.
#[derive(Debug)]
pub struct Started {
    pub container_id: String,
    /// `"0"` for root.
    pub user: String,
    /// In bare hex, like the volumes'.
    pub image_id: String,
    pub volumes: Vec<String>,
    /// One from each layer that the container really has.
    pub files: Vec<String>,
}

impl Kubelet {
    pub fn new(socket: &Path, minor: u32) -> Self {
        let (client, memory) = (Client::new(socket), Arc::default());
        Self { client, minor, api: "v1", node_credentials: Vec::new(), memory }
    }

    /// The same kubelet, with its pods, on another socket.
    pub fn on(&self, socket: &Path) -> Self {
        Self { client: Client::new(socket), ..self.clone() }
    }

    /// Drops the connection, and sees every pod anew. Sandboxes stay.
    pub async fn restart(&self) {
        self.client.disconnect().await;
        self.memory.lock().seen.clear();
    }

    /// One try at starting the pod's container. For a pod that has a sandbox, that is a restart.
    pub async fn start(&self, pod: &Pod) -> Result<Started, StartError> {
        if !self.memory.lock().sandboxes.contains_key(&pod.uid) {
            self.run_sandbox(pod).await.map_err(StartError::Sandbox)?;
        }
        let mut volumes = Vec::new();
        for volume in &pod.volumes {
            volumes.push(self.ensure_image(&pod.with_image(volume)).await?);
        }
        let image = self.ensure_image(pod).await?;
        let status = self.bare_status(&image).await.map_err(StartError::Inspect)?;
        let request = self.create_request(pod, &image, &volumes, status.as_ref());
        self.send_create(&request).await.map_err(StartError::Create)
    }

    /// Tries a few times, as a kubelet does. An error, the last one, means that it never runs.
    pub async fn start_with_retries(&self, pod: &Pod) -> Result<Started, StartError> {
        for _ in 0..RETRIES {
            if let Ok(started) = self.start(pod).await {
                return Ok(started);
            }
        }
        self.start(pod).await
    }

    /// Stops and removes the pod's sandbox, with its containers.
    pub async fn remove(&self, pod: &Pod) {
        let id = Id { id: self.memory.lock().sandboxes.remove(&pod.uid).expect("a sandbox") };
        self.call::<Empty>("StopPodSandbox", &id).await.unwrap();
        self.call::<Empty>("RemovePodSandbox", &id).await.unwrap();
    }

    pub async fn remove_image(&self, image: &str) -> Result<(), Status> {
        let request = ImageRequest { image: Some(ImageSpec::named(image)) };
        self.call::<Empty>("RemoveImage", &request).await.map(drop)
    }

    /// Step 1. Returns the sandbox's ID.
    pub async fn run_sandbox(&self, pod: &Pod) -> Result<String, Status> {
        let config = Some(self.sandbox_config(pod));
        let request = RunPodSandboxRequest { config, runtime_handler: pod.runtime_handler.clone() };
        let Id { id } = self.call("RunPodSandbox", &request).await?;
        self.memory.lock().sandboxes.insert(pod.uid.clone(), id.clone());
        Ok(id)
    }

    /// Steps 2 to 4. Returns the image as the runtime named it.
    pub async fn ensure_image(&self, pod: &Pod) -> Result<String, StartError> {
        ForPod(self, pod).ensure_image(pod.policy, self.minor).await
    }

    /// Steps 2 and 4: ImageStatus with the pod's annotations.
    pub async fn image_status(&self, pod: &Pod) -> Result<Option<Image>, Status> {
        self.status_of(self.image_spec(pod)).await
    }

    /// Step 3.
    pub async fn pull(&self, pod: &Pod) -> Result<String, Status> {
        ForPod(self, pod).pull().await
    }

    pub async fn pull_with(&self, pod: &Pod, with: Option<&Credentials>) -> Result<String, Status> {
        let reply: PullImageResponse =
            self.call("PullImage", &self.pull_request(pod, with)).await?;
        Ok(reply.image_ref)
    }

    /// Step 5: ImageStatus with no annotations, for the image's user.
    pub async fn bare_status(&self, image: &str) -> Result<Option<Image>, Status> {
        self.status_of(ImageSpec::named(image)).await
    }

    /// Steps 5 and 6 alone, for a pod that has a sandbox. Its volumes go by the names it gave.
    pub async fn create(&self, pod: &Pod, image: &str) -> Result<Started, Status> {
        let status = self.bare_status(image).await?;
        self.send_create(&self.create_request(pod, image, &pod.volumes, status.as_ref())).await
    }

    /// Step 6: creates and starts the container.
    pub async fn send_create(&self, request: &CreateContainerRequest) -> Result<Started, Status> {
        let id: Id = self.call("CreateContainer", request).await?;
        self.call::<Empty>("StartContainer", &id).await?;
        let ContainerStatusResponse { info, .. } = self.call("ContainerStatus", &id).await?;
        Ok(Started {
            container_id: id.id,
            user: info["user"].clone(),
            image_id: info["image"].clone(),
            files: info["files"].split_whitespace().map(str::to_owned).collect(),
            volumes: info["volumes"].split_whitespace().map(str::to_owned).collect(),
        })
    }

    /// RestorePod, with the pod's images as it names them. Returns the sandbox's ID.
    pub async fn restore(&self, pod: &Pod) -> Result<String, Status> {
        let create = self.create_request(pod, &pod.image, &pod.volumes, None);
        let request = RestorePodRequest {
            checkpoint_path: "/checkpoints/pod".to_owned(),
            config: create.sandbox_config,
            runtime_handler: pod.runtime_handler.clone(),
            container_configs: create.config.into_iter().collect(),
        };
        let Id { id } = self.call("RestorePod", &request).await?;
        self.memory.lock().sandboxes.insert(pod.uid.clone(), id.clone());
        Ok(id)
    }

    /// Any CRI method, named without its service.
    pub async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, Status> {
        self.client.unary(&cri::path(self.api, method), request).await
    }

    pub fn pull_request(&self, pod: &Pod, with: Option<&Credentials>) -> PullImageRequest {
        PullImageRequest {
            image: Some(self.image_spec(pod)),
            auth: with.map(Credentials::auth),
            sandbox_config: Some(self.sandbox_config(pod)),
        }
    }

    /// `status` is the answer of step 5. With none, the container is to run as root.
    pub fn create_request(
        &self,
        pod: &Pod,
        image: &str,
        volumes: &[String],
        status: Option<&Image>,
    ) -> CreateContainerRequest {
        let spec = |image: &str, named: &String| ImageSpec {
            user_specified_image: if self.minor >= 28 { named.clone() } else { String::new() },
            ..ImageSpec::named(image)
        };
        let mounts = volumes.iter().zip(&pod.volumes).map(|(image, named)| Mount {
            container_path: "/volume".to_owned(),
            host_path: String::new(),
            image: Some(spec(image, named)),
        });
        let Image { uid, username, .. } = status.cloned().unwrap_or_default();
        let run_as_user = username.is_empty().then(|| uid.unwrap_or_default());
        let security_context = Some(SecurityContext { run_as_user, run_as_username: username });
        let config = ContainerConfig {
            metadata: Some(ContainerMetadata { name: "main".to_owned() }),
            image: Some(spec(image, &pod.image)),
            envs: vec![KeyValue { key: "NOT_UTF8".to_owned(), value: vec![0xff, 0xfe] }],
            mounts: mounts.collect(),
            linux: Some(LinuxContainerConfig { security_context }),
        };
        let sandbox_config = Some(self.sandbox_config(pod));
        let sandbox = self.memory.lock().sandboxes.get(&pod.uid).cloned();
        let pod_sandbox_id = sandbox.unwrap_or_default();
        CreateContainerRequest { pod_sandbox_id, config: Some(config), sandbox_config }
    }

    pub fn sandbox_config(&self, pod: &Pod) -> PodSandboxConfig {
        let Pod { name, uid, namespace, .. } = pod.clone();
        let labels = [("name", &name), ("namespace", &namespace), ("uid", &uid)];
        let labels = labels.map(|(key, value)| (format!("io.kubernetes.pod.{key}"), value.clone()));
        let metadata = Some(PodSandboxMetadata { name, uid, namespace });
        PodSandboxConfig { metadata, labels: labels.into(), annotations: self.annotations(pod) }
    }

    async fn status_of(&self, image: ImageSpec) -> Result<Option<Image>, Status> {
        let request = ImageRequest { image: Some(image) };
        Ok(self.call::<ImageStatusResponse>("ImageStatus", &request).await?.image)
    }

    fn image_spec(&self, pod: &Pod) -> ImageSpec {
        let versioned = pod.image.rsplit('/').next().unwrap().contains(':');
        let image = if versioned { pod.image.clone() } else { format!("{}:latest", pod.image) };
        ImageSpec { image, annotations: self.annotations(pod), ..ImageSpec::default() }
    }

    /// The kubelet's own two overwrite whatever the pod says.
    fn annotations(&self, pod: &Pod) -> Map {
        let seen = &mut self.memory.lock().seen;
        let now = || format!("{:.9}", jiff::Timestamp::now());
        let seen = seen.entry(pod.uid.clone()).or_insert_with(now).clone();
        let source = if pod.is_static { "file" } else { "api" };
        let mut annotations = pod.annotations.clone();
        annotations.insert("kubernetes.io/config.seen".to_owned(), seen);
        annotations.insert("kubernetes.io/config.source".to_owned(), source.to_owned());
        annotations
    }
}

struct ForPod<'a>(&'a Kubelet, &'a Pod);

impl ImageManager for ForPod<'_> {
    type Credentials = Credentials;

    fn keyring(&self) -> Vec<Credentials> {
        self.1.credentials.iter().chain(&self.0.node_credentials).cloned().collect()
    }

    async fn status(&self) -> Result<Option<String>, Status> {
        Ok(self.0.image_status(self.1).await?.map(|image| image.id))
    }

    async fn pull_with(&self, credentials: Option<Credentials>) -> Result<String, Status> {
        self.0.pull_with(self.1, credentials.as_ref()).await
    }
}
