use std::time::Duration;

use http::HeaderMap;

use super::password::OwnLogin;
use super::remote::Remote;

/// A host that the runtime asks for a repository.
pub struct Endpoint {
    pub remote: Remote,
    pub role: Role,
    pub headers: HeaderMap,
    /// For a pull that has no credentials for this host.
    pub login: Option<OwnLogin>,
    pub gets_pods_credentials: bool,
    pub resolves_tags: bool,
    pub resolves_digests: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Registry,
    Mirror,
    /// A mirror for any host, a tenant's too.
    CatchAll,
}

/// What differs between the runtimes' clients.
#[derive(Clone, Copy)]
pub struct Manners {
    pub first_byte_within: Duration,
    /// After the first 429 that names no time. It doubles.
    pub pause: Duration,
}

impl Endpoint {
    pub(super) fn new(remote: Remote, role: Role) -> Self {
        Self {
            remote,
            role,
            headers: HeaderMap::new(),
            login: None,
            gets_pods_credentials: true,
            resolves_tags: true,
            resolves_digests: true,
        }
    }
}

impl Manners {
    pub(super) const OF_CONTAINERD: Self =
        Self { first_byte_within: Duration::from_secs(30), pause: Duration::from_millis(100) };
    /// CRI-O waits for ever, but the kubelet's queue waits with us.
    pub(super) const OF_CRIO: Self =
        Self { first_byte_within: Duration::from_secs(120), pause: Duration::from_secs(2) };
}
