//! containerd's `registry` table. 1.x reports it in its verbose status; for 2.x we read its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use http::HeaderMap;
use serde_json::Value;

use super::endpoint::{Endpoint, Role};
use super::files::{self, entries, string, strings};
use super::hosts_folder::{HostsFolder, has_authorization};
use super::password::{self, OwnLogin};
use super::remote::{Remote, Tls, split_url};
use crate::credentials::Credentials;
use crate::process::Process;

const DEFAULT_CONFIG: &str = "/etc/containerd/config.toml";
const DEFAULT_ROOTS: &str = "/etc/containerd/certs.d:/etc/docker/certs.d";
const PLUGINS: [&str; 2] = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images"];

#[derive(Default)]
pub struct Containerd {
    /// `config_path`. With it, containerd ignores `mirrors` and `tls`.
    roots: Vec<PathBuf>,
    /// From 2.1, containerd can take a list of folders for one name, and so find none of them.
    may_ignore_roots: bool,
    mirrors: Value,
    headers: HeaderMap,
    tls: BTreeMap<String, Value>,
    hosts_with_credentials: BTreeSet<String>,
    /// By the host that is asked, which for Docker Hub is not the one in an image's name.
    logins: BTreeMap<String, Credentials>,
}

impl Containerd {
    pub fn read(status: Option<&str>, process: &Process) -> Self {
        let status: Value = status.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let registry = match &status["registry"] {
            Value::Null => registry_in_files(&config_file(&status, process)),
            reported => reported.clone(),
        };
        let roots = string(&registry["configPath"]).or(string(&registry["config_path"]));
        let roots = roots.into_iter().flat_map(std::env::split_paths);
        let roots = Vec::from_iter(roots.map(|root| process.resolve(root)));
        let configs = || entries(&registry["configs"]);
        let auths = configs().map(|(host, config)| (host, &config["auth"]));
        let auths = auths.chain(entries(&registry["auths"])).filter(|(_, auth)| auth.is_object());
        let auths = Vec::from_iter(auths.map(|(host, auth)| (split_url(host).0, auth)));
        let logins =
            auths.iter().filter_map(|(host, it)| Some(((*host).to_owned(), password::login(it)?)));
        let everywhere = has_authorization(&registry["headers"]).then_some("*");
        let hosts = auths.iter().map(|(host, _)| *host).chain(everywhere);
        Self {
            may_ignore_roots: roots.len() > 1 && status["registry"].is_null(),
            roots,
            mirrors: registry["mirrors"].clone(),
            headers: password::headers(&registry["headers"]),
            tls: configs().map(|(host, config)| (host.clone(), config["tls"].clone())).collect(),
            hosts_with_credentials: hosts.map(str::to_owned).collect(),
            logins: logins.collect(),
        }
    }

    pub fn endpoints(&self, host: &str, path: &str) -> Vec<Endpoint> {
        let plain = || Endpoint::new(Remote::new(host, path), Role::Registry);
        let mut endpoints = match HostsFolder::find(&self.roots, host) {
            Some(folder) => folder.endpoints(host, path),
            None if self.roots.is_empty() => self.legacy_endpoints(host, path),
            None => vec![plain()],
        };
        if self.may_ignore_roots && !endpoints.iter().any(|it| it.remote.is_at(host)) {
            endpoints.push(plain());
        }
        for Endpoint { remote, login, headers, .. } in &mut endpoints {
            *login = self.logins.get(&remote.authority).cloned().map(OwnLogin::Written);
            for (name, value) in &self.headers {
                headers.append(name, value.clone());
            }
        }
        endpoints
    }

    /// Each mirror, with the host that it is set for.
    pub fn mirrors(&self) -> Vec<(String, Remote)> {
        let legacy = entries(&self.mirrors).filter(|_| self.roots.is_empty());
        let folders =
            HostsFolder::all(&self.roots).map(|it| (it.endpoints(&it.host(), ""), it.host()));
        let all =
            folders.chain(legacy.map(|(host, _)| (self.legacy_endpoints(host, ""), host.clone())));
        Vec::from_iter(all.flat_map(|(endpoints, host)| {
            let mirrors = endpoints.into_iter().filter(|it| it.role != Role::Registry);
            mirrors.map(move |it| (host.clone(), it.remote))
        }))
    }

    pub fn hosts_with_credentials(&self) -> BTreeSet<String> {
        let folders = HostsFolder::all(&self.roots).filter(HostsFolder::has_credentials);
        folders.map(|folder| folder.host()).chain(self.hosts_with_credentials.clone()).collect()
    }

    fn legacy_endpoints(&self, host: &str, path: &str) -> Vec<Endpoint> {
        let (table, role) = match &self.mirrors[host] {
            Value::Null => (&self.mirrors["*"], Role::CatchAll),
            table => (table, Role::Mirror),
        };
        let named = Remote::new(host, path);
        let mut endpoints = Vec::from_iter(strings(&table["endpoint"]).map(|url| {
            let mut remote = Remote::standing_in(host, path, url, !split_url(url).1.is_empty());
            remote.rewrite(&table["rewrite"]);
            Endpoint::new(remote, if named.is_at(url) { Role::Registry } else { role })
        }));
        if endpoints.iter().all(|it| it.role != Role::Registry) {
            endpoints.push(Endpoint::new(named, Role::Registry));
        }
        endpoints.iter_mut().for_each(|it| self.apply_legacy_tls(&mut it.remote));
        endpoints
    }

    fn apply_legacy_tls(&self, remote: &mut Remote) {
        let Some(tls) = self.tls.get(&remote.authority) else { return };
        let file = |reported, written| string(&tls[reported]).or(string(&tls[written]));
        let client = file("certFile", "cert_file").zip(file("keyFile", "key_file"));
        remote.tls = Tls {
            ca_files: file("caFile", "ca_file").into_iter().map(PathBuf::from).collect(),
            client: client.map(|(certificate, key)| (certificate.into(), key.into())),
            skip_verify: tls["insecure_skip_verify"] == true,
        };
    }
}

fn config_file(status: &Value, process: &Process) -> PathBuf {
    // k3s overwrites the command line, but keeps the file at a fixed place beside the data.
    let root = string(&status["containerdRootDir"]).map(Path::new);
    let of_k3s = root.filter(|root| root.ends_with("agent/containerd"));
    let of_k3s = of_k3s.map(|root| root.with_file_name("etc/containerd/config.toml"));
    let given = process.flag(&["config", "c"]).map(|path| process.resolve(path));
    given.or(of_k3s).unwrap_or_else(|| DEFAULT_CONFIG.into())
}

fn registry_in_files(main: &Path) -> Value {
    let mut registry = serde_json::json!({});
    let mut paths = vec![main.to_owned()];
    let mut next = 0;
    while let Some(path) = paths.get(next).cloned() {
        next += 1;
        let file = files::toml(&path);
        for plugin in PLUGINS {
            files::merge(&mut registry, file["plugins"][plugin]["registry"].clone());
        }
        let by_default = (path == Path::new(DEFAULT_CONFIG) && file["imports"].is_null())
            .then_some("conf.d/*.toml");
        for pattern in strings(&file["imports"]).chain(by_default) {
            let pattern = path.parent().unwrap_or(&path).join(pattern);
            let imports = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
            for import in imports.filter_map(|import| import.canonicalize().ok()) {
                if !paths.contains(&import) {
                    paths.push(import);
                }
            }
        }
    }
    if string(&registry["config_path"]).is_none() && entries(&registry["mirrors"]).count() == 0 {
        files::merge(&mut registry, serde_json::json!({ "config_path": DEFAULT_ROOTS }));
    }
    registry
}
