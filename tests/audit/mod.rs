//! The audit log, the commands that read it, and the metrics, tested on the real binary.

pub mod evidence;
mod follow;
mod lifecycle;
mod log;
pub mod metrics;
mod partial;
mod report;
mod tail;
mod writing;
