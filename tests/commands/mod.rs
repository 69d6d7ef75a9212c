//! The operator's commands, on the real binary against the scriptable runtime.

mod configuration;
mod doctor;
mod looking;
mod modes;
mod own_check;
mod preloading;
mod protection;
mod revoking;

use crate::support::{Exit, Node, Pulled};
use serde_json::Value;

pub async fn command(node: &Node, arguments: &[&str]) -> Exit {
    node.daemon.ask(arguments).await
}

async fn json(node: &Node, arguments: &[&str]) -> Value {
    node.daemon.ask_json(arguments).await
}
