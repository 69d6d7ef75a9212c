//! The `report` command, as far as it is the same on a node and in the plugin.

mod csv;
mod exceptions;
mod tables;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::format::SheetArgs;
use super::output::note;
use crate::audit::report;
use crate::audit::{Filter, ImageSearch, Window};
use crate::proto::admin::ReportReply;
pub use csv::print_csv;
pub use tables::{print_coverage, print_uses};

const PROGRESS_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct Question {
    #[command(flatten)]
    window: Window,
    /// Only this image, with everyone who ran it: its name, digest, ID or repository
    #[arg(long)]
    image: Option<ImageSearch>,
    /// Print only the chart's values that would let the refused workloads run
    #[arg(long)]
    exceptions: bool,
    #[command(flatten)]
    output: SheetArgs,
}

impl Question {
    pub fn filter(&self, namespace: Option<&str>) -> anyhow::Result<Filter> {
        self.window.check()?;
        Ok(Filter {
            window: self.window,
            namespace: namespace.map(str::parse).transpose().map_err(anyhow::Error::msg)?,
            image: self.image.clone(),
            lists_uses: self.image.is_some(),
            ..Filter::default()
        })
    }

    /// `whole` is the report with whatever else its JSON holds.
    pub fn print(&self, report: &ReportReply, whole: &impl Serialize) -> io::Result<()> {
        let format = *self.output;
        if self.exceptions {
            let gaps = report.coverage.iter().flat_map(|it| &it.gaps);
            gaps.for_each(|gap| note(format_args!("PARTIAL: {}", gap.message)));
            return exceptions::print(&report.findings, format);
        }
        let tables = || tables::print_report(report, self.image.is_some(), format);
        self.output.print_sheet(whole, tables, || print_csv(report))
    }
}

/// Reads logs, and shows a terminal how far that has come.
pub fn of_logs(logs: &[PathBuf], filter: &Filter) -> io::Result<ReportReply> {
    let (is_watched, mut last, mut width) = (io::stderr().is_terminal(), Instant::now(), 0);
    let report = report::of(logs, filter, &mut |read, total| {
        if is_watched && last.elapsed() >= PROGRESS_EVERY {
            let share = total.map(|total| format!(" of {} MB", total / 1_000_000));
            let text =
                format!("pullproof: read {} MB{}", read / 1_000_000, share.unwrap_or_default());
            write!(io::stderr(), "\r{text}").ok();
            (last, width) = (Instant::now(), text.len());
        }
    });
    if width > 0 {
        write!(io::stderr(), "\r{:width$}\r", "").ok();
    }
    report
}
