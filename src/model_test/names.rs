//! The few repositories, images and logins that all histories share, so that they often collide.

use crate::proto::cri::AuthConfig;

pub const HOSTS: [&str; 2] = ["r.test", "t.test"];
pub const REPOSITORIES: [&str; 4] = ["r.test/a", "r.test/b", "t.test/c", "r.test/public"];
pub const PUBLIC: Repository = REPOSITORIES[3];
pub const CONTENTS: u8 = 6;
pub const LOGINS: [&str; 3] = ["ann", "bob", "eve"];

pub type Repository = &'static str;
/// `None` is anonymous.
pub type Login = Option<&'static str>;

/// An image's bytes, which decide its ID and its digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Content(pub u8);

impl Content {
    pub fn hex(self) -> String {
        format!("a{}", self.0).repeat(32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// Each repository has one.
    Tag(Repository),
    Digest(Repository, Content),
    Id(Content),
}

impl Default for Name {
    fn default() -> Self {
        Self::Tag(PUBLIC)
    }
}

impl Name {
    pub fn parse(text: &str) -> Self {
        let last = || Content(text.as_bytes()[text.len() - 1] - b'0');
        match REPOSITORIES.into_iter().find(|repository| text.starts_with(repository)) {
            Some(repository) if text.contains('@') => Self::Digest(repository, last()),
            Some(repository) => Self::Tag(repository),
            None => Self::Id(last()),
        }
    }

    pub fn text(self) -> String {
        match self {
            Self::Tag(repository) => format!("{repository}:1"),
            Self::Digest(repository, Content(n)) => {
                format!("{repository}@sha256:{}", format!("d{n}").repeat(32))
            }
            Self::Id(content) => format!("sha256:{}", content.hex()),
        }
    }

    pub fn repository(self) -> Option<Repository> {
        match self {
            Self::Tag(repository) | Self::Digest(repository, _) => Some(repository),
            Self::Id(_) => None,
        }
    }
}

pub fn auth_of(login: Login) -> Option<AuthConfig> {
    let (username, password) = (login?.into(), "password".into());
    Some(AuthConfig { username, password, ..Default::default() })
}

pub fn login_in(auth: Option<&AuthConfig>) -> Login {
    LOGINS.into_iter().find(|login| auth.is_some_and(|auth| auth.username == login))
}

pub fn docker_config(login: &str) -> Vec<u8> {
    let entry = serde_json::json!({ "username": login, "password": "password" });
    serde_json::json!({ "auths": { HOSTS[0]: entry, HOSTS[1]: entry } }).to_string().into()
}
