//! The chart's pods. The installer runs `pullproof install` on each node in its turn, and
//! delivers orders. The reader serves `kubectl pullproof`. See `docs/cluster.md`.
//!
//! Whose turn it is lives in a Lease, and a change in progress lives on the node. So the pod may
//! end at any moment, and the next one goes on from there.

mod agent;
mod checkup;
mod complaint;
pub mod condition;
mod courier;
mod desired;
mod host;
mod inquiries;
mod job;
mod lease;
mod marks;
mod pace;
mod patience;
mod probation;
mod queue;
pub mod reader;
pub mod release;
mod repairs;
mod rollout;
mod settings;
mod taint;

pub use agent::run;
pub use courier::Courier;
pub use host::enter;
pub use settings::Settings;
