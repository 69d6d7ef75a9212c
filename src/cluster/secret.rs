//! The cache of pull secrets. An entry lives as long as a pod holds it, and keeps only the keyring.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;
use zeroize::Zeroizing;

use super::api::{Api, ApiError, REUSE};
use crate::credentials::keyring::{Keyring, KeyringError};
use crate::text::clipped;
use crate::weak_map::WeakMap;

const CONFIG_JSON: &str = "kubernetes.io/dockerconfigjson";
const DOCKERCFG: &str = "kubernetes.io/dockercfg";
const LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Secrets(WeakMap<(String, String), SecretSlot>);

impl Secrets {
    pub fn slot(&self, namespace: &str, name: &str) -> Arc<SecretSlot> {
        self.0.get_or((namespace.into(), name.into()), || SecretSlot {
            namespace: namespace.into(),
            name: name.into(),
            ..SecretSlot::default()
        })
    }
}

#[derive(Default)]
pub struct SecretSlot {
    namespace: String,
    name: String,
    /// Held for the length of a request, so that those who wait find its answer.
    turn: tokio::sync::Mutex<()>,
    entry: Mutex<Entry>,
}

#[derive(Default)]
struct Entry {
    content: Content,
    stamp: Stamp,
    resource_version: u64,
    /// When the API server last showed this version.
    confirmed: Option<Timestamp>,
    /// When it last showed an earlier one. A Secret's owner can backdate a change, but not past that.
    changed_after: Option<Timestamp>,
    /// Counts invalidations. A request that began before one does not answer for it.
    generation: u64,
    /// The generation that the last request began in, and until when its outcome stands.
    fresh: Option<(u64, Instant)>,
    /// When the last request began, if it was answered.
    asked: Option<Instant>,
    logged: Option<String>,
}

/// What the API server said of the object that holds the content.
#[derive(Clone, Default)]
pub struct Stamp {
    pub uid: Option<Arc<str>>,
    /// `None` where that is not known, or the last request failed.
    pub changed: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub enum Content {
    Keyring(Arc<Keyring>),
    /// The kubelet finds no credentials in it either.
    Nothing(Flaw),
    /// We cannot parse it, though the kubelet may.
    Unparsed,
    #[default]
    Unreadable,
}

/// Why a Secret is of no use for any pull.
#[derive(Clone, Debug)]
pub enum Flaw {
    Missing,
    WrongType(String),
    Malformed,
}

impl SecretSlot {
    pub fn content(&self) -> (Content, Stamp) {
        let entry = self.entry.lock();
        (entry.content.clone(), entry.stamp.clone())
    }

    pub fn invalidate(&self) {
        let mut entry = self.entry.lock();
        (entry.generation, entry.stamp.changed) = (entry.generation + 1, None);
    }

    /// The read must also be recent: a pod can come to its image long after it began.
    pub fn invalidate_unless_read_after(&self, time: Instant) {
        if self.entry.lock().asked.is_none_or(|at| at <= time || at.elapsed() >= REUSE) {
            self.invalidate();
        }
    }

