//! Who ran what, across the cluster and from shipped logs.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::fleet::{Fleet, assert_shows};
use crate::audit::evidence::rows;
use crate::support::{Content, Pod, api, eventually};

/// On `a`, `lab/thief` has run the private image while the mode was off. On `b`, one was refused.
async fn after_a_theft() -> Fleet {
    let fleet = Fleet::of(&["a", "b"], "").await;
    fleet.run("mode off --for 1h --node a", 0).await;
    assert!(fleet.lets_in("a", "lab").await && !fleet.lets_in("b", "lab").await);
    fleet.run("mode reset", 0).await;
    for it in fleet.nodes.values() {
        let is_last =
            |line: &Value| line["reason"] == "order-ended" || line["outcome"] == "refused";
        it.node.daemon.audit_line(is_last).await;
    }
    fleet
}

#[tokio::test]
async fn images_lists_the_private_ones_with_their_nodes_and_who_may_use_them() {
    let fleet = after_a_theft().await;
    let it = &fleet.nodes["a"];
    let base = it.node.registry.push("public/base:1", &Content::new("base"));
    it.node.registry.make_public(&base);
    assert!(it.runs(&Pod::new("open", &base.name)).await);

    let may_use = "default, kube-system (exempt-namespace), lab (unenforced)";
    let table = fleet.run("images", 0).await.stdout;
    assert_shows(&table, &format!("{} {} restricted 2 {may_use}", it.app.name, &it.app.id[..12]));
    assert_eq!(table.lines().count(), 2);
    assert_shows(&fleet.run("images --all", 0).await.stdout, "open 1 * (public)");
    assert_shows(&fleet.run("images -o csv", 0).await.stdout, ",restricted,lab,unenforced,a b,");
    assert_eq!(fleet.json("images -n other", 0).await["images"], json!([]));
    // The logs do not reach back so far.
    assert_eq!(
        fleet.json("images --since 1h", 4).await["images"][0]["ranIn"],
        json!(["default", "lab"])
    );

    fleet.run("revoke --unproven", 0).await;
    assert!(!fleet.run("images", 0).await.stdout.contains("lab"));
}

#[tokio::test]
async fn explain_and_report_say_who_ran_an_image() {
    let fleet = after_a_theft().await;
    let app = &fleet.nodes["a"].app;
    let explained = fleet.json(&format!("explain {}", app.name), 0).await;
    assert_eq!(
        rows(&explained["uses"]),
        ["default Pod/owner own-credentials", "lab Pod/thief unenforced"]
    );
    assert_eq!(explained["images"][0]["nodes"], json!(["a", "b"]));
    assert_eq!(
        fleet.json(&format!("report --image {}", app.digest()), 3).await["uses"],
        explained["uses"]
    );
    assert_shows(
        &fleet.run(&format!("explain sha256:{}", app.id), 0).await.stdout,
        "Pod/thief 1 allowed unenforced",
    );
    assert_shows(&fleet.run("explain registry.test/none:1", 1).await.stderr, "no node has");
    assert_shows(&fleet.run("explain web --since 1h", 1).await.stderr, "are for an image");
}

#[tokio::test]
async fn shipped_logs_give_the_same_report_with_no_cluster() {
    let mut fleet = Fleet::of(&[], "").await;
    for node in ["a", "b"] {
        let mut it = crate::support::Node::new(crate::support::Flavour::Containerd, 34);
        it.daemon.set("--node-name", node);
        fleet.join(node, crate::support::Pulled::on(it).await).await;
        assert!(fleet.lets_in(node, "kube-system").await && !fleet.lets_in(node, "lab").await);
    }
    // With the daemons at rest, both ways read the same lines.
    let shipped = fleet.folder.path().join("shipped");
    let ship = || {
        String::from_iter(
            fleet.nodes.values().map(|it| fs::read_to_string(it.node.daemon.audit_log()).unwrap()),
        )
    };
    let (mut live, mut text) = (Value::Null, String::new());
    while text != ship() {
        text = ship();
        live = fleet.json("report", 3).await;
    }
    assert_eq!(rows(&live["withoutProof"]), ["kube-system Pod/thief exempt-namespace"]);
    fs::write(&shipped, text).unwrap();
    fs::remove_file(fleet.folder.path().join("kubeconfig")).unwrap();
    assert_eq!(fleet.json("report shipped", 3).await, live);
    let piped =
        fleet.command("report - -o json").stdin(File::open(&shipped).unwrap()).output().await;
    assert_eq!(serde_json::from_slice::<Value>(&piped.unwrap().stdout).unwrap(), live);
}

#[tokio::test]
async fn a_gap_in_one_nodes_log_shows_in_every_command_that_reads_it() {
    let fleet = Fleet::of(&["a"], "").await;
    let daemon = &fleet.nodes["a"].node.daemon;
    eventually(|| daemon.decisions().len() == 2).await;
    let kept = daemon.audit().into_iter().filter(|line| line["event"] != "pull");
    fs::write(daemon.audit_log(), String::from_iter(kept.map(|line| format!("{line}\n")))).unwrap();
    for line in ["report", &format!("explain {}", fleet.nodes["a"].app.name)] {
        assert_shows(&fleet.run(line, 4).await.stdout, "of test-node is missing");
    }
    assert_shows(&fleet.run("audit tail", 0).await.stderr, "a: its log has a GAP");
}

#[tokio::test]
async fn explain_finds_a_job_that_was_made_from_a_cronjob_by_hand() {
    let fleet = Fleet::of(&["a"], "").await;
    let it = &fleet.nodes["a"];
    let owner = |kind, name| json!([{"apiVersion": "batch/v1", "kind": kind, "name": name, "uid": "1", "controller": true}]);
    for job in ["by-hand", "nightly-29000000", "unrelated"] {
        let pod = it.pod(&format!("{job}-x")).namespace("shop");
        assert!(!it.runs(&pod).await);
        let mut object = api::pod("shop", &pod.name, &pod.uid, &pod.image, &[]);
        object["spec"]["nodeName"] = "a".into();
        object["metadata"]["ownerReferences"] = owner("Job", job);
        fleet.api.put(object);
    }
    let metadata = json!({"namespace": "shop", "name": "by-hand", "ownerReferences": owner("CronJob", "nightly")});
    fleet.api.put(json!({"kind": "Job", "metadata": metadata}));
    let explained = fleet.json("explain cronjob/nightly -n shop", 3).await;
    let names = explained["pods"].as_array().unwrap().iter().map(|it| &it["name"]);
    assert_eq!(Vec::from_iter(names), ["by-hand-x", "nightly-29000000-x"]);
}
