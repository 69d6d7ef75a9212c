//! Which repositories a key of a docker config covers. The `url` crate is of no use here: it folds
//! case and drops default ports, and the kubelet does neither.

use percent_encoding::percent_decode_str;

use crate::image::Repository;

const MAX_LENGTH: usize = 1024;

/// `host[:port][/path]`, where each label of the host may be a glob.
#[derive(Clone, Debug)]
pub struct Location(String);

impl Location {
    /// `None` for a key that the kubelet skips.
    pub fn of_config_key(key: &str) -> Option<Self> {
        let bare = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://"));
        let location = Self::parse(bare.unwrap_or(key))?;
        let (host, mut path) = split_path(&location.0);
        if path.starts_with("/v1/") || path.starts_with("/v2/") {
            path = &path["/v1".len()..];
        }
        Some(Self([host, if path == "/" { "" } else { path }].concat()))
    }

    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_LENGTH || text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let (authority, path) = split_path(text.split(['?', '#']).next()?);
        let host = authority.rsplit('@').next()?;
        Some(Self([host, &percent_decode_str(path).decode_utf8().ok()?].concat()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, repository: &Repository) -> bool {
        let (globs, glob_port, prefix) = split(&self.0);
        let (labels, port, path) = split(repository.as_str());
        glob_port == port
            && path.starts_with(prefix)
            && globs.split('.').count() == labels.split('.').count()
            && globs.split('.').zip(labels.split('.')).all(|(glob, label)| covers(glob, label))
    }
}

fn split_path(text: &str) -> (&str, &str) {
    text.split_at(text.find('/').unwrap_or(text.len()))
}

/// The host's name, its port and the path.
fn split(text: &str) -> (&str, &str, &str) {
    let (host, path) = split_path(text);
    match host.rsplit_once(':') {
        Some((name, port)) if !host.ends_with(']') => {
            let address = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
            (address.unwrap_or(name), port, path)
        }
        _ => (host, "", path),
    }
}

fn covers(glob: &str, label: &str) -> bool {
    if !glob.contains(['*', '[']) {
        return glob == label;
    }
    // To Go, `**` is just `*`, and `!` negates nothing.
    let mut glob = glob.replace("[!", "[_!");
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    glob::Pattern::new(&glob).is_ok_and(|pattern| pattern.matches(label))
}
