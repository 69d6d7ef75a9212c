//! A node with 110 granted pods and many private images, each with ten proofs and ten layers.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use bytes::Bytes;
use prost::Message;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::stand_in::{OWNER, StandIn};
use crate::support::{Client, Content, Credentials, Kubelet, Pod, cri, grpc};

pub const PODS: usize = 110;
const PROOFS_PER_IMAGE: usize = 10;
const LAYERS_PER_IMAGE: usize = 10;

pub struct Node {
    pub daemon: Daemon,
    pub stand_in: StandIn,
    pub kubelet: Kubelet,
    pub credentials: Credentials,
    images: Vec<cri::Image>,
    guesser: Pod,
    pub pods: Vec<Granted>,
}

/// What the kubelet asks for a pod that may run its image.
pub struct Granted {
    status: cri::ImageRequest,
    create: cri::CreateContainerRequest,
}

impl Granted {
    /// Version, ImageStatus and CreateContainer.
    pub fn calls(&self, container: &str) -> [Call; 3] {
        let mut create = self.create.clone();
        let metadata = create.config.as_mut().unwrap().metadata.as_mut().unwrap();
        metadata.name = container.into();
        [
            Call::new("Version", &cri::Empty {}),
            Call::new("ImageStatus", &self.status),
            Call::new("CreateContainer", &create),
        ]
    }
}

/// A request that is ready to send.
pub struct Call {
    path: String,
    body: Bytes,
}

impl Node {
    pub async fn new(binary: &Path, images: usize) -> Self {
        let stand_in = StandIn::new();
        let mut daemon = Daemon::new(binary, &stand_in.runtime.socket());
        let kubelet = Kubelet::new(&daemon.socket(), 34);

        let (credentials, images) = copy_records(&mut daemon, &stand_in, &kubelet, images).await;
        stand_in.hold(images.clone());
        stand_in.stack(images.iter().enumerate().map(|(n, it)| (it.id.clone(), layers_of(n))));
        daemon.start();
        let (guesser, pods) = (Pod::new("guesser", "").namespace("greedy"), Vec::new());
        let mut node = Self { daemon, stand_in, kubelet, credentials, images, guesser, pods };
        for n in 0..PODS {
            let (_, granted) = node.start_pod(n).await;
            node.pods.push(granted);
        }
        node
    }

    /// The time from starting the process to its first answer.
    pub async fn restart(&mut self) -> Duration {
        self.kubelet.client.disconnect().await;
        self.daemon.stop().await;
        let began = Instant::now();
        self.daemon.start();
        self.pods[0].calls("main")[2].send(&self.kubelet.client).await;
        began.elapsed()
    }

    pub async fn use_every_pod(&self) {
        for call in self.pods.iter().flat_map(|pod| pod.calls("main")) {
            call.send(&self.kubelet.client).await;
        }
    }

    /// How long the pull of an `Always` pod takes, which the runtime answers at once.
    pub async fn pull(&self, n: usize) -> Duration {
        let pod = Pod::new("always", &self.image(n).repo_tags[0]).credentials(&self.credentials);
        let began = Instant::now();
        self.kubelet.pull(&pod).await.unwrap();
        began.elapsed()
    }

    /// One tenant's pod asks for a cached image, with a password that it has not tried before.
    pub async fn guess(&self, n: usize) {
        let pod = self.guesser.with_image(&self.image(n).repo_tags[0]);
        let pod = pod.credentials(&Credentials::new("mallory", &n.to_string()));
        assert!(self.kubelet.start(&pod).await.is_err());
    }

    /// Each of the first 110 has an image of its own, and later ones share those.
    pub async fn start_pod(&self, n: usize) -> (Pod, Granted) {
        let (kubelet, image) = (&self.kubelet, self.image(n % PODS));
        let pod = Pod::new(&format!("app-{n}"), &image.repo_tags[0]).credentials(&self.credentials);
        kubelet.run_sandbox(&pod).await.unwrap();
        let id = kubelet.ensure_image(&pod).await.unwrap();
        let status = cri::ImageRequest { image: kubelet.pull_request(&pod, None).image };
        let mut create = kubelet.create_request(&pod, &id, &[], Some(image));
        pad(create.config.as_mut().unwrap());
        Call::new("CreateContainer", &create).send(&kubelet.client).await;
        (pod, Granted { status, create })
    }

