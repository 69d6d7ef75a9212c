//! Images, and their names in a registry.

use serde_json::json;
use sha2::{Digest, Sha256};

/// What an image holds. Equal contents have the same ID wherever they are pushed.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    seed: String,
    packing: u32,
    /// The image's `USER`; empty means root.
    pub user: String,
}

impl Content {
    pub fn new(seed: &str) -> Self {
        Self { seed: seed.to_owned(), packing: 0, user: String::new() }
    }

    pub fn user(self, user: &str) -> Self {
        Self { user: user.to_owned(), ..self }
    }

    /// The same image ID under another manifest digest.
    pub fn repacked(&self) -> Self {
        Self { packing: self.packing + 1, ..self.clone() }
    }

    /// The image ID, in bare hex.
    pub fn id(&self) -> String {
        hex::encode(Sha256::digest(self.config()))
    }

    /// The manifest's digest, `sha256:<hex>`.
    pub fn digest(&self) -> String {
        digest_of(self.manifest())
    }

    pub fn config(&self) -> String {
        json!({"author": self.seed, "config": {"User": self.user}}).to_string()
    }

    pub fn manifest(&self) -> String {
        json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": {
                "mediaType": "application/vnd.oci.image.config.v1+json",
                "digest": format!("sha256:{}", self.id()),
                "size": self.config().len(),
            },
            "layers": [],
            "annotations": {"packing": self.packing.to_string()},
        })
        .to_string()
    }
}

/// The names of an image in a registry.
#[derive(Clone, Debug)]
pub struct Pushed {
    /// `host/path:tag`
    pub name: String,
    /// `host/path`
    pub repository: String,
    /// `host/path@sha256:<hex>`
    pub by_digest: String,
    /// Bare hex.
    pub id: String,
    pub content: Content,
}

pub fn digest_of(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}
