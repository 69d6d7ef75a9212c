//! Several scripted nodes as one cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::pods::{start_courier, start_reader};
use crate::support::api::{self, ApiServer};
use crate::support::{Daemon, Exit, Pod, Pulled, soon};

pub const ORDERS: &str = "/api/v1/namespaces/pullproof-access/configmaps/pullproof-orders";
/// The credentials that go with the orders.
pub const ORDERS_SECRET: &str = "/api/v1/namespaces/pullproof-access/secrets/pullproof-orders";

pub struct Fleet {
    /// On each, `default/owner` has pulled a private image.
    pub nodes: BTreeMap<&'static str, Pulled>,
    pub api: ApiServer,
    couriers: BTreeMap<&'static str, Child>,
    readers: Vec<Child>,
    pub folder: TempDir,
}

impl Fleet {
    pub async fn of(names: &[&'static str], config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let api = ApiServer::start();
        api.write_operator_kubeconfig(&folder.path().join("kubeconfig"));
        for name in ["default", "shop", "bank", "elsewhere"] {
            api.put(json!({"kind": "Namespace", "metadata": {"name": name}}));
        }
        let (nodes, couriers, readers) = Default::default();
        let mut fleet = Self { nodes, api, couriers, readers, folder };
        for name in names {
            fleet.join(name, Pulled::with_config(config).await).await;
        }
        fleet
    }

    pub async fn join(&mut self, name: &'static str, node: Pulled) {
        let (reader, port) = start_reader(Daemon::THIS_BUILD.as_ref(), &node.node.daemon).await;
        self.readers.push(reader);
        if self.nodes.is_empty() {
            self.add_chart();
        }
        self.nodes.insert(name, node);
        self.api.forward(&format!("reader-{name}"), port);
        self.add_dead_node(name);
        self.start_courier(name);
    }

    /// Its reader pod seems to run, and no port-forward reaches it.
    pub fn add_dead_node(&self, name: &str) {
        self.add_bare_node(name, json!({"os": "linux", "pool": name}));
        let labels = json!({"app.kubernetes.io/name": "pullproof-reader"});
        let pod = json!({
            "kind": "Pod",
            "metadata": {"namespace": "pullproof-access", "name": format!("reader-{name}"), "labels": labels},
            "spec": {"nodeName": name, "containers": []},
            "status": {"phase": "Running"},
        });
        self.api.put(pod);
    }

    pub fn add_bare_node(&self, name: &str, labels: Value) {
        self.api.put(json!({"kind": "Node", "metadata": {"name": name, "labels": labels}}));
    }

    /// As a pod of the Deployment `web`.
    pub fn schedule(&self, node: &str, pod: &Pod) {
        let mut object = api::pod(&pod.namespace, &pod.name, &pod.uid, &pod.image, &[]);
        object["spec"]["nodeName"] = node.into();
        object["metadata"]["labels"] = json!({"pod-template-hash": "6d4b"});
        object["metadata"]["ownerReferences"] = json!([
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-6d4b", "uid": "1", "controller": true}
        ]);
        self.api.put(object);
    }

    /// Past the plugin, which would refuse a faulty one.
    pub fn write_order(&self, id: &str, order: impl ToString) {
        self.api.patch(ORDERS, json!({"data": {id: order.to_string()}}));
    }

    pub fn start_courier(&mut self, name: &'static str) {
        let daemon = &self.nodes[name].node.daemon;
        let courier = start_courier(Daemon::THIS_BUILD.as_ref(), daemon, name, &self.kubeconfig());
        self.couriers.insert(name, courier);
    }

    pub async fn stop_courier(&mut self, name: &str) {
        self.couriers.remove(name).unwrap().kill().await.unwrap();
    }

    pub fn daemon(&mut self, name: &str) -> &mut Daemon {
        &mut self.nodes.get_mut(name).unwrap().node.daemon
    }

    /// Whether a new pod without credentials gets the private image.
    pub async fn lets_in(&self, node: &str, namespace: &str) -> bool {
        let it = &self.nodes[node];
        it.runs(&it.pod("thief").namespace(namespace)).await
    }

    /// Unless `line` sets a time-out, one that a loaded machine does not reach.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-pullproof"));
        command.env_clear().env("KUBECONFIG", self.kubeconfig()).current_dir(&self.folder);
        command.args(line.split(' ')).stdin(Stdio::null()).kill_on_drop(true);
        if !line.contains("--request-timeout") {
            command.arg("--request-timeout=50s");
        }
        command
    }

    pub async fn run(&self, line: &str, code: i32) -> Exit {
        let output = soon(self.command(line).output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let exit = Exit {
            status: output.status,
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        };
        assert_eq!(exit.status.code(), Some(code), "{line}\n{}{}", exit.stdout, exit.stderr);
        exit
    }

    pub async fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} -o json"), code).await.stdout).unwrap()
    }

    fn add_chart(&self) {
        let metadata = |name| json!({"namespace": "pullproof-access", "name": name});
        for kind in ["ConfigMap", "Secret"] {
            self.api
                .put(json!({"kind": kind, "metadata": metadata("pullproof-orders"), "data": {}}));
        }
        let pod = json!({"containers": [], "nodeSelector": {"os": "linux"}});
        let spec = json!({"selector": {}, "template": {"spec": pod}});
        self.api.put(
            json!({"kind": "DaemonSet", "metadata": metadata("pullproof-reader"), "spec": spec}),
        );
    }

    fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }
}

/// With each run of spaces as one, so that the width of a column does not matter.
#[track_caller]
pub fn assert_shows(text: &str, part: &str) {
    let squeezed = Vec::from_iter(text.split(' ').filter(|word| !word.is_empty())).join(" ");
    assert!(squeezed.contains(part), "{part:?} is not in:\n{text}");
}
