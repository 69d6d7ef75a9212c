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
        let (registries, name) = (self.registries(), format!("{host}/{path}"));
        let table_of = |name: &str| {
            let fitting = registries.iter().filter(|(prefix, _)| covers(prefix, name));
            let longest = fitting.max_by_key(|(prefix, _)| prefix.len());
            longest.map_or(("", &Value::Null), |(prefix, table)| (prefix, table))
        };
        let (prefix, registry) = table_of(&name);
        let role = if split_url(prefix).0 == host { Role::Mirror } else { Role::CatchAll };
        // A wildcard stands for the whole host.
        let prefix = if prefix.starts_with('*') { host } else { prefix };
        let endpoint = |table: &Value, role| {
            let location = name_in(table, "location");
            let moved = location.map_or(name.clone(), |it| name.replacen(prefix, it, 1));
            let remote = self.remote(&moved, table["insecure"] == true);
            let login = self.login_at(split_url(&moved).0, &remote);
            let endpoint = Endpoint { login, ..Endpoint::new(remote, role) };
            (table_of(&moved).1["blocked"] != true).then_some(endpoint)
        };
        let mirrors = mirrors_of(registry).filter_map(|(mirror_host, table)| {
            let only = &table["pull-from-mirror"];
            Some(Endpoint {
                gets_pods_credentials: mirror_host == host,
                resolves_tags: only != "digest-only" && registry["mirror-by-digest-only"] != true,
                resolves_digests: only != "tag-only",
                ..endpoint(table, role)?
            })
        });
        mirrors.chain(endpoint(registry, Role::Registry)).collect()
    }

    /// Each mirror, with the host that it is set for.
    pub fn mirrors(&self) -> Vec<(String, Remote)> {
        Vec::from_iter(self.registries().iter().flat_map(|(prefix, registry)| {
            mirrors_of(registry)
                .map(|(host, _)| (split_url(prefix).0.into(), Remote::new(host, "")))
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

    /// The `[[registry]]` tables by prefix. A later file's table replaces an earlier one's.
    fn registries(&self) -> BTreeMap<String, Value> {
        let mut registries = BTreeMap::new();
        let drop_ins = files::with_extension(&self.drop_in_folder, "conf");
        for file in [&self.registries_file].into_iter().chain(&drop_ins).map(|it| files::toml(it)) {
            // The format's first version.
            for host in strings(&file["registries"]["insecure"]["registries"]) {
                registries.insert(host.to_owned(), serde_json::json!({"insecure": true}));
            }
            for table in file["registry"].as_array().into_iter().flatten() {
                let prefix = name_in(table, "prefix").or(name_in(table, "location"));
                registries.extend(prefix.map(|prefix| (prefix.to_owned(), table.clone())));
            }
        }
        registries
    }
}

/// The host and the table of each.
fn mirrors_of(registry: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let tables = registry["mirror"].as_array().into_iter().flatten();
    tables.filter_map(|table| Some((split_url(name_in(table, "location")?).0, table)))
}

fn name_in<'a>(table: &'a Value, key: &str) -> Option<&'a str> {
    string(&table[key]).map(|name| name.trim_end_matches('/'))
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
