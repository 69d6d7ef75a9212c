//! A preloaded image that may be private after all.

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::pod::Pod;
use crate::image::Image;

/// Some adopted pods hold a secret for a preloaded image, and some do not. Either those borrow a
/// private image, or the secrets are beside the point. Only the registry can tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispute {
    pub owners: Vec<Pod>,
    pub borrowers: Vec<Pod>,
}

impl Dispute {
    /// From the answer to a check without credentials, once an owner's have passed. `None` where
    /// that tells nothing.
    pub fn is_private(anonymous: Result<(), Failure>) -> Option<bool> {
        match anonymous {
            Ok(()) => Some(false),
            // Some registries hide a private repository behind a 404.
            Err(Failure::Denied | Failure::NotFound) => Some(true),
            Err(_) => None,
        }
    }

    /// Whether an owner's failed check shows that its secret did not bring the image. A registry
    /// that has dropped the digest shows nothing, but an image without one was never pulled.
    pub fn clears_owner(failure: Failure, image: &Image) -> bool {
        failure == Failure::Denied || image.names.iter().all(|name| name.digest.is_none())
    }
}
