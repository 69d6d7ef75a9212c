//! CRI-O's `registries.conf`, its drop-ins, and the auth files that it falls back to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::endpoint::{Endpoint, Role};
use super::files::{self, entries, string, strings};
use super::password::{self, OwnLogin};
use super::remote::{Remote, Tls, split_url};
use crate::process::Process;

const CERTIFICATE_ROOTS: [&str; 2] = ["/etc/containers/certs.d", "/etc/docker/certs.d"];

pub struct Crio {
    registries_file: PathBuf,
    drop_in_folder: PathBuf,
    insecure_hosts: Vec<String>,
    auth_files: Vec<PathBuf>,
}

/// One `[[registry]]` table.
#[derive(Default)]
struct Registry {
    location: Option<String>,
    is_insecure: bool,
    is_blocked: bool,
    mirrors: Vec<Mirror>,
}

struct Mirror {
    location: String,
    is_insecure: bool,
    resolves_tags: bool,
    resolves_digests: bool,
}

impl Crio {
    pub fn read(process: &Process) -> Self {
        let given = |flags: &[&str], variable| {
            process.flag(flags).or_else(|| process.environment.get(variable))
        };
        let path = |flags: &[&str], variable, default| {
            process.resolve(given(flags, variable).unwrap_or(default))
        };
        let mut config =
            files::toml(&path(&["config", "c"], "CONTAINER_CONFIG", "/etc/crio/crio.conf"));
        let drop_ins = path(&["config-dir", "d"], "CONTAINER_CONFIG_DIR", "/etc/crio/crio.conf.d");
        for drop_in in files::within(&drop_ins) {
            files::merge(&mut config, files::toml(&drop_in));
        }
        let image = &config["crio"]["image"];
        let global_auth = given(&["global-auth-file"], "CONTAINER_GLOBAL_AUTH_FILE");
        let global_auth = global_auth.or(string(&image["global_auth_file"]));
        let home = Path::new(process.environment.get("HOME").unwrap_or("/root"));
        Self {
            registries_file: path(
                &["registries-conf"],
                "CONTAINER_REGISTRIES_CONF",
                "/etc/containers/registries.conf",
            ),
            drop_in_folder: path(
                &["registries-conf-dir"],
                "CONTAINER_REGISTRIES_CONF_DIR",
                "/etc/containers/registries.conf.d",
            ),
            insecure_hosts: strings(&image["insecure_registries"]).map(str::to_owned).collect(),
            auth_files: match global_auth {
                Some(file) => vec![process.resolve(file)],
                None => vec![
                    "/run/containers/0/auth.json".into(),
                    home.join(".config/containers/auth.json"),
                    home.join(".docker/config.json"),
                ],
            },
        }
    }

    /// CRI-O sends a pod's credentials only to the host that the pod named.
    pub fn endpoints(&self, host: &str, path: &str) -> Vec<Endpoint> {
        let (registries, name, none) =
            (self.registries(), format!("{host}/{path}"), Registry::default());
        let table_of = |name: &str| {
            let fitting = registries.iter().filter(|(prefix, _)| covers(prefix, name));
            fitting
                .max_by_key(|(prefix, _)| prefix.len())
                .map_or(("", &none), |(prefix, it)| (prefix, it))
        };
        let (prefix, registry) = table_of(&name);
        let role = if split_url(prefix).0 == host { Role::Mirror } else { Role::CatchAll };
        // A wildcard stands for the whole host.
        let prefix = if prefix.starts_with('*') { host } else { prefix };
        let endpoint = |location: Option<&str>, is_insecure, role| {
            let moved = location.map_or(name.clone(), |it| name.replacen(prefix, it, 1));
            let remote = self.remote(&moved, is_insecure);
            let login = self.login_at(split_url(&moved).0, &remote);
            let endpoint = Endpoint { login, ..Endpoint::new(remote, role) };
            (!table_of(&moved).1.is_blocked).then_some(endpoint)
        };
        let mirrors = registry.mirrors.iter().filter_map(|it| {
            Some(Endpoint {
                gets_pods_credentials: split_url(&it.location).0 == host,
                resolves_tags: it.resolves_tags,
                resolves_digests: it.resolves_digests,
                ..endpoint(Some(&it.location), it.is_insecure, role)?
            })
        });
        let own = endpoint(registry.location.as_deref(), registry.is_insecure, Role::Registry);
        mirrors.chain(own).collect()
    }

