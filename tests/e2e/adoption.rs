//! pullproof's first start, on a node where pods already run.

use std::fs;

use crate::support::{ALICE, Registry, Scenario, Tenant, WRONG_PASSWORD, rows, wait_until};

#[test]
fn running_pods_are_kept_and_their_private_images_closed() {
    Scenario::default().run(|node| {
        node.start_stock();
        let rows = rows![private_image_is_closed_to_others, public_image_stays_open];
        node.run_rows_around(rows, || node.start_guarded(&[]));
    });
}

/// Kubernetes' own check would let no pod borrow.
#[test]
fn a_borrower_keeps_running_and_is_reported() {
    Scenario::default().without_the_own_check().run(|node| {
        node.start_stock();
        let rows = rows![borrowed_image_is_closed, junk_secret_does_not_close_a_side_loaded_image];
        node.run_rows_around(rows, || node.start_guarded(&[]));
    });
}

fn borrowed_image_is_closed(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::private());
    let borrower = tenant.pod("borrower", &image).create();
    borrower.assert_runs(&image);
    tenant.interlude();
    wait_until("the report names the borrower", || {
        tenant.node.command(&["report"])["findings"].to_string().contains("\"borrower\"")
    });
    tenant.pod("thief", &image).create().assert_never_runs();
    for pod in [owner, borrower] {
        pod.next_run().assert_not_started();
        pod.assert_can_restart(&image);
    }
}

fn junk_secret_does_not_close_a_side_loaded_image(tenant: &Tenant) {
    let image = tenant.side_load(&Registry::private());
    tenant.pod("plain", &image).create().assert_runs(&image);
    tenant.pod("junk", &image).login(WRONG_PASSWORD).create().assert_runs(&image);
    tenant.interlude();
    let record = format!("/var/lib/pullproof/images/{}.json", &image.id["sha256:".len()..]);
    wait_until("the image's standing is settled", || {
        let record = fs::read_to_string(&record).unwrap_or_default();
        record.contains("\"adopted\"")
            && !["adoptionPending", "dispute"].iter().any(|it| record.contains(it))
    });
    tenant.pod("later", &image).policy("Never").create().assert_runs(&image);
}

fn private_image_is_closed_to_others(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::private());
    tenant.interlude();
    tenant.pod("thief", &image).create().assert_never_runs();
    tenant.pod("colleague", &image).login(ALICE).create().assert_runs(&image);
    owner.next_run().assert_not_started();
    image.registry.revoke(ALICE);
    owner.assert_can_restart(&image);
}

fn public_image_stays_open(tenant: &Tenant) {
    let image = tenant.push(&Registry::public(), "1");
    tenant.pod("first", &image).create().assert_runs(&image);
    image.registry.forget_requests();
    tenant.interlude();
    tenant.pod("second", &image).create().assert_runs(&image);
    image.registry.assert_not_asked();
}
