//! The flags that k3s gives its embedded kubelet. k3s hides its own command line, so what was set
//! only there is beyond us; its configuration files and its fixed places are not.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::flags::Flags;
use super::yaml;
use crate::file_tree::Tree;
use crate::process::Process;

const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
const DATA_DIR: &str = "/var/lib/rancher/k3s";
const PROVIDER_CONFIG: &str = "/var/lib/rancher/credentialprovider/config.yaml";

pub fn kubelet_flags(process: &Process, tree: &Tree) -> Flags {
    let given = Flags::parse(&process.command);
    let variable = |name| process.environment.get(name);
    let config = given.get("config").or(variable("K3S_CONFIG_FILE")).unwrap_or(CONFIG);
    let config = read_config(&tree.locate(config), None);
    let configured = |key| config.get(key).and_then(Value::as_str);
    let setting = |key, name| given.get(key).or(variable(name)).or(configured(key));

    let data_dir = process.binary.as_deref().and_then(data_dir_of);
    let data_dir = data_dir.or(setting("data-dir", "K3S_DATA_DIR").map(Path::new));
    let agent = data_dir.unwrap_or(Path::new(DATA_DIR)).join("agent");

    let mut flags = Flags::default();
    flags.push("kubeconfig", &agent.join("kubelet.kubeconfig").to_string_lossy());
    flags.push("hostname-override", setting("node-name", "K3S_NODE_NAME").unwrap_or_default());
    let key = "image-credential-provider-config";
    let providers = given.get(key).or(configured(key)).unwrap_or(PROVIDER_CONFIG);
    if tree.locate(providers).exists() {
        flags.push(key, providers);
    }
    // From 1.32 its defaults are a drop-in, and it copies the operator's own files beside that.
    let drop_ins = agent.join("etc/kubelet.conf.d");
    let has_drop_ins = tree.locate(&drop_ins).is_dir();
    if !has_drop_ins {
        flags.push("serialize-image-pulls", "false");
    }
    push_kubelet_args(&mut flags, &config, &given);
    if has_drop_ins {
        flags.push("config-dir", &drop_ins.to_string_lossy());
    }
    flags
}

pub fn push_kubelet_args(flags: &mut Flags, config: &yaml::Mapping, given: &Flags) {
    let extra = items(config.get("kubelet-arg").cloned());
    for argument in extra.iter().filter_map(Value::as_str).chain(given.all("kubelet-arg")) {
        let argument = argument.trim_start_matches('-');
        let (name, value) = argument.split_once('=').unwrap_or((argument, "true"));
        flags.push(name, value);
    }
}

/// k3s runs from `<data dir>/data/<hash>/bin/`.
fn data_dir_of(binary: &Path) -> Option<&Path> {
    binary.ancestors().nth(3).filter(|folder| folder.ends_with("data"))?.parent()
}

/// The file and its drop-ins. A later key replaces an earlier one, or with a `+` adds to it.
pub fn read_config(path: &Path, ignored_drop_in: Option<&str>) -> yaml::Mapping {
    let folder = PathBuf::from(format!("{}.d", path.display()));
    let mut files = yaml::list(&folder).unwrap_or_default();
    files.retain(|file| yaml::is_file_ending_in(file, &[".yaml", ".yml"]));
    files.retain(|file| ignored_drop_in.is_none_or(|name| !file.ends_with(name)));
    let mut config = yaml::Mapping::new();
    for file in std::iter::once(path.to_owned()).chain(files).filter(|file| file.exists()) {
        let layer = yaml::read(&file).inspect_err(|error| tracing::warn!("skipping: {error}"));
        for (key, value) in layer.unwrap_or_default() {
            if let Some(key) = key.strip_suffix('+') {
                let joined = [items(config.remove(key)), items(Some(value))].concat();
                config.insert(key.to_owned(), joined.into());
            } else {
                config.insert(key, value);
            }
        }
    }
    config
}

fn items(value: Option<Value>) -> Vec<Value> {
    match value {
        Some(Value::Array(items)) => items,
        other => Vec::from_iter(other),
    }
}
