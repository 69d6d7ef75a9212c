//! Settings: their keys, their defaults, and the YAML file that holds them.

mod changes;
mod exception;
mod exemptions;
mod file;
mod kubelet_version;
pub mod metrics_address;
mod mistakes;
mod registries;
mod values;
mod warnings;
mod yaml;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use educe::Educe;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use exception::Exception;
pub use file::DEFAULT_PATH;
pub use kubelet_version::Version;
pub use registries::RegistrySettings;
pub use values::{ByteSize, Endpoint, KubeconfigChoice, Period, SecretName};

use crate::image::{Host, RepositoryPattern};
pub use crate::policy::Verify;
use crate::policy::{
    self, Lifetime, MirrorKind, Mode, NamespacePattern, PreloadPolicy, RegistryRules, Rules,
    Selector,
};

/// Every setting. `docs/configuration.md` describes each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Educe)]
#[educe(Default)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Config {
    #[educe(Default = Endpoint("/run/pullproof/pullproof.sock".into()))]
    pub listen: Endpoint,
    pub runtime_endpoint: Option<Endpoint>,
    pub image_endpoint: Option<Endpoint>,
    #[educe(Default = "/var/lib/pullproof")]
    pub state_dir: PathBuf,
    #[educe(Default = "/var/log/pullproof/audit.log")]
    pub audit_log: PathBuf,
    #[educe(Default = ByteSize(100 << 20))]
    pub audit_log_max_size: ByteSize,
    #[educe(Default = 5)]
    pub audit_log_max_files: u32,
    #[serde(deserialize_with = "metrics_address::deserialize")]
    pub metrics_address: Option<SocketAddr>,
    pub node_name: Option<String>,
    pub cluster_name: Option<String>,
    #[educe(Default = KubeconfigChoice::Auto)]
    pub kubeconfig: KubeconfigChoice,
    #[educe(Default = true)]
    pub pod_events: bool,
    pub kubelet_version: Option<Version>,
    pub mode: Mode,
    pub enforce_namespaces: Vec<NamespacePattern>,
    pub audit_namespaces: Vec<NamespacePattern>,
    pub policy: PreloadPolicy,
    pub allowlist: Vec<RepositoryPattern>,
    #[educe(Default = vec!["kube-system".parse().expect("a valid namespace")])]
    pub exempt_namespaces: Vec<NamespacePattern>,
    pub exempt_images: Vec<RepositoryPattern>,
    pub exceptions: Vec<Exception>,
    #[educe(Default = Period::hours(24))]
    pub recheck_period: Period,
    #[educe(Default = Period::hours(7 * 24))]
    pub outage_grace: Period,
    pub recheck_restarts: bool,
    pub verify: Verify,
    pub verify_layers: Option<Mode>,
    #[serde(deserialize_with = "registries::deserialize")]
    pub registries: BTreeMap<Host, RegistrySettings>,
    pub trusted_registries: Vec<Host>,
    pub mirrors: BTreeMap<Host, MirrorKind>,
    pub revocations: Vec<Revocation>,
    #[educe(Default = vec!["/var/lib/kubelet/pods".into(), "/var/log/pods".into()])]
    pub kubelet_dirs: Vec<PathBuf>,
    #[educe(Default = "/etc/crio/auth")]
    pub crio_auth_dir: PathBuf,
    pub on_failure: Option<OnFailure>,
}

impl Config {
    pub fn rules(&self) -> Rules {
        let lifetime = |own: &RegistrySettings| Lifetime {
            recheck_period: own.recheck_period.unwrap_or(self.recheck_period).0,
            outage_grace: own.outage_grace.unwrap_or(self.outage_grace).0,
        };
        let registries = self.registries.iter().map(|(host, own)| {
            let RegistrySettings { verify, verify_layers, .. } = *own;
            (host.clone(), RegistryRules { lifetime: lifetime(own), verify, verify_layers })
        });
        Rules {
            policy: self.policy,
            allowlist: self.allowlist.clone(),
            exempt_namespaces: self.exempt_namespaces.clone(),
            exempt_images: self.exempt_images.clone(),
            allowances: self.exceptions.iter().map(Into::into).collect(),
            enforce_namespaces: self.enforce_namespaces.clone(),
            audit_namespaces: self.audit_namespaces.clone(),
            namespace_modes: BTreeMap::new(),
            recheck_restarts: self.recheck_restarts,
            lifetime: lifetime(&RegistrySettings::default()),
            verify: self.verify,
            verify_layers: self.verify_layers,
            registries: registries.collect(),
            trusted_registries: self.trusted_registries.clone(),
            mirrors: self.mirrors.clone(),
        }
    }

    /// The entries of `revocations` whose time has come.
    pub fn revocations_due(
        &self,
        now: Timestamp,
    ) -> impl Iterator<Item = (&Revocation, policy::Revocation)> {
        let due = self.revocations.iter().filter(move |entry| entry.before <= now);
        due.map(|entry| (entry, policy::Revocation::configured(entry.selector(), entry.before)))
    }

    pub fn next_revocation_after(&self, now: Timestamp) -> Option<Timestamp> {
        self.revocations.iter().map(|entry| entry.before).filter(|time| *time > now).min()
    }

    /// These settings, with `other`'s for those that can keep the daemon from starting.
    pub fn starting_like(&self, other: &Self) -> Self {
        let Self {
            runtime_endpoint, image_endpoint, state_dir, audit_log, metrics_address, ..
        } = other.clone();
        Self {
            runtime_endpoint,
            image_endpoint,
            state_dir,
            audit_log,
            metrics_address,
            ..self.clone()
        }
    }

    /// Refuses combinations in which a setting would silently do nothing.
    pub fn validate(&self) -> anyhow::Result<()> {
        let takes_allowlist = self.policy == PreloadPolicy::NeverVerifyAllowlistedImages;
        let problem = if !takes_allowlist && !self.allowlist.is_empty() {
            "allowlist has no effect with this policy; set policy to \
             NeverVerifyAllowlistedImages, or use exemptImages"
        } else if self.revocations.iter().any(|r| r.repository.is_some() && r.secret.is_some()) {
            "an entry of revocations names both a repository and a secret; write two entries"
        } else if [&self.state_dir, &self.audit_log].iter().any(|p| p.as_os_str().is_empty()) {
            "stateDir and auditLog cannot be empty; leave them out for the defaults"
        } else if self.image_endpoint.as_ref() == Some(&self.listen) {
            "imageEndpoint is pullproof's own socket; name the image service's, or leave it out"
        } else {
            return Ok(());
        };
        anyhow::bail!(problem)
    }
}

/// What takes the socket when the daemon keeps crashing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Hold,
    Relay,
    Block,
}

/// Voids the proofs made before a time: for a repository, a Secret, or else everything.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    #[serde(deserialize_with = "values::time")]
    pub before: Timestamp,
    pub repository: Option<RepositoryPattern>,
    pub secret: Option<SecretName>,
}

impl Revocation {
    pub fn selector(&self) -> Selector {
        match (&self.repository, &self.secret) {
            (Some(pattern), _) => Selector::Repository(pattern.clone()),
            (None, Some(secret)) => Selector::Secret(secret.to_string()),
            (None, None) => Selector::Everything,
        }
    }
}
