//! One line of the log. `docs/audit-log.md` describes every field.

use serde::{Deserialize, Serialize};

use crate::image::{Digest, Image, ImageId, Repository};
pub use crate::policy::Outcome;
use crate::policy::{Holder, Mode, Pod, Reason};

/// What happened. The log adds the schema, time, ID, node and cluster.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// The mode that applied to this pod.
    pub mode: Mode,
    pub event: EventKind,
    pub pod: Option<EventPod>,
    pub workload: Option<String>,
    pub container: Option<String>,
    pub image: Option<EventImage>,
    pub auth_hash: Option<String>,
    /// `secret:NAMESPACE/NAME` or `node`.
    pub source: Option<String>,
    pub outcome: Outcome,
    pub reason: Reason,
    /// What a container that runs rests on, which `granted` or an exemption does not tell.
    pub basis: Option<Reason>,
    pub detail: Option<String>,
}

impl Event {
    pub fn new(mode: Mode, event: EventKind, outcome: Outcome, reason: Reason) -> Self {
        Self {
            mode,
            event,
            pod: None,
            workload: None,
            container: None,
            image: None,
            auth_hash: None,
            source: None,
            outcome,
            reason,
            basis: None,
            detail: None,
        }
    }

    /// With the repository that was asked, where the image's name does not tell.
    pub fn at(mut self, repository: &Repository) -> Self {
        self.image.get_or_insert_default().repository = Some(repository.clone());
        self
    }

    /// With the credentials that were used.
    pub fn by(self, holder: Holder, secret: Option<&str>) -> Self {
        let source = match holder {
            Holder::Node(_) => Some("node".to_owned()),
            _ => secret.map(|secret| format!("secret:{secret}")),
        };
        Self { auth_hash: holder.hash().map(|hash| hash.short()), source, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum EventKind {
    /// An ImageStatus that we hid an image from, or that led to a grant.
    Status,
    Pull,
    Check,
    /// One image of a CreateContainer or RestorePod.
    Create,
    /// A look at a container that was already running: at its adoption, or in audit mode.
    Review,
    /// Something that the operator did, or that happened to the log itself.
    Admin,
}

impl EventKind {
    /// Whether a line of this kind says that a container runs.
    pub fn is_a_start(self, outcome: Outcome, reason: Option<Reason>) -> bool {
        use Outcome::{Allowed, Noted, Unknown, WouldRefuse};
        matches!(self, Self::Create | Self::Review)
            && matches!(outcome, Allowed | WouldRefuse | Unknown | Noted)
            && reason != Some(Reason::KubeletCheck)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "S: Deserialize<'de> + Default"))]
pub struct EventPod<S = String> {
    pub namespace: S,
    pub name: S,
    pub uid: S,
}

impl From<&Pod> for EventPod {
    fn from(pod: &Pod) -> Self {
        Self { namespace: pod.namespace.clone(), name: pod.name.clone(), uid: pod.uid.to_string() }
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventImage {
    /// As the request spelled it.
    pub name: String,
    pub id: Option<ImageId>,
    pub repository: Option<Repository>,
    pub digest: Option<Digest>,
    /// Only on the line for an image's arrival.
    pub standing: Option<String>,
}

impl EventImage {
    /// A request may give only an ID, or only a name.
    pub fn complete_from(&mut self, image: &Image) {
        let listed = Self::from(image);
        (self.id, self.digest) = (listed.id, listed.digest);
        if self.repository.is_none() {
            (self.name, self.repository) = (listed.name, listed.repository);
        }
    }
}

impl From<&Image> for EventImage {
    fn from(image: &Image) -> Self {
        let name = image.names.first();
        Self {
            name: name.map_or_else(|| image.id.to_string(), ToString::to_string),
            id: Some(image.id),
            repository: name.map(|name| name.repository.clone()),
            digest: image.names.iter().find_map(|name| name.digest.clone()),
            standing: None,
        }
    }
}
