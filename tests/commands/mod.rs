//! The operator's commands, on the real binary against the scriptable runtime.

mod configuration;
mod doctor;
mod looking;
mod modes;
mod revoking;

use crate::support::{Exit, Node, Pulled};
use serde_json::Value;

/// Runs a command against the node's daemon and its files.
async fn command(node: &Node, arguments: &[&str]) -> Exit {
    let daemon = &node.daemon;
    let paths = [daemon.socket(), daemon.state_dir(), daemon.audit_log()];
    let [listen, state, log] = paths.each_ref().map(|path| path.to_str().unwrap());
    daemon
        .run(&[arguments, &["--listen", listen, "--state-dir", state, "--audit-log", log]].concat())
        .await
}

async fn json(node: &Node, arguments: &[&str]) -> Value {
    let exit = command(node, &[arguments, &["-o", "json"]].concat()).await;
    serde_json::from_str(&exit.stdout).unwrap_or_else(|_| panic!("{arguments:?}: {}", exit.stderr))
}
