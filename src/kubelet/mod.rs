//! What the kubelet that connects can tell us about itself.

mod docker_config;
mod endpoints;
mod flags;
mod k3s;
mod own_check;
mod program;
mod providers;
mod settings;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use crate::config::Version;
use docker_config::DockerConfig;
pub use endpoints::Endpoints;
use flags::Flags;
pub use own_check::OWN_CHECK_BY_DEFAULT;
use own_check::OwnCheck;
use program::Program;
pub use providers::ProviderMatch;
use providers::Providers;
pub use settings::PullLimits;
use settings::Settings;
pub use yaml::ConfigError;

use crate::credentials::keyring::Keyring;
use crate::file_tree::Tree;
use crate::image::Repository;
use crate::policy::PreloadPolicy;
use crate::process::Process;

/// For each of reading its files and asking its version. A booting node can be very slow.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Kubelet {
    pub pid: i32,
    pub version: Option<Version>,
    /// Only where it overrides [`hostname`].
    pub node_name: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub pull_limits: PullLimits,
    own_check: OwnCheck,
    providers: Providers,
    docker_config: DockerConfig,
}

impl Kubelet {
    /// `None` unless the process is a kubelet, or k3s with one inside, run by root or our own user.
    pub async fn identify(pid: i32, uid: u32) -> Option<Self> {
        // We go on to run its binary and believe its files.
        if uid != 0 && uid != rustix::process::geteuid().as_raw() {
            return None;
        }
        let inspection = tokio::task::spawn_blocking(move || {
            let process = Process::inspect(pid);
            let program = Program::recognise(&process.command, process.binary.as_deref())?;
            Some((Self::of_process(pid, program, &process, Path::new("/")), program))
        });
        let (kubelet, program) = tokio::time::timeout(PATIENCE, inspection).await.ok()?.ok()??;
        let version = tokio::time::timeout(PATIENCE, program.version(pid)).await.ok().flatten();
        Some(Self { version, ..kubelet })
    }

    /// The node's docker config as it is now.
    pub fn node_keyring(&self) -> Arc<Keyring> {
        self.docker_config.keyring()
    }

    pub fn provider_match(&self, repository: &Repository) -> ProviderMatch {
        self.providers.find(repository)
    }

    /// The policy by which it verifies credentials for cached images itself, if it does.
    pub fn own_check(&self) -> Option<PreloadPolicy> {
        self.own_check.policy_at(self.version)
    }

    fn of_process(pid: i32, program: Program, process: &Process, root: &Path) -> Self {
        let tree = Tree { root: root.to_owned(), cwd: process.cwd.clone() };
        let flags = match program {
            Program::Kubelet => Flags::parse(&process.command),
            Program::K3s => k3s::kubelet_flags(process, &tree),
        };
        let settings = Settings::read(flags.clone(), tree.clone()).unwrap_or_else(|error| {
            tracing::warn!("assuming that the kubelet has the default pull limits: {error}");
            Settings::of_flags(flags, tree.clone())
        });
        let home = tree.locate(process.environment.get("HOME").unwrap_or_default());
        Self {
            pid,
            version: None,
            node_name: settings.node_name(),
            kubeconfig: settings.path("kubeconfig"),
            pull_limits: settings.pull_limits(),
            own_check: settings.own_check(),
            providers: Providers::read(settings.path("image-credential-provider-config")),
            docker_config: DockerConfig::new(&settings.root_dir(), &home, &tree),
        }
    }
}

/// The name that a kubelet gives its node unless told otherwise.
pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().trim().to_lowercase()
}
