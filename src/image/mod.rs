//! Image names and IDs, parsed once at the edge.

mod artifact;
mod host;
mod id;
mod layers;
mod manifest;
mod pattern;
mod reference;
mod stored;
mod well_known;

pub use artifact::is_manifest_of_artifact;
pub use host::Host;
pub use id::{Digest, ImageId};
pub use layers::{LayerId, LayerKind, LayerList};
pub use manifest::{Blob, Manifest};
pub use pattern::RepositoryPattern;
pub use reference::{Reference, Repository, is_tag};
pub use stored::Image;
pub use well_known::looks_public;

/// This machine's processor, as an image's index names it.
pub const OWN_ARCHITECTURE: &str = match std::env::consts::ARCH.as_bytes() {
    b"x86_64" => "amd64",
    b"aarch64" => "arm64",
    b"powerpc64" => "ppc64le",
    _ => std::env::consts::ARCH,
};

/// Text that is not the name, ID or pattern it should be.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    fn new(text: &str, expected: &'static str) -> Self {
        let text = crate::text::clipped(text, 300).to_owned();
        Self { text, expected }
    }
}
