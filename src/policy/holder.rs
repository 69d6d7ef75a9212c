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
    /// Every Secret of the pod was read, is unchanged since the pod began, and has no entry for
    /// the repository. So a credential provider must have supplied them.
    pub pod_has_none: bool,
    /// Credential providers match the image, and none of them is given the pod's token.
    pub provider_answers_for_node: bool,
    /// Stands for the pod's service account, if a provider that is given its token matches.
    pub service_account: Option<AuthHash>,
}

impl Holder {
    /// In doubt, credentials are the pod's own.
    pub fn of(hash: AuthHash, facts: CredentialFacts) -> Self {
        if facts.in_node_docker_config || (facts.pod_has_none && facts.provider_answers_for_node) {
            return Self::Node(hash);
        }
        // Each pod gets a token of its own, so a proof for the token would serve no other.
        Self::Pod(facts.service_account.filter(|_| facts.pod_has_none).unwrap_or(hash))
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
