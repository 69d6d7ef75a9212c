//! Whose credentials a pull carries. It matters because the node's own open an image to every pod.

use serde::{Deserialize, Serialize};

use crate::credentials::AuthHash;

/// Whose credentials made a pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    Anonymous,
    Node(AuthHash),
    Pod(AuthHash),
}

/// What is known for certain about the credentials in a pull.
#[derive(Clone, Copy, Debug, Default)]
pub struct CredentialFacts {
    pub in_node_docker_config: bool,
    pub pod_lists_no_secrets: bool,
    /// Credential providers match the image, and none of them is given the pod's token.
    pub provider_answers_for_node: bool,
}

impl Holder {
    /// In doubt, credentials are the pod's own.
    pub fn of(hash: AuthHash, facts: CredentialFacts) -> Self {
        let is_from_provider = facts.pod_lists_no_secrets && facts.provider_answers_for_node;
        if facts.in_node_docker_config || is_from_provider {
            Self::Node(hash)
        } else {
            Self::Pod(hash)
        }
    }

    pub fn hash(self) -> Option<AuthHash> {
        match self {
            Self::Anonymous => None,
            Self::Node(hash) | Self::Pod(hash) => Some(hash),
        }
    }

    pub fn is_pod(self) -> bool {
        matches!(self, Self::Pod(_))
    }

    /// The node is one holder, however often its provider hands out a new token.
    pub(super) fn is_same(self, other: Self) -> bool {
        matches!((self, other), (Self::Node(_), Self::Node(_))) || self == other
    }
}
