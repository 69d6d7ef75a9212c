//! Every way to steal an image, and the everyday cases.

use crate::support::{Row, Scenario, rows};
use crate::{everyday, theft};

pub fn all_rows() -> Vec<Row> {
    [theft::ROWS, everyday::ROWS].concat()
}

/// The control: each theft that the other tests see refused does work without pullproof.
#[test]
fn stock_node_lets_every_theft_through() {
    Scenario::default().without_the_own_check().run(|node| {
        node.start_stock();
        node.run_rows(theft::ROWS);
    });
}

#[test]
fn holds_with_the_api() {
    Scenario::default().run(|node| {
        node.start_guarded(&[]);
        node.run_rows(&all_rows());
    });
}

#[test]
fn holds_without_the_api() {
    Scenario::default().run(|node| {
        node.start_guarded(&["--kubeconfig", "none"]);
        node.run_rows(&all_rows());
    });
}

/// What every change runs on the oldest kubelet.
#[test]
fn main_cases_hold() {
    Scenario::default().run(|node| {
        node.start_guarded(&[]);
        node.run_rows(rows![
            theft::by_tag_digest_or_id,
            theft::with_pull_policy_never,
            everyday::known_credentials_run_at_no_cost,
            everyday::other_valid_credentials_run_after_one_check,
            everyday::container_restarts_after_expiry_with_the_registry_down,
        ]);
    });
}
