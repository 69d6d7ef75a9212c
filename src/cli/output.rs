//! What commands print: a table for people, or JSON.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::audit::printable_json;
use crate::text::printable;

/// The exit code of a command that worked, and whose answer is no.
pub const ANSWER_IS_NO: u8 = 3;

const GAP: &str = "  ";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct OutputArgs {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

impl OutputArgs {
    pub fn is_json(&self) -> bool {
        self.output == Format::Json
    }
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable_json(&serde_json::to_string_pretty(value)?))
}

/// Tells the user something that is not part of the result.
pub fn note(message: impl Display) {
    writeln!(io::stderr(), "pullproof: {message}").ok();
}

/// Aligned columns. Cells may hold text that tenants chose.
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Display>) -> Self {
        Self { header: cells(header), rows: Vec::new() }
    }

    pub fn row(&mut self, row: impl IntoIterator<Item = impl Display>) -> &mut Self {
        self.rows.push(cells(row));
        self
    }

    pub fn print(&self) -> io::Result<()> {
        io::stdout().write_all(self.render(*HAS_COLOUR).as_bytes())
    }

    fn render(&self, has_colour: bool) -> String {
        let mut columns = Columns { widths: Vec::new(), has_colour };
        self.rows.iter().for_each(|row| columns.fit(row));
        let header = columns.header(&self.header);
        self.rows.iter().fold(header, |text, row| text + &columns.row(row))
    }
}

/// Lays rows out one at a time, for output that has no end. A column only ever widens.
pub struct Columns {
    widths: Vec<usize>,
    has_colour: bool,
}

impl Columns {
    pub fn new() -> Self {
        Self { widths: Vec::new(), has_colour: *HAS_COLOUR }
    }

    /// Makes room for a row that is yet to come.
    pub fn fit(&mut self, row: &[String]) {
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    pub fn header(&mut self, header: &[String]) -> String {
        self.line(header, |_| Style::new().bold())
    }

    pub fn row(&mut self, row: &[String]) -> String {
        self.line(row, style_of)
    }

    fn line(&mut self, row: &[String], style_of: fn(&str) -> Style) -> String {
        self.fit(row);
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
        let mut table = Table::new(["POD", "OUTCOME", "WHY"]);
        table.row(["é\x1b[2J", "refused", "a\nb"]).row(["web", "", "ok"]);
        let expected = "POD         OUTCOME  WHY\n\
                        é\\u{1b}[2J  refused  a\\nb\n\
                        web         -        ok\n";
        assert_eq!(table.render(false), expected);
        assert!(table.render(true).contains("\x1b[31mrefused\x1b[0m  a"));
    }
}
