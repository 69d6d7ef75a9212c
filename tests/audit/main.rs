//! The audit log, the commands that read it, and the metrics, tested on the real binary.

#[path = "../support/mod.rs"]
mod support;

mod follow;
mod log;
mod metrics;
mod report;
mod tail;
mod writing;
