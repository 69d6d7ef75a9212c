//! The quick subset: every way to steal an image, and the everyday cases.

use crate::support::{Row, Scenario};
use crate::{everyday, theft};

pub fn all_rows() -> Vec<Row> {
    [theft::ROWS, everyday::ROWS].concat()
}

/// The control: each theft that the other tests see refused does work without pullproof.
#[test]
fn stock_node_lets_every_theft_through() {
    Scenario::default().run(|node| {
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
