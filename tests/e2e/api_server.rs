//! The API server is a fast path, never a dependency.

use serde_json::json;

use crate::support::{ALICE, BOB, Registry, Scenario, Tenant, rows, wait_until};

#[test]
fn guard_holds_while_the_api_server_hangs_or_is_down() {
    Scenario::default().run(|node| {
        node.start_guarded(&[]);
        let rows = rows![granted_pod_restarts, new_containers_are_judged_as_ever];
        node.run_rows_around(rows, || drop(node.harness(&["signal", "apiserver", "STOP"])));
        node.harness(&["signal", "apiserver", "CONT"]);
        node.run_rows_around(rows, || drop(node.harness(&["stop", "apiserver", "KILL"])));
    });
}

/// A `Never` pod with a new secret can only run if pullproof reads that secret itself.
#[test]
fn secrets_are_still_read_after_the_kubelets_certificate_is_rotated() {
    Scenario::default().without_the_own_check().run(|node| {
        node.start_guarded(&[]);
        let tenant = node.tenant("rotation");
        let (image, _) = tenant.owner_pulls(Registry::private());
        tenant.pod("before", &image).login(ALICE).policy("Never").create().assert_runs(&image);
        node.harness(&["rotate-certificate"]);
        node.settle();
        tenant.pod("after", &image).login(BOB).policy("Never").create().assert_runs(&image);
    });
}

fn granted_pod_restarts(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::expiring());
    tenant.interlude();
    owner.assert_can_restart(&image);
    image.registry.assert_not_asked();
}

/// An init container keeps each pod from asking for the image until the API server has gone.
fn new_containers_are_judged_as_ever(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    let gate = tenant.push(&Registry::public(), "gate");
    let gated =
        |name| tenant.pod(name, &image).spec("initContainers", json!([gate.container("gate")]));
    let (thief, other) = (gated("thief").create(), gated("other").login(BOB).create());
    for pod in [&thief, &other] {
        pod.container("gate").assert_runs(&gate);
    }
    tenant.interlude();

    thief.container("gate").stop();
    thief.assert_turned_away();
    wait_until("the registry has denied the thief", || !image.registry.requests().is_empty());
    other.container("gate").stop();
    other.assert_runs(&image);
}
