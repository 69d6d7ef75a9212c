//! The cluster, seen from inside.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::api::Api;
use super::scenario::HARNESS;
use super::wait::SHORT_PERIOD;
use super::{Pod, Registry, Tenant, is_crio, leaks, registry};

pub struct Node {
    pub folder: PathBuf,
    pub api: Api,
    /// Those of the running pullproof; `None` on a stock node.
    flags: Mutex<Option<Vec<String>>>,
    refused: Mutex<Vec<Pod>>,
    /// Each with what it must never print.
    suspects: Mutex<Vec<(Pod, String)>>,
}

impl Node {
    /// Rows that share a node would use up the stock pull limit between them.
    pub const MANY_PULLS: &str = "registryPullQPS: 100\nregistryBurst: 200";
    /// For rows that hold a pull open, which would block a serial queue.
    pub const PARALLEL_PULLS: &str =
        "serializeImagePulls: false\nregistryPullQPS: 100\nregistryBurst: 200";
    pub const STATE: &str = "/var/lib/pullproof";

    pub(super) fn connect() -> Self {
        let folder = env::var_os("CLUSTER").unwrap().into();
        let (flags, refused, suspects) = Default::default();
        Self { folder, api: Api::connect(), flags, refused, suspects }
    }

    pub fn start_stock(&'static self) {
        self.start_kubelet(Self::MANY_PULLS, &[]);
    }

    pub fn start_guarded(&'static self, flags: &[&str]) {
        self.start_pullproof(flags);
        self.start_kubelet(Self::MANY_PULLS, &[]);
    }

    /// Starts or restarts it, with a configuration file that only has its socket and special registries.
    pub fn start_pullproof(&self, flags: &[&str]) {
        let period = json!({"recheckPeriod": format!("{}s", SHORT_PERIOD.as_secs())});
        let expiring = registry::expiring_hosts().map(|host| (host, period.clone()));
        let direct = registry::direct_hosts().map(|host| (host, json!({"verify": "direct"})));
        let registries: Map<_, _> = expiring.chain(direct).collect();
        let (config, listen) = (self.config_file(), env::var("PULLPROOF_SOCKET").unwrap());
        let auth_files = self.folder.join("auth-files");
        let settings =
            json!({"listen": listen, "registries": registries, "crioAuthDir": auth_files});
        fs::write(&config, format!("{settings:#}")).unwrap();

        let start =
            ["pullproof", env!("CARGO_BIN_EXE_pullproof"), "--config", config.to_str().unwrap()];
        self.harness(&[&start, flags].concat());
        *self.flags.lock() = Some(flags.iter().map(ToString::to_string).collect());
    }

    /// Starts or restarts it, through pullproof if that was started. `config` is lines of YAML.
    pub fn start_kubelet(&'static self, config: &str, flags: &[&str]) {
        let verb = if self.is_guarded() { "guarded-kubelet" } else { "kubelet" };
        output_of(Command::new(HARNESS).env("KUBELET_CONFIG", config).arg(verb).args(flags));
        self.settle();
    }

    /// Waits until the node starts pods, so that no later pod gets a warning for coming too early.
    pub fn settle(&'static self) {
        let tenant = self.tenant("canary");
        let image = tenant.push(&Registry::public(), "1");
        tenant.pod("canary", &image).create().assert_runs(&image);
    }

    pub fn tenant(&'static self, name: &str) -> Tenant {
        Tenant::new(self, name, None)
    }

    /// Runs a verb of `tests/cluster/cluster`.
    pub fn harness(&self, arguments: &[&str]) -> String {
        output_of(Command::new(HARNESS).args(arguments))
    }

    /// Runs one of the operator's commands, and gives its JSON.
    pub fn command(&self, arguments: &[&str]) -> Value {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pullproof"));
        command.env("PULLPROOF_CONFIG", self.config_file());
        let output = command.args(arguments).args(["-o", "json"]).output().unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{arguments:?}: {output:?}"))
    }

    /// What `pullproof images` says, or null if it does not list the image.
    pub fn standing_of(&self, id: &str) -> Value {
        let listing = self.command(&["images"]);
        let mut images = listing["images"].as_array().into_iter().flatten();
        images.find(|image| image["id"] == id).map_or(Value::Null, |it| it["standing"].clone())
    }

