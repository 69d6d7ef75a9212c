//! A kubelet's effective settings, from its command line and the files under a root folder.
//! Flags beat drop-ins, which beat the configuration file.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::Value;

use super::flags::Flags;
use super::own_check::OwnCheck;
use super::{ConfigError, yaml};
use crate::file_tree::Tree;
use crate::policy::PreloadPolicy;

pub struct Settings {
    flags: Flags,
    tree: Tree,
    /// The configuration file, then each drop-in.
    layers: Vec<yaml::Mapping>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PullLimits {
    /// 0 for no limit.
    pub qps: f64,
    pub burst: u32,
    pub serial: bool,
    pub max_parallel: Option<u32>,
}

impl Default for PullLimits {
    fn default() -> Self {
        Self { qps: 5.0, burst: 10, serial: true, max_parallel: None }
    }
}

impl Settings {
    pub fn read(flags: Flags, tree: Tree) -> Result<Self, ConfigError> {
        let mut settings = Self::of_flags(flags, tree);
        let mut files = Vec::from_iter(settings.path("config"));
        if let Some(folder) = settings.path("config-dir") {
            find_drop_ins(&folder, &mut files)?;
        }
        settings.layers = files.iter().map(|file| yaml::read(file)).collect::<Result<_, _>>()?;
        Ok(settings)
    }

    /// As if the files were empty.
    pub fn of_flags(flags: Flags, tree: Tree) -> Self {
        Self { flags, tree, layers: Vec::new() }
    }

    /// The file or folder that a flag names.
    pub fn path(&self, flag: &str) -> Option<PathBuf> {
        self.flags.get(flag).map(|path| self.tree.locate(path))
    }

    pub fn root_dir(&self) -> PathBuf {
        self.path("root-dir").unwrap_or_else(|| self.tree.locate("/var/lib/kubelet"))
    }

    pub fn node_name(&self) -> Option<String> {
        self.flags.get("hostname-override").map(|name| name.trim().to_lowercase())
    }

    pub fn pull_limits(&self) -> PullLimits {
        let default = PullLimits::default();
        let number = |text: String| text.parse::<u32>().ok();
        let max_parallel = self.key("maxParallelImagePulls").and_then(number);
        let qps = self.value("registry-qps", "registryPullQPS").and_then(number);
        let burst = self.value("registry-burst", "registryBurst").and_then(number);
        let serial = self.value("serialize-image-pulls", "serializeImagePulls");
        PullLimits {
            qps: qps.map_or(default.qps, f64::from),
            burst: burst.filter(|&burst| burst > 0).unwrap_or(default.burst),
            serial: match serial {
                Some(text) => is_true(&text),
                None => max_parallel.is_none_or(|pulls| pulls < 2),
            },
            max_parallel,
        }
    }

    pub fn own_check(&self) -> OwnCheck {
        let policy = self.key("imagePullCredentialsVerificationPolicy");
        OwnCheck {
            policy: policy
                .and_then(|it| PreloadPolicy::from_str(&it, false).ok())
                .unwrap_or_default(),
            gate: self.feature_gate("KubeletEnsureSecretPulledImages"),
            all_alpha: self.feature_gate("AllAlpha"),
            all_beta: self.feature_gate("AllBeta"),
        }
    }

    fn feature_gate(&self, name: &str) -> Option<bool> {
        let gates = self.flags.all("feature-gates").flat_map(|gates| gates.split(','));
        let flagged = gates.filter_map(|gate| gate.split_once('='));
        let flagged = flagged.filter(|(gate, _)| gate.trim() == name).last();
        let in_layer = |layer: &yaml::Mapping| layer.get("featureGates")?.get(name)?.as_bool();
        let in_files = || self.layers.iter().rev().find_map(in_layer);
        flagged.map(|(_, value)| is_true(value.trim())).or_else(in_files)
    }

    /// A setting that has both a flag and a top-level key.
    pub fn value(&self, flag: &str, key: &str) -> Option<String> {
        self.flags.get(flag).map(str::to_owned).or_else(|| self.key(key))
    }

    fn key(&self, key: &str) -> Option<String> {
        match self.layers.iter().rev().find_map(|layer| layer.get(key))? {
            // A drop-in is a merge patch, where null restores the default.
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }
}

fn is_true(text: &str) -> bool {
    matches!(text.to_lowercase().as_str(), "true" | "t" | "1")
}

/// Depth first in order of name, and not through links to folders.
fn find_drop_ins(folder: &Path, found: &mut Vec<PathBuf>) -> Result<(), ConfigError> {
    for path in yaml::list(folder)? {
        if path.is_dir() && !path.is_symlink() {
            find_drop_ins(&path, found)?;
        } else if yaml::is_file_ending_in(&path, &[".conf"]) {
            found.push(path);
        }
    }
    Ok(())
}
