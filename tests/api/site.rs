//! A node, its API server, and a private image that alice and bob may pull.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::support::api::{self, ApiServer};
use crate::support::{Content, Credentials, Flavour, Node, Pod, Pushed, Started};

pub const SHORT_PERIOD: &str = "recheckPeriod: 1s";

pub struct Site {
    node: Node,
    pub api: ApiServer,
    pub app: Pushed,
    pub alice: Credentials,
    pub bob: Credentials,
}

impl Site {
    /// The daemon runs, and alice's pod has pulled the image.
    pub async fn warm(config: &str) -> Self {
        Self::new(Flavour::Containerd, 34).warmed(config).await
    }

    /// The daemon is not yet started.
    pub fn new(flavour: Flavour, kubelet_minor: u32) -> Self {
        let node = Node::new(flavour, kubelet_minor);
        let app = node.registry.push("team/app:v1", &Content::new("app").user("1234"));
        let [alice, bob] = ["alice", "bob"].map(|name| node.registry.user(name, &password(name)));
        let mut site = Self { node, api: ApiServer::start(), app, alice, bob };
        let kubeconfig = site.kubeconfig();
        site.api.write_kubeconfig(&kubeconfig);
        site.daemon.set("--kubeconfig", kubeconfig);
        site
    }

    pub async fn warmed(mut self, config: &str) -> Self {
        self.daemon.config(config).start().await;
        self.kubelet.start(&self.pod("first", &[&self.alice])).await.unwrap();
        self
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.daemon.folder().join("kubelet.conf")
    }

    /// A pod on the private image, already known to the API server.
    pub fn pod(&self, name: &str, secrets: &[&Credentials]) -> Pod {
        let pod = Pod::new(name, &self.app.name);
        self.apply(secrets.iter().fold(pod, |pod, secret| pod.credentials(secret)))
    }

    /// Stores the pod, and each of its credentials as a secret named after their user.
    pub fn apply(&self, pod: Pod) -> Pod {
        let host = pod.image.split('/').next().unwrap();
        for Credentials { username, password } in &pod.credentials {
            self.api.put(api::pull_secret(&pod.namespace, username, host, username, password));
        }
        self.api.put(manifest(&pod));
        pod
    }

    /// Starts a pod, which must be told that its image is there.
    pub async fn starts_without_nudge(&self, pod: &Pod) -> Started {
        self.kubelet.run_sandbox(pod).await.unwrap();
        let image = self.kubelet.image_status(pod).await.unwrap();
        let image = image.unwrap_or_else(|| panic!("{} was nudged", pod.name));
        self.kubelet.create(pod, &image.id).await.unwrap()
    }

    /// Starts a pod, which must be made to show its credentials first.
    pub async fn starts_after_nudge(&self, pod: &Pod) -> Started {
        self.kubelet.run_sandbox(pod).await.unwrap();
        assert_eq!(self.kubelet.image_status(pod).await.unwrap(), None, "{}", pod.name);
        let image = self.kubelet.pull(pod).await.unwrap();
        self.kubelet.create(pod, &image).await.unwrap()
    }

    /// Neither the kubelet's usual calls nor CreateContainer alone give the pod a container.
    pub async fn never_runs(&self, pod: &Pod) {
        let outcome = self.kubelet.start_with_retries(pod).await;
        assert!(outcome.is_err(), "{} ran", pod.name);
        let id = self.runtime.image(&pod.image).expect("the image is on the node").id;
        let refusal = self.kubelet.create(pod, &id).await.unwrap_err();
        assert_eq!(refusal.code(), tonic::Code::PermissionDenied, "{refusal}");
    }

    /// Waits for an audit line about the pod with this reason.
    pub async fn audited(&self, pod: &Pod, reason: &str) -> Value {
        let is_wanted = |line: &Value| line["pod"]["uid"] == *pod.uid && line["reason"] == reason;
        self.daemon.audit_line(is_wanted).await
    }
}

impl Deref for Site {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Node {
        &mut self.node
    }
}

pub fn password(user: &str) -> String {
    format!("{user}-hunter2")
}

/// The pod as the API server holds it.
pub fn manifest(pod: &Pod) -> Value {
    let secrets: Vec<_> = pod.credentials.iter().map(|secret| secret.username.as_str()).collect();
    let mut manifest = api::pod(&pod.namespace, &pod.name, &pod.uid, &pod.image, &secrets);
    let policy = format!("{:?}", pod.policy);
    manifest["spec"]["containers"][0]["name"] = "main".into();
    manifest["spec"]["containers"][0]["imagePullPolicy"] = policy.as_str().into();
    let volumes = pod.volumes.iter().map(|image| {
        serde_json::json!({ "name": "data", "image": { "reference": image, "pullPolicy": policy } })
    });
    manifest["spec"]["volumes"] = volumes.collect();
    manifest
}

/// Lets every proof made so far under [`SHORT_PERIOD`] expire.
pub async fn let_proofs_expire() {
    tokio::time::sleep(Duration::from_millis(1100)).await;
}
