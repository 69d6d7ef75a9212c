//! What an operator has done to the node: modes, revocations and settings.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::scene::Scene;
use crate::registry::site::new_site;
use crate::support::{Content, Pod, PullPolicy, eventually};

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn audit_mode_and_then_an_override_that_enforces() {
    let mut scene = Scene::new();
    scene.daemon.config("mode: audit").start().await;
    scene.start_owner(scene.pod("owner", &[&scene.alice])).await;
    scene.start_owner(scene.pod("unproven", &[])).await;
    scene.daemon.audit_line(|line| line["outcome"] == "would-refuse").await;
    scene.start_owner(Pod::new("not-in-the-api", &scene.app.name)).await;
    scene.daemon.audit_line(|line| line["outcome"] == "unknown").await;
    scene.daemon.signal(Signal::HUP);
    scene.daemon.audit_line(|line| line["event"] == "review").await;

    scene.daemon.ask_json(&["mode", "enforce", "--for", "1h"]).await;
    scene.refuse_thief(scene.pod("replacement", &[])).await;
    scene.expect_stored(r#""basis":"unenforced""#);
    scene.expect_stored(r#""modeOverride":{"mode":"enforce""#);
    scene.expect_stored(r#""reason":"mode-changed""#);
    scene.roll_back_and_forward().await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn an_override_that_turns_it_off() {
    let mut scene = Scene::new();
    scene.daemon.start().await;
    scene.daemon.ask_json(&["mode", "off"]).await;
    scene.start_owner(scene.pod("owner", &[&scene.alice])).await;
    scene.expect_allowed(scene.pod("anyone", &[]));
    scene.expect_stored(r#""modeOverride":{"mode":"off""#);
    scene.roll_back_and_forward().await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn revocations_by_command() {
    let mut scene = Scene::new();
    let local = |name| Pod::new(name, "local.test/tool:1").policy(PullPolicy::Never);
    scene.runtime.side_load("local.test/tool:1", &Content::new("tool"));
    scene.daemon.start().await;
    let (alices, tools) = (scene.pod("alices", &[&scene.alice]), scene.apply(local("tools")));
    scene.kubelet.start(&alices).await.unwrap();
    scene.kubelet.start(&tools).await.unwrap();
    let hash = scene.audited(&alices, "pulled").await["authHash"].take();
    scene.start_owner(scene.pod("bobs", &[&scene.bob])).await;

    scene.daemon.ask_json(&["revoke", "--auth-hash", hash.as_str().unwrap()]).await;
    scene.daemon.ask_json(&["revoke", "--preloaded"]).await;
    scene.registry.down();
    for pod in [alices, tools, scene.pod("replica", &[&scene.alice])] {
        scene.refuse_thief(pod).await;
    }
    scene.expect_stored(r#""reason":"revoked""#);
    scene.expect_stored(r#""preloadRevoked":true"#);
    scene.roll_back_and_forward().await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn a_revocation_by_a_configuration_that_is_rolled_back_too() {
    revoke_by_configuration(false).await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn a_revocation_by_a_configuration_that_stays() {
    revoke_by_configuration(true).await;
}

async fn revoke_by_configuration(entry_stays: bool) {
    let mut scene = Scene::new();
    scene.daemon.start().await;
    let alices = scene.pod("alices", &[&scene.alice]);
    scene.kubelet.start(&alices).await.unwrap();
    let entry = format!("revocations: [{{before: {}}}]", jiff::Timestamp::now());
    scene.daemon.config(&entry).signal(Signal::HUP);
    scene.daemon.audit_line(|line| line["reason"] == "revoked").await;
    scene.start_owner(scene.pod("bobs", &[&scene.bob])).await;
    scene.expect_allowed(scene.pod("bobs-replica", &[&scene.bob]));
    scene.registry.down();
    scene.refuse_thief(alices).await;
    scene.refuse_thief(scene.pod("alices-replica", &[&scene.alice])).await;
    if !entry_stays {
        scene.daemon.config("");
    }
    scene.roll_back_and_forward().await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn a_configuration_with_every_key() {
    let mut scene = Scene::new();
    let every_key = include_str!("../fixtures/format-1/config.yaml");
    // The scene's flags replace its paths, and a test must not depend on a fixed port.
    scene.daemon.config(&every_key.replace("127.0.0.1:9478", "127.0.0.1:0")).start().await;
    let site = new_site(&scene);
    let image = site.push("app:1", &scene.app.content);
    site.user(&scene.alice.username, &scene.alice.password);
    scene.start_owner(scene.alices_pod("owner", &image)).await;
    scene.refuse_thief(scene.apply(Pod::new("thief", &image.name).namespace("prod-eu"))).await;
    site.down();
    scene.roll_back_and_forward().await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn an_audit_log_with_a_gap() {
    let mut scene = Scene::new();
    symlink("/dev/full", scene.daemon.audit_log()).unwrap();
    scene.daemon.start().await;
    scene.start_owner(scene.pod("owner", &[&scene.alice])).await;
    eventually(|| scene.daemon.stderr().contains("No space left")).await;
    fs::remove_file(scene.daemon.audit_log()).unwrap();
    scene.expect_stored(r#""reason":"lines-dropped""#);
    scene.roll_back_and_forward().await;
}
