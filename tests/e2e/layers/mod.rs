//! An image that lists another's layers, and honest images that share one.

mod auth_files;
mod bystanders;
mod checkpoints;
mod crashes;
pub mod honest;
mod other_namespaces;
mod parallel;
mod thefts;

use crate::support::Scenario;

/// The stock node comes first, as the control.
#[test]
fn no_image_runs_on_layers_that_its_registry_does_not_have() {
    let scenario = Scenario::default().with_at_least_1_34();
    scenario.with_feature_gate("ImageVolume=true").run(|node| {
        node.start_stock();
        node.run_rows(thefts::ROWS);
        node.start_guarded(&[]);
        node.run_rows_around(thefts::ROWS, || {
            node.harness(&["stop", "pullproof", "KILL"]);
            node.start_pullproof(&[]);
        });
    });
}

#[test]
fn honest_images_share_layers_at_the_cost_of_one_download_at_most() {
    Scenario::default().run(|node| {
        honest::give_the_runtime_a_password(node);
        node.start_guarded(&[]);
        node.run_rows(honest::ROWS);
    });
}
