//! What goes wrong on a node is told, and mended, with no login there.

use serde_json::json;

use crate::NODES;
use crate::harness::{Cluster, PASSWORD, PRIVATE_IMAGE, eventually};

const HELD: &str = "node-2";

pub fn a_taken_metrics_port_stops_nothing(cluster: &Cluster) {
    // It keeps trying, and so gets the port in the second for which the daemon is down.
    let squat = "systemd-run --unit squatter -p Restart=always -p StartLimitIntervalSec=0 \
                 systemd-socket-activate --listen 9478 --accept true";
    cluster.on("node-1", squat).exits(0);
    kill_daemon(cluster, "node-1");
    let doctor = || cluster.on("node-1", "pullproof doctor");
    eventually("doctor warns", || doctor().has("cannot serve metrics"));
    eventually("the node is protected", || cluster.protection("node-1") == "protected");
    let test = format!("test --image {PRIVATE_IMAGE} --secret login -n shop --node node-1");
    cluster.plugin(&test).exits(0);
    cluster.on("node-1", "systemctl stop squatter").exits(0);
    eventually("metrics are back", || cluster.metrics("node-1").contains("pullproof_protected 1"));
}

pub fn a_held_node_is_marked_explained_and_comes_back(cluster: &Cluster) {
    let cause = "another pullproof is using the state folder";
    let squat = "systemd-run --unit locker flock /var/lib/pullproof sleep infinity";
    cluster.on(HELD, &format!("{squat} && sleep 1")).exits(0);
    kill_daemon(cluster, HELD);
    eventually("the node is tainted", || marks(cluster).0);
    eventually("its condition has the cause", || marks(cluster).1.contains(cause));
    // The new reader is a new pod outside kube-system.
    cluster
        .kubectl(&format!("-n pullproof-access delete pod --field-selector spec.nodeName={HELD}"))
        .exits(0);
    eventually("status has the cause", || cluster.plugin("status --as otto").has(cause));
    eventually("metrics say so", || cluster.metrics(HELD).contains("cause=\"held\"} 1"));
    cluster
        .plugin(&format!("logs --node {HELD} --since 1h --lines 20 --as otto"))
        .exits(0)
        .says(cause);

    let bundle = cluster.file("bundle.tar.gz");
    cluster.plugin(&format!("support-bundle --file {bundle} --as otto"));
    let held = cluster.inside(&format!("tar -xzOf {bundle} --wildcards */{HELD}/*")).exits(0);
    held.says(cause).says("\"check\": \"daemon\"").says("mode: enforce").says("\"holders\"");
    let all = cluster.inside(&format!("tar -xzOf {bundle}")).exits(0);
    assert!(!all.has(PASSWORD) && !all.has("YWxpY2U6"), "the bundle has the tenant's login");
    cluster.inside(&format!("rm {bundle}")).exits(0);

    // The emergency switch must let the scheduler use the node too.
    let spec = json!({
        "nodeSelector": {"kubernetes.io/hostname": HELD},
        "containers": [{"name": "app", "image": PRIVATE_IMAGE}],
    });
    let metadata = json!({"namespace": "shop", "name": "waiting"});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    let status = || cluster.get("pod waiting -n shop")["status"].to_string();
    eventually("the scheduler keeps off", || status().contains("untolerated taint"));
    cluster.plugin(&format!("mode off --for 10m --node {HELD}"));
    eventually("the switch lets the pod start", || status().contains("\"Running\""));
    cluster.plugin("mode reset");
    cluster.kubectl("-n shop delete pod waiting --wait=false").exits(0);

    // The next try hangs, on a key that is a pipe.
    let hang = "cd /var/lib/pullproof && mv key kept && mkfifo key && systemctl stop locker";
    cluster.on(HELD, hang).exits(0);
    eventually("a try that hangs is given up", || marks(cluster).1.contains("the start took over"));
    cluster.on(HELD, "cd /var/lib/pullproof && mv kept key").exits(0);
    eventually("the daemon takes over", || cluster.protection(HELD) == "protected");
    eventually("the marks are gone", || marks(cluster) == (false, String::new()));

    // A daemon that went down so soon after a change has stopped the rollout.
    cluster.upgrade("--set config.recheckPeriod=12h").exits(0);
    cluster.plugin("status --wait").exits(0).says("Protected: 3 of 3");
}

pub fn a_failed_upgrade_is_named_with_its_cause(cluster: &Cluster) {
    cluster.upgrade("--set config.stateDir=/dev/null/pullproof").exits(0);
    cluster
        .plugin("status --wait")
        .exits(3)
        .says("cannot use the state folder /dev/null/pullproof");
    let status = cluster.plugin("status -o json").exits(3).json();
    let state = |index: usize| status["values"][NODES[index]]["state"].as_str().unwrap();
    let mut states = [0, 1, 2].map(|index| (state(index), NODES[index]));
    states.sort();
    assert_eq!(states.map(|(state, _)| state), ["blocked", "blocked", "failed"]);
    let failed = "pullproof_values{state=\"failed\"} 1";
    eventually("the alert's metric is set", || cluster.metrics(states[2].1).contains(failed));
    assert_eq!(NODES.map(|node| cluster.protection(node)), ["protected"; 3]);

    cluster.helm("rollback pullproof --wait").exits(0);
    cluster.plugin("status").exits(0);
}

/// While no pod starts there. The runtime would fail a start whose call ends with the daemon.
fn kill_daemon(cluster: &Cluster, node: &str) {
    cluster.kubectl(&format!("cordon {node}")).exits(0);
    let starting =
        format!("pods -n shop --field-selector spec.nodeName={node},status.phase=Pending");
    eventually("no pod is starting", || cluster.get(&starting)["items"] == json!([]));
    cluster.on(node, "systemctl kill -s KILL pullproof").exits(0);
    cluster.kubectl(&format!("uncordon {node}")).exits(0);
}

/// Whether the held node has the taint, and its condition's message if that is true.
fn marks(cluster: &Cluster) -> (bool, String) {
    let node = cluster.get(&format!("node {HELD}"));
    let conditions = node["status"]["conditions"].as_array().unwrap();
    let of_type = |name: &str| conditions.iter().find(|it| it["type"] == name).unwrap();
    assert_eq!(of_type("Ready")["status"], "True");
    let held = Some(of_type("PullproofHeld")).filter(|it| it["status"] == "True");
    let message = held.map(|it| it["message"].to_string()).unwrap_or_default();
    (node["spec"]["taints"].to_string().contains("pullproof/held"), message)
}