    fn image(&self, n: usize) -> &cri::Image {
        &self.images[n % self.images.len()]
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let images = self.images.len();
        write!(f, "{images} images, {} proofs", images * PROOFS_PER_IMAGE)
    }
}

impl Call {
    pub fn new(method: &str, request: &impl Message) -> Self {
        Self { path: cri::path("v1", method), body: grpc::frame(&request.encode_to_vec()) }
    }

    pub async fn send(&self, client: &Client) -> Duration {
        let began = Instant::now();
        let reply = client.unary_raw(&self.path, self.body.clone()).await.unwrap();
        assert!(!reply.is_empty(), "{} was answered with \"absent\"", self.path);
        began.elapsed()
    }
}

/// One real pull makes the record that all others are copied from. Returns its login, and the copies.
pub async fn copy_records(
    daemon: &mut Daemon,
    stand_in: &StandIn,
    kubelet: &Kubelet,
    images: usize,
) -> (Credentials, Vec<cri::Image>) {
    let registry = stand_in.runtime.registry("registry.test");
    let credentials = registry.user(OWNER, "secret");
    let first = registry.push("team/first:v1", &Content::new("first"));
    let owner = Pod::new("owner", &first.name).credentials(&credentials);
    daemon.start();
    kubelet.start(&owner).await.unwrap();
    kubelet.remove(&owner).await;
    daemon.stop().await;
    let model = fs::read(daemon.records().join(format!("{}.json", first.id))).unwrap();
    let model = serde_json::from_slice(&model).unwrap();

    let images: Vec<_> = (0..images).map(|n| made_up_image(n, &model, daemon)).collect();
    daemon.sync_disk();
    (credentials, images)
}

/// To about the size that a kubelet sends.
fn pad(config: &mut cri::ContainerConfig) {
    let variable = |n| cri::KeyValue { key: format!("SERVICE_{n}_PORT"), value: vec![b'x'; 24] };
    let mount =
        |n| cri::Mount { container_path: format!("/var/run/{n:0100}"), ..Default::default() };
    config.envs.extend((0..30).map(variable));
    config.mounts.extend((0..5).map(mount));
}

/// Writes the image's record, in which the first proof is the model's own.
fn made_up_image(n: usize, model: &Value, daemon: &Daemon) -> cri::Image {
    let content = Content::new(&n.to_string());
    let (id, repository) =
        (format!("sha256:{}", content.id()), format!("registry.test/team/app-{n}"));
    let proof = |tenant: usize| {
        let mut proof = model["record"]["proofs"][0].clone();
        proof["repository"] = json!(repository);
        proof["digest"] = json!(content.digest());
        proof["namespace"] = json!(format!("tenant-{tenant}"));
        proof["secrets"] = json!([format!("tenant-{tenant}/registry-login")]);
        proof["workload"] = json!(format!("Deployment/app-{n}"));
        if tenant > 0 {
            let digits = proof["holder"]["pod"].as_str().unwrap().len();
            proof["holder"]["pod"] = json!(format!("{tenant:0digits$x}"));
        }
        proof
    };
    let proofs: Vec<_> = (0..PROOFS_PER_IMAGE).map(proof).collect();
    let positions = Vec::from_iter(0..LAYERS_PER_IMAGE);
    let layers = json!({
        "listing": {"known": {"kind": "diffId", "ids": layers_of(n)}},
        "owners": [{"repository": repository, "title": "earned", "positions": positions}],
    });
    let record = json!({"origin": "pulled", "suppliers": [repository], "layers": layers, "proofs": proofs, "grants": {}});
    let file = json!({"format": model["format"], "id": id, "record": record});
    fs::write(daemon.records().join(format!("{}.json", content.id())), file.to_string()).unwrap();
    cri::Image {
        id,
        repo_tags: vec![format!("{repository}:v1")],
        repo_digests: vec![format!("{repository}@{}", content.digest())],
        size: 1 << 20,
        ..Default::default()
    }
}

fn layers_of(n: usize) -> Vec<String> {
    let layer = |position| format!("sha256:{}", Content::new(&format!("{n}/{position}")).id());
    (0..LAYERS_PER_IMAGE).map(layer).collect()
}
