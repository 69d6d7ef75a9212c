use std::fmt;
use std::str::FromStr;

use super::reference::{canonical_host, split_host};
use super::{ParseError, Repository};
use crate::text::serde_as_string;

/// One repository, or all below a prefix that ends in `/*`, as in Kubernetes' own allowlist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RepositoryPattern {
    Exact(Repository),
    /// Ends in `/`.
    Below(String),
}

impl RepositoryPattern {
    pub fn matches(&self, repository: &Repository) -> bool {
        match self {
            Self::Exact(exact) => exact == repository,
            Self::Below(prefix) => repository.as_str().starts_with(prefix),
        }
    }
}

impl FromStr for RepositoryPattern {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = |_| {
            ParseError::new(text, "a repository with no tag or digest, or a prefix that ends in /*")
        };
        let Some(prefix) = text.strip_suffix('*').filter(|prefix| prefix.ends_with('/')) else {
            return text.parse().map(Self::Exact).map_err(invalid);
        };
        format!("{prefix}app").parse::<Repository>().map_err(invalid)?;
        let (host, path) = split_host(prefix);
        Ok(Self::Below(format!("{}/{path}", canonical_host(host.unwrap_or("docker.io")))))
    }
}

impl fmt::Display for RepositoryPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(repository) => repository.fmt(f),
            Self::Below(prefix) => write!(f, "{prefix}*"),
        }
    }
}

serde_as_string!(RepositoryPattern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_components() {
        for (pattern, repository, expected) in [
            ("r.example/*", "r.example/a/b", true),
            ("r.example/*", "r.example.evil/a", false),
            ("r.example/team/*", "r.example/team/app", true),
            ("r.example/team/*", "r.example/team-b/app", false),
            ("r.example/app", "r.example/app/sub", false),
            ("busybox", "docker.io/library/busybox", true),
            ("team/*", "docker.io/team/app", true),
            ("docker.io/*", "busybox", true),
        ] {
            let parsed: RepositoryPattern = pattern.parse().unwrap();
            assert_eq!(parsed.matches(&repository.parse().unwrap()), expected, "{pattern}");
        }
    }

    #[test]
    fn tags_and_inner_wildcards_are_refused() {
        for pattern in
            ["*", "/*", "r.example/app:1", "r.example/a*", "*.example/app", "r.example/*/a"]
        {
            assert!(pattern.parse::<RepositoryPattern>().is_err(), "{pattern}");
        }
    }
}
