//! Pods and their pull secrets, read from the API server with the node's own identity. It is a
//! fast path: every call returns within seconds, and at once while the API server is down.

mod api;
mod connection;
mod event;
mod exec;
mod pod;
mod secret;
#[cfg(test)]
mod tests;
mod watchdog;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use api::ApiError;
use api::{Api, PATIENCE};
pub use connection::Connection;
pub use event::PodWarning;
use futures_util::future::join_all;
use parking_lot::Mutex;
use pod::PodSlot;
pub use pod::{ImageUse, PodSpec, PullPolicy};
pub use secret::Flaw;
use secret::{Content, Secrets};
use tokio::time::{Instant, timeout, timeout_at};
pub use watchdog::ApiState;

use crate::credentials::keyring::{Keyring, MAX_ENTRIES};

#[derive(Default)]
pub struct Cluster {
    session: Mutex<Option<Arc<Session>>>,
}

/// All that we know through one kubeconfig.
struct Session {
    kubeconfig: PathBuf,
    api: Api,
    pods: Mutex<HashMap<pod::Identity, Arc<PodSlot>>>,
    secrets: Secrets,
}

#[derive(Debug, Default)]
pub struct PullSecrets {
    /// By the secret's name, in the pod's order.
    pub keyrings: Vec<(String, Arc<Keyring>)>,
    /// Secrets that may hold credentials which we cannot see. One that does not exist is in
    /// neither list.
    pub unreadable: Vec<String>,
    /// By the secret's name.
    pub uids: HashMap<String, Arc<str>>,
    /// By the secret's name.
    pub flaws: HashMap<String, Flaw>,
    /// Each was read, and is as it was when the pod began.
    pub are_unchanged: bool,
}

impl Cluster {
    /// The file may appear or change later. Must be called within a runtime.
    pub fn use_kubeconfig(&self, path: Option<PathBuf>) {
        let mut session = self.session.lock();
        if session.as_ref().map(|session| &session.kubeconfig) != path.as_ref() {
            *session = path.map(|kubeconfig| {
                let api = Api::start(kubeconfig.clone());
                let (pods, secrets) = Default::default();
                Arc::new(Session { kubeconfig, api, pods, secrets })
            });
        }
    }

    pub fn state(&self) -> ApiState {
        self.session().map_or(ApiState::Off, |session| session.api.state())
    }

    /// Asks nothing. It lets the pods that start together share a read of their secrets.
    pub fn meet_pod(&self, namespace: &str, name: &str, uid: &str) {
        self.session().map(|session| session.slot(namespace, name, uid));
    }

    /// Reads a pod, and counts it as a user of its secrets until [`Self::retain_pods`] drops it.
    pub async fn pod(
        &self,
        namespace: &str,
        name: &str,
        uid: &str,
    ) -> Result<Arc<PodSpec>, ApiError> {
        let session = self.session().ok_or(ApiError::Off)?;
        let (identity, slot) = session.slot(namespace, name, uid);
        // A task of its own, so that a caller who gives up does not end a read that others share.
        let read =
            tokio::spawn(async move { slot.read(&identity, &session.api, &session.secrets).await });
        match timeout(PATIENCE, read).await {
            Ok(Ok(answer)) => answer,
            _ => Err(api::too_slow()),
        }
    }

    pub async fn pull_secrets(&self, pod: &PodSpec) -> PullSecrets {
        let Some(session) = self.session() else {
            return PullSecrets { unreadable: pod.pull_secrets.clone(), ..Default::default() };
        };
        let deadline = Instant::now() + PATIENCE;
        let (names, beyond_limit) = pod.secrets_by_limit();
        let contents = join_all(names.iter().map(|name| {
            let slot = session.secrets.slot(&pod.namespace, name);
            let (refreshed, session) = (slot.clone(), session.clone());
            let refresh = tokio::spawn(async move { refreshed.refresh(&session.api).await });
            async move {
                // Whatever became of the refresh, the last value serves.
                let _ = timeout_at(deadline, refresh).await;
                slot.content()
            }
        }));
        let mut secrets = PullSecrets { are_unchanged: true, ..Default::default() };
        // Every entry is matched on the one thread, so all of a pod's secrets share one limit.
        let mut room = MAX_ENTRIES;
        for (name, (content, stamp)) in names.iter().cloned().zip(contents.await) {
            secrets.are_unchanged &= stamp.changed.is_some() && stamp.changed <= pod.created;
            secrets.uids.extend(stamp.uid.map(|uid| (name.clone(), uid)));
            match content {
                Content::Keyring(keyring) if keyring.entry_count() <= room => {
                    room -= keyring.entry_count();
                    secrets.keyrings.push((name, keyring));
                }
                Content::Nothing(flaw) => drop(secrets.flaws.insert(name, flaw)),
                Content::Unparsed => {
                    secrets.flaws.insert(name.clone(), Flaw::Malformed);
                    secrets.unreadable.push(name);
                }
                Content::Keyring(_) | Content::Unreadable => secrets.unreadable.push(name),
            }
        }
        secrets.unreadable.extend_from_slice(beyond_limit);
        secrets.are_unchanged &= secrets.unreadable.is_empty();
        secrets
    }

    /// Like [`Self::pull_secrets`], with nothing taken from the cache.
    pub async fn pull_secrets_now(&self, pod: &PodSpec) -> PullSecrets {
        if let Some(session) = self.session() {
            let (names, _) = pod.secrets_by_limit();
            names.iter().for_each(|name| session.secrets.slot(&pod.namespace, name).invalidate());
        }
        self.pull_secrets(pod).await
    }

    /// A node may read it where credential providers are given its tokens.
    pub async fn service_account_uid(&self, pod: &PodSpec) -> Option<String> {
        let parse = |json: &[u8]| {
            let object: serde_json::Value = serde_json::from_slice(json).ok()?;
            Some(object.pointer("/metadata/uid")?.as_str()?.to_owned())
        };
        let session = self.session()?;
        let read = session.api.get("serviceaccounts", &pod.namespace, &pod.service_account, parse);
        timeout(PATIENCE, read).await.ok()?.ok()?
    }

    /// Writes an Event on a pod.
    pub async fn warn(&self, warning: &PodWarning<'_>) -> Result<(), ApiError> {
        let session = self.session().ok_or(ApiError::Off)?;
        session.api.create("events", &warning.pod.namespace, &warning.to_json()).await
    }

    /// Forgets the pods whose UID is not live, and each secret with its last pod.
    pub fn retain_pods(&self, is_live: impl Fn(&str) -> bool) {
        if let Some(session) = self.session() {
            session.pods.lock().retain(|identity, _| is_live(&identity.uid));
        }
    }

    fn session(&self) -> Option<Arc<Session>> {
        self.session.lock().clone()
    }
}

impl Session {
    fn slot(&self, namespace: &str, name: &str, uid: &str) -> (pod::Identity, Arc<PodSlot>) {
        let pod = pod::Identity { namespace: namespace.into(), name: name.into(), uid: uid.into() };
        let slot = self.pods.lock().entry(pod.clone()).or_insert_with(PodSlot::new).clone();
        (pod, slot)
    }
}
