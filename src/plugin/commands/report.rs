use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;

use crate::audit::Filter;
use crate::audit::report::merge;
use crate::plugin::cluster::{Cluster, ClusterArgs};
use crate::plugin::nodes::NodeArgs;
use crate::plugin::readers::{self, Absent, Answers, Client};
use crate::proto::admin::{LogFilter, LogGap, ReportReply};
use crate::terminal::output::{answer, listed, partial};
use crate::terminal::report::{Question, of_logs};

/// List the workloads that were or would be refused, and what ran without proof
///
/// Exits with 4 if a node is missing or its log has gaps, and else with 3 if a workload is or would
/// be refused.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl pullproof report
  kubectl pullproof report --since 2026-03-01 --until 2026-03-08 -o csv
  kubectl pullproof report --image registry.example/shop/web:1.4
  kubectl pullproof report --exceptions -n billing
  kubectl pullproof report shipped-logs/")]
pub struct ReportArgs {
    /// Read these audit logs, folders of them, or - for standard input, and ask no cluster
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    nodes: NodeArgs,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub report: ReportReply,
    #[serde(flatten)]
    pub absent: Absent,
}

impl ReportArgs {
    pub async fn run(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let filter = self.question.filter(cluster.namespace()?)?;
        let all = if self.logs.is_empty() {
            Report::of_nodes(&cluster.connect().await?, &self.nodes, &filter).await?
        } else {
            ensure!(
                self.nodes.names.is_empty() && self.nodes.selector.is_none(),
                "--node and -l choose among a cluster's nodes; name only the logs that you want"
            );
            Report { report: of_logs(&self.logs, &filter)?, absent: Absent::default() }
        };
        self.question.print(&all.report, &all)?;
        all.absent.tell();
        Ok(if all.is_complete() { answer(!all.report.names_refusals()) } else { partial() })
    }
}

impl Report {
    pub async fn of_nodes(
        cluster: &Cluster,
        nodes: &NodeArgs,
        filter: &Filter,
    ) -> anyhow::Result<Self> {
        let ask = async |mut node: Client, _: &str| {
            Ok(node.report(LogFilter::from(filter)).await?.into_inner())
        };
        Ok(Self::merged(readers::ask(cluster, nodes.targets(cluster).await?, ask).await))
    }

    pub fn merged(Answers { by_node, absent }: Answers<ReportReply>) -> Self {
        let mut report = merge(&by_node);
        let missing = Vec::from_iter(absent.missing.iter().map(|it| &it.node));
        let without_nodes = match missing[..] {
            [] => by_node.is_empty().then(|| "the chart manages none of these nodes".into()),
            _ => Some(format!("these nodes did not answer: {}", listed(&missing))),
        };
        if let Some((message, coverage)) = without_nodes.zip(report.coverage.as_mut()) {
            coverage.gaps.push(LogGap { cause: "missing-nodes".into(), message });
            coverage.complete = false;
        }
        Self { report, absent }
    }

    pub fn is_complete(&self) -> bool {
        self.report.coverage.as_ref().is_some_and(|it| it.complete)
    }
}
