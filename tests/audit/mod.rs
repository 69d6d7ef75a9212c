//! The audit log, the commands that read it, and the metrics, tested on the real binary.

mod follow;
mod log;
mod metrics;
mod report;
mod tail;
mod writing;
