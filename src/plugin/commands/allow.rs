use std::process::ExitCode;

use anyhow::Context;

use crate::config::Period;
use crate::image::RepositoryPattern;
use crate::orders::{Action, Order};
use crate::plugin::cluster::Cluster;
use crate::plugin::confirm;
use crate::plugin::nodes::NodeArgs;
use crate::plugin::store::Store;
use crate::terminal::format::FormatArgs;

/// Let one namespace run the cached images of one repository without proof, for a while
///
/// What counts is where an image came from, not the name that a pod gives it. When the order ends,
/// running containers go on, but need proof to restart.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  kubectl pullproof allow registry.example/shop/web -n billing --for 2d --reason 'INC-421'")]
pub struct AllowArgs {
    /// A repository, or a prefix that ends in /*
    repository: RepositoryPattern,
    /// How long it holds, such as 30m or 7d
    #[arg(long = "for", value_name = "DURATION")]
    period: Period,
    /// Why, for the audit logs
    #[arg(long)]
    reason: String,
    /// Give the order even if it is for a whole registry, for over 7 days, or for an unknown namespace
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl AllowArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let namespace = cluster.namespace.clone().context(
            "name the one namespace with -n; to exempt a repository for all, add it to exemptImages",
        )?;
        let action = Action::Allow { namespace, repository: self.repository };
        let (nodes, reason) = (self.nodes.chosen(cluster).await?, Some(self.reason));
        let draft = Store::of(cluster).draft(action, Some(self.period.0)).await?;
        confirm::give(cluster, &Order { reason, nodes, ..draft }, self.force, *self.format).await
    }
}
