//! Proofs, and the grants that rest on them.

use std::ops::Not;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::holder::Holder;
use super::layers::LayerCheck;
use super::pod::Pod;
use super::verdict::Reason;
use crate::image::{Digest, Repository};

/// Credentials, or the lack of them, as a pod would present them at one repository.
#[derive(Clone, Debug)]
pub struct Login {
    pub holder: Holder,
    pub repository: Repository,
    /// A call by crictl has none.
    pub pod: Option<Pod>,
    pub workload: Option<Arc<str>>,
    /// `namespace/name` of the Secret that holds the credentials.
    pub secret: Option<Arc<str>>,
    pub secret_uid: Option<Arc<str>>,
}

/// A short list that many proofs have in common, and so share.
pub type Names = Arc<[Arc<str>]>;

/// This holder pulled the image from this repository. A node can hold 100,000, so what few of them have
/// is boxed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    pub holder: Holder,
    pub repository: Repository,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// When the pull began, since that is when the registry looked at the credentials.
    pub at: Timestamp,
    /// Brings the expiry forward by up to a tenth, so that a fleet does not recheck at once.
    #[serde(default)]
    pub(super) jitter: u8,
    /// The registry itself accepted the credentials, and not just the runtime.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) direct: bool,
    #[serde(default, skip_serializing_if = "LayerCheck::has_passed")]
    pub(super) layers: LayerCheck,
    /// Due for a recheck whatever its age. Until then it counts only during an outage.
    #[serde(rename = "stale", default, skip_serializing_if = "Not::not")]
    pub(super) due: bool,
    /// It rests on no pull: a pod that ran the image before pullproof did holds these credentials.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) adopted: bool,
    /// When the last pod that rested on it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) last_used: Option<Box<Timestamp>>,
    /// The namespace whose quota it counts against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) namespace: Option<Arc<str>>,
    /// Other namespaces that have used it. One of them takes it over when `namespace` has no room.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub(super) shared_with: Box<[Arc<str>]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Arc<str>>,
    /// The Secrets, as `namespace/name`, that were seen to hold these credentials.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub secrets: Names,
    /// The Secrets whose next credentials may use this proof's grace.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub(super) secret_uids: Names,
    /// The last recheck of a proof that opens the image met an outage.
    #[serde(rename = "unreachable", default, skip_serializing_if = "Not::not")]
    pub(super) is_unreachable: bool,
    /// When the registry began to say no to such a proof.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) denied_since: Option<Box<Timestamp>>,
}

impl Proof {
    pub(super) fn new(login: &Login, at: Timestamp) -> Self {
        Self {
            holder: login.holder,
            repository: login.repository.clone(),
            digest: None,
            at,
            jitter: 0,
            direct: false,
            layers: LayerCheck::Passed,
            due: false,
            adopted: false,
            last_used: None,
            namespace: login.pod.as_ref().map(|pod| pod.namespace.as_str().into()),
            shared_with: Box::default(),
            workload: login.workload.clone(),
            secrets: Names::from_iter(login.secret.clone()),
            secret_uids: Names::from_iter(login.secret_uid.clone()),
            is_unreachable: false,
            denied_since: None,
        }
    }

    pub fn name(&self) -> ProofName {
        let (repository, at) = (self.repository.clone(), self.at);
        ProofName { holder: self.holder, repository, at, workload: None, secret: None }
    }

    pub(super) fn named_for(&self, login: &Login) -> ProofName {
        ProofName { workload: login.workload.clone(), secret: login.secret.clone(), ..self.name() }
    }

    pub(super) fn is_for(&self, holder: Holder, repository: &Repository) -> bool {
        self.holder.is_same(holder) && self.repository == *repository
    }
}

/// The proof that a grant was given on, which may since have been renewed or ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProofName {
    pub holder: Holder,
    pub repository: Repository,
    /// The proof's date at that time.
    pub at: Timestamp,
    /// Of the grant's own pod, like the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Arc<str>>,
}

impl ProofName {
    pub(super) fn is_for(&self, holder: Holder, repository: &Repository) -> bool {
        self.holder.is_same(holder) && self.repository == *repository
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
    #[serde(default, skip_serializing_if = "Not::not")]
    pub in_grace: bool,
    /// The pod's own credentials, where they have no proof and took over from those that do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) successor: Option<Holder>,
    /// Why it was made and when, until its first container is created.
    #[serde(skip)]
    pub(super) unused: Option<(Reason, Timestamp)>,
}

impl Grant {
    pub(super) fn new(pod: &Pod, basis: Basis, at: Timestamp) -> Self {
        let (namespace, name) = (pod.namespace.clone(), pod.name.clone());
        Self { namespace, name, at, basis, in_grace: false, successor: None, unused: None }
    }

    pub(super) fn proof(&self) -> Option<&ProofName> {
        match &self.basis {
            Basis::Proof(proof) => Some(proof),
            _ => None,
        }
    }

    pub(super) fn rests_on(&self, holder: Holder, repository: &Repository) -> bool {
        self.successor.is_none() && self.proof().is_some_and(|it| it.is_for(holder, repository))
    }

    /// Whether it uses one login's grace for another, and this is either of the two.
    pub(super) fn inherits_by(&self, holder: Holder, repository: &Repository) -> bool {
        let inherited = self.successor.zip(self.proof().filter(|it| it.repository == *repository));
        inherited.is_some_and(|(successor, proof)| holder == successor || holder == proof.holder)
    }
}

/// What a grant rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    Proof(Box<ProofName>),
    /// A pull by this pod that proves nothing for others.
    OwnPull,
    /// The pod or the image was exempt.
    Exempt,
    /// The pod had run the image before the ledger existed.
    Adopted,
    /// The pod ran the image without proof while nothing was enforced.
    Unenforced,
}
