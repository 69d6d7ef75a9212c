//! `pullproof report`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::audit::require_file;
use super::locate;
use crate::policy::NamespacePattern;
use crate::terminal::output::answer;
use crate::terminal::report::{self, Question};

const EXAMPLES: &str = "\
Exits with 3 if the report names a pod that was or would be refused.

Examples:
  pullproof report
  pullproof report --since 7d --namespace 'team-*'
  pullproof report --image registry.example/shop/web:1.4
  pullproof report logs-of-all-nodes/ -o csv
  journalctl -t pullproof-audit -o cat | pullproof report -";

/// Sum up who was or would be refused, and what ran without proof, from one audit log or many
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// The configuration file that names the log
    #[arg(long, value_name = "FILE", env = "PULLPROOF_CONFIG")]
    config: Option<PathBuf>,
    /// Audit logs, folders of them, or - for standard input [default: the daemon's log]
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// The same as LOG
    #[arg(long, value_name = "FILE")]
    audit_log: Vec<PathBuf>,
    /// Only pods in this namespace, or a glob such as 'team-*'
    #[arg(long)]
    namespace: Option<NamespacePattern>,
    #[command(flatten)]
    question: Question,
}

impl ReportArgs {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let filter = self.question.filter(self.namespace.map(|it| it.to_string()).as_deref())?;
        let mut logs = [self.logs, self.audit_log].concat();
        if logs.is_empty() {
            logs.push(locate::audit_log(self.config)?);
            require_file(&logs[0])?;
        }
        let report = report::of_logs(&logs, &filter)?;
        self.question.print(&report, &report)?;
        Ok(answer(!report.names_refusals()))
    }
}
