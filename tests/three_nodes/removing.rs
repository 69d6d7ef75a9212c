//! Every way to take the chart away.

use crate::NODES;
use crate::harness::Cluster;

const DATA: &str = "/var/lib/pullproof /var/log/pullproof";

pub fn absent_leaves_every_node_stock(cluster: &Cluster) {
    cluster.upgrade("--wait --set auditLog.enabled=false").exits(0);
    cluster.upgrade("--wait --set state=absent").exits(0);
    cluster.assert_stock(&NODES);
    cluster.helm("uninstall pullproof").exits(0);
    for node in NODES {
        cluster.on(node, &format!("ls {DATA}")).exits(0).says("audit.log");
    }
}

pub fn without_hooks_the_nodes_stay_as_they_are(cluster: &Cluster) {
    cluster.install("--wait --set config.mode=enforce,maxUnavailable=2").exits(0);
    cluster.helm("uninstall pullproof --no-hooks --wait").exits(0);
    assert_eq!(NODES.map(|node| cluster.protection(node)), ["protected"; 3]);
}

pub fn an_uninstall_names_the_nodes_that_are_left_and_then_purges(cluster: &Cluster) {
    cluster.kubectl("label --overwrite nodes --all pool=guarded").exits(0);
    cluster
        .install("--wait --set config.mode=enforce,purge=true,nodeSelector.pool=guarded")
        .exits(0);
    let work = "/var/lib/pullproof-fleet";
    cluster.on("node-3", &format!("rm -r {work} && touch {work}")).exits(0);
    cluster.kubectl("label node node-2 pool-").exits(0);
    let failed = cluster.helm("uninstall pullproof").exits(1);
    failed.says("is still on node-2, node-3").says("node-2 has no installer pod").says(work);
    cluster.assert_stock(&NODES[..1]);
    assert_eq!(cluster.protection("node-3"), "protected");
    cluster.plugin("mode off --for 5m --node node-3").exits(0);

    cluster.on("node-3", &format!("rm {work}")).exits(0);
    cluster.kubectl("label node node-2 pool=guarded").exits(0);
    let history = cluster.helm("history pullproof --max 1 -o json").exits(0).json();
    let force = if cluster.helm("version").has("v3.") { "" } else { "--force-conflicts" };
    cluster.helm(&format!("rollback pullproof {} --wait {force}", history[0]["revision"])).exits(0);
    assert_eq!(cluster.protection("node-1"), "protected");

    cluster.helm("uninstall pullproof --wait").exits(0);
    cluster.assert_stock(&NODES);
    for node in NODES {
        assert_eq!(cluster.on(node, &format!("ls -R {DATA}")).stdout, "", "{node}");
    }
    let left =
        "get daemonsets,deployments,jobs,roles,serviceaccounts,leases,clusterroles -n kube-system";
    assert!(!cluster.kubectl(left).exits(0).has("pullproof"));
}
