//! What pullproof can do by reading a pod's pull secrets from the API server.

use serde_json::json;

use crate::everyday::{always_follows_a_moved_tag, known_credentials_run_at_no_cost};
use crate::support::{
    ALICE, BOB, Registry, Scenario, Tenant, WRONG_PASSWORD, cri, let_proofs_expire, rows,
    wait_until,
};

#[test]
fn pods_are_judged_by_what_their_secrets_hold() {
    Scenario::default().without_the_own_check().run(|node| {
        node.start_guarded(&[]);
        node.run_rows(rows![
            never_runs_with_the_right_secret_also_after_expiry,
            never_is_refused_with_a_wrong_password,
            check_does_not_move_a_tag,
            secret_that_now_holds_a_bad_password_stops_new_pods,
            audit_line_names_the_secret_and_the_workload,
        ]);
    });
}

#[test]
fn a_cached_image_needs_no_pull_under_the_name_that_a_pod_uses() {
    Scenario::default().without_the_own_check().run(|node| {
        node.start_guarded(&[]);
        node.run_rows(rows![
            local_tag_in_another_repository_runs_with_the_same_secret,
            never_runs_a_public_image_that_was_pulled_with_a_login,
        ]);
    });
}

/// This kubelet asks for an image's status before an `Always` pull too, so that pull looks like a nudged one.
#[test]
fn kubelet_1_29_costs_no_request_and_keeps_always() {
    Scenario::default().with("K8S", "1.29.4").with("FEATURE_GATES", "").run(|node| {
        let rows = rows![known_credentials_run_at_no_cost, always_follows_a_moved_tag];
        for flags in [&[][..], &["--kubeconfig", "none"]] {
            node.start_guarded(flags);
            node.run_rows(rows);
        }
    });
}

fn never_runs_with_the_right_secret_also_after_expiry(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::expiring());
    tenant.pod("soon", &image).login(ALICE).policy("Never").create().assert_runs(&image);
    let_proofs_expire();
    image.registry.forget_requests();
    tenant.pod("late", &image).login(ALICE).policy("Never").create().assert_runs(&image);
    assert!(!image.registry.requests().is_empty(), "the expired proof was not checked");
}

fn never_is_refused_with_a_wrong_password(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    let guesser = tenant.pod("guesser", &image).login(WRONG_PASSWORD).policy("Never");
    guesser.create().assert_never_runs();
}

fn local_tag_in_another_repository_runs_with_the_same_secret(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    let alias = format!("{}-alias:1", image.repository);
    tenant.node.harness(&["tag", &image.name, &alias]);
    wait_until("the runtime lists the name", || cri::runtime_has_image(&alias));
    tenant.pod("same", &image).naming(&alias).login(ALICE).create().assert_runs(&image);
    tenant.pod("thief", &image).naming(&alias).create().assert_never_runs();
}

fn never_runs_a_public_image_that_was_pulled_with_a_login(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::public());
    tenant.pod("never", &image).policy("Never").create().assert_runs(&image);
}

fn check_does_not_move_a_tag(tenant: &Tenant) {
    let (old, _) = tenant.owner_pulls(Registry::private());
    tenant.push(&old.registry, "1");
    tenant.pod("other", &old).login(BOB).create().assert_runs(&old);
    tenant.pod("second", &old).login(ALICE).create().assert_runs(&old);
}

fn secret_that_now_holds_a_bad_password_stops_new_pods(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    tenant.set_secret("login", &image.registry.host, ALICE);
    tenant.pod("before", &image).secret("login").create().assert_runs(&image);
    tenant.set_secret("login", &image.registry.host, WRONG_PASSWORD);
    tenant.pod("after", &image).secret("login").create().assert_never_runs();
}

fn audit_line_names_the_secret_and_the_workload(tenant: &Tenant) {
    let (image, _) = tenant.owner_pulls(Registry::private());
    let owners = json!([
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "books", "uid": "1", "controller": true}
    ]);
    let pod = tenant.pod("books-0", &image).login(BOB).metadata("ownerReferences", owners).create();
    let source = format!("secret:{}/bob", tenant.namespace);
    let line = pod.await_audit(|line| line["outcome"] == "allowed" && line["source"] == *source);
    assert!(line["workload"].to_string().contains("books"), "{line}");
    assert_eq!(line["node"], "node");
    assert_eq!(line["image"]["id"], *image.id);
}
