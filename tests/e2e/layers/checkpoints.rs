//! Checkpoint images. They hold no process, so their containers are created and then fail to start.

use std::process::Command;

use serde_json::json;

use crate::support::fake::tar_of;
use crate::support::workshop::*;
use crate::support::{Pod, Scenario, Tenant, cri, is_crio, rows, skip, wait_until};

/// The stock node comes first, as the control.
#[test]
fn a_checkpoint_lends_no_pod_a_private_base() {
    if Command::new("criu").arg("--version").output().is_err() {
        return skip("criu", "checkpoints need criu on PATH");
    }
    Scenario::default().run(|node| {
        if !cri::runtime_mounts_images() {
            return skip("containerd-2", "containerd before 2.1 restores no checkpoint");
        }
        node.start_stock();
        node.run_rows(rows![a_cached_base, a_base_that_containerd_downloads]);
        node.start_guarded(&[]);
        node.run_rows(rows![a_cached_base, a_base_that_containerd_downloads]);
    });
}

fn a_cached_base(tenant: &Tenant) {
    let (shop, home) = (Workshop::new(tenant), Site::on_loopback());
    let content = shop.image("victim", [shop.shell(), shop.layer("secret")]);
    shop.assert_reads(&shop.private(&home, "alice", "victim", &content).create(), "secret");
    let victim = home.push("alice/victim:1", &content);
    let (checkpoint, _site) = publish(&checkpoint_of(&shop, &victim));

    let thief = shop.pod("thief", &checkpoint.name).create();
    if !tenant.node.is_guarded() {
        return await_container(&thief);
    }
    thief.assert_never_runs();
    let id = format!("sha256:{}", victim.id);
    thief.await_audit(|line| line["outcome"] == "refused" && line["image"]["id"] == *id);
    await_container(&shop.pod("owner", &checkpoint.name).secret("alice").create());
}

fn a_base_that_containerd_downloads(tenant: &Tenant) {
    if is_crio() {
        return skip("containerd", "only containerd downloads a checkpoint's base by itself");
    }
    let (shop, home) = (Workshop::new(tenant), Site::on_loopback());
    let secret = shop.layer("secret");
    let content = shop.image("victim", [shop.shell(), secret.clone()]);
    shop.assert_reads(&shop.private(&home, "alice", "victim", &content).create(), "secret");
    let (forged, _a) = publish(&shop.image("forged", [shop.shell(), secret.over_a_dummy()]));
    let (checkpoint, _b) = publish(&checkpoint_of(&shop, &forged));

    let restorer = shop.pod("restorer", &checkpoint.name).create();
    wait_until("the base is downloaded", || cri::runtime_has_image(&forged.by_digest));
    let thief = shop.pod("thief", &forged.by_digest).create();
    if !tenant.node.is_guarded() {
        return shop.assert_reads(&thief, "secret");
    }
    for pod in [restorer, thief] {
        pod.assert_never_runs();
        pod.await_audit(|line| line["reason"] == "borrowed-layer");
    }

    let (public, _c) = publish(&shop.image("public", [shop.shell(), shop.layer("public")]));
    let (checkpoint, _d) = publish(&checkpoint_of(&shop, &public));
    await_container(&shop.pod("honest", &checkpoint.name).create());
}

fn checkpoint_of(shop: &Workshop, base: &Pushed) -> Content {
    let reference = if is_crio() { &base.id } else { &base.by_digest };
    let labels = ["pod.uid", "pod.name", "pod.namespace", "container.name"];
    let labels =
        serde_json::Map::from_iter(labels.map(|it| (format!("io.kubernetes.{it}"), json!(""))));
    let files = [
        ("config.dump", json!({"rootfsImageRef": reference, "rootfsImageName": base.name})),
        ("spec.dump", json!({"annotations": {"io.kubernetes.cri-o.Annotations": "{}"}})),
        ("status.dump", json!({"image": {"image": base.name}, "labels": labels})),
    ];
    let layers = files.map(|(name, it)| Layer::holding(tar_of(name, it.to_string().as_bytes())));
    shop.image(&base.id, layers).checkpoint_naming(reference)
}

/// The kubelet tells of a container only once its creation has succeeded.
fn await_container(pod: &Pod) {
    pod.await_event(|event| event["reason"] == "Created");
}
