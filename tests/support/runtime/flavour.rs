//! Where containerd and CRI-O spell things differently.

use http::StatusCode;
use tonic::Status;

use super::super::cri::VersionResponse;
use super::super::registry::Refusal;
use super::images::Name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Containerd,
    /// PullImage returns `repository@digest`.
    Crio,
    /// CRI-O from 1.35.2: PullImage returns the ID.
    NewCrio,
}

impl Flavour {
    pub const ALL: [Self; 3] = [Self::Containerd, Self::Crio, Self::NewCrio];

    /// An ID in bare hex, as this runtime gives it.
    pub fn spell(self, id: &str) -> String {
        if self.is_crio() { id.to_owned() } else { format!("sha256:{id}") }
    }

    pub fn is_crio(self) -> bool {
        self != Self::Containerd
    }

    pub fn version(self) -> VersionResponse {
        let (name, version) = match self {
            Self::Containerd => ("containerd", "1.6.20"),
            Self::Crio => ("cri-o", "1.34.3"),
            Self::NewCrio => ("cri-o", "1.35.2"),
        };
        VersionResponse {
            version: "0.1.0".into(),
            runtime_name: name.into(),
            runtime_version: version.into(),
            runtime_api_version: "v1".into(),
        }
    }

    pub fn pull_error(self, name: &Name, refusal: Refusal) -> Status {
        let Name { host, path, version } = name;
        let url = format!("https://{host}/v2/{path}/manifests/{version}");
        let dial = match refusal {
            Refusal::NoSuchHost => format!("dial tcp: lookup {host}: no such host"),
            _ => "dial tcp 192.0.2.1:443: connect: connection refused".to_owned(),
        };
        if self.is_crio() {
            let reading = format!("reading manifest {version} in {host}/{path}");
            let cause = match refusal {
                Refusal::Http(StatusCode::UNAUTHORIZED) => {
                    format!("{reading}: authentication required")
                }
                Refusal::Http(StatusCode::FORBIDDEN) => {
                    format!("{reading}: requested access to the resource is denied")
                }
                Refusal::Http(StatusCode::NOT_FOUND) => format!("{reading}: manifest unknown"),
                Refusal::Http(code) => {
                    format!("{reading}: received unexpected HTTP status: {code}")
                }
                _ => {
                    format!("pinging container registry {host}: Get \"https://{host}/v2/\": {dial}")
                }
            };
            return Status::unknown(format!("initializing source docker://{name}: {cause}"));
        }
        let failed = format!(
            "failed to pull and unpack image \"{name}\": failed to resolve reference \"{name}\""
        );
        match refusal {
            Refusal::Http(StatusCode::NOT_FOUND) => {
                Status::not_found(format!("{failed}: {name}: not found"))
            }
            Refusal::Http(code) => Status::unknown(format!(
                "{failed}: unexpected status from HEAD request to {url}: {code}"
            )),
            _ => Status::unknown(format!("{failed}: failed to do request: Head \"{url}\": {dial}")),
        }
    }
}
