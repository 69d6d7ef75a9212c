//! Configuration files and folders, read as leniently as the kubelet reads them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

/// A file of the kubelet's that we cannot use. It never quotes the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {path:?}: {source}")]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{path:?} is not {expected}")]
    Invalid { path: PathBuf, expected: &'static str },
}

pub type Mapping = Map<String, Value>;

/// The first document of a YAML or JSON file.
pub fn read(path: &Path) -> Result<Mapping, ConfigError> {
    let bytes = fs::read(path).map_err(|source| ConfigError::Read { path: path.into(), source })?;
    let text = String::from_utf8_lossy(&bytes);
    parse(text.trim_start_matches('\u{feff}'))
        .ok_or(ConfigError::Invalid { path: path.into(), expected: "a YAML or JSON mapping" })
}

fn parse(text: &str) -> Option<Mapping> {
    // JSON may be indented with tabs, which YAML forbids.
    if let Ok(mapping) = serde_json::from_str(text) {
        return Some(mapping);
    }
    let options =
        serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    let documents: Vec<Mapping> = serde_saphyr::from_multiple_with_options(text, options).ok()?;
    Some(documents.into_iter().next().unwrap_or_default())
}

/// What a folder holds, in order of name.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|source| ConfigError::Read { path: folder.into(), source })?;
    paths.sort();
    Ok(paths)
}

pub fn is_file_ending_in(path: &Path, endings: &[&str]) -> bool {
    !path.is_dir() && endings.iter().any(|ending| path.to_string_lossy().ends_with(ending))
}
