use std::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::Credentials;
use crate::text::serde_as_string;

/// The node's random key. Without it, a copied ledger or audit log cannot be used to guess passwords.
pub struct HashKey(Zeroizing<[u8; 32]>);

impl HashKey {
    pub fn generate() -> std::io::Result<Self> {
        let mut key = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *key).map_err(std::io::Error::other)?;
        Ok(Self(key))
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(Zeroizing::new(bytes.try_into().ok()?)))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &*self.0
    }

    pub fn hash(&self, credentials: &Credentials) -> AuthHash {
        self.hash_parts(credentials.parts())
    }

    /// Credentials have four parts, so none can have this hash.
    pub fn hash_service_account(&self, uid: &str) -> AuthHash {
        self.hash_parts([uid.as_bytes()])
    }

    fn hash_parts<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> AuthHash {
        let mut mac = Hmac::<Sha256>::new_from_slice(&*self.0).expect("HMAC takes any key length");
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        AuthHash(mac.finalize().into_bytes().into())
    }
}

/// Stands for one set of credentials on this node.
#[derive(
    Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display, derive_more::Debug,
)]
#[display("{}", hex::encode(_0))]
#[debug("{}", self.short())]
pub struct AuthHash([u8; 32]);

impl AuthHash {
    /// The first 12 hex digits, as logs and tables show it.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }

    /// A revocation asks this of every proof, so it spells no more than it must.
    pub fn starts_with(&self, digits: &str) -> bool {
        let own = self.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        let own = own.map(|nibble| b"0123456789abcdef"[usize::from(nibble)]);
        own.take(digits.len()).eq(digits.bytes())
    }
}

impl FromStr for AuthHash {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

serde_as_string!(AuthHash);

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(key: u8, username: &str, password: &str) -> AuthHash {
        let credentials = Credentials::new(username.as_bytes(), password.as_bytes(), b"", b"");
        HashKey::from_bytes(&[key; 32]).unwrap().hash(&credentials.unwrap())
    }

    #[test]
    fn the_hash_depends_on_the_key_and_on_where_each_part_ends() {
        assert_ne!(hash(1, "ab", "c"), hash(1, "a", "bc"));
        assert_ne!(hash(1, "ab", "c"), hash(2, "ab", "c"));
    }

    #[test]
    fn stored_hashes_stay_valid() {
        assert_eq!(hash(1, "alice", "secret").short(), "575b78e88441");
    }
}
