//! The grammar of image names that the kubelet and the runtimes share. The parser is ours because
//! the published ones misread image IDs and IPv6 hosts.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::host::{DOCKER_HUB, canonical_host, is_host, is_path_component};
use super::{Digest, Host, ImageId, ParseError};
use crate::text::serde_as_string;

const MAX_PATH_LENGTH: usize = 255;
const MAX_TAG_LENGTH: usize = 128;

/// An image name: `[host/]path[:tag][@digest]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub repository: Repository,
    /// `latest` where the name has neither tag nor digest.
    pub tag: Option<String>,
    pub digest: Option<Digest>,
    /// The name had no host. `repository` then says Docker Hub, but CRI-O may choose another.
    pub is_short: bool,
}

impl Reference {
    /// Whether two spellings are one name, as `app` and `docker.io/library/app:latest` are.
    pub fn same_name(one: &str, other: &str) -> bool {
        let parts = |text: &str| {
            text.parse::<Self>().ok().map(|name| (name.repository, name.tag, name.digest))
        };
        one == other || parts(one).is_some_and(|one| Some(one) == parts(other))
    }
}

impl FromStr for Reference {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = || ParseError::new(text, "an image name such as registry.example/team/app:1");
        if text.parse::<ImageId>().is_ok() {
            return Err(invalid());
        }
        let (rest, digest) = match text.split_once('@') {
            Some((rest, digest)) => (rest, Some(digest.parse().map_err(|_| invalid())?)),
            None => (text, None),
        };
        let (name, tag) = match rest.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, digest.is_none().then_some("latest")),
        };
        if !tag.is_none_or(is_tag) {
            return Err(invalid());
        }
        Ok(Self {
            repository: name.parse().map_err(|_| invalid())?,
            tag: tag.map(str::to_owned),
            digest,
            is_short: split_host(name).0.is_none(),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.repository.fmt(f)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

/// A host and a path in full, such as `docker.io/library/busybox`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display)]
pub struct Repository(Arc<str>);

impl Repository {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The registry's host, with its port if it has one.
    pub fn host(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }

    /// The registry whose settings apply.
    pub fn registry(&self) -> Host {
        Host::of_valid(self.host())
    }

    pub fn path(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }
}

impl FromStr for Repository {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (host, path) = split_host(text);
        let host = canonical_host(host.unwrap_or(DOCKER_HUB));
        let library = if host == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        // The full name is what gets stored, and it must parse again.
        let is_too_long = library.len() + path.len() > MAX_PATH_LENGTH;
        if !is_host(host) || is_too_long || !path.split('/').all(is_path_component) {
            return Err(ParseError::new(
                text,
                "a repository such as registry.example/team/app (lower case, no tag)",
            ));
        }
        Ok(Self(format!("{host}/{library}{path}").into()))
    }
}

serde_as_string!(Repository);

/// The first component is a host only if it could not be a Docker Hub account.
pub(super) fn split_host(name: &str) -> (Option<&str>, &str) {
    match name.split_once('/') {
        Some((first, path))
            if first == "localhost"
                || first.contains(['.', ':'])
                || first.bytes().any(|b| b.is_ascii_uppercase()) =>
        {
            (Some(first), path)
        }
        _ => (None, name),
    }
}

pub fn is_tag(tag: &str) -> bool {
    (1..=MAX_TAG_LENGTH).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_too_long_if_its_full_form_is() {
        let longest: Repository = "a".repeat(247).parse().unwrap();
        assert_eq!(longest.as_str().parse::<Repository>().unwrap(), longest);
        assert!("a".repeat(248).parse::<Repository>().is_err());
    }

    #[test]
    fn names_resolve_to_the_repository_that_containerd_uses() {
        for (name, repository, tag, is_short) in [
            ("busybox", "docker.io/library/busybox", "latest", true),
            ("team/app:1.2", "docker.io/team/app", "1.2", true),
            ("index.docker.io/busybox:1", "docker.io/library/busybox", "1", false),
            ("localhost/app", "localhost/app", "latest", false),
            ("localhost:5000", "docker.io/library/localhost", "5000", true),
            ("r.example:5000/a__b/c--d.e", "r.example:5000/a__b/c--d.e", "latest", false),
            ("[::1]:5000/app:v_1", "[::1]:5000/app", "v_1", false),
            ("my_registry.example/app", "my_registry.example/app", "latest", false),
            ("Registry/app", "Registry/app", "latest", false),
        ] {
            let reference: Reference = name.parse().unwrap();
            assert_eq!(reference.repository.as_str(), repository);
            assert_eq!(reference.tag.as_deref(), Some(tag));
            assert_eq!(reference.is_short, is_short, "{name}");
        }
    }

    #[test]
    fn a_digest_stands_alone_or_beside_a_tag() {
        let digest = format!("sha256:{}", "0".repeat(64));
        let alone: Reference = format!("r.example:1/app@{digest}").parse().unwrap();
        assert_eq!((alone.tag, alone.digest.unwrap().to_string()), (None, digest.clone()));
        let both: Reference = format!("r.example/app:1@{digest}").parse().unwrap();
        assert_eq!(both.tag.as_deref(), Some("1"));
        assert_eq!(both.repository.host(), "r.example");
    }

    #[test]
    fn ids_and_malformed_names_are_not_references() {
        let id = "a".repeat(64);
        for name in [
            "",
            "App",
            "a//b",
            "a/../b",
            "r.example/",
            "app:",
            "app:-1",
            "app@sha256:12",
            "a b",
            "r.example:x/app",
            "user@r.example/app",
            "app\n",
            &id,
            &format!("sha256:{id}"),
        ] {
            assert!(name.parse::<Reference>().is_err(), "{name:?}");
        }
    }
}
