//! `-o`, as kubectl has it.

use std::io::{self, Write};

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use serde_json::Value;

use super::output::{print_json, print_table};
use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Wide,
    Yaml,
    Csv,
}

/// The flag, with the first `CHOICES` of the formats.
#[derive(Clone, Copy, Debug, clap::Args, derive_more::Deref)]
pub struct Flag<const CHOICES: usize> {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", value_parser = first(CHOICES))]
    output: Format,
}

pub type OutputArgs = Flag<2>;
pub type FormatArgs = Flag<4>;
/// For the answers that people take to a spreadsheet.
pub type SheetArgs = Flag<5>;

fn first(choices: usize) -> impl TypedValueParser<Value = Format> {
    let formats = Format::value_variants()[..choices].iter().flat_map(Format::to_possible_value);
    PossibleValuesParser::new(formats).try_map(|name| Format::from_str(&name, false))
}

impl Format {
    pub fn is_json(self) -> bool {
        self == Self::Json
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Self::Wide | Self::Csv)
    }

    pub fn print(
        self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::Table | Self::Wide | Self::Csv => for_people(),
            Self::Json => print_json(value),
            Self::Yaml => io::stdout().write_all(yaml(serde_json::to_value(value)?)?.as_bytes()),
        }
    }

    pub fn print_sheet(
        self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> io::Result<()>,
        as_csv: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        if self == Self::Csv { as_csv() } else { self.print(value, for_people) }
    }

    /// The columns from `narrow` on are for `-o wide`.
    pub fn table<const N: usize>(
        self,
        header: [&str; N],
        narrow: usize,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let shown = if self.is_wide() { N } else { narrow };
        print_table(&header[..shown], rows.into_iter().map(|row| row.into_iter().take(shown)))
    }
}

pub fn yaml(mut value: Value) -> io::Result<String> {
    make_printable(&mut value);
    serde_saphyr::to_string(&value).map_err(io::Error::other)
}

fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
