//! Registry credentials, their keyed hashes, and the kubelet's way of choosing among them.

mod hash;
pub mod keyring;
mod secret;

pub use hash::{AuthHash, HashKey};
pub use secret::{Credentials, decode_auth};
