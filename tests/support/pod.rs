//! A pod with one container, as far as the kubelet's image handling goes.

use std::sync::atomic::{AtomicU64, Ordering};

use super::cri::Map;
use super::{Credentials, PullPolicy};

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub image: String,
    pub policy: PullPolicy,
    /// Tried in order; all are taken to match the image.
    pub credentials: Vec<Credentials>,
    pub volumes: Vec<String>,
    pub annotations: Map,
    pub runtime_handler: String,
    pub is_static: bool,
}

impl Pod {
    /// In `default`, with a UID of its own, no credentials, and `IfNotPresent`.
    pub fn new(name: &str, image: &str) -> Self {
        static PODS: AtomicU64 = AtomicU64::new(1);
        Self {
            name: name.to_owned(),
            namespace: "default".to_owned(),
            uid: format!("00000000-0000-4000-8000-{:012x}", PODS.fetch_add(1, Ordering::Relaxed)),
            image: image.to_owned(),
            policy: PullPolicy::IfNotPresent,
            credentials: Vec::new(),
            volumes: Vec::new(),
            annotations: Map::new(),
            runtime_handler: String::new(),
            is_static: false,
        }
    }

    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    /// The same pod with another image, as after an edit or for an ephemeral container.
    pub fn with_image(&self, image: &str) -> Self {
        Self { image: image.to_owned(), ..self.clone() }
    }

    pub fn policy(self, policy: PullPolicy) -> Self {
        Self { policy, ..self }
    }

    /// Adds one more pull secret.
    pub fn credentials(mut self, credentials: &Credentials) -> Self {
        self.credentials.push(credentials.clone());
        self
    }

    /// Adds an image volume, under the pod's pull policy.
    pub fn volume(mut self, image: &str) -> Self {
        self.volumes.push(image.to_owned());
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn runtime_handler(self, handler: &str) -> Self {
        Self { runtime_handler: handler.to_owned(), ..self }
    }

    pub fn static_pod(self) -> Self {
        Self { is_static: true, ..self }
    }
}