    /// Each mirror, with the host that it is set for.
    pub fn mirrors(&self) -> Vec<(String, Remote)> {
        Vec::from_iter(self.registries().into_iter().flat_map(|(prefix, registry)| {
            let host = split_url(&prefix).0.to_owned();
            let remote = |it: Mirror| Remote::new(split_url(&it.location).0, "");
            registry.mirrors.into_iter().map(move |it| (host.clone(), remote(it)))
        }))
    }

    /// From the first auth file that has one.
    fn login_at(&self, host: &str, remote: &Remote) -> Option<OwnLogin> {
        self.auth_files.iter().map(|path| files::json(path)).find_map(|file| {
            let helper = string(&file["credHelpers"][host]);
            let helper = helper.map(|name| OwnLogin::Helper(name.to_owned(), host.to_owned()));
            helper.or_else(|| password::login_in(&file, remote).map(OwnLogin::Written))
        })
    }

    fn remote(&self, name: &str, is_insecure: bool) -> Remote {
        let (host, path) = name.split_once('/').unwrap_or_default();
        let mut remote = Remote::new(host, path);
        let mut folders = CERTIFICATE_ROOTS.iter().map(|root| Path::new(root).join(host));
        if let Some(folder) = folders.find(|folder| folder.exists()) {
            remote.tls = Tls::from_folder(&folder);
        }
        if is_insecure || self.insecure_hosts.iter().any(|insecure| insecure == host) {
            remote.allow_insecure();
        }
        remote
    }

    pub fn hosts_with_credentials(&self) -> BTreeSet<String> {
        let files: Vec<Value> = self.auth_files.iter().map(|path| files::json(path)).collect();
        let tables = files.iter().flat_map(|file| [&file["auths"], &file["credHelpers"]]);
        tables.flat_map(entries).map(|(key, _)| split_url(key).0.to_owned()).collect()
    }

    /// By prefix. A later file's table replaces an earlier one's.
    fn registries(&self) -> BTreeMap<String, Registry> {
        let mut registries = BTreeMap::new();
        for file in self.files() {
            // The format's first version.
            for host in strings(&file["registries"]["insecure"]["registries"]) {
                let insecure = Registry { is_insecure: true, ..Registry::default() };
                registries.insert(host.to_owned(), insecure);
            }
            for table in file["registry"].as_array().into_iter().flatten() {
                let name = |key| string(&table[key]).map(|name| name.trim_end_matches('/'));
                let Some(prefix) = name("prefix").or(name("location")) else { continue };
                let mirrors = table["mirror"].as_array().into_iter().flatten();
                let registry = Registry {
                    location: name("location").map(str::to_owned),
                    is_insecure: table["insecure"] == true,
                    is_blocked: table["blocked"] == true,
                    mirrors: mirrors.filter_map(|it| mirror(it, table)).collect(),
                };
                registries.insert(prefix.to_owned(), registry);
            }
        }
        registries
    }

    fn files(&self) -> impl Iterator<Item = Value> {
        let drop_ins = files::with_extension(&self.drop_in_folder, "conf");
        [self.registries_file.clone()].into_iter().chain(drop_ins).map(|it| files::toml(&it))
    }
}

fn mirror(table: &Value, registry: &Value) -> Option<Mirror> {
    let only = &table["pull-from-mirror"];
    Some(Mirror {
        location: string(&table["location"])?.trim_end_matches('/').to_owned(),
        is_insecure: table["insecure"] == true,
        resolves_tags: only != "digest-only" && registry["mirror-by-digest-only"] != true,
        resolves_digests: only != "tag-only",
    })
}

/// A prefix without a port covers every port, as it does in CRI-O.
fn covers(prefix: &str, name: &str) -> bool {
    match prefix.strip_prefix('*') {
        Some(domain) => name.split(['/', ':']).next().is_some_and(|it| it.ends_with(domain)),
        None => {
            let rest = name.strip_prefix(prefix);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', ':']))
        }
    }
}
