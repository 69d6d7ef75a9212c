//! pullproof's first start, on a node where pods already run.

use crate::support::{ALICE, Registry, Scenario, Tenant, rows};

#[test]
fn running_pods_are_kept_and_their_private_images_closed() {
    Scenario::default().run(|node| {
        node.start_stock();
        let rows = rows![private_image_is_closed_to_others, public_image_stays_open];
        node.run_rows_around(rows, || node.start_guarded(&[]));
    });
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
