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
    pub is_artifact: bool,
    /// For a checkpoint, its base image's ID. As in a real one, the manifest makes it a checkpoint.
    pub base: Option<String>,
}

impl Content {
    pub fn new(seed: &str) -> Self {
        Self {
            seed: seed.to_owned(),
            packing: 0,
            user: String::new(),
            is_artifact: false,
            base: None,
        }
    }

    /// An OCI artifact. Its ID is the hash of its manifest, as Go would write that.
    pub fn artifact(seed: &str) -> Self {
        Self { is_artifact: true, ..Self::new(seed) }
    }

    /// The same image ID, marked as a checkpoint of a container that ran on `base`.
    pub fn checkpoint_of(&self, base: &Self) -> Self {
        Self { base: Some(base.id()), ..self.repacked() }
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
        let named = if self.is_artifact { self.artifact_manifest() } else { self.config() };
        hex::encode(Sha256::digest(named))
    }

    /// The manifest's digest, `sha256:<hex>`.
    pub fn digest(&self) -> String {
        digest_of(self.manifest())
    }

    pub fn config(&self) -> String {
        json!({"author": self.seed, "config": {"User": self.user}}).to_string()
    }

    pub fn manifest(&self) -> String {
        if self.is_artifact {
            return self.artifact_manifest() + &"\n".repeat(self.packing as usize);
        }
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

    fn artifact_manifest(&self) -> String {
        let blob = |kind: &str, bytes: &str| {
            let (digest, size) = (digest_of(bytes), bytes.len());
            format!(r#"{{"mediaType":"{kind}","digest":"{digest}","size":{size}}}"#)
        };
        let config = blob("application/vnd.oci.empty.v1+json", "{}");
        let layer = blob("text/plain", &self.seed);
        format!(r#"{{"schemaVersion":2,"config":{config},"layers":[{layer}]}}"#)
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
