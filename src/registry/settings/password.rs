//! The passwords in the runtime's own settings.

use std::process::Stdio;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;
use zeroize::Zeroizing;

use super::files::{entries, string, strings};
use super::remote::{Remote, api_host, split_url};
use crate::credentials::{Credentials, decode_auth};

const HELPER_ANSWERS_WITHIN: Duration = Duration::from_secs(10);

/// What the runtime shows a host that asks, when a pull carries no credentials.
pub enum OwnLogin {
    Written(Credentials),
    /// The name of a docker credential helper, and the host to ask it for.
    Helper(String, String),
}

impl OwnLogin {
    pub async fn credentials(&self) -> Option<Credentials> {
        let (helper, host) = match self {
            Self::Written(credentials) => return Some(credentials.clone()),
            Self::Helper(helper, host) => (helper, host),
        };
        let mut command = Command::new(format!("docker-credential-{helper}"));
        command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn().ok()?;
        child.stdin.take()?.write_all(host.as_bytes()).await.ok()?;
        let output = timeout(HELPER_ANSWERS_WITHIN, child.wait_with_output()).await.ok()?.ok()?;
        let answer: Value = serde_json::from_slice(&Zeroizing::new(output.stdout)).ok()?;
        match (string(&answer["Username"])?.as_bytes(), string(&answer["Secret"])?.as_bytes()) {
            (b"<token>", token) => Credentials::new(b"", b"", token, b""),
            (user, password) => Credentials::new(user, password, b"", b""),
        }
    }
}

/// One of CRI-O's auth files.
#[derive(derive_more::Debug)]
#[debug("AuthFile")]
pub struct AuthFile(pub Zeroizing<Vec<u8>>);

impl AuthFile {
    pub fn login_at(&self, remote: &Remote) -> Option<Credentials> {
        login_in(&serde_json::from_slice(&self.0).ok()?, remote)
    }
}

/// From an `auth` table of containerd's, or an entry in a docker config.
pub fn login(table: &Value) -> Option<Credentials> {
    let field = |name: &str| string(&table[name]).unwrap_or_default().as_bytes();
    match decode_auth(field("auth")).filter(|_| field("username").is_empty()) {
        Some([user, password]) => Credentials::new(&user, &password, field("identitytoken"), b""),
        None => Credentials::new(field("username"), field("password"), field("identitytoken"), b""),
    }
}

/// From a table of names and values. Any of them may be a secret.
pub fn headers(table: &Value) -> HeaderMap {
    let pairs = entries(table).flat_map(|(name, values)| strings(values).map(move |it| (name, it)));
    let header = |(name, value): (&String, &str)| {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        Some((name.parse::<HeaderName>().ok()?, value))
    };
    pairs.filter_map(header).collect()
}

/// The login that CRI-O takes from an auth file: that of the longest path which fits.
pub fn login_in(file: &Value, remote: &Remote) -> Option<Credentials> {
    let path = format!("/{}/", remote.repository_path);
    let fitting = entries(&file["auths"]).filter_map(|(key, entry)| {
        let (host, prefix) = split_url(key);
        // A URL, as `docker login` once wrote, stands for its whole host.
        let prefix = if key.contains("://") { "" } else { prefix };
        let host = api_host(if host == "index.docker.io" { "docker.io" } else { host });
        let fits = host == remote.authority && path.starts_with(&format!("{prefix}/"));
        fits.then_some(((prefix.len(), !key.contains("://")), entry))
    });
    fitting.max_by_key(|(rank, _)| *rank).and_then(|(_, entry)| login(entry))
}
