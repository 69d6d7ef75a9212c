//! The kubelet changes version under a running pullproof.

use crate::support::{ALICE, Node, Registry, Scenario, Tenant, rows};
use crate::{everyday, theft};

/// Only from 1.32 may pullproof answer a pull without the API, so it must notice the new version.
#[test]
#[ignore = "needs two more Kubernetes versions; `make matrix` runs it"]
fn from_1_31_to_1_32_in_place() {
    Scenario::default().with("K8S", "1.31.4").with("NEXT_K8S", "1.32.3").run(|node| {
        node.start_guarded(&["--kubeconfig", "none"]);
        let rows = rows![
            everyday::always_follows_a_moved_tag,
            known_credentials_now_cost_nothing_and_the_owner_restarts,
        ];
        node.run_rows_around(&[rows, &theft::ROWS[..1]].concat(), || {
            node.harness(&["upgrade"]);
            node.harness(&["start", "apiserver"]);
            node.start_kubelet(Node::MANY_PULLS, &[]);
        });
    });
}

fn known_credentials_now_cost_nothing_and_the_owner_restarts(tenant: &Tenant) {
    let (image, owner) = tenant.owner_pulls(Registry::private());
    tenant.interlude();
    tenant.pod("second", &image).login(ALICE).create().assert_runs(&image);
    owner.assert_can_restart(&image);
    image.registry.assert_not_asked();
}
