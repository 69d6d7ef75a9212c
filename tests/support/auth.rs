//! Credentials as CRI carries them. Apart from `registry`, which is also built without CRI's types.

use super::Credentials;
use super::cri::AuthConfig;

impl Credentials {
    pub fn auth(&self) -> AuthConfig {
        let Self { username, password } = self.clone();
        AuthConfig { username, password, ..AuthConfig::default() }
    }

    pub(super) fn of(auth: &AuthConfig) -> Option<Self> {
        if !auth.username.is_empty() {
            return Some(Self::new(&auth.username, &auth.password));
        }
        Self::from_base64(&auth.auth)
    }
}