    /// Kills pullproof, and starts it on an empty state folder.
    pub fn lose_state(&self) {
        self.harness(&["stop", "pullproof", "KILL"]);
        self.shell(&format!("rm -r {}/*", Self::STATE));
        self.harness(&["start", "pullproof"]);
    }

    /// Restarts pullproof with more settings.
    pub fn configure(&self, key: &str, value: Value) {
        let mut settings: Value =
            serde_json::from_slice(&fs::read(self.config_file()).unwrap()).unwrap();
        settings[key] = value;
        fs::write(self.config_file(), format!("{settings:#}")).unwrap();
        self.harness(&["start", "pullproof"]);
    }

    /// Restarts pullproof on proofs that are this much older.
    pub fn age_proofs(&self, days: i64) {
        self.harness(&["stop", "pullproof"]);
        for entry in fs::read_dir(format!("{}/images", Self::STATE)).unwrap() {
            let path = entry.unwrap().path();
            let mut file = super::record_file::read(&path);
            for proof in file["record"]["proofs"].as_array_mut().unwrap() {
                let at: jiff::Timestamp = proof["at"].as_str().unwrap().parse().unwrap();
                proof["at"] = json!(at - jiff::SignedDuration::from_hours(24 * days));
            }
            fs::write(path, file.to_string()).unwrap();
        }
        self.harness(&["start", "pullproof"]);
    }

    pub fn shell(&self, script: &str) {
        output_of(Command::new("sh").args(["-c", script]));
    }

    /// The most that pullproof has had resident, in MiB.
    pub fn peak_memory(&self) -> u64 {
        let pid = fs::read_to_string(self.folder.join("processes/pullproof.pid")).unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap();
        let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        kib.parse::<u64>().unwrap() / 1024
    }

    /// They need containerd 2 or CRI-O, and runc 1.2.
    pub fn has_user_namespaces(&self) -> bool {
        let node = self.api.get("nodes/node").unwrap();
        let mut handlers = node["status"]["runtimeHandlers"].as_array().into_iter().flatten();
        handlers.any(|handler| handler["features"]["userNamespaces"] == true)
    }

    pub fn is_guarded(&self) -> bool {
        self.flags.lock().is_some()
    }

    /// Without the API, a kubelet before 1.32 gives no way to tell our nudge from `Always`, so
    /// its pull goes on to the registry.
    pub fn can_answer_pulls(&self) -> bool {
        self.has_api() || kubernetes_minor() >= 32
    }

    pub fn writes_events(&self) -> bool {
        self.is_guarded() && self.has_api()
    }

    fn has_api(&self) -> bool {
        !self.flags.lock().iter().any(|flags| flags.join(" ").contains("--kubeconfig none"))
    }

    fn config_file(&self) -> PathBuf {
        self.folder.join("pullproof.yaml")
    }

    pub(super) fn keep_watching(&self, refused: &Pod) {
        self.refused.lock().push(refused.clone());
    }

    pub(super) fn keep_reading(&self, suspect: &Pod, secret: &str) {
        self.suspects.lock().push((suspect.clone(), secret.to_owned()));
    }

    pub(super) fn assert_nothing_slipped_through(&self) {
        for (pod, secret) in self.suspects.lock().iter() {
            pod.assert_has_not_printed(secret);
        }
        for pod in self.refused.lock().iter() {
            pod.assert_not_started();
        }
        if self.is_guarded() {
            self.harness(&["stop", "pullproof"]);
            leaks::assert_none();
        }
    }
}

/// Of the cluster's kubelet, or outside a cluster, of the one that it would have.
pub fn kubernetes_minor() -> u32 {
    let version = env::var("K8S").ok().filter(|version| !version.is_empty());
    let version = version.unwrap_or_else(|| output_of(Command::new(HARNESS).arg("version")));
    version.split('.').nth(1).unwrap().parse().unwrap()
}

/// Whether the kubelet checks credentials for cached images too. On CRI-O 1.34 it cannot, since a
/// pull and a status give different names for one image.
pub fn has_own_check() -> bool {
    let gates = env::var("FEATURE_GATES").unwrap_or_default();
    let set = gates.rsplit(',').find_map(|it| it.strip_prefix("KubeletEnsureSecretPulledImages="));
    let is_on = set.map_or(kubernetes_minor() >= 35, |value| value == "true");
    is_on && env::var("OWN_CHECK").as_deref() != Ok("NeverVerify") && !is_crio()
}

pub(super) fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
