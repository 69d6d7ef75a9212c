//! Who may pull from which repository.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;

use super::{EVERY_REPOSITORY, Pushed, Registry};

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub username: String,
    pub password: String,
}

impl Credentials {
    pub fn new(username: &str, password: &str) -> Self {
        Self { username: username.to_owned(), password: password.to_owned() }
    }

    /// From an encoded `username:password`.
    pub fn from_base64(encoded: &str) -> Option<Self> {
        let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        pair.split_once(':').map(|(username, password)| Self::new(username, password))
    }
}

#[derive(Default)]
pub(super) struct Accounts {
    /// The paths that need no account.
    public: BTreeSet<String>,
    /// Each with the prefix of the paths it may pull.
    users: Vec<(Credentials, String)>,
}

impl Registry {
    /// Makes every repository public, until [`Self::require_basic`].
    pub fn serving_anyone(self) -> Self {
        self.state.lock().accounts.public.insert(EVERY_REPOSITORY.to_owned());
        self
    }

    /// Lets anyone pull from the image's repository.
    pub fn make_public(&self, image: &Pushed) {
        self.state.lock().accounts.public.insert(self.path_of(image));
    }

    pub fn make_private(&self, image: &Pushed) {
        self.state.lock().accounts.public.remove(&self.path_of(image));
    }

    /// Adds an account that may pull everything.
    pub fn user(&self, username: &str, password: &str) -> Credentials {
        self.user_of("", username, password)
    }

    /// Adds an account that gets a 403 outside the paths that start with `prefix`, or with an
    /// earlier prefix of its own.
    pub fn user_of(&self, prefix: &str, username: &str, password: &str) -> Credentials {
        let credentials = Credentials::new(username, password);
        self.state.lock().accounts.users.push((credentials.clone(), prefix.to_owned()));
        credentials
    }

    pub fn revoke(&self, credentials: &Credentials) {
        self.state.lock().accounts.users.retain(|(account, _)| account != credentials);
    }

    /// Makes every repository private, and this the only account.
    pub fn require_basic(&self, username: &str, password: &str) {
        self.state.lock().accounts = Accounts::default();
        self.user(username, password);
    }
}

impl Accounts {
    /// As with basic authentication, credentials are looked at only where they are needed.
    pub fn admit(&self, path: &str, credentials: Option<&Credentials>) -> Result<(), StatusCode> {
        if self.public.contains(path) || self.public.contains(EVERY_REPOSITORY) {
            return Ok(());
        }
        let theirs = || self.users.iter().filter(|(account, _)| Some(account) == credentials);
        theirs().next().ok_or(StatusCode::UNAUTHORIZED)?;
        let may_pull = theirs().any(|(_, prefix)| path.starts_with(prefix));
        may_pull.then_some(()).ok_or(StatusCode::FORBIDDEN)
    }
}
