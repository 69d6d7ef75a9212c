//! `label  value` lines, for the commands that describe one thing.

use std::fmt::Display;
use std::io::{self, Write};

use crate::text::printable;

pub fn heading(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

pub fn field(label: &str, value: impl Display) -> io::Result<()> {
    heading(format_args!("  {label:<10}{value}"))
}

pub fn optional_field(label: &str, value: Option<impl Display>) -> io::Result<()> {
    value.map_or(Ok(()), |value| field(label, value))
}

/// The first 12 hex digits, as crictl shows an ID.
pub fn short_id(id: &str) -> &str {
    crate::text::clipped(id.strip_prefix("sha256:").unwrap_or(id), 12)
}
