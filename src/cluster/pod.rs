//! The little that we read of a pod.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::api::{Api, ApiError, REUSE};
use super::secret::{SecretSlot, Secrets};
use crate::workload;

/// A pod's further secrets count as unreadable, which leaves them to the kubelet.
const MAX_SECRETS_PER_POD: usize = 32;
/// A pod of which we would keep more counts as unreadable, which also leaves it to the kubelet.
const MAX_KEPT_BYTES: usize = 64 << 10;
/// How the Node authorizer words its 403 for a pod that is not, or no longer, on this node.
const NOT_ON_THIS_NODE: &str = "no relationship found between node";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodSpec {
    pub namespace: String,
    pub uid: String,
    pub created: Option<Timestamp>,
    pub service_account: String,
    /// Each name once.
    pub pull_secrets: Vec<String>,
    /// Such as `Deployment/web`. The pod's author can make it say anything.
    pub workload: Option<String>,
    pub images: Vec<ImageUse>,
}

/// Read from a container, or from the `image` of a volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ImageUse {
    /// Or the volume's name.
    #[serde(rename = "name")]
    pub container: String,
    #[serde(skip)]
    pub is_volume: bool,
    #[serde(alias = "reference")]
    pub image: String,
    #[serde(rename = "imagePullPolicy", alias = "pullPolicy")]
    pub policy: PullPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PullPolicy {
    IfNotPresent,
    Never,
    /// Also any policy that we do not know, since we leave this one alone.
    #[default]
    #[serde(other)]
    Always,
}

impl PodSpec {
    /// Of the parts that the API server sets no limit on.
    fn size(&self) -> usize {
        let images = self.images.iter().flat_map(|used| [&used.container, &used.image]);
        images.chain(&self.pull_secrets).map(|text| size_of::<String>() + text.len()).sum()
    }

    /// The secrets that we read, and the rest.
    pub(super) fn secrets_by_limit(&self) -> (&[String], &[String]) {
        self.pull_secrets.split_at(self.pull_secrets.len().min(MAX_SECRETS_PER_POD))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

pub struct PodSlot {
    /// A read of its secrets that began after this is as fresh as the kubelet's first.
    met: Instant,
    /// Locked for the length of a request, so that those who wait find its answer.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    answer: Option<(Instant, Result<Arc<PodSpec>, ApiError>)>,
    registered: Option<Arc<PodSpec>>,
    /// Holding these is what keeps them cached.
    secrets: Vec<Arc<SecretSlot>>,
}

impl PodSlot {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { met: Instant::now(), known: Mutex::default() })
    }

    pub async fn read(
        &self,
        pod: &Identity,
        api: &Api,
        secrets: &Secrets,
    ) -> Result<Arc<PodSpec>, ApiError> {
        let mut known = self.known.lock().await;
        if let Some((_, answer)) = known.answer.as_ref().filter(|(at, _)| at.elapsed() < REUSE) {
            return answer.clone();
        }
        let answer = match api.get("pods", &pod.namespace, &pod.name, parse).await {
            Ok(Some(spec)) if spec.uid == pod.uid && spec.namespace == pod.namespace => {
                let since = if known.registered.is_none() { self.met } else { Instant::now() };
                Ok(known.register(spec, pod, secrets, since))
            }
            Ok(_) => Err(ApiError::Gone),
            Err(ApiError::Forbidden(why)) if why.contains(NOT_ON_THIS_NODE) => Err(ApiError::Gone),
            Err(error) => Err(error),
        };
        known.answer = Some((Instant::now(), answer.clone()));
        answer
    }
}

impl Known {
    fn register(
        &mut self,
        spec: PodSpec,
        pod: &Identity,
        secrets: &Secrets,
        since: Instant,
    ) -> Arc<PodSpec> {
        if self.registered.as_deref() != Some(&spec) {
            let (names, beyond_limit) = spec.secrets_by_limit();
            self.secrets = names.iter().map(|name| secrets.slot(&pod.namespace, name)).collect();
            self.secrets.iter().for_each(|secret| secret.invalidate_unless_read_after(since));
            if !beyond_limit.is_empty() {
                tracing::warn!(
                    "reading only the first {MAX_SECRETS_PER_POD} pull secrets of pod {}/{}",
                    pod.namespace,
                    pod.name
                );
            }
        }
        self.registered.insert(Arc::new(spec)).clone()
    }
}

fn parse(json: &[u8]) -> Option<PodSpec> {
    let Pod { metadata, spec } = serde_json::from_slice(json).ok()?;
    let mut seen = HashSet::new();
    let names = spec.image_pull_secrets.into_iter().map(|secret| secret.name);
    // Charts render `- name: ""` where none is set, and the kubelet skips that.
    let pull_secrets = names.filter(|name| !name.is_empty() && seen.insert(name.clone())).collect();
    let containers = [spec.containers, spec.init_containers, spec.ephemeral_containers];
    let volumes = spec
        .volumes
        .into_iter()
        .filter_map(|it| Some(ImageUse { container: it.name, is_volume: true, ..it.image? }));
    let spec = PodSpec {
        workload: workload(&metadata),
        namespace: metadata.namespace,
        uid: metadata.uid,
        created: metadata.creation_timestamp,
        service_account: spec.service_account_name,
        pull_secrets,
        images: containers.into_iter().flatten().chain(volumes).collect(),
    };
    (spec.size() <= MAX_KEPT_BYTES).then_some(spec)
}

fn workload(metadata: &Metadata) -> Option<String> {
    let owner = metadata.owner_references.iter().find(|owner| owner.controller)?;
    workload::lineage(&owner.kind, &owner.name, metadata.labels.pod_template_hash.as_deref()).pop()
}

#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    uid: String,
    creation_timestamp: Option<Timestamp>,
    labels: Labels,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Labels {
    pod_template_hash: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    service_account_name: String,
    image_pull_secrets: Vec<SecretName>,
    containers: Vec<ImageUse>,
    init_containers: Vec<ImageUse>,
    ephemeral_containers: Vec<ImageUse>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretName {
    name: String,
}

#[derive(Deserialize)]
struct Volume {
    name: String,
    image: Option<ImageUse>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_would_take_much_memory_is_not_kept() {
        let with_image = |length: usize| {
            let spec = serde_json::json!({ "containers": [{ "image": "a".repeat(length) }] });
            parse(serde_json::json!({ "metadata": {}, "spec": spec }).to_string().as_bytes())
        };
        assert!(with_image(255).is_some() && with_image(1 << 20).is_none());
    }
}
