//! `kubectl pullproof audit tail`.

mod follow;

use std::process::ExitCode;

use jiff::Timestamp;

use crate::audit::{Filter, Line};
use crate::plugin::cluster::Cluster;
use crate::plugin::nodes::NodeArgs;
use crate::plugin::readers::{self, Answers, Client};
use crate::proto::admin::{LogFilter, TailRequest};
use crate::terminal::audit::Printer;
use crate::terminal::format::FormatArgs;
use crate::terminal::output::note;
use follow::{Follower, Position};

const DEFAULT_LINES: u32 = 10;

#[derive(clap::Subcommand)]
pub enum AuditCommand {
    /// Show the last lines of all nodes' audit logs as one, and follow them
    #[command(after_help = "\
Examples:
  kubectl pullproof audit tail -f --outcome refused,would-refuse
  kubectl pullproof audit tail --since 1h -n shop
  kubectl pullproof audit tail --since 7d --secret shop/registry -o json")]
    Tail(TailArgs),
}

#[derive(clap::Args)]
pub struct TailArgs {
    /// Keep printing new lines, also from nodes that join or come back
    #[arg(short, long)]
    follow: bool,
    /// How many matching lines to start with [default: 10, or all with --since]
    #[arg(long, visible_alias = "tail", value_name = "N")]
    lines: Option<u32>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl TailArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let (window, namespace) =
            (self.filter.window, cluster.namespace.as_deref().map(str::parse));
        window.check()?;
        let namespace = namespace.transpose().map_err(anyhow::Error::msg)?;
        let filter = LogFilter::from(&Filter { namespace, ..self.filter });
        let (began, mut printer) = (Timestamp::now(), Printer::new(*self.format, true));
        let limit = self.lines.or(window.since.is_none().then_some(DEFAULT_LINES));
        let request = TailRequest { filter: Some(filter.clone()), lines: limit, follow: false };
        let backlog = async |mut client: Client, node: &str| {
            let mut batches = client.tail(request.clone()).await?.into_inner();
            let (mut position, mut lines) = (Position::default(), Vec::new());
            while let Some(batch) = batches.message().await? {
                lines.extend(position.advance(node, batch));
            }
            Ok((position, lines))
        };
        let Answers { by_node, absent } =
            readers::ask(cluster, self.nodes.targets(cluster).await?, backlog).await;
        let (mut lines, mut positions) = (Vec::<Line>::new(), Vec::new());
        for (node, (position, own)) in by_node {
            lines.extend(own);
            positions.push((node, position));
        }
        lines.sort_by_key(|line| line.time);
        let surplus = limit.map_or(0, |limit| lines.len().saturating_sub(limit as usize));
        printer.print(&lines[surplus..])?;
        absent.tell();
        if self.follow {
            let follower = Follower { cluster, nodes: self.nodes, filter, began };
            match follower.run(positions, &absent, printer).await? {}
        }
        if lines.is_empty() && limit != Some(0) {
            note("no lines match");
        }
        Ok(absent.exit_code(true))
    }
}
