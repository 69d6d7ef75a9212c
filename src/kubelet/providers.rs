//! The kubelet's credential provider plugins: which images they serve, and on whose behalf.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{ConfigError, yaml};
use crate::credentials::keyring::url_matches;
use crate::image::Repository;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderMatch {
    None,
    /// Every matching provider answers for the node.
    Node,
    /// A matching provider is given the pod's token, so its credentials may be that pod's alone.
    ServiceAccountToken,
    /// The configuration is unreadable.
    Unknown,
}

/// `None` when the configuration is unreadable. Like the kubelet, we read it once.
#[derive(Debug)]
pub struct Providers(Option<Vec<Provider>>);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provider {
    match_images: Vec<String>,
    token_attributes: Option<IgnoredAny>,
}

impl Providers {
    /// `path` is a file, or a folder of them.
    pub fn read(path: Option<PathBuf>) -> Self {
        let providers = path.map_or(Ok(Vec::new()), |path| read_all(&path)).inspect_err(|error| {
            tracing::warn!("credential providers will open no image for the whole node: {error}");
        });
        Self(providers.ok())
    }

    pub fn find(&self, repository: &Repository) -> ProviderMatch {
        let Some(providers) = &self.0 else { return ProviderMatch::Unknown };
        let takes_token = providers
            .iter()
            .filter(|provider| provider.match_images.iter().any(|url| url_matches(url, repository)))
            .map(|provider| provider.token_attributes.is_some())
            .max();
        match takes_token {
            None => ProviderMatch::None,
            Some(false) => ProviderMatch::Node,
            Some(true) => ProviderMatch::ServiceAccountToken,
        }
    }
}

fn read_all(path: &Path) -> Result<Vec<Provider>, ConfigError> {
    if !path.is_dir() {
        return read_file(path);
    }
    let mut providers = Vec::new();
    for file in yaml::list(path)? {
        if yaml::is_file_ending_in(&file, &[".json", ".yaml", ".yml"]) {
            providers.extend(read_file(&file)?);
        }
    }
    Ok(providers)
}

fn read_file(path: &Path) -> Result<Vec<Provider>, ConfigError> {
    let providers = yaml::read(path)?.remove("providers").unwrap_or_default();
    serde_json::from_value(providers).map_err(|_| ConfigError::Invalid {
        path: path.into(),
        expected: "a CredentialProviderConfig",
    })
}
