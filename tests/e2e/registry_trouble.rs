//! Mirrors fail, tokens rotate and manifests go. Honest pods run all the same, and no others.

use crate::support::{
    ALICE, BOB, Health, Image, Registry, Scenario, Tenant, let_proofs_expire, rows, wait_until,
};

#[test]
fn the_registrys_own_answer_decides() {
    Scenario::default().run(|node| {
        node.start_guarded(&[]);
        node.run_rows(rows![
            mirror_that_lacks_the_image_does_not_hide_an_outage,
            mirror_that_fails_does_not_hide_a_revocation,
            brief_401_does_not_close_a_public_image,
            rotated_secret_has_grace,
            cached_image_outlives_its_manifest,
        ]);
    });
}

#[test]
fn a_copy_runs_on_the_runtimes_own_password() {
    Scenario::default().run(|node| {
        let second = Registry::private();
        node.give_runtime_a_login(&second.host, BOB);
        node.start_guarded(&[]);
        let tenant = node.tenant("copy");
        let (image, _) = tenant.owner_pulls(Registry::private());
        let copy = tenant.push_as(&image, "shared/copy:1").served_by(second);
        tenant.pod("copy", &copy).create().assert_runs(&image);
    });
}

fn mirror_that_lacks_the_image_does_not_hide_an_outage(tenant: &Tenant) {
    let image = pulled_past_a_mirror(tenant, 404);
    image.registry.set_health(Health::Down);
    let_proofs_expire();
    assert_runs_on_grace(tenant, &image, "alice");
}

fn mirror_that_fails_does_not_hide_a_revocation(tenant: &Tenant) {
    let image = pulled_past_a_mirror(tenant, 503);
    image.registry.revoke(ALICE);
    let_proofs_expire();
    let late = tenant.pod("late", &image).login(ALICE).create();
    late.assert_never_runs();
    late.await_audit(|line| line["reason"] == "denied");
}

fn brief_401_does_not_close_a_public_image(tenant: &Tenant) {
    let image = tenant.push(&Registry::expiring().open_to_all(), "1");
    tenant.pod("first", &image).create().assert_runs(&image);
    image.registry.set_health(Health::Answering(401));
    image.registry.forget_requests();
    let_proofs_expire();
    tenant.pod("during", &image).create().assert_runs(&image);
    wait_until("the image is rechecked", || !image.registry.requests().is_empty());
    let_proofs_expire();
    tenant.pod("after", &image).create().assert_runs(&image);
}

fn rotated_secret_has_grace(tenant: &Tenant) {
    let image = tenant.push(&Registry::expiring(), "1");
    tenant.set_secret("token", &image.registry.host, ALICE);
    let first = tenant.pod("first", &image).secret("token").create();
    first.assert_runs(&image);
    tenant.set_secret("token", &image.registry.host, BOB);
    image.registry.set_health(Health::Answering(503));
    let_proofs_expire();
    assert_runs_on_grace(tenant, &image, "token");
    tenant.pod("other-secret", &image).login(BOB).create().assert_never_runs();
}

fn cached_image_outlives_its_manifest(tenant: &Tenant) {
    let (old, owner) = tenant.owner_pulls(Registry::expiring());
    tenant.push(&old.registry, "1");
    old.delete_manifest();
    for (name, reference) in [("by-digest", old.by_digest()), ("by-tag", old.name.clone())] {
        let_proofs_expire();
        tenant.pod(name, &old).naming(&reference).login(ALICE).create().assert_runs(&old);
    }
    owner.assert_can_restart(&old);
}

fn pulled_past_a_mirror(tenant: &Tenant, status: u16) -> Image {
    let (registry, mirror) = (Registry::expiring(), Registry::private());
    mirror.set_health(Health::Answering(status));
    tenant.node.set_mirror(&registry.host, &mirror, &registry.url());
    let (image, _) = tenant.owner_pulls(registry);
    assert!(!mirror.requests().is_empty(), "the mirror was not asked");
    image
}

#[track_caller]
fn assert_runs_on_grace(tenant: &Tenant, image: &Image, secret: &str) {
    let pod = tenant.pod("on-grace", image).secret(secret).create();
    pod.assert_runs(image);
    pod.await_audit(|line| line["outcome"] == "allowed" && line["reason"] == "grace");
}
