//! `pullproof audit tail`.

use std::path::{Path, PathBuf};

use anyhow::bail;

use super::locate;
use crate::audit::{Destination, Filter, Item, Line, Lookback, Tail};
use crate::policy::NamespacePattern;
use crate::terminal::audit::Printer;
use crate::terminal::format::OutputArgs;
use crate::terminal::output::note;

const DEFAULT_LINES: usize = 10;
/// How far back `--follow` looks for them, so that it starts at once whatever the filters.
const FOLLOW_LOOKBACK_BYTES: usize = 8 << 20;

const EXAMPLES: &str = "\
Examples:
  pullproof audit tail -f
  pullproof audit tail --since 1h --outcome refused,failed
  pullproof audit tail --pod shop/web-0 -n 50
  pullproof audit tail --image 'registry.example/team/*' -o json | jq .pod";

#[derive(Debug, clap::Subcommand)]
pub enum AuditCommand {
    /// Show the last lines of the audit log, and follow it
    #[command(after_help = EXAMPLES)]
    Tail(TailArgs),
}

#[derive(Debug, clap::Args)]
pub struct TailArgs {
    /// Keep printing new lines, across rotations and restarts
    #[arg(short, long)]
    follow: bool,
    /// How many matching lines to start with [default: 10, or all with --since]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
    /// Only pods in this namespace, or a glob such as 'team-*'
    #[arg(long)]
    namespace: Option<NamespacePattern>,
    #[command(flatten)]
    filter: Filter,
    /// The log to read [default: the daemon's]
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

impl TailArgs {
    pub fn run(self, config: Option<PathBuf>) -> anyhow::Result<()> {
        let log = &self.audit_log.clone().map_or_else(|| locate::audit_log(config), Ok)?;
        require_file(log)?;
        if log.exists() && !log.is_file() {
            bail!(
                "{log:?} is not a regular file; give --audit-log the file that the daemon writes"
            );
        }
        let lookback = self.lookback();
        self.filter.window.check()?;
        let filter = Filter { namespace: self.namespace, ..self.filter };
        let mut tail = Tail::open(log, filter, lookback, self.follow)?;
        match (tail.has_files(), self.follow) {
            (true, _) => {}
            (false, true) => note(format_args!("waiting for {log:?} to appear")),
            (false, false) => bail!("there is no audit log at {log:?}; name it with --audit-log"),
        }
        let mut printer = Printer::new(*self.output, false);
        let limit = if self.follow { usize::MAX } else { lookback.lines };
        while let Some(items) = tail.next_batch(|| true)? {
            let lines = Vec::from_iter(items.into_iter().filter_map(line_or_note));
            printer.print(&lines[..lines.len().min(limit - printer.printed)])?;
        }
        if printer.printed == 0 && lookback.lines > 0 && !self.output.is_json() {
            note("no lines match");
        }
        Ok(())
    }

    fn lookback(&self) -> Lookback {
        let (lines, bytes) = match (self.lines, self.filter.window.since) {
            (Some(lines), _) => (lines, usize::MAX),
            (None, Some(_)) => (usize::MAX, usize::MAX),
            (None, None) if self.follow => (DEFAULT_LINES, FOLLOW_LOOKBACK_BYTES),
            (None, None) => (DEFAULT_LINES, usize::MAX),
        };
        Lookback { lines, bytes }
    }
}

/// Says where to look instead, if the daemon's log is not a file.
pub fn require_file(log: &Path) -> anyhow::Result<()> {
    let source = match Destination::of(log) {
        Destination::File => return Ok(()),
        Destination::Journald => "journald. Save `journalctl -t pullproof-audit -o cat`",
        Destination::Stdout => "the daemon's standard output. Save that",
    };
    bail!("the audit log goes to {source} to a file, and name it with --audit-log")
}

fn line_or_note(item: Item) -> Option<Line> {
    note(match item {
        Item::Line(line) => return Some(*line),
        Item::Torn { file, offset } => {
            format!("passed over a torn line at byte {offset} of {file:?}")
        }
        Item::Missing(hole) => format!("the log has a GAP: {hole}"),
        Item::Damaged(file) => format!("passed over the end of {file:?}, which is damaged"),
    });
    None
}
