//! What the tests of an installed pullproof share. They act from outside the cluster, as its operator.
//!
//! `STATIC_BINARY` names a static build of pullproof, and `PLUGIN` another build of the plugin.
//! `CLUSTER` names a running cluster to use, and `STEPS` picks some steps by parts of their names.
#![allow(dead_code, unused_imports, unused_macros, reason = "each test binary uses its own part")]

mod chart;
mod cluster;
mod node;
mod pod;
mod ran;
mod steps;
mod wait;

pub use cluster::{CONTROL_PLANE, Cluster, PRIVATE_IMAGE, static_binary};
pub use node::KEPT_PROGRAM;
pub use pod::{PASSWORD, Pod, docker_config};
pub use ran::{ROOT, Ran, run};
pub(crate) use steps::steps;
pub use steps::take_step;
pub use wait::{eventually, patience};
