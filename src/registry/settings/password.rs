//! The passwords in the runtime's own settings.

use std::fmt;

use http::HeaderValue;
use serde_json::Value;
use zeroize::Zeroizing;

use super::files::{entries, string};
use super::origin::{Origin, api_host, split_url};
use crate::credentials::{Credentials, decode_auth};

/// What the runtime shows one host when a pull carries no credentials.
#[derive(Default)]
pub struct Password {
    /// Sent with the first request.
    pub header: Option<HeaderValue>,
    /// For when the host asks.
    pub login: Option<Credentials>,
}

/// One of CRI-O's auth files.
pub struct AuthFile(pub Zeroizing<Vec<u8>>);

impl AuthFile {
    pub fn login_at(&self, origin: &Origin) -> Option<Credentials> {
        login_in(&serde_json::from_slice(&self.0).ok()?, origin)
    }
}

impl fmt::Debug for AuthFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AuthFile")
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

/// From a table of HTTP headers.
pub fn header(headers: &Value) -> Option<HeaderValue> {
    let (_, value) = entries(headers).find(|(it, _)| it.eq_ignore_ascii_case("authorization"))?;
    let mut value = HeaderValue::from_str(string(value)?).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The login that CRI-O takes from an auth file: that of the longest path which fits.
pub fn login_in(file: &Value, origin: &Origin) -> Option<Credentials> {
    let path = format!("/{}/", origin.repository_path);
    let fitting = entries(&file["auths"]).filter_map(|(key, entry)| {
        let (host, prefix) = split_url(key);
        // A URL, as `docker login` once wrote, stands for its whole host.
        let prefix = if key.contains("://") { "" } else { prefix };
        let host = api_host(if host == "index.docker.io" { "docker.io" } else { host });
        let fits = host == origin.authority && path.starts_with(&format!("{prefix}/"));
        fits.then_some(((prefix.len(), !key.contains("://")), entry))
    });
    fitting.max_by_key(|(rank, _)| *rank).and_then(|(_, entry)| login(entry))
}
