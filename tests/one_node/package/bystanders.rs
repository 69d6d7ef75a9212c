//! The node and the pods that were there before pullproof, and are to notice nothing.

use crate::harness::Cluster;
use crate::node::{NODE, PUBLIC_IMAGE, private_image};

pub const PRELOADED: &str = "10.77.0.1:5001/unused:1";

pub fn start(cluster: &Cluster) {
    cluster.add_namespace("default");
    cluster.add_login("default");
    for image in [&private_image("before"), PUBLIC_IMAGE, PRELOADED] {
        cluster.push(image);
    }
    let import = format!(
        "ctr images pull --plain-http {PRELOADED} && ctr images export /root/image.tar {PRELOADED} \
         && ctr images remove --sync {PRELOADED} && ctr --namespace k8s.io images import /root/image.tar"
    );
    cluster.sh(&import).exits(0);
    cluster.pod("web").create(PUBLIC_IMAGE).assert_runs();
    cluster.pod("before").create_with_login(&private_image("before")).assert_runs();

    // The controller manager calls a node that misses its heartbeats Unknown.
    let ready = r#"'jsonpath={.status.conditions[?(@.type=="Ready")].status}{"\n"}'"#;
    cluster.start_process("readiness", &format!("kubectl get node {NODE} --watch -o {ready}"));
}

pub fn no_container_has_restarted_and_the_node_has_stayed_ready(cluster: &Cluster) {
    for name in ["web", "before"] {
        cluster.pod(name).assert_never_restarted();
    }
    for pod in cluster.get("pods")["items"].as_array().unwrap() {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{pod:#}");
    }
    let readiness = cluster.log_of("readiness");
    assert!(!readiness.is_empty() && readiness.lines().all(|it| it == "True"), "{readiness}");
}
