use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::Regex;
use serde_json::Value;
use url::Url;

use super::files;

/// How to reach a repository at one host: the registry itself, or a mirror.
#[derive(Debug)]
pub struct Remote {
    pub scheme: Scheme,
    pub authority: String,
    /// Nearly always `/v2`.
    pub api_path: String,
    pub repository_path: String,
    pub tls: Tls,
    /// containerd tells a mirror which registry it is standing in for.
    pub mirrored_host: Option<String>,
    pub connects_within: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Https,
    Http,
    /// HTTP if HTTPS does not connect.
    Either,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tls {
    pub ca_files: Vec<PathBuf>,
    /// A certificate and its key.
    pub client: Option<(PathBuf, PathBuf)>,
    pub skip_verify: bool,
}

impl Remote {
    /// With no settings at all.
    pub fn new(host: &str, repository_path: &str) -> Self {
        Self {
            scheme: Scheme::Https,
            authority: api_host(host).to_owned(),
            api_path: "/v2".to_owned(),
            repository_path: repository_path.to_owned(),
            tls: Tls::default(),
            mirrored_host: None,
            connects_within: Duration::from_secs(30),
        }
    }

    /// What containerd makes of `url` for an image that names `host`. The scheme and `/v2` may be
    /// left out.
    pub(super) fn standing_in(host: &str, path: &str, url: &str, override_path: bool) -> Self {
        let (named, (authority, api_path)) = (Self::new(host, path), split_url(url));
        let suffix = if override_path || api_path.ends_with("/v2") { "" } else { "/v2" };
        Self {
            scheme: if url.starts_with("http://") { Scheme::Http } else { Scheme::Https },
            api_path: format!("{api_path}{suffix}"),
            mirrored_host: Some(host.to_owned()).filter(|_| !named.is_at(url)),
            ..Self::new(authority, path)
        }
    }

    /// The same for every repository that this server holds.
    pub fn address(&self) -> String {
        format!("{}{}", self.authority, self.api_path)
    }

    pub fn is_on_this_node(&self) -> bool {
        self.ip().is_some_and(is_this_nodes)
    }

    /// Whether this server answered `url` from `address`, under any of the node's addresses too.
    pub fn has_answered(&self, url: &Url, address: Option<SocketAddr>) -> bool {
        let Ok(own) = Url::parse(&format!("{}://{}", url.scheme(), self.authority)) else {
            return false;
        };
        let is_also_here = |it: SocketAddr| self.is_on_this_node() && is_this_nodes(it.ip());
        own.port() == url.port() && (own.host() == url.host() || address.is_some_and(is_also_here))
    }

    /// With k3s's and RKE2's table of patterns, of which the first that changes the path counts.
    pub(super) fn rewrite(&mut self, rules: &Value) {
        let path = &self.repository_path;
        let mut rewritten = files::entries(rules).filter_map(|(pattern, replacement)| {
            Some(Regex::new(pattern).ok()?.replace_all(path, replacement.as_str()?).into_owned())
        });
        if let Some(new) = rewritten.find(|it| it != path) {
            self.repository_path = new;
        }
    }

    pub(super) fn allow_insecure(&mut self) {
        self.scheme = Scheme::Either;
        self.tls.skip_verify = true;
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_loopback())
    }

    fn ip(&self) -> Option<IpAddr> {
        let host = match self.authority.strip_prefix('[') {
            Some(rest) => rest.split(']').next()?,
            None => self.authority.split(':').next()?,
        };
        let host = if host.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { host };
        host.parse().ok().map(|ip: IpAddr| ip.to_canonical())
    }

    /// Operators list a registry as its own mirror to give it a scheme or a CA.
    pub(super) fn is_at(&self, url: &str) -> bool {
        let plain = |host: &str| api_host(host.trim_end_matches(":443")).to_ascii_lowercase();
        plain(split_url(url).0) == plain(&self.authority)
    }
}

impl Tls {
    /// Docker's layout: CAs in `*.crt`, and a client certificate in `*.cert` beside its `*.key`.
    pub(super) fn from_folder(folder: &Path) -> Self {
        let client = files::with_extension(folder, "cert").into_iter().next().map(|certificate| {
            let key = Some(certificate.with_extension("key")).filter(|key| key.exists());
            (certificate.clone(), key.unwrap_or(certificate))
        });
        Self { ca_files: files::with_extension(folder, "crt"), client, skip_verify: false }
    }
}

/// Docker Hub serves no images at its own name, though installers write that name as `server`.
pub(super) fn api_host(host: &str) -> &str {
    if host == "docker.io" { "registry-1.docker.io" } else { host }
}

/// The host with its port, and the path.
pub(super) fn split_url(url: &str) -> (&str, &str) {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest).trim_end_matches('/');
    rest.split_at(rest.find('/').unwrap_or(rest.len()))
}

fn is_this_nodes(ip: IpAddr) -> bool {
    ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok()
}
