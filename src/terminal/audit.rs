//! Audit lines, printed as they come.

use std::io::{self, Write};

use super::format::{Format, yaml};
use super::output::{Columns, cells};
use crate::audit::{Line, printable_json};

const HEADER: [&str; 10] =
    ["TIME", "NODE", "EVENT", "OUTCOME", "REASON", "POD", "IMAGE", "AUTH HASH", "SOURCE", "DETAIL"];

pub struct Printer {
    format: Format,
    names_nodes: bool,
    columns: Columns,
    pub printed: usize,
}

impl Printer {
    pub fn new(format: Format, names_nodes: bool) -> Self {
        Self { format, names_nodes, columns: Columns::new(), printed: 0 }
    }

    pub fn print(&mut self, lines: &[Line]) -> io::Result<()> {
        let document = |it: &Line| Ok(format!("---\n{}", yaml(serde_json::from_str(&it.json)?)?));
        let text: String = match self.format {
            Format::Json => lines.iter().map(|line| printable_json(&line.json) + "\n").collect(),
            Format::Yaml => lines.iter().map(document).collect::<io::Result<_>>()?,
            Format::Table | Format::Wide | Format::Csv => {
                let rows = Vec::from_iter(lines.iter().map(|line| self.row(line)));
                let header = (self.printed == 0 && !rows.is_empty()).then(|| self.shown(HEADER));
                self.columns.lines(header.as_deref(), &rows)
            }
        };
        self.printed += lines.len();
        io::stdout().write_all(text.as_bytes())
    }

    fn row(&self, line: &Line) -> Vec<String> {
        let pod = line.pod.as_ref().map(|pod| format!("{}/{}", pod.namespace, pod.name));
        let count = line.count.map(|count| format!("(x{count})"));
        let detail: Vec<_> = [count, line.detail.clone()].into_iter().flatten().collect();
        self.shown([
            &format!("{:.0}", line.time),
            &line.node,
            &line.event,
            &line.outcome,
            &line.reason,
            &pod.unwrap_or_default(),
            line.image_name(),
            line.auth_hash.as_deref().unwrap_or_default(),
            line.source.as_deref().unwrap_or_default(),
            &detail.join(" "),
        ])
    }

    fn shown(&self, row: [&str; 10]) -> Vec<String> {
        cells(HEADER.into_iter().zip(row).filter_map(|(column, cell)| match column {
            "NODE" => self.names_nodes.then_some(cell),
            "AUTH HASH" | "SOURCE" => (self.format == Format::Wide).then_some(cell),
            _ => Some(cell),
        }))
    }
}
