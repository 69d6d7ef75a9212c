//! A tenant's Deployment of a private image, which is rolled out again and again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Child;

use serde_json::{Value, json};

use crate::NODES;
use crate::harness::{Cluster, PRIVATE_IMAGE};

pub struct Workload<'a> {
    cluster: &'a Cluster,
    roller: Child,
}

impl<'a> Workload<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        cluster.add_namespace("shop");
        cluster.add_login("shop");
        let labels = json!({"app": "web"});
        let spread = json!({
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": labels},
        });
        let pod = json!({
            "containers": [{"name": "web", "image": PRIVATE_IMAGE}],
            "topologySpreadConstraints": [spread],
        });
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        for object in [
            json!({
                "apiVersion": "v1", "kind": "ServiceAccount", "imagePullSecrets": [{"name": "login"}],
                "metadata": {"namespace": "shop", "name": "default"},
            }),
            json!({
                "apiVersion": "apps/v1", "kind": "Deployment",
                "metadata": {"namespace": "shop", "name": "web"},
                "spec": {
                    "replicas": 3, "minReadySeconds": 3,
                    "selector": {"matchLabels": labels}, "template": template,
                },
            }),
        ] {
            cluster.apply(object);
        }
        let (go_on, kubectl) = (cluster.file("keep-rolling"), "kubectl -n shop");
        File::create(&go_on).unwrap();
        let script = format!(
            "{kubectl} get pods -l app=web --watch -o json >{} & \
             while [ -e {go_on} ]; do \
               {kubectl} rollout status deploy/web --timeout 20s && {kubectl} rollout restart deploy/web; \
             done >/dev/null 2>&1; \
             kill $!",
            cluster.file("log/workload.json")
        );
        Self { cluster, roller: cluster.command(&format!("sh -c '{script}'")).spawn().unwrap() }
    }

    pub fn assert_unharmed(mut self) {
        self.stop();
        self.cluster.kubectl("-n shop rollout status deploy/web --timeout 5m").exits(0);
        let log = fs::read(self.cluster.file("log/workload.json")).unwrap();
        let (mut pods, mut nodes) = (BTreeSet::new(), BTreeSet::new());
        for pod in serde_json::Deserializer::from_slice(&log).into_iter::<Value>().flatten() {
            let status = &pod["status"];
            let restarts = status["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0);
            assert!(status["phase"] != "Failed" && restarts == 0, "{pod:#}");
            if status["phase"] == "Running" {
                pods.insert(pod["metadata"]["name"].to_string());
                nodes.insert(pod["spec"]["nodeName"].to_string());
            }
        }
        println!("{} pods of the Deployment ran, and none failed or restarted", pods.len());
        assert!(pods.len() > NODES.len() && nodes.len() == NODES.len(), "{pods:?} on {nodes:?}");
    }

    fn stop(&mut self) {
        fs::remove_file(self.cluster.file("keep-rolling")).ok();
        self.roller.wait().ok();
    }
}

impl Drop for Workload<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
