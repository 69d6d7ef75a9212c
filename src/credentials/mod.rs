//! Registry credentials, their keyed hashes, and the kubelet's way of choosing among them.

mod hash;
pub mod keyring;
mod login;

pub use hash::{AuthHash, HashKey};
pub use login::{Credentials, decode_auth};
