//! A preloaded image that may be private after all.

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::pod::Pod;

/// Some adopted pods hold a secret for a preloaded image, and some do not. Either those borrow a
/// private image, or the secrets are beside the point. Only the registry can tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispute {
    pub owners: Vec<Pod>,
    pub borrowers: Vec<Pod>,
}

impl Dispute {
    /// From the answer to a check without credentials, once an owner's have passed. `None` while
    /// that is unsettled.
    pub fn is_private(anonymous: Result<(), Failure>) -> Option<bool> {
        match anonymous {
            Err(failure) if failure.is_passing() => None,
            answer => Some(answer == Err(Failure::Denied)),
        }
    }
}
