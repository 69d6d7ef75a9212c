use std::fmt;
use std::str::FromStr;

use super::ParseError;
use super::reference::{canonical_host, is_host};
use crate::text::serde_as_string;

/// A registry, in one spelling, so that `Registry.example:443` cannot dodge the settings for
/// `registry.example`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Host(String);

impl Host {
    pub(super) fn of_valid(host: &str) -> Self {
        let host = host.to_ascii_lowercase();
        let (name, port) = host.rsplit_once(':').unwrap_or_default();
        Self(match port.parse::<u32>() {
            Ok(443) => canonical_host(name).to_owned(),
            Ok(port) => format!("{name}:{port}"),
            Err(_) => canonical_host(&host).to_owned(),
        })
    }
}

impl FromStr for Host {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if !is_host(text) {
            let expected = "a registry host such as registry.example:5000, with no scheme or path";
            return Err(ParseError::new(text, expected));
        }
        Ok(Self::of_valid(text))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_string!(Host);
