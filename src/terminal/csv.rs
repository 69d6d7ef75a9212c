//! Rows that are safe in a spreadsheet.

use std::io::{self, Write};

use crate::text::printable;

/// Its name, and its cell in a row.
pub type Column<T> = (&'static str, fn(&T) -> String);

pub fn print_csv<T>(rows: &[T], columns: &[Column<T>]) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    writeln!(out, "{}", Vec::from_iter(columns.iter().map(|(name, _)| *name)).join(","))?;
    for row in rows {
        let cells = Vec::from_iter(columns.iter().map(|(_, text)| cell(&text(row))));
        writeln!(out, "{}", cells.join(","))?;
    }
    out.flush()
}

/// A spreadsheet runs a cell that begins like a formula, and in many countries splits at `;`.
fn cell(text: &str) -> String {
    let defused = |part: &str| {
        let is_formula = part.trim_start_matches(|c: char| c == '"' || c.is_whitespace());
        let mark = if is_formula.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        format!("{mark}{part}")
    };
    let text = Vec::from_iter(printable(text).split(';').map(defused)).join(";");
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_never_a_formula_a_second_cell_or_a_second_row() {
        for (text, expected) in [
            ("Deployment/web", "Deployment/web"),
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("\t-1", r"\t-1"),
            ("a;+1", r#""a;'+1""#),
            ("a\",=1\r\nb", r#""a"",=1\r\nb""#),
        ] {
            assert_eq!(cell(text), expected);
        }
    }
}
