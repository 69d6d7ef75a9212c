use std::str::FromStr;

use super::image_search::ImageSearch;
use super::line::{Line, Text};
use super::window::Window;
use crate::audit::event::{EventPod, Outcome};
use crate::config::SecretName;
use crate::policy::NamespacePattern;
use crate::proto::admin::LogFilter;

const SHORT_HASH_DIGITS: usize = 12;

/// Which lines to show. A line must pass every part that is set.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Filter {
    #[command(flatten)]
    pub window: Window,
    #[arg(skip)]
    pub namespace: Option<NamespacePattern>,
    /// Only this pod: its name, NAMESPACE/NAME or UID
    #[arg(long)]
    pub pod: Option<String>,
    /// Only this image: its name, digest, ID or repository, or a prefix that ends in /*
    #[arg(long)]
    pub image: Option<ImageSearch>,
    /// Only these outcomes, separated by commas
    #[arg(long = "outcome", value_name = "OUTCOME", value_delimiter = ',')]
    pub outcomes: Vec<Outcome>,
    /// Only lines about credentials from this Secret
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub secret: Option<SecretName>,
    /// Only lines about these credentials, separated by commas. Each node has its own hash for them
    #[arg(long = "auth-hash", value_name = "HASH", value_delimiter = ',')]
    pub auth_hashes: Vec<AuthHashPrefix>,
    /// A report lists every use of an image, and not only those without proof.
    #[arg(skip)]
    pub lists_uses: bool,
}

impl Filter {
    pub fn accepts<S: Text>(&self, line: &Line<S>) -> bool {
        let has_image = |wanted: &ImageSearch| line.image.iter().any(|it| wanted.finds(it));
        self.accepts_any_image(line) && self.image.iter().all(has_image)
    }

    /// For a reader that learns what the image's name means only as it goes.
    pub(in crate::audit) fn accepts_any_image<S: Text>(&self, line: &Line<S>) -> bool {
        let pod = line.pod.as_ref();
        self.window.contains(line.time)
            && self.namespace.as_ref().is_none_or(|n| pod.is_some_and(|p| n.matches(&p.namespace)))
            && self.pod.as_ref().is_none_or(|wanted| pod.is_some_and(|pod| is_pod(wanted, pod)))
            && (self.outcomes.is_empty()
                || line.known_outcome().is_some_and(|outcome| self.outcomes.contains(&outcome)))
            && self.secret.as_ref().is_none_or(|secret| is_from(secret, line))
            && (self.auth_hashes.is_empty() || self.auth_hashes.iter().any(|it| it.matches(line)))
    }
}

impl From<&Filter> for LogFilter {
    fn from(filter: &Filter) -> Self {
        Self {
            since: filter.window.since.map(|it| it.0.to_string()),
            until: filter.window.until.map(|it| it.0.to_string()),
            namespace: filter.namespace.as_ref().map(ToString::to_string),
            pod: filter.pod.clone(),
            image: filter.image.as_ref().map(ToString::to_string),
            outcomes: filter.outcomes.iter().map(ToString::to_string).collect(),
            secret: filter.secret.as_ref().map(ToString::to_string),
            auth_hashes: filter.auth_hashes.iter().map(ToString::to_string).collect(),
            lists_uses: filter.lists_uses,
        }
    }
}

fn is_pod(wanted: &str, pod: &EventPod<impl Text>) -> bool {
    match wanted.split_once('/') {
        Some((namespace, name)) => *pod.namespace == *namespace && *pod.name == *name,
        None => *pod.name == *wanted || *pod.uid == *wanted,
    }
}

fn is_from(secret: &SecretName, line: &Line<impl Text>) -> bool {
    let name = line.source.as_ref().and_then(|source| source.strip_prefix("secret:"));
    name.is_some_and(|name| name == secret.to_string())
}

/// The first digits of an auth hash, and no more than a line has.
#[derive(Clone, Debug, derive_more::Display)]
pub struct AuthHashPrefix(String);

impl AuthHashPrefix {
    fn matches(&self, line: &Line<impl Text>) -> bool {
        line.auth_hash.as_ref().is_some_and(|hash| hash.starts_with(&self.0))
    }
}

impl FromStr for AuthHashPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !(8..=64).contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err("an auth hash is 8 to 64 hex digits, as the audit log shows it");
        }
        Ok(Self(crate::text::clipped(text, SHORT_HASH_DIGITS).to_ascii_lowercase()))
    }
}
