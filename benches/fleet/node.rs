use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use kube::config::Kubeconfig;
use serde_json::{Value, json};
use tokio::process::Child;

use crate::support::{Daemon, Runtime};
use crate::{pods, port_forwarder};

/// Each with a line in the node's audit log.
const EARLIER_PODS: usize = 500;

pub struct Node {
    _pods: [Child; 2],
    daemon: Daemon,
    is_dead: Arc<AtomicBool>,
}

impl Node {
    pub async fn start(name: String, program: &Path, runtime: &Runtime, cluster: &Path) -> Self {
        let mut daemon = Daemon::new(&runtime.socket());
        std::fs::write(daemon.audit_log().with_added_extension("1"), history(&name)).unwrap();
        daemon.program(program).set("--node-name", &name).start().await;
        let (reader, reader_port) = pods::start_reader(program, &daemon).await;
        let courier = pods::start_courier(program, &daemon, &name, &cluster.join("installer.conf"));
        let is_dead = Arc::<AtomicBool>::default();
        register(&name, port_forwarder::start(reader_port, is_dead.clone()).await, cluster).await;
        Self { _pods: [reader, courier], daemon, is_dead }
    }

    pub fn die(&self) {
        self.is_dead.store(true, Ordering::Relaxed);
    }

    /// When it carried out this order, by its audit log.
    pub fn applied(&self, id: &str) -> Timestamp {
        let is_it = |line: &Value| {
            line["reason"] == "order-applied" && line["detail"].as_str().unwrap().starts_with(id)
        };
        let line = self.daemon.audit().into_iter().find(is_it).expect("the order is in the log");
        line["time"].as_str().unwrap().parse().unwrap()
    }
}

/// One pod in fifty would be refused.
fn history(node: &str) -> String {
    let time = "2026-01-01T00:00:00Z";
    let start = json!({"time": time, "node": node, "event": "admin", "outcome": "noted", "reason": "started"});
    let pods = (0..EARLIER_PODS).map(|number| {
        let (uid, team) = (format!("{node}-{number}"), format!("team-{}", number % 100));
        let [outcome, reason] = if number % 50 == 0 { ["would-refuse", "denied"] } else { ["allowed", "proof"] };
        json!({
            "schema": 1, "time": time, "id": uid, "node": node, "mode": "audit", "event": "create",
            "pod": {"namespace": team, "name": format!("web-{uid}"), "uid": uid},
            "workload": "Deployment/web", "container": "app",
            "image": {"name": format!("registry.test/{team}/web:1"), "id": format!("sha256:{number:064}")},
            "authHash": "575b78e88441", "source": format!("secret:{team}/registry"),
            "outcome": outcome, "reason": reason,
        })
    });
    [start].into_iter().chain(pods).map(|line| format!("{line}\n")).collect()
}

async fn register(name: &str, kubelet_port: u16, cluster: &Path) {
    let kubeconfig = Kubeconfig::read_from(cluster.join("admin.conf")).unwrap();
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    config.proxy_url = None;
    let client = kube::Client::try_from(config).unwrap();
    let node = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/os": "linux"}},
        "status": {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        },
    });
    let (nodes, post) = (Api::<core::Node>::all(client.clone()), PostParams::default());
    nodes.create(&post, &serde_json::from_value(node).unwrap()).await.unwrap();
    let pod = json!({
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "pullproof-reader"}},
        "spec": {"nodeName": name, "containers": [{"name": "reader", "image": "pullproof"}]},
    });
    let pods = Api::<core::Pod>::namespaced(client, "pullproof-access");
    pods.create(&post, &serde_json::from_value(pod).unwrap()).await.unwrap();
    let running = Patch::Merge(json!({"status": {"phase": "Running"}}));
    pods.patch_status(name, &PatchParams::default(), &running).await.unwrap();
}
