//! Registries in memory, which the scriptable runtime pulls from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::cri::AuthConfig;

/// What an image holds. Equal contents have the same ID wherever they are pushed.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    seed: String,
    packing: u32,
    /// The image's `USER`; empty means root.
    pub user: String,
}

impl Content {
    pub fn new(seed: &str) -> Self {
        Self { seed: seed.to_owned(), packing: 0, user: String::new() }
    }

    pub fn user(self, user: &str) -> Self {
        Self { user: user.to_owned(), ..self }
    }

    /// The same image ID under another manifest digest.
    pub fn repacked(&self) -> Self {
        Self { packing: self.packing + 1, ..self.clone() }
    }

    /// The image ID, in bare hex.
    pub fn id(&self) -> String {
        hex::encode(Sha256::digest(self.config()))
    }

    /// The manifest's digest, `sha256:<hex>`.
    pub fn digest(&self) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(self.manifest())))
    }

    pub fn config(&self) -> String {
        json!({"author": self.seed, "config": {"User": self.user}}).to_string()
    }

    pub fn manifest(&self) -> String {
        json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": {
                "mediaType": "application/vnd.oci.image.config.v1+json",
                "digest": format!("sha256:{}", self.id()),
                "size": self.config().len(),
            },
            "layers": [],
            "annotations": {"packing": self.packing.to_string()},
        })
        .to_string()
    }
}

/// The names of an image in a registry.
#[derive(Clone, Debug)]
pub struct Pushed {
    /// `host/path:tag`
    pub name: String,
    /// `host/path`
    pub repository: String,
    /// `host/path@sha256:<hex>`
    pub by_digest: String,
    /// Bare hex.
    pub id: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub username: String,
    pub password: String,
}

impl Credentials {
    pub fn new(username: &str, password: &str) -> Self {
        Self { username: username.to_owned(), password: password.to_owned() }
    }

    pub fn auth(&self) -> AuthConfig {
        let Self { username, password } = self.clone();
        AuthConfig { username, password, ..AuthConfig::default() }
    }

    pub(super) fn of(auth: &AuthConfig) -> Option<Self> {
        if !auth.username.is_empty() {
            return Some(Self::new(&auth.username, &auth.password));
        }
        let pair = String::from_utf8(BASE64_STANDARD.decode(&auth.auth).ok()?).ok()?;
        pair.split_once(':').map(|(username, password)| Self::new(username, password))
    }
}

/// A handle on one host. Its repositories are private until made public.
#[derive(Clone)]
pub struct Registry {
    pub host: String,
    state: Arc<Mutex<State>>,
    health: watch::Sender<Health>,
}

#[derive(Default)]
struct State {
    /// Digests by repository path and tag.
    tags: BTreeMap<(String, String), String>,
    /// By repository path and digest.
    manifests: BTreeMap<(String, String), Manifest>,
    public: BTreeSet<String>,
    /// Each with the prefix of the paths it may pull.
    accounts: Vec<(Credentials, String)>,
    /// The user name of every request, valid or not.
    requests: Vec<Option<String>>,
}

#[derive(Clone)]
pub(super) struct Manifest {
    pub content: Content,
    pub has_bytes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Up,
    Hanging,
    Failing(Refusal),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    NoSuchHost,
    Unreachable,
    Http(http::StatusCode),
}

impl Registry {
    pub(super) fn new(host: &str) -> Self {
        Self {
            host: host.to_owned(),
            state: Arc::default(),
            health: watch::Sender::new(Health::Up),
        }
    }

    /// Pushes as `path:tag`, moving the tag if it exists.
    pub fn push(&self, name: &str, content: &Content) -> Pushed {
        self.add(name, content, true)
    }

    /// Names `content` without holding it, so that a pull works only on a node that has it already.
    pub fn claim(&self, name: &str, content: &Content) -> Pushed {
        self.add(name, content, false)
    }

    /// Deletes the manifest, and the tags on it.
    pub fn delete(&self, image: &Pushed) {
        let key = (self.path_of(image), image.content.digest());
        self.state.lock().manifests.remove(&key).expect("the image is in this registry");
    }

