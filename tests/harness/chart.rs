//! Helm, the plugin, and the Lease by which the chart's installers take turns.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use super::cluster::{CONTROL_PLANE, Cluster, PRIVATE_IMAGE, static_binary};
use super::ran::{Ran, run};

const CHART: &str = "deploy/helm/pullproof";

impl Cluster {
    /// Its registries hold pullproof's image and [`PRIVATE_IMAGE`].
    pub fn ready_for_chart(nodes: usize, helm: &str) -> Self {
        let binary = static_binary();
        let fetched = format!("{}/{helm}", run(Command::new("packaging/tools").arg(helm)).output());
        let mut cluster = Self::with_nodes(nodes);
        cluster.helm = if Path::new(&fetched).exists() { fetched } else { helm.into() };
        let push = "packaging/push 127.0.0.1:5001/pullproof --dest-tls-verify=false";
        cluster.inside(&format!("env STATIC_BINARY={binary} {push}")).exits(0);
        cluster.push(PRIVATE_IMAGE);
        cluster
    }

    pub fn helm(&self, line: &str) -> Ran {
        let began = Instant::now();
        let ran = self.inside(&format!("{} --namespace kube-system {line}", self.helm));
        println!("$ helm {line}\n{}({:.0?})", ran.stderr, began.elapsed());
        ran
    }

    /// A file with what this cluster needs beyond the defaults. It waits until an earlier install is gone.
    pub fn values_for_an_install(&self) -> String {
        let values = json!({
            "image": {"repository": format!("{CONTROL_PLANE}:5001/pullproof"), "pullPolicy": "Always"},
            "metrics": {"enabled": true},
            "access": {"operators": [{"kind": "User", "name": "otto"}]},
            "extraEnv": [
                {"name": "KUBERNETES_SERVICE_HOST", "value": CONTROL_PLANE},
                {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
            ],
        });
        let file = self.file("values.json");
        std::fs::write(&file, values.to_string()).unwrap();
        self.kubectl("wait --for delete namespace/pullproof-access --timeout 5m").exits(0);
        file
    }

    /// `OLDER_CHART` names a chart to install instead, which the next upgrade then replaces.
    pub fn install(&self, flags: &str) -> Ran {
        let file = self.values_for_an_install();
        let chart = env::var("OLDER_CHART").unwrap_or(CHART.into());
        self.helm(&format!("upgrade --install pullproof {chart} --values {file} {flags}"))
    }

    pub fn upgrade(&self, flags: &str) -> Ran {
        self.helm(&format!("upgrade pullproof {CHART} --reuse-values {flags}"))
    }

    pub fn plugin(&self, line: &str) -> Ran {
        let ran = self.inside(&self.plugin_line(line));
        if !line.contains("-o json") {
            println!("$ kubectl pullproof {line}\n{}{}", ran.stdout, ran.stderr);
        }
        ran
    }

    /// Through kubectl, which finds the plugin on `PATH`.
    pub fn plugin_line(&self, line: &str) -> String {
        let plugin = env::var("PLUGIN").unwrap_or(env!("CARGO_BIN_EXE_kubectl-pullproof").into());
        let folder = std::path::absolute(plugin).unwrap().parent().unwrap().display().to_string();
        let kubectl = r#"sh -c 'PATH=$0:$PATH exec kubectl pullproof "$@"'"#;
        format!("{kubectl} {folder} {line} --request-timeout 30s")
    }

    /// Empty if it is no node's turn.
    pub fn turn_holder(&self) -> String {
        let lease = self.get("lease pullproof -n kube-system");
        lease["spec"]["holderIdentity"].as_str().unwrap_or_default().into()
    }

    pub fn give_turn_to(&self, node: &str) {
        self.patch_lease(json!({"holderIdentity": node}));
    }

    pub fn patch_lease(&self, spec: Value) {
        let patch = json!({"spec": spec});
        self.kubectl(&format!("-n kube-system patch lease pullproof --type merge -p '{patch}'"))
            .exits(0);
    }
}
