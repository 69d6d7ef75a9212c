use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::verdict::Reason;
use crate::image::{Host, Repository, RepositoryPattern};
use crate::text::serde_as_string;

/// The operator's choices that a verdict depends on.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub policy: PreloadPolicy,
    pub allowlist: Vec<RepositoryPattern>,
    pub exempt_namespaces: Vec<NamespacePattern>,
    pub exempt_images: Vec<RepositoryPattern>,
    pub enforce_namespaces: Vec<NamespacePattern>,
    pub audit_namespaces: Vec<NamespacePattern>,
    /// Overrides that are in force now, by namespace. They beat the two lists.
    pub namespace_modes: BTreeMap<String, Mode>,
    pub allowances: Vec<Allowance>,
    pub recheck_restarts: bool,
    pub lifetime: Lifetime,
    pub verify: Verify,
    /// `None` follows the mode.
    pub verify_layers: Option<Mode>,
    pub registries: BTreeMap<Host, RegistryRules>,
    pub trusted_registries: Vec<Host>,
    pub mirrors: BTreeMap<Host, MirrorKind>,
}

impl Rules {
    pub(super) fn lifetime_for(&self, repository: &Repository) -> Lifetime {
        self.own_rules(repository).map_or(self.lifetime, |own| own.lifetime)
    }

    pub(super) fn own_rules(&self, repository: &Repository) -> Option<&RegistryRules> {
        // Asked for every proof in a sweep, and spelling the host costs more than the rest.
        (!self.registries.is_empty()).then(|| self.registries.get(&repository.registry()))?
    }

    pub(super) fn verifies_directly(&self, repository: &Repository) -> bool {
        self.verify_for(repository) == Verify::Direct
    }

    pub(super) fn verify_for(&self, repository: &Repository) -> Verify {
        self.own_verify(repository).unwrap_or(self.verify)
    }

    /// What the operator wrote for this very host.
    pub(super) fn own_verify(&self, repository: &Repository) -> Option<Verify> {
        self.own_rules(repository)?.verify
    }
}

/// One namespace may use the images that came from a repository, for a time.
#[derive(Clone, Debug, PartialEq)]
pub struct Allowance {
    pub namespace: String,
    pub repository: RepositoryPattern,
    pub until: Timestamp,
    /// Whether an order or the configuration gives it.
    pub reason: Reason,
}

/// What differs for one registry host.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegistryRules {
    pub lifetime: Lifetime,
    pub verify: Option<Verify>,
    pub verify_layers: Option<Mode>,
}

/// Whose word counts that credentials may pull an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verify {
    /// The runtime's, unless a peer cache may have answered it.
    #[default]
    Auto,
    /// Also a peer cache's, for the tags that it resolves.
    Runtime,
    /// Only the registry's own.
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MirrorKind {
    /// It serves a blob only under its true repository.
    Cache,
    /// It serves a blob under any repository.
    Peer,
}

/// How long a proof counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lifetime {
    /// Zero means for ever.
    pub recheck_period: Duration,
    pub outage_grace: Duration,
}

/// Which images that came without a pull need no proof. The names are Kubernetes' own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum PreloadPolicy {
    NeverVerify,
    #[default]
    NeverVerifyPreloadedImages,
    NeverVerifyAllowlistedImages,
    AlwaysVerify,
}

/// What happens to a verdict.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Refuse pods that have no proof
    #[default]
    Enforce,
    /// Refuse nothing, and log what enforcing would do
    Audit,
    /// Only record pulls and starts
    Off,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A namespace, or a glob such as `team-*`.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub struct NamespacePattern(glob::Pattern);

impl NamespacePattern {
    pub fn matches(&self, namespace: &str) -> bool {
        self.0.matches(namespace)
    }
}

impl FromStr for NamespacePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let could_match =
            |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-*?[]!".contains(&b);
        match glob::Pattern::new(text) {
            Ok(pattern) if !text.is_empty() && text.bytes().all(could_match) => Ok(Self(pattern)),
            _ => Err(format!("{text:?} is not one namespace or a glob such as team-*")),
        }
    }
}

serde_as_string!(NamespacePattern);
