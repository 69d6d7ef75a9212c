//! How the runtime is configured to reach registries.

mod containerd;
mod crio;
mod endpoint;
mod files;
mod hosts_folder;
mod password;
mod remote;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use futures_util::future::OptionFuture;
use rustls::pki_types::CertificateDer;

use crate::blocking::off_thread;
use crate::image::Repository;
use crate::process::{self, Environment, Process};
use containerd::Containerd;
use crio::Crio;
pub use endpoint::{Endpoint, Manners, Role};
pub use password::AuthFile;
pub use remote::{Remote, Scheme, Tls};

/// Where the runtime keeps its registry settings. Per-host files are read on each use, as
/// containerd reads them, so all methods but `read` block.
#[derive(Default)]
pub struct RuntimeRegistryConfig {
    runtime: Runtime,
    pub(super) environment: Environment,
    system_certificates: OnceLock<Arc<[CertificateDer<'static>]>>,
}

enum Runtime {
    Containerd(Containerd),
    Crio(Crio),
}

impl Default for Runtime {
    fn default() -> Self {
        Self::Containerd(Containerd::default())
    }
}

impl RuntimeRegistryConfig {
    /// `runtime_name` is from CRI's `Version` and `info` from its verbose `Status`. The process
    /// behind `socket` supplies the command line and the proxy variables.
    pub async fn read(
        runtime_name: &str,
        info: &BTreeMap<String, String>,
        socket: Option<&Path>,
    ) -> Self {
        let pid = OptionFuture::from(socket.map(process::listening_on)).await.flatten();
        let (name, status) = (runtime_name.to_owned(), info.get("config").cloned());
        off_thread(move || {
            let process = pid.map(Process::inspect).unwrap_or_default();
            let runtime = match name.as_str() {
                "containerd" => Runtime::Containerd(Containerd::read(status.as_deref(), &process)),
                "cri-o" => Runtime::Crio(Crio::read(&process)),
                _ => Runtime::default(),
            };
            Self { runtime, environment: process.environment.with_own_proxy(), ..Self::default() }
        })
        .await
    }

    /// Each mirror, with the host that it is set for. A catch-all's is `*`, or a pattern such as
    /// `*.example`.
    pub(super) fn mirrors(&self) -> Vec<(String, Remote)> {
        match &self.runtime {
            Runtime::Containerd(containerd) => containerd.mirrors(),
            Runtime::Crio(crio) => crio.mirrors(),
        }
    }

    pub fn mirrored_hosts(&self) -> BTreeSet<String> {
        self.mirrors().into_iter().map(|(host, _)| host).collect()
    }

    /// The hosts for which the runtime has credentials of its own. `*` stands for all.
    pub fn hosts_with_credentials(&self) -> BTreeSet<String> {
        match &self.runtime {
            Runtime::Containerd(containerd) => containerd.hosts_with_credentials(),
            Runtime::Crio(crio) => crio.hosts_with_credentials(),
        }
    }

    /// containerd records the name that was pulled, and CRI-O the place that answered.
    pub(super) fn other_names(&self, repository: &Repository) -> Vec<Repository> {
        let Runtime::Crio(crio) = &self.runtime else { return Vec::new() };
        let name = |it: Remote| format!("{}/{}", it.authority, it.repository_path).parse().ok();
        let endpoints = crio.endpoints(repository.host(), repository.path());
        endpoints.into_iter().filter_map(|it| name(it.remote)).collect()
    }

    /// In the order in which the runtime tries them. The registry itself may be barred.
    pub(super) fn endpoints(&self, repository: &Repository) -> Vec<Endpoint> {
        let (host, path) = (repository.host(), repository.path());
        let mut endpoints = match &self.runtime {
            Runtime::Containerd(containerd) => containerd.endpoints(host, path),
            Runtime::Crio(crio) => crio.endpoints(host, path),
        };
        for Endpoint { remote, role, .. } in &mut endpoints {
            // Runtimes differ in which scheme they try on loopback, where TLS protects nothing.
            let is_unsure = match role {
                Role::Registry => remote.authority == host,
                _ => remote.scheme == Scheme::Https,
            };
            if is_unsure && remote.is_loopback() && remote.tls.ca_files.is_empty() {
                remote.allow_insecure();
            }
        }
        endpoints
    }

    pub(super) fn manners(&self) -> Manners {
        match self.runtime {
            Runtime::Containerd(_) => Manners::OF_CONTAINERD,
            Runtime::Crio(_) => Manners::OF_CRIO,
        }
    }

    /// Read once, and shared by all connections.
    pub(super) fn system_certificates(&self) -> Arc<[CertificateDer<'static>]> {
        let read = || {
            let mut all = rustls_native_certs::load_native_certs().certs;
            let file = self.environment.get("SSL_CERT_FILE").map(Path::new);
            all.extend(rustls_native_certs::load_certs_from_paths(file, None).certs);
            for folder in
                self.environment.get("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths)
            {
                all.extend(rustls_native_certs::load_certs_from_paths(None, Some(&folder)).certs);
            }
            all.into()
        };
        self.system_certificates.get_or_init(read).clone()
    }
}
