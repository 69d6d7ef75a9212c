//! `pullproof report`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::audit::{ScopeArgs, require_file};
use super::output::{ANSWER_IS_NO, OutputArgs, Table, print_json};
use crate::audit::{Coverage, Finding, Outcome, Report};
use crate::text::printable;

const NAMES_SHOWN: usize = 8;

const EXAMPLES: &str = "\
Exits with 3 if the report names a pod that was or would be refused.

Examples:
  pullproof report
  pullproof report --since 7d --namespace 'team-*'
  pullproof report logs-of-all-nodes/ -o json
  journalctl -t pullproof-audit -o cat | pullproof report -";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// Audit logs, folders of them, or - for standard input [default: the daemon's log]
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// The same as LOG
    #[arg(long, value_name = "FILE")]
    audit_log: Vec<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl ReportArgs {
    pub fn run(
        self,
        default_log: impl FnOnce() -> anyhow::Result<PathBuf>,
    ) -> anyhow::Result<ExitCode> {
        let mut logs = [self.logs, self.audit_log].concat();
        if logs.is_empty() {
            logs.push(default_log()?);
            require_file(&logs[0])?;
        }
        let report = Report::of(&logs, &self.scope.filter())?;
        if self.output.is_json() {
            print_json(&report)?;
        } else {
            print_findings(&report)?;
            print_coverage(&report.coverage)?;
        }
        Ok(if report.names_refusals() { ANSWER_IS_NO.into() } else { ExitCode::SUCCESS })
    }
}

fn print_findings(report: &Report) -> io::Result<()> {
    let findings = &report.findings;
    if report.coverage.pods == 0 {
        return say("The logs tell of no pod, so they cannot show what would be refused.");
    }
    if findings.is_empty() {
        return say("No pod in these logs was refused, or would be.");
    }
    let skipped = usize::from(findings.iter().all(|finding| finding.cluster.is_none()));
    let header =
        ["CLUSTER", "NAMESPACE", "IMAGE", "WORKLOAD", "PODS", "OUTCOME", "REASON", "LAST SEEN"];
    let mut table = Table::new(&header[skipped..]);
    for finding in findings {
        let row = [
            finding.cluster.as_deref().unwrap_or_default(),
            &finding.namespace,
            &finding.image,
            &finding.workload,
            &finding.pods.len().to_string(),
            &finding.outcome.to_string(),
            &finding.reason,
            &format!("{:.0}", finding.last_seen),
        ];
        table.row(&row[skipped..]);
    }
    table.print()?;
    print_remedies(findings)
}

fn print_remedies(findings: &[Finding]) -> io::Result<()> {
    let by_reason: BTreeMap<_, _> = findings.iter().map(|f| (&f.reason, f)).collect();
    for (reason, finding) in by_reason {
        say("")?;
        say(&format!(
            "{reason}: {}",
            finding.meaning.unwrap_or("a later version knows this reason")
        ))?;
        if let Some(remedy) = finding.remedy {
            say(&format!("  {remedy}"))?;
        }
    }
    if findings.iter().any(|finding| finding.outcome == Outcome::Unknown) {
        say("")?;
        say("unknown: enforcing would ask the registry, and its answer could not be foreseen")?;
    }
    Ok(())
}

fn print_coverage(coverage: &Coverage) -> io::Result<()> {
    let time = match (coverage.from, coverage.to) {
        (Some(from), Some(to)) => format!("{from:.0} to {to:.0}"),
        _ => "none".to_owned(),
    };
    let mut facts = vec![
        ("Nodes", format!("{} ({})", coverage.nodes.len(), listed(&coverage.nodes))),
        ("Time", time),
        ("Modes", listed(&coverage.modes)),
        ("Pods", format!("{}, {} with an unknown outcome", coverage.pods, coverage.unknown_pods)),
        (
            "Lines",
            format!(
                "{} read, {} dropped by the daemon, {} unreadable",
                coverage.lines, coverage.dropped_lines, coverage.unreadable_lines
            ),
        ),
    ];
    if coverage.unrecognized_lines > 0 {
        let count = coverage.unrecognized_lines;
        facts.push(("Ignored", format!("{count} of them, which only a later version understands")));
    }
    for file in &coverage.skipped_files {
        facts.push(("Skipped", format!("{file}, which is compressed; pipe it in through zcat")));
    }
    say("")?;
    facts.iter().try_for_each(|(name, value)| say(&format!("{:9}{value}", format!("{name}:"))))
}

fn listed(names: &BTreeSet<String>) -> String {
    let shown = Vec::from_iter(names.iter().take(NAMES_SHOWN).map(String::as_str)).join(", ");
    match names.len() {
        0 => "none".to_owned(),
        1..=NAMES_SHOWN => shown,
        _ => format!("{shown}, ..."),
    }
}

fn say(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(line))
}
