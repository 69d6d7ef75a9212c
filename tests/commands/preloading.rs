//! Images that were loaded and not pulled: `preload`, and what the other commands say of them.

use serde_json::{Value, json};

use super::{Pulled, command, json};
use crate::support::{Content, Flavour, Layer, Node, Pod, runs};

const TOOL: &str = "registry.test/ops/tool:1";

/// A pre-puller has fetched the image, whose registry is down when a pod needs it.
async fn pre_pulled(flavour: Flavour, config: &str) -> (Node, Pod) {
    let mut node = Node::new(flavour, 34);
    node.daemon.config(config).start().await;
    json(&node, &["images"]).await;
    node.registry.make_public(&node.registry.push("ops/tool:1", &tool()));
    let pod = Pod::new("waiting", TOOL);
    node.stock_kubelet().pull(&pod).await.unwrap();
    node.registry.down();
    assert!(!runs(&node, &pod).await);
    (node, pod)
}

/// CRI-O keeps no trace of how an image came that has no layer of its own.
async fn of_unknown_origin() -> (Node, Pod) {
    let node = Node::start_with(Flavour::Crio, 34).await;
    node.registry.down();
    node.runtime.side_load(TOOL, &Content::new("tool"));
    let pod = Pod::new("waiting", TOOL);
    assert!(!runs(&node, &pod).await);
    (node, pod)
}

fn tool() -> Content {
    Content::new("tool").layers([Layer::of("tool")])
}

async fn container(node: &Node, pod: &str) -> Value {
    json(node, &["explain", pod]).await["pod"]["containers"][0].clone()
}

/// Each arrival in the report, as its image and reason.
async fn arrivals(node: &Node) -> Value {
    let log = node.daemon.audit_log();
    let exit = node.daemon.run(&["report", "-o", "json", log.to_str().unwrap()]).await;
    let report: Value = serde_json::from_str(&exit.stdout).unwrap();
    report["arrivals"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["image"], it["reason"]]))
        .collect()
}

#[tokio::test]
async fn explain_says_why_an_image_is_not_preloaded_and_names_a_cure_that_works() {
    for (cause, (mut node, pod)) in [
        ("downloaded without pullproof", pre_pulled(Flavour::Containerd, "").await),
        ("downloaded without pullproof", pre_pulled(Flavour::Crio, "").await),
        ("pulled or loaded", of_unknown_origin().await),
    ] {
        for arguments in [["explain", "default/waiting"], ["explain", TOOL]] {
            let said = command(&node, &arguments).await.stdout;
            assert!(said.contains(cause) && said.contains("`pullproof preload "), "{said}");
        }
        let listed = command(&node, &["images"]).await.stdout;
        assert!(listed.contains(cause), "{listed}");
        let refused = container(&node, "default/waiting").await;
        assert_eq!(refused["verdict"], "refused");
        if cause == "pulled or loaded" {
            assert!(listed.contains("`pullproof preload "), "{listed}");
            assert_eq!(arrivals(&node).await, json!([[TOOL, "unknown-origin"]]));
            assert_eq!(refused["reason"], "unknown-origin");
        } else {
            let fix = refused["fix"].as_str().unwrap();
            assert!(!fix.starts_with("If any pod may use"), "{fix}");
        }

        let cure = refused["fix"].as_str().unwrap().split('`').nth(1).unwrap();
        let exit = command(&node, &Vec::from_iter(cure.split(' ').skip(1))).await;
        assert!(exit.status.success() && exit.stdout.contains("Any pod"), "{exit:?}");
        let line = node.daemon.audit_line(|line| line["reason"] == "declared-preloaded").await;
        assert_eq!(
            [&line["image"]["name"], &line["image"]["id"]],
            [TOOL, refused["imageId"].as_str().unwrap()]
        );
        assert_eq!(arrivals(&node).await, json!([]));
        node.daemon.kill().await;
        node.daemon.start().await;
        assert!(runs(&node, &pod).await);
    }
}

