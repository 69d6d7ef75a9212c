//! The chart's DaemonSet: runs `pullproof install` on each node, one node at a time.
//! `docs/cluster.md` describes it.
//!
//! Whose turn it is lives in a Lease, and a change in progress lives on the node. So the pod may
//! end at any moment, and the next one goes on from there.

mod agent;
mod desired;
mod host;
mod job;
mod lease;
mod settings;
mod taint;

pub use agent::run;
pub use host::enter;
pub use settings::Settings;
