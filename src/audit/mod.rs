//! The audit log: one JSON line for each decision and pull.

mod escape;
mod event;
mod log;

pub use escape::printable_json;
pub use event::{Event, EventImage, EventKind, EventPod, Outcome};
pub use log::{AuditLog, AuditSettings};
