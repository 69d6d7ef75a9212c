//! Lines, columns and JSON that are safe on a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::LazyLock;

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::audit::printable_json;
pub use crate::text::listed;
use crate::text::printable;

const GAP: &str = "  ";

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable_json(&serde_json::to_string_pretty(value)?))
}

/// The exit code of a command that worked, and whose answer is yes or no.
pub fn answer(is_yes: bool) -> ExitCode {
    if is_yes { ExitCode::SUCCESS } else { ExitCode::from(3) }
}

/// The exit code of an answer that leaves something out.
pub fn partial() -> ExitCode {
    ExitCode::from(4)
}

/// Tells the user something that is not part of the result.
pub fn note(message: impl Display) {
    writeln!(io::stderr(), "pullproof: {}", printable(&message.to_string())).ok();
}

/// The text may be a tenant's.
pub fn heading(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

/// A heading after an empty line.
pub fn section(text: impl Display) -> io::Result<()> {
    heading("")?;
    heading(text)
}

/// A `label  value` line, for the commands that describe one thing.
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

pub fn print_table(
    header: &[&str],
    rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Display>>,
) -> io::Result<()> {
    let rows = Vec::from_iter(rows.into_iter().map(cells));
    io::stdout().write_all(Columns::new().lines(Some(&cells(header)), &rows).as_bytes())
}

/// Lays rows out a few at a time, for output that has no end. A column only ever widens.
pub struct Columns {
    widths: Vec<usize>,
    has_colour: bool,
}

impl Columns {
    pub fn new() -> Self {
        Self { widths: Vec::new(), has_colour: *HAS_COLOUR }
    }

    pub fn lines(&mut self, header: Option<&[String]>, rows: &[Vec<String>]) -> String {
        header.into_iter().chain(rows.iter().map(Vec::as_slice)).for_each(|row| self.fit(row));
        let header = header.map(|header| self.line(header, |_| Style::new().bold()));
        header.into_iter().chain(rows.iter().map(|row| self.line(row, style_of))).collect()
    }

    fn fit(&mut self, row: &[String]) {
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    fn line(&self, row: &[String], style_of: fn(&str) -> Style) -> String {
        let padded = row.iter().zip(&self.widths).map(|(cell, width)| {
            let style = if self.has_colour { style_of(cell) } else { Style::new() };
            format!("{style}{cell}{style:#}{}{GAP}", " ".repeat(width - cell.chars().count()))
        });
        format!("{}\n", padded.collect::<String>().trim_end())
    }
}

/// Values as text that is safe on a terminal. An empty one shows as `-`, so that columns stay apart.
pub fn cells(values: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    let texts = values.into_iter().map(|value| printable(&value.to_string()));
    texts.map(|text| if text.is_empty() { "-".to_owned() } else { text }).collect()
}

static HAS_COLOUR: LazyLock<bool> = LazyLock::new(|| {
    io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
});

fn style_of(cell: &str) -> Style {
    match cell {
        "allowed" => AnsiColor::Green.on_default(),
        "refused" | "failed" | "would-refuse" => AnsiColor::Red.on_default(),
        "nudged" | "unknown" => AnsiColor::Yellow.on_default(),
        _ => Style::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_cells_stay_text() {
        let header = cells(["POD", "OUTCOME", "WHY"]);
        let rows = [["é\x1b[2J", "refused", "a\nb"], ["web", "", "ok"]].map(cells);
        let render =
            |has_colour| Columns { widths: Vec::new(), has_colour }.lines(Some(&header), &rows);
        let expected = "POD         OUTCOME  WHY\n\
                        é\\u{1b}[2J  refused  a\\nb\n\
                        web         -        ok\n";
        assert_eq!(render(false), expected);
        assert!(render(true).contains("\x1b[31mrefused\x1b[0m  a"));
    }
}
