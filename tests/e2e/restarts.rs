//! Everything still holds when pullproof, the kubelet or the whole node starts anew.

use crate::guard::all_rows;
use crate::support::{ALICE, Health, Registry, Scenario, Tenant, let_proofs_expire, rows};

#[test]
fn guard_holds_after_pullproof_is_killed() {
    Scenario::default().run(|node| {
        node.start_guarded(&["--kubeconfig", "none"]);
        node.run_rows_around(&all_rows(), || {
            node.harness(&["stop", "pullproof", "KILL"]);
            node.harness(&["start", "pullproof"]);
            node.settle();
        });
    });
}

#[test]
fn guard_holds_after_the_kubelet_restarts() {
    Scenario::default().run(|node| {
        node.start_guarded(&["--kubeconfig", "none"]);
        node.run_rows_around(&all_rows(), || {
            node.harness(&["start", "kubelet"]);
            node.settle();
        });
    });
}

#[test]
fn every_pod_comes_back_from_a_reboot_with_the_registry_down() {
    Scenario::default().run(|node| {
        node.start_guarded(&["--outage-grace", "1s"]);
        let rows = rows![private_image_comes_back, public_and_side_loaded_images_come_back];
        node.run_rows_around(rows, || {
            node.harness(&["power-cut"]);
            // Once for the period, and once for the grace.
            let_proofs_expire();
            let_proofs_expire();
            for part in ["pullproof", "runtime", "kubelet"] {
                node.harness(&["start", part]);
            }
        });
    });
}

fn private_image_comes_back(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::expiring());
    let never = tenant.pod("never", &image).login(ALICE).policy("Never").create();
    let thief = tenant.pod("thief", &image).create();
    never.assert_runs(&image);
    thief.assert_never_runs();
    image.registry.set_health(Health::Down);
    tenant.interlude();
    owner.next_run().assert_runs(&image);
    never.next_run().assert_runs(&image);
    tenant.pod("new-thief", &image).create().assert_never_runs();
}

fn public_and_side_loaded_images_come_back(tenant: &Tenant) {
    let registry = Registry::expiring().open_to_all();
    let (public, loaded) = (tenant.push(&registry, "1"), tenant.side_load(&registry));
    let pods = [
        (tenant.pod("public", &public).create(), public),
        (tenant.pod("loaded", &loaded).policy("Never").create(), loaded),
    ];
    pods.iter().for_each(|(pod, image)| pod.assert_runs(image));
    registry.set_health(Health::Down);
    tenant.interlude();
    pods.iter().for_each(|(pod, image)| pod.next_run().assert_runs(image));
}
