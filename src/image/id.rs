use std::str::FromStr;
use std::sync::Arc;

use derive_more::{Debug, Display, From};
use sha2::digest::DynDigest;
use sha2::{Sha256, Sha384, Sha512};

use super::ParseError;
use crate::text::serde_as_string;

/// The SHA-256 of an image's config. containerd spells it `sha256:<hex>`, CRI-O as bare hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, Debug, From)]
#[display("sha256:{}", self.hex())]
#[debug("{self}")]
pub struct ImageId([u8; 32]);

impl ImageId {
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    pub(super) fn prefix(&self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

impl FromStr for ImageId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        let mut bytes = [0; 32];
        if !is_lower_hex(digits) || hex::decode_to_slice(digits, &mut bytes).is_err() {
            return Err(ParseError::new(text, "an image ID (64 hex digits)"));
        }
        Ok(Self(bytes))
    }
}

serde_as_string!(ImageId);

/// The digest of a manifest or an index, such as `sha256:<hex>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
pub struct Digest(Arc<str>);

impl Digest {
    pub fn is_sha256(&self) -> bool {
        self.0.starts_with("sha256:")
    }

    /// An empty hash of this digest's algorithm.
    pub fn hasher(&self) -> Box<dyn DynDigest + Send> {
        match self.0.split_once(':') {
            Some(("sha384", _)) => Box::new(Sha384::default()),
            Some(("sha512", _)) => Box::new(Sha512::default()),
            _ => Box::new(Sha256::default()),
        }
    }

    pub fn is_result_of(&self, hasher: &dyn DynDigest) -> bool {
        self.0.ends_with(&format!(":{}", hex::encode(hasher.box_clone().finalize())))
    }
}

impl From<ImageId> for Digest {
    fn from(id: ImageId) -> Self {
        Self(id.to_string().into())
    }
}

impl FromStr for Digest {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (algorithm, digits) = text.split_once(':').unwrap_or_default();
        let known =
            matches!((algorithm, digits.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128));
        if known && is_lower_hex(digits) {
            Ok(Self(text.into()))
        } else {
            Err(ParseError::new(text, "a digest such as sha256:<64 hex digits>"))
        }
    }
}

serde_as_string!(Digest);

fn is_lower_hex(text: &str) -> bool {
    text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_runtimes_spell_the_same_id() {
        let digits = "ab".repeat(32);
        let id: ImageId = digits.parse().unwrap();
        assert_eq!(id, format!("sha256:{digits}").parse().unwrap());
        assert_eq!(id.to_string(), format!("sha256:{digits}"));
    }

    #[test]
    fn a_prefix_or_a_path_is_no_id() {
        for text in ["abab", "sha256:abab", "../etc", "", &"AB".repeat(32)] {
            assert!(text.parse::<ImageId>().is_err(), "{text}");
        }
    }
}
