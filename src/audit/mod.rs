//! The audit log: one JSON line for each decision and pull. Writing it, reading it back, and
//! summing it up.

mod escape;
mod event;
mod read;
mod report;
mod write;

pub use escape::printable_json;
pub use event::{Event, EventImage, EventKind, Outcome};
pub use read::{Backlog, Filter, ImageFilter, Item, Line, Since, Tail, recent};
pub use report::{Arrival, Coverage, Finding, Report};
pub use write::{AuditLog, AuditSettings, Destination};

/// Adds the file and the action to an error, and keeps its kind.
fn cannot(action: &str, path: &std::path::Path, error: std::io::Error) -> std::io::Error {
    std::io::Error::new(error.kind(), format!("cannot {action} the audit log {path:?}: {error}"))
}