    /// Lets anyone pull from the image's repository.
    pub fn make_public(&self, image: &Pushed) {
        self.state.lock().public.insert(self.path_of(image));
    }

    pub fn make_private(&self, image: &Pushed) {
        self.state.lock().public.remove(&self.path_of(image));
    }

    /// Adds an account that may pull everything.
    pub fn user(&self, username: &str, password: &str) -> Credentials {
        self.user_of("", username, password)
    }

    /// Adds an account that gets a 403 outside the paths that start with `prefix`.
    pub fn user_of(&self, prefix: &str, username: &str, password: &str) -> Credentials {
        let credentials = Credentials::new(username, password);
        self.state.lock().accounts.push((credentials.clone(), prefix.to_owned()));
        credentials
    }

    pub fn revoke(&self, credentials: &Credentials) {
        self.state.lock().accounts.retain(|(account, _)| account != credentials);
    }

    /// Refuses connections until [`Self::up`].
    pub fn down(&self) {
        self.health.send_replace(Health::Failing(Refusal::Unreachable));
    }

    /// Gives every request this HTTP status until [`Self::up`].
    pub fn answer(&self, status: u16) {
        self.health.send_replace(Health::Failing(Refusal::Http(status.try_into().unwrap())));
    }

    /// Leaves requests waiting until [`Self::up`].
    pub fn hang(&self) {
        self.health.send_replace(Health::Hanging);
    }

    pub fn up(&self) {
        self.health.send_replace(Health::Up);
    }

    /// How many pulls have tried this host, whatever came of them.
    pub fn requests(&self) -> usize {
        self.state.lock().requests.len()
    }

    /// How many of them came with this user name, whatever the password.
    pub fn logins(&self, username: &str) -> usize {
        self.state.lock().requests.iter().filter(|user| user.as_deref() == Some(username)).count()
    }

    /// `version` is a tag or a digest.
    pub(super) async fn fetch(
        &self,
        path: &str,
        version: &str,
        credentials: Option<&Credentials>,
    ) -> Result<Manifest, Refusal> {
        self.state.lock().requests.push(credentials.map(|given| given.username.clone()));
        let mut health = self.health.subscribe();
        let health = *health.wait_for(|health| *health != Health::Hanging).await.unwrap();
        if let Health::Failing(refusal) = health {
            return Err(refusal);
        }
        let state = self.state.lock();
        // As with basic authentication, credentials are looked at only where they are needed.
        if !state.public.contains(path) {
            let account = state.accounts.iter().find(|(account, _)| Some(account) == credentials);
            let (_, prefix) = account.ok_or(Refusal::Http(http::StatusCode::UNAUTHORIZED))?;
            if !path.starts_with(prefix) {
                return Err(Refusal::Http(http::StatusCode::FORBIDDEN));
            }
        }
        let key = |version: &str| (path.to_owned(), version.to_owned());
        let digest = state.tags.get(&key(version)).map_or(version, String::as_str);
        state.manifests.get(&key(digest)).cloned().ok_or(Refusal::Http(http::StatusCode::NOT_FOUND))
    }

    fn add(&self, name: &str, content: &Content, has_bytes: bool) -> Pushed {
        let (path, tag) = name.split_once(':').unwrap_or((name, "latest"));
        let (digest, content) = (content.digest(), content.clone());
        let mut state = self.state.lock();
        state.tags.insert((path.to_owned(), tag.to_owned()), digest.clone());
        let manifest = Manifest { content: content.clone(), has_bytes };
        state.manifests.insert((path.to_owned(), digest.clone()), manifest);
        let repository = format!("{}/{path}", self.host);
        let (name, by_digest) = (format!("{repository}:{tag}"), format!("{repository}@{digest}"));
        Pushed { name, repository, by_digest, id: content.id(), content }
    }

    fn path_of(&self, image: &Pushed) -> String {
        let path = image.repository.strip_prefix(&format!("{}/", self.host));
        path.expect("the image is of this registry").to_owned()
    }
}