    /// Asks the API server, unless the entry is fresh or becomes so while we wait our turn.
    pub async fn refresh(&self, api: &Api) {
        let wanted = self.entry.lock().generation;
        let is_fresh = || {
            let fresh = self.entry.lock().fresh;
            fresh.is_some_and(|(generation, until)| generation >= wanted && Instant::now() < until)
        };
        let _turn = self.turn.lock().await;
        if is_fresh() {
            return;
        }
        let (generation, asked) = (self.entry.lock().generation, Instant::now());
        let answer = api.get("secrets", &self.namespace, &self.name, parse).await;
        let mut entry = self.entry.lock();
        entry.asked = answer.is_ok().then_some(asked);
        let (lifetime, problem) = entry.take_in(answer);
        entry.stamp.changed = entry.stamp.changed.filter(|_| generation == entry.generation);
        entry.fresh = Some((generation, Instant::now() + lifetime));
        if let Some(problem) = problem.filter(|problem| entry.logged.as_ref() != Some(problem)) {
            let (namespace, name) = (&self.namespace, &self.name);
            tracing::warn!("leaving pull secret {namespace}/{name} to the kubelet: {problem}");
            entry.logged = Some(problem);
        }
    }
}

impl Entry {
    /// How long the outcome stands, and why it leaves the secret unreadable, if it does.
    fn take_in(&mut self, answer: Result<Option<Secret>, ApiError>) -> (Duration, Option<String>) {
        self.stamp.changed = None;
        let (content, lifetime) = match answer {
            Ok(None) => (Ok(Content::Nothing(Flaw::Missing)), LIFETIME),
            Ok(Some(Secret { resource_version: Some(version), .. }))
                if version < self.resource_version =>
            {
                return (REUSE, None);
            }
            Ok(Some(secret)) => {
                let version = secret.resource_version.unwrap_or_default();
                let confirmed = self.confirmed.replace(Timestamp::now());
                if std::mem::replace(&mut self.resource_version, version) != version {
                    self.changed_after = confirmed;
                }
                let changed = secret.stamp.changed.and_then(|it| Some(it).max(self.changed_after));
                self.stamp = Stamp { changed, ..secret.stamp };
                let unparsed = |error| match error {
                    KeyringError::TooLarge => (Content::Unreadable, error.to_string()),
                    error => (Content::Unparsed, error.to_string()),
                };
                (secret.content.map_err(unparsed), LIFETIME)
            }
            Err(ApiError::Unavailable(_))
                if matches!(self.content, Content::Keyring(_) | Content::Nothing(_)) =>
            {
                return (REUSE, None);
            }
            Err(error) => (Err((Content::Unreadable, error.to_string())), REUSE),
        };
        if content.is_ok() {
            self.logged = None;
        }
        self.content = content.clone().unwrap_or_else(|(content, _)| content);
        (lifetime, content.err().map(|(_, problem)| problem))
    }
}

struct Secret {
    resource_version: Option<u64>,
    stamp: Stamp,
    content: Result<Content, KeyringError>,
}

fn parse(json: &[u8]) -> Option<Secret> {
    let Object { metadata, r#type, data } = serde_json::from_slice(json).ok()?;
    let decode = |encoded: &str| {
        let mut bytes = Zeroizing::new(Vec::new());
        STANDARD.decode_vec(encoded, &mut bytes).ok().map(|()| bytes)
    };
    let kept = |keyring: Keyring| Content::Keyring(Arc::new(keyring));
    let content = match r#type {
        CONFIG_JSON if !data.config_json.is_empty() => {
            Keyring::parse_config_json(&decode(data.config_json)?).map(kept)
        }
        DOCKERCFG if !data.dockercfg.is_empty() => {
            Keyring::parse_dockercfg(&decode(data.dockercfg)?).map(kept)
        }
        CONFIG_JSON | DOCKERCFG => Ok(Content::Nothing(Flaw::Malformed)),
        other => Ok(Content::Nothing(Flaw::WrongType(clipped(other, 63).into()))),
    };
    let claimed = metadata.managed_fields.iter().filter_map(|entry| entry.time).max();
    let changed = claimed.and_then(|it| Some(it).max(metadata.creation_timestamp));
    Some(Secret {
        stamp: Stamp { uid: metadata.uid.map(Into::into), changed },
        resource_version: metadata.resource_version.parse().ok(),
        content,
    })
}

/// Borrows from the response, so that wiping that leaves no copy.
#[derive(Deserialize)]
struct Object<'a> {
    metadata: Metadata,
    #[serde(default)]
    r#type: &'a str,
    #[serde(default, borrow)]
    data: Data<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    uid: Option<String>,
    creation_timestamp: Option<Timestamp>,
    managed_fields: Vec<FieldManager>,
}

#[derive(Deserialize)]
struct FieldManager {
    time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data<'a> {
    #[serde(rename = ".dockerconfigjson")]
    config_json: &'a str,
    #[serde(rename = ".dockercfg")]
    dockercfg: &'a str,
}
