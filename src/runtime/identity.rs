//! Which runtime this is, and the habits that depend on its version or its settings.

use serde_json::Value;

use crate::policy::PreloadPolicy;

#[derive(Debug)]
pub struct Identity {
    pub name: String,
    pub version: String,
    /// It takes some images for checkpoints, and builds their containers on another image.
    pub(super) restores_checkpoints: bool,
}

impl Identity {
    /// Takes the runtime to restore checkpoints wherever its version can.
    pub fn new(name: String, version: String) -> Self {
        let mut identity = Self { name, version, restores_checkpoints: false };
        identity.restores_checkpoints = identity.is_crio_from([1, 25, 0])
            || (identity.is_containerd() && ([2, 1, 0]..[2, 4, 0]).contains(&identity.numbers()));
        identity
    }

    /// `config` is from the verbose status. CRI-O turns its setting off when it finds no criu, and
    /// containerd has had one since 2.2.7 and 2.3.4.
    pub(super) fn follow_settings(&mut self, config: &str) {
        let config: Value = serde_json::from_str(config).unwrap_or_default();
        self.restores_checkpoints &= config["crio"]["EnableCriuSupport"] != false
            && config["enableExperimentalRestoreViaCreate"] != false;
    }

    /// Before 1.35.2, CRI-O answers a pull with a name, where the kubelet's records need an ID.
    /// The kubelet then takes every image for preloaded.
    pub fn defeats_kubelets_check(&self, policy: PreloadPolicy) -> bool {
        policy == PreloadPolicy::NeverVerifyPreloadedImages
            && self.is_crio()
            && !self.is_crio_from([1, 35, 2])
    }

    pub fn is_containerd(&self) -> bool {
        self.name == "containerd"
    }

    /// containerd 2 pins the image of its sandboxes, and leaves its name out of its status.
    pub fn names_no_sandbox_image(&self) -> bool {
        self.numbers() >= [2, 0, 0]
    }

    pub(super) fn is_crio(&self) -> bool {
        self.name == "cri-o"
    }

    /// Before 1.35.2, CRI-O calls every artifact pinned.
    pub(super) fn tells_pinned_artifacts(&self) -> bool {
        self.is_crio_from([1, 35, 2])
    }

    /// From 1.35.1, CRI-O no longer finds an artifact by its ID once it has two names.
    pub(super) fn allows_one_name_per_artifact(&self) -> bool {
        self.is_crio_from([1, 35, 1])
    }

    /// Before 1.29, CRI-O keeps its blob info cache in a format that we do not read.
    pub fn logs_downloads(&self) -> bool {
        self.is_crio_from([1, 29, 0])
    }

    fn is_crio_from(&self, version: [u32; 3]) -> bool {
        self.is_crio() && self.numbers() >= version
    }

    /// Of a version such as `v2.1.4-k3s1`.
    fn numbers(&self) -> [u32; 3] {
        let mut numbers = self.version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
        std::array::from_fn(|_| numbers.next().and_then(|it| it.parse().ok()).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_restores_checkpoints_unless_its_version_or_its_settings_rule_that_out() {
        for (name, version, config, expected) in [
            ("containerd", "1.6.20~ds1", "{}", false),
            ("containerd", "v2.0.11", "{}", false),
            ("containerd", "v2.1.4-k3s1", "{}", true),
            ("containerd", "v2.3.4", r#"{"enableExperimentalRestoreViaCreate":true}"#, true),
            ("containerd", "v2.3.4", r#"{"enableExperimentalRestoreViaCreate":false}"#, false),
            ("containerd", "v2.4.0", "{}", false),
            ("cri-o", "1.34.3", "", true),
            ("cri-o", "1.34.3", r#"{"crio":{"EnableCriuSupport":false}}"#, false),
        ] {
            let mut identity = Identity::new(name.into(), version.into());
            identity.follow_settings(config);
            assert_eq!(identity.restores_checkpoints, expected, "{name} {version} {config}");
        }
    }
}