#[tokio::test]
async fn preload_says_so_if_the_policy_still_restricts_the_image() {
    for (config, key) in [
        ("policy: AlwaysVerify", "exemptImages"),
        ("policy: NeverVerifyAllowlistedImages", "allowlist"),
    ] {
        let (node, pod) = pre_pulled(Flavour::Containerd, config).await;
        let said = command(&node, &["preload", TOOL]).await.stdout;
        assert!(said.contains("STILL RESTRICTED") && said.contains(key), "{said}");
        assert!(!runs(&node, &pod).await);
        assert!(container(&node, "default/waiting").await["fix"].as_str().unwrap().contains(key));
    }
}

#[tokio::test]
async fn preloading_a_pulled_image_warns_and_can_be_undone() {
    let it = Pulled::new().await;
    assert!(command(&it.node, &["preload", &it.app.name]).await.stdout.contains("may be private"));
    assert!(it.runs(&it.pod("anyone")).await);
    json(&it.node, &["revoke", &it.app.name]).await;
    assert!(!it.runs(&it.pod("thief")).await);
    let thief = container(&it.node, "default/thief").await;
    assert_eq!(thief["reason"], "denied");
    assert!(thief["why"].as_str().unwrap().contains("`pullproof revoke` ended"), "{thief}");
}

#[tokio::test]
async fn a_mistaken_preload_says_what_is_wrong() {
    let mut node = Node::start().await;
    let fails_with = async |node: &Node, image, part| {
        let exit = command(node, &["preload", image]).await;
        assert!(exit.status.code() == Some(1) && exit.stderr.contains(part), "{exit:?}");
    };
    fails_with(&node, TOOL, "load it first").await;
    fails_with(&node, "", "name an image").await;
    node.runtime.stop().await;
    fails_with(&node, TOOL, "shows the runtime as up").await;
    node.daemon.stop().await;
    fails_with(&node, TOOL, "no daemon listens").await;
    assert!(node.daemon.audit().iter().all(|line| line["reason"] != "declared-preloaded"));
}

#[tokio::test]
async fn after_revoking_preloaded_images_explain_gives_that_as_the_reason() {
    let mut node = Node::start().await;
    node.runtime.side_load(TOOL, &Content::new("tool"));
    node.runtime.side_load("registry.k8s.io/etcd:3", &Content::new("etcd"));
    assert!(runs(&node, &Pod::new("running", TOOL)).await);
    node.daemon.audit_line(|line| line["event"] == "create").await;
    assert_eq!(arrivals(&node).await, json!([[TOOL, "preloaded"]]), "etcd looks public");
    let log = node.daemon.audit_log();
    let report = node.daemon.run(&["report", log.to_str().unwrap()]).await;
    assert!(report.status.success() && report.stdout.contains(TOOL), "{report:?}");

    json(&node, &["revoke", "--preloaded"]).await;
    node.registry.down();
    assert!(!runs(&node, &Pod::new("new", TOOL)).await);
    for is_up in [true, false] {
        if !is_up {
            node.daemon.stop().await;
        }
        for pod in ["default/running", "default/new"] {
            let said = container(&node, pod).await;
            assert_eq!([&said["verdict"], &said["reason"]], ["refused", "revoked"], "{said}");
        }
        let image = command(&node, &["explain", TOOL]).await.stdout;
        assert!(image.contains("restricted") && image.contains("revoke` ended"), "{image}");
    }
    assert_eq!(arrivals(&node).await, json!([]));
}

#[tokio::test]
async fn commands_take_an_id_as_the_audit_log_writes_it_on_every_runtime() {
    for flavour in Flavour::ALL {
        let (node, _) = pre_pulled(flavour, "").await;
        let id = format!("sha256:{}", tool().id());
        for verb in ["explain", "preload"] {
            assert_eq!(json(&node, &[verb, &id]).await["image"]["id"], *id, "{verb}");
        }
    }
}
