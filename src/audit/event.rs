//! One line of the log. `docs/audit-log.md` describes every field.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::image::{ImageId, Repository};
pub use crate::policy::Outcome;
use crate::policy::{Holder, Mode, Pod, Reason};

/// What happened. The log adds the schema, time, ID, node and cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// The mode that applied to this pod.
    pub mode: Mode,
    pub event: EventKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<EventPod>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<EventImage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth_hash: Option<String>,
    /// `secret:NAMESPACE/NAME` or `node`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub outcome: Outcome,
    pub reason: Reason,
    #[serde(default, skip_serializing_if = "Option::is_none")]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    /// An ImageStatus that we hid an image from, or that led to a grant.
    Status,
    Pull,
    Check,
    /// One image of a CreateContainer or RestorePod.
    Create,
    /// A look at a container that was already running, in audit mode.
    Review,
    /// Something that the operator did, or that happened to the log itself.
    Admin,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl From<&Pod> for EventPod {
    fn from(pod: &Pod) -> Self {
        Self { namespace: pod.namespace.clone(), name: pod.name.clone(), uid: pod.uid.to_string() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventImage {
    /// As the request spelled it.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<ImageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<Repository>,
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde::de::value::{Error, U32Deserializer};

    use super::*;

    fn words<T: DeserializeOwned + ToString>() -> impl Iterator<Item = String> {
        let variant = |index| T::deserialize(U32Deserializer::<Error>::new(index)).ok();
        (0..).map_while(variant).map(|variant| variant.to_string())
    }

    #[test]
    fn every_event_outcome_and_reason_is_documented() {
        let manual = include_str!("../../docs/audit-log.md");
        let all: Vec<_> =
            words::<EventKind>().chain(words::<Outcome>()).chain(words::<Reason>()).collect();
        assert!(all.len() > 30);
        for word in all {
            assert!(manual.contains(&format!("\n| `{word}` |")), "{word} is not documented");
        }
    }
}
