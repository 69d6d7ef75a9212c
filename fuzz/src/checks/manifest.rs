//! What must hold for any manifest.

use std::path::Path;

use sha2::{Digest as _, Sha256};

use super::*;

/// Only the right bytes fit a digest, what a manifest names is safe in a URL, and no manifest
/// passes for an image that it does not name.
pub fn manifest(input: &[u8], _: &Path) {
    let own = ImageId::from(<[u8; 32]>::from(Sha256::digest(input)));
    let other = ImageId::from(<[u8; 32]>::from(Sha256::digest([input, b"\0"].concat())));
    assert!(fits(&own.to_string(), input) && !fits(&other.to_string(), input));
    assert!(is_manifest_of_artifact(input, own) && !is_manifest_of_artifact(input, other));

    let Some(manifest) = parse(input) else { return };
    assert!(!manifest.has_config(other));
    let layers = manifest.layers.iter().flatten().map(|it| &it.digest);
    for digest in
        manifest.config.iter().chain(&manifest.manifests).map(|it| &it.digest).chain(layers)
    {
        let name = digest.to_string();
        assert!(name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b':'), "{name:?}");
        assert!(!fits(&name, input), "a manifest that names itself");
    }
}
