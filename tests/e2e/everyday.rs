//! Who runs a cached image and who does not, and what that costs at the registry.

use crate::support::{
    ALICE, BOB, Health, Registry, Row, Tenant, WRONG_PASSWORD, cri, has_own_check,
    let_proofs_expire, rows, wait_until,
};

pub const ROWS: &[Row] = rows![
    refused_pod_stays_refused_when_it_retries,
    wrong_password_gets_the_registrys_own_error,
    known_credentials_run_at_no_cost,
    other_valid_credentials_run_after_one_check,
    revoked_password_stops_new_pods_after_the_period,
    always_follows_a_moved_tag,
    public_image_runs_for_all_at_no_cost,
    public_image_first_pulled_with_a_secret_runs_for_all,
    side_loaded_image_runs,
    side_loaded_image_runs_after_a_tenant_pulled_it_too,
    container_restarts_after_expiry_with_the_registry_down,
    pull_that_was_cut_opens_nothing,
    garbage_collection_ends_old_proofs,
];

fn refused_pod_stays_refused_when_it_retries(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    let thief = tenant.pod("thief", &image).create();
    thief.assert_never_runs();
    tenant.interlude();
    image.registry.forget_requests();
    wait_until("the thief tries again", || {
        thief.assert_not_started();
        !image.registry.requests().is_empty()
    });
}

fn wrong_password_gets_the_registrys_own_error(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    tenant.interlude();
    let guesser = tenant.pod("guesser", &image).login(WRONG_PASSWORD).create();
    guesser.assert_never_runs();
    wait_until("an event shows the registry's error", || {
        tenant.events().iter().filter(|event| guesser.is_subject_of(event)).any(|event| {
            let message = event["message"].as_str().unwrap();
            message.contains("401 Unauthorized") || message.contains("authentication required")
        })
    });
}

pub fn known_credentials_run_at_no_cost(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    tenant.interlude();
    let second = tenant.pod("second", &image).login(ALICE).create();
    second.assert_runs(&image);
    if tenant.node.can_answer_pulls() {
        image.registry.assert_not_asked();
    } else {
        image.registry.assert_checked_once(ALICE);
    }
    tenant.assert_started_without_warning(&[second]);
}

pub fn other_valid_credentials_run_after_one_check(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    tenant.interlude();
    tenant.pod("other", &image).login(BOB).create().assert_runs(&image);
    if !has_own_check() {
        image.registry.assert_checked_once(BOB);
    }
}

fn revoked_password_stops_new_pods_after_the_period(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::expiring());
    image.registry.revoke(ALICE);
    let_proofs_expire();
    tenant.interlude();
    tenant.pod("late", &image).login(ALICE).create().assert_never_runs();
    owner.assert_can_restart(&image);
}

pub fn always_follows_a_moved_tag(tenant: &Tenant) {
    let (old, _) = tenant.owner_pulls(Registry::private());
    let new = tenant.push(&old.registry, "1");
    tenant.interlude();
    tenant.pod("always", &new).login(ALICE).policy("Always").create().assert_runs(&new);
    let thieves = [
        tenant.pod("thief-of-new", &new).create(),
        tenant.pod("thief-of-old", &old).naming(&old.id).create(),
        tenant.pod("thief-always", &new).policy("Always").create(),
    ];
    thieves.iter().for_each(|thief| thief.assert_never_runs());
}

fn public_image_runs_for_all_at_no_cost(tenant: &Tenant) {
    let image = tenant.push(&Registry::public(), "1");
    tenant.pod("first", &image).create().assert_runs(&image);
    image.registry.forget_requests();
    tenant.interlude();
    tenant.pod("second", &image).create().assert_runs(&image);
    image.registry.assert_not_asked();
}

fn public_image_first_pulled_with_a_secret_runs_for_all(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::public());
    tenant.interlude();
    tenant.pod("second", &image).create().assert_runs(&image);
}

fn side_loaded_image_runs(tenant: &Tenant) {
    let image = tenant.side_load(&Registry::private());
    tenant.pod("first", &image).policy("Never").create().assert_runs(&image);
    tenant.interlude();
    tenant.pod("second", &image).policy("Never").create().assert_runs(&image);
    image.registry.assert_not_asked();
}

pub fn side_loaded_image_runs_after_a_tenant_pulled_it_too(tenant: &Tenant) {
    let image = tenant.side_load(&Registry::private());
    let copy = tenant.push_as(&image, &format!("{}/copy:1", tenant.namespace));
    assert_eq!(copy.id, image.id);
    tenant.pod("puller", &copy).login(ALICE).create().assert_runs(&image);
    tenant.interlude();
    let never = tenant.pod("never", &image).policy("Never").create();
    if has_own_check() { never.assert_refused_by_the_kubelet() } else { never.assert_runs(&image) }
}

pub fn container_restarts_after_expiry_with_the_registry_down(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::expiring());
    image.registry.set_health(Health::Down);
    let_proofs_expire();
    tenant.interlude();
    owner.assert_can_restart(&image);
}

fn pull_that_was_cut_opens_nothing(tenant: &Tenant) {
    let image = tenant.push(&Registry::private(), "1");
    image.registry.set_health(Health::CuttingBlobs);
    let unlucky = tenant.pod("unlucky", &image).login(ALICE).create();
    unlucky.await_audit(|line| line["outcome"] == "failed");
    image.registry.set_health(Health::Up);
    tenant.pod("early-thief", &image).create().assert_never_runs();
    tenant.pod("owner", &image).login(ALICE).create().assert_runs(&image);
    tenant.interlude();
    tenant.pod("thief", &image).create().assert_never_runs();
}

fn garbage_collection_ends_old_proofs(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::private());
    let other_tag = tenant.push_as(&image, &format!("{}:2", tenant.namespace));
    let second = tenant.pod("second", &other_tag).login(ALICE).create();
    second.assert_runs(&image);
    owner.delete();
    second.delete();
    cri::collect_image(&image.id);
    assert!(!cri::runtime_has_image(&image.id));
    image.registry.revoke(ALICE);
    tenant.interlude();

    tenant.pod("new-owner", &image).login(BOB).create().assert_runs(&image);
    tenant.pod("old-owner", &image).login(ALICE).create().assert_never_runs();
}
