use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::credentials::AuthHash;
use crate::image::{Digest, Repository};

/// At this time, this holder pulled the image from this repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    pub holder: Holder,
    pub repository: Repository,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    pub at: Timestamp,
    /// Random. Brings the expiry forward by up to a tenth, so that a fleet does not recheck at once.
    #[serde(default)]
    pub jitter: u8,
    /// The registry itself accepted the credentials, and not just the runtime.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    /// Expired from the start, and good only for grace: it was adopted, or the clock went back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    /// When the last pod that rested on it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_used: Option<Timestamp>,
    /// The namespace whose quota it counts against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Arc<str>>,
    /// The Secrets, as `namespace/name`, that were seen to hold these credentials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Arc<str>>,
}

impl Proof {
    pub fn new(holder: Holder, repository: Repository, at: Timestamp) -> Self {
        Self {
            holder,
            repository,
            digest: None,
            at,
            jitter: 0,
            direct: false,
            stale: false,
            last_used: None,
            namespace: None,
            workload: None,
            secrets: Vec::new(),
        }
    }

    pub fn is_for(&self, holder: Holder, repository: &Repository) -> bool {
        self.holder.is_same(holder) && self.repository == *repository
    }
}

/// Whose credentials made a pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    Anonymous,
    Node(AuthHash),
    Pod(AuthHash),
}

impl Holder {
    pub fn hash(self) -> Option<AuthHash> {
        match self {
            Self::Anonymous => None,
            Self::Node(hash) | Self::Pod(hash) => Some(hash),
        }
    }

    /// The node is one holder, however often its provider hands out a new token.
    fn is_same(self, other: Self) -> bool {
        matches!((self, other), (Self::Node(_), Self::Node(_))) || self == other
    }
}

/// This pod may use the image, for as long as it lives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub namespace: String,
    pub name: String,
    pub at: Timestamp,
    pub basis: Basis,
    /// It was made in grace, and its proof has not been renewed since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_grace: bool,
    /// Why it was made, until its first container is created.
    #[serde(skip)]
    pub unused: Option<Reason>,
}

impl Grant {
    pub fn new(pod: &Pod, basis: Basis, at: Timestamp) -> Self {
        let (namespace, name) = (pod.namespace.clone(), pod.name.clone());
        Self { namespace, name, at, basis, in_grace: false, unused: None }
    }

    pub fn proof(&self) -> Option<&Proof> {
        match &self.basis {
            Basis::Proof(proof) => Some(proof),
            _ => None,
        }
    }
}

/// What a grant rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    /// The proof as it was then.
    Proof(Box<Proof>),
    /// A pull by this pod that proves nothing for others.
    OwnPull,
    /// The pod or the image was exempt.
    Exempt,
    /// The pod had run the image before the ledger existed.
    Adopted,
    /// The pod ran the image without proof while nothing was enforced.
    Unenforced,
}

/// A pod, as its sandbox describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub uid: PodUid,
    pub namespace: String,
    pub name: String,
    pub is_static: bool,
}

/// Never empty, so that requests without a pod cannot share a grant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PodUid(Arc<str>);

impl PodUid {
    pub fn new(uid: &str) -> Option<Self> {
        (!uid.is_empty()).then(|| Self(uid.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for PodUid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
