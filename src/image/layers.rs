//! What an image is made of, as hashes.

use std::str::FromStr;

use derive_more::{Debug, Display, From};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::ParseError;
use super::id::{Digest, ImageId};
use crate::text::serde_as_string;

/// More than any file system can stack.
const MAX_LAYERS: usize = 512;

/// The SHA-256 by which a runtime finds a layer in its cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, Debug, From)]
#[debug("{self}")]
pub struct LayerId(ImageId);

/// What a [`LayerId`] is the hash of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LayerKind {
    /// A tar archive, decompressed.
    DiffId,
    /// A tar archive as it is served. CRI-O accepts a config that lists no diff IDs.
    Blob,
    /// A file of an OCI artifact.
    File,
}

/// An image's layers, the lowest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerList {
    pub kind: LayerKind,
    pub ids: Vec<LayerId>,
}

impl LayerList {
    pub const EMPTY: Self = Self { kind: LayerKind::DiffId, ids: Vec::new() };

    pub fn new(kind: LayerKind, ids: Vec<LayerId>) -> Option<Self> {
        (ids.len() <= MAX_LAYERS).then_some(Self { kind, ids })
    }

    /// `None` unless each is a SHA-256: containerd would take any other text for a snapshot's name.
    pub fn parse(kind: LayerKind, digests: &[impl AsRef<str>]) -> Option<Self> {
        Self::new(kind, digests.iter().map(|it| it.as_ref().parse().ok()).collect::<Option<_>>()?)
    }

    /// containerd's name for the whole stack, which is empty where there is none.
    pub fn chain_id(&self) -> String {
        let stack = |below, id| Sha256::new_with_prefix(format!("{below} {id}")).into();
        self.ids.iter().copied().reduce(stack).map(|id| id.to_string()).unwrap_or_default()
    }
}

impl LayerId {
    pub fn hex(&self) -> String {
        self.0.hex()
    }

    /// Enough of it to find it by.
    pub fn prefix(&self) -> u64 {
        self.0.prefix()
    }

    #[cfg(any(test, fuzzing))]
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Sha256::new_with_prefix(bytes).into()
    }
}

impl From<Sha256> for LayerId {
    fn from(hash: Sha256) -> Self {
        Self(<[u8; 32]>::from(hash.finalize()).into())
    }
}

impl From<LayerId> for Digest {
    fn from(id: LayerId) -> Self {
        id.0.into()
    }
}

impl FromStr for LayerId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let id = text.parse().ok().filter(|_| text.starts_with("sha256:"));
        id.map(Self).ok_or_else(|| ParseError::new(text, "a digest such as sha256:<64 hex digits>"))
    }
}

serde_as_string!(LayerId);
