//! The plugin's commands, on what a real API server and a real kubelet have made of the pods.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::harness::{Cluster, PASSWORD, PRIVATE_IMAGE, docker_config, eventually};
use crate::node::NODE;

pub fn scan_finds_the_borrower_before_anything_is_installed(cluster: &Cluster) {
    for namespace in ["owner", "copier", "thief"] {
        cluster.add_namespace(namespace);
    }
    cluster.add_login("owner");
    cluster.add_login("copier");
    cluster.pod("owner/app").create_with_login(PRIVATE_IMAGE).assert_runs();
    cluster.pod("thief/early").create(PRIVATE_IMAGE).assert_runs();
    cluster.plugin("scan").exits(3).says(&format!("thief Pod/early {PRIVATE_IMAGE} 1 owner"));
    cluster.plugin("status").exits(3).says_in_one_line(&[NODE, "not-managed"]);
}

pub fn a_refusal_is_explained_and_followed(cluster: &Cluster) {
    let follow = cluster.plugin_line("audit tail -f --as rita -n thief --lines 0");
    cluster.start_process("follower", &follow);
    let thief = cluster.pod("thief/late").create(PRIVATE_IMAGE);
    thief.assert_does_not_start();
    eventually("the denial is known", || cluster.plugin("explain late -n thief").has("denied"));
    cluster.plugin("explain late -n thief --as rita").exits(3).says("container app: refused");
    eventually("the follower shows it", || {
        cluster.log_of("follower").lines().any(|it| it.contains(NODE) && it.contains("thief/late"))
    });
    cluster.stop_process("follower", "TERM");
    thief.delete();
}

pub fn a_leaked_password_ends_with_its_copy(cluster: &Cluster) {
    cluster.pod("copier/app").create_with_login(PRIVATE_IMAGE).assert_runs();
    let copier = format!("copier app {NODE} yes");
    let rehearsal = cluster.plugin("revoke --secret owner/login --dry-run").exits(0);
    rehearsal.says(&format!("{copier} secret:copier/login"));

    let leaked = cluster.file("leaked.json");
    std::fs::write(&leaked, docker_config()).unwrap();
    cluster.plugin(&format!("revoke --docker-config {leaked} --as otto")).exits(0).says(&copier);
    cluster.plugin("explain app -n copier").exits(3).says("container app: refused");
    let encoded = STANDARD.encode(format!("alice:{PASSWORD}"));
    cluster
        .sh(&format!("grep -rlF -e {PASSWORD} -e {encoded} /var/lib/pullproof /var/log"))
        .exits(1);
}

pub fn the_switch_lets_a_thief_start_and_outlasts_an_upgrade(cluster: &Cluster) {
    cluster
        .plugin("mode off --for 30m --as otto --reason drill")
        .exits(0)
        .says("Confirmed by 1 of 1");
    cluster.upgrade("").exits(0);
    cluster.pod("thief/spared").create(PRIVATE_IMAGE).assert_runs();
    cluster.plugin("orders").exits(0).says("mode off standing 1/1");
    let log = cluster.plugin("audit tail --lines 30").exits(0);
    log.says_in_one_line(&["order-applied", "mode off until", "by otto (drill)"]);
    cluster.plugin("mode reset --as otto").exits(0).says("Withdrew mode-");
    cluster.plugin("status").exits(0).says_in_one_line(&[NODE, "enforce protected"]);
}
