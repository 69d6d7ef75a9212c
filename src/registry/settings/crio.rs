//! CRI-O's `registries.conf`, its drop-ins, and the auth files that it falls back to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::files::{self, entries, string, strings};
use super::origin::split_url;
use super::{Origin, Process, Tls, password};
use crate::credentials::Credentials;
use crate::image::Repository;

const CERTIFICATE_ROOTS: [&str; 2] = ["/etc/containers/certs.d", "/etc/docker/certs.d"];
const LEARNT_ALIASES: &str = "/var/cache/containers/short-name-aliases.conf";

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
    has_mirror: bool,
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

    pub fn origin(&self, repository: &Repository) -> Origin {
        let registries = self.registries().into_iter();
        let fitting = registries.filter(|(prefix, _)| covers(prefix, repository));
        let (prefix, registry) = fitting.max_by_key(|(prefix, _)| prefix.len()).unwrap_or_default();
        let name = match registry.location.zip(repository.as_str().strip_prefix(&prefix)) {
            Some((location, rest)) => format!("{location}{rest}"),
            None => repository.to_string(),
        };
        let (host, path) = name.split_once('/').unwrap_or_default();
        let mut origin = Origin::new(host, path);
        origin.has_mirrors = registry.has_mirror;
        origin.is_mirrored = registry.has_mirror && split_url(&prefix).0 == repository.host();
        let mut folders = CERTIFICATE_ROOTS.iter().map(|root| Path::new(root).join(host));
        if let Some(folder) = folders.find(|folder| folder.exists()) {
            origin.tls = Tls::from_folder(&folder);
        }
        if registry.is_insecure || self.insecure_hosts.iter().any(|insecure| insecure == host) {
            origin.allow_insecure();
        }
        origin
    }

    /// From the first auth file that has one. Credential helpers are not run.
    pub fn login(&self, repository: &Repository) -> Option<Credentials> {
        let Origin { authority, repository_path, .. } = self.origin(repository);
        self.auth_files.iter().map(|path| files::json(path)).find_map(|file| {
            password::login(password::entry_for(&file["auths"], &authority, &repository_path)?)
        })
    }

    /// Every file counts, not only the one that CRI-O prefers.
    pub fn aliases(&self, short: &Repository) -> Vec<Repository> {
        let files = Vec::from_iter(self.files().chain([files::toml(Path::new(LEARNT_ALIASES))]));
        let all = files.iter().flat_map(|file| entries(&file["aliases"]));
        let fitting = all.filter(|(name, _)| name.parse().is_ok_and(|it: Repository| it == *short));
        fitting.filter_map(|(_, alias)| string(alias)?.parse().ok()).collect()
    }

    pub fn mirrored_hosts(&self) -> BTreeSet<String> {
        let mirrored = self.registries().into_iter().filter(|(_, registry)| registry.has_mirror);
        mirrored.map(|(prefix, _)| split_url(&prefix).0.to_owned()).collect()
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
                let registry = Registry {
                    location: name("location").map(str::to_owned),
                    is_insecure: table["insecure"] == true,
                    has_mirror: table["mirror"].get(0).is_some(),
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

/// A prefix without a port covers every port, as it does in CRI-O.
fn covers(prefix: &str, repository: &Repository) -> bool {
    match prefix.strip_prefix('*') {
        Some(domain) => repository.host().split(':').next().is_some_and(|it| it.ends_with(domain)),
        None => {
            let rest = repository.as_str().strip_prefix(prefix);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', ':']))
        }
    }
}
