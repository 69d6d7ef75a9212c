//! The operator imports an image while some pod's pull keeps failing.

use crate::support::{Image, Pod, Registry, Scenario, Tenant, rows};

#[test]
fn failing_pulls_close_only_what_they_could_have_stored() {
    Scenario::default().run(|node| {
        node.start_guarded(&[]);
        node.run_rows(rows![
            import_is_exempt_beside_a_name_like_an_id,
            import_is_exempt_beside_a_typo,
            import_of_the_very_name_runs_once_root_declares_it,
        ]);
    });
}

fn import_is_exempt_beside_a_name_like_an_id(tenant: &Tenant) {
    let (image, _) = import_while_failing(tenant, |_| format!("sha256:{}", "5e".repeat(32)));
    tenant.pod("user", &image).policy("Never").create().assert_runs(&image);
}

fn import_is_exempt_beside_a_typo(tenant: &Tenant) {
    let (image, _) = import_while_failing(tenant, |name| format!("{name}-typo"));
    tenant.pod("user", &image).policy("Never").create().assert_runs(&image);
}

fn import_of_the_very_name_runs_once_root_declares_it(tenant: &Tenant) {
    let (image, waiting) = import_while_failing(tenant, |name| name);
    let early = tenant.pod("early", &image).policy("Never").create();
    early.assert_refused_by_the_kubelet();
    let explained = early.explained().to_string();
    assert!(explained.contains("pullproof preload"), "{explained}");

    tenant.node.command(&["preload", &image.name]);
    tenant.pod("user", &image).policy("Never").create().assert_runs(&image);
    waiting.assert_runs(&image);
}

/// `failing` makes the name that a pod cannot pull out of the name that is then imported.
fn import_while_failing(tenant: &Tenant, failing: fn(String) -> String) -> (Image, Pod) {
    let registry = Registry::public();
    let other = tenant.push(&registry, "other");
    let name = failing(tenant.name_to_load(&registry));
    let pod = tenant.pod("failing", &other).naming(&name).create();
    pod.await_audit(|line| line["outcome"] == "failed");
    (tenant.side_load(&registry), pod)
}
