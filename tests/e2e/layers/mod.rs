//! An image that lists another's layers, and honest images that share one.

mod auth_files;
mod checkpoints;
mod honest;
mod thefts;
mod workshop;

use std::fs;

use serde_json::Value;

use crate::support::{Node, Scenario, rows};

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
        node.run_rows_around(rows![honest::upgraded_with_its_images_in_place], || upgrade(node));
    });
}

/// Restarts pullproof on records as a release that knew no layers wrote them.
fn upgrade(node: &Node) {
    node.harness(&["stop", "pullproof"]);
    for entry in fs::read_dir("/var/lib/pullproof/images").unwrap() {
        let path = entry.unwrap().path();
        let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        file["record"].as_object_mut().unwrap().remove("layers");
        fs::write(path, file.to_string()).unwrap();
    }
    node.start_pullproof(&[]);
}
