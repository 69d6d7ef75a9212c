//! The passwords in the runtime's own settings.

use http::HeaderValue;
use serde_json::Value;

use super::files::{entries, string};
use super::origin::{api_host, split_url};
use crate::credentials::{Credentials, decode_auth};

/// What the runtime shows one host when a pull carries no credentials.
#[derive(Default)]
pub struct Password {
    /// Sent with the first request.
    pub header: Option<HeaderValue>,
    /// For when the host asks.
    pub login: Option<Credentials>,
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

/// The entry that CRI-O takes from an auth file's `auths`: that of the longest path which fits.
pub fn entry_for<'a>(auths: &'a Value, authority: &str, path: &str) -> Option<&'a Value> {
    let path = format!("/{path}/");
    let fitting = entries(auths).filter_map(|(key, entry)| {
        let (host, prefix) = split_url(key);
        // A URL, as `docker login` once wrote, stands for its whole host.
        let prefix = if key.contains("://") { "" } else { prefix };
        let host = api_host(if host == "index.docker.io" { "docker.io" } else { host });
        let fits = host == authority && path.starts_with(&format!("{prefix}/"));
        fits.then_some(((prefix.len(), !key.contains("://")), entry))
    });
    fitting.max_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
}
