//! status, images and explain, with the daemon up and down.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Pulled, command, json};
use crate::support::{Content, Credentials, Node, Pod};

#[tokio::test]
async fn explain_says_why_a_pod_is_refused_and_what_to_do_also_with_the_daemon_down() {
    let mut it = Pulled::new().await;
    assert!(!it.runs(&it.pod("guesser").credentials(&Credentials::new("alice", "wrong"))).await);
    for is_up in [true, false] {
        if !is_up {
            it.node.daemon.stop().await;
        }
        let exit = command(&it.node, &["explain", "default/guesser"]).await;
        assert_eq!(exit.status.code(), Some(3), "{}", exit.stderr);
        for part in [": refused", "denied", "401 Unauthorized", "imagePullSecret", &it.app.name] {
            assert!(exit.stdout.contains(part), "{part} in {}", exit.stdout);
        }

        let container =
            &json(&it.node, &["explain", "default/owner"]).await["pod"]["containers"][0];
        assert_eq!(
            (&container["verdict"], &container["proof"]["state"]),
            (&json!("allowed"), &json!("fresh"))
        );
        assert!(container["proof"]["expires"].as_str() > container["proof"]["at"].as_str());

        for name in [&it.app.name, &it.app.id[..12]] {
            let image = &json(&it.node, &["explain", name]).await["image"];
            assert_eq!(
                (&image["standing"], &image["pods"]),
                (&json!("restricted"), &json!(["default/owner"]))
            );
        }
        let unknown = command(&it.node, &["explain", "default/nobody"]).await;
        assert!(unknown.status.code() == Some(1) && unknown.stderr.contains("no pod or image"));
    }
}

#[tokio::test]
async fn images_lists_each_standing_with_its_reason() {
    let mut it = Pulled::new().await;
    let base = it.node.registry.push("public/base:1", &Content::new("base"));
    it.node.registry.make_public(&base);
    assert!(it.runs(&Pod::new("first", &base.name)).await);
    it.node.runtime.side_load("local.test/tool:1", &Content::new("tool"));
    for is_up in [true, false] {
        if !is_up {
            it.node.daemon.stop().await;
        }
        let listed = json(&it.node, &["images"]).await;
        let rows = listed["images"].as_array().unwrap().iter();
        let rows: Vec<_> = rows
            .map(|i| json!([i["standing"], i["reason"], i["nextExpiry"].is_string()]))
            .collect();
        assert_eq!(
            json!(rows),
            json!([
                ["exempt", "preloaded", false],
                ["open", "public", true],
                ["restricted", null, true]
            ])
        );
        let table = command(&it.node, &["images"]).await.stdout;
        assert!(table.lines().count() == 4 && !table.contains('\x1b'), "{table}");
    }
}

#[tokio::test]
async fn status_tells_what_is_up_and_that_no_kubelet_comes_through() {
    let mut it = Pulled::new().await;
    let status = json(&it.node, &["status"]).await;
    assert_eq!(status["daemon"]["runtime"]["name"], "containerd");
    assert_eq!(status["daemon"]["kubelet"]["comesThrough"], false, "this test is not a kubelet");
    assert_eq!((&status["counts"]["proofs"], &status["counts"]["grants"]), (&json!(1), &json!(1)));
    let socket = it.node.daemon.socket().with_added_extension("admin");
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    it.node.runtime.stop().await;
    assert!(command(&it.node, &["status"]).await.stdout.contains("NOT ANSWERING"));
    it.node.daemon.stop().await;
    let down = command(&it.node, &["status"]).await;
    assert!(
        down.status.code() == Some(3) && down.stdout.contains("1 restricted"),
        "{}",
        down.stdout
    );
}

#[tokio::test]
async fn a_tenants_text_stays_text_on_a_terminal() {
    let it = Pulled::new().await;
    assert!(!it.runs(&Pod::new("odd", "registry.test/a\x1b[2J\u{202e}\nb")).await);
    for format in ["table", "json"] {
        let shown = command(&it.node, &["explain", "default/odd", "-o", format]).await.stdout;
        assert!(shown.contains("[2J") && !shown.contains(['\x1b', '\u{202e}']), "{shown:?}");
    }
}

#[tokio::test]
async fn there_are_completions_and_a_man_page_for_every_command() {
    let node = Node::start().await;
    assert!(node.daemon.run(&["completions", "bash"]).await.stdout.contains("--recheck-period"));
    let folder = node.daemon.folder().join("man");
    assert!(node.daemon.run(&["man", folder.to_str().unwrap()]).await.status.success());
    assert!(
        ["pullproof.1", "pullproof-audit-tail.1"].iter().all(|page| folder.join(page).exists())
    );
}
