//! Sixty pods at once on a cached private image, under the kubelet's stock pull limit.

use crate::support::{ALICE, Account, BOB, Image, Registry, Scenario, Tenant};

#[test]
fn known_secret_costs_no_request_and_a_new_one_costs_one_check() {
    Scenario::default().without_the_own_check().run(|node| {
        node.start_pullproof(&[]);
        node.start_kubelet("", &[]);
        let tenant = node.tenant("rollout");
        let (image, _) = tenant.owner_pulls(Registry::private());
        roll_out(&tenant, &image, ALICE);
        image.registry.assert_not_asked();
        roll_out(&tenant, &image, BOB);
        image.registry.assert_checked_once(BOB);
    });
}

#[test]
fn serial_pulls_are_not_throttled_without_the_api() {
    roll_out_without_the_api("serializeImagePulls: true");
}

#[test]
fn parallel_pulls_are_not_throttled_without_the_api() {
    roll_out_without_the_api("serializeImagePulls: false");
}

fn roll_out_without_the_api(kubelet_config: &str) {
    Scenario::default().run(|node| {
        node.start_pullproof(&["--kubeconfig", "none"]);
        node.start_kubelet(kubelet_config, &[]);
        let tenant = node.tenant("rollout");
        let (image, _) = tenant.owner_pulls(Registry::private());
        roll_out(&tenant, &image, ALICE);
        if node.can_answer_pulls() {
            image.registry.assert_not_asked();
        }
    });
}

fn roll_out(tenant: &Tenant, image: &Image, account: Account) {
    tenant.set_secret(account.user, &image.registry.host, account);
    let pods: Vec<_> = (0..60)
        .map(|n| tenant.pod(&format!("{}-{n}", account.user), image).secret(account.user).create())
        .collect();
    pods.iter().for_each(|pod| pod.assert_runs(image));
    tenant.assert_started_without_warning(&pods);
}
