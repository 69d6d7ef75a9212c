use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

use crate::config::Period;
use crate::orders::{Action, Order};
use crate::plugin::cluster::Cluster;
use crate::plugin::confirm;
use crate::plugin::nodes::NodeArgs;
use crate::plugin::store::{Orders, Store};
use crate::policy::Mode;
use crate::terminal::format::FormatArgs;
use crate::terminal::output::heading;

/// The emergency switch: refuse no pod for a while, in the cluster, on some nodes or in one namespace
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl pullproof mode off --for 30m
  kubectl pullproof mode audit --for 2h -n shop --reason 'INC-421'
  kubectl pullproof mode off --for 30m -l pool=gpu
  kubectl pullproof mode reset")]
pub struct ModeArgs {
    /// `audit` still logs what it would refuse. `reset` withdraws the orders of this command
    mode: Choice,
    /// How long it holds, such as 30m or 7d
    #[arg(long = "for", value_name = "DURATION")]
    period: Option<Period>,
    /// Why, for the audit logs
    #[arg(long)]
    reason: Option<String>,
    /// Give the order even if it is for over 7 days, or for an unknown namespace
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    Off,
    Audit,
    Reset,
    #[value(hide = true)]
    Enforce,
}

impl ModeArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let mode = match self.mode {
            Choice::Off => Mode::Off,
            Choice::Audit => Mode::Audit,
            Choice::Reset => return self.reset(cluster).await,
            Choice::Enforce => bail!(
                "an order only relaxes the mode for a while. To end one, run `kubectl pullproof \
                 mode reset`. To start enforcing, set config.mode=enforce in the chart's values"
            ),
        };
        let period = self.period.context("say how long it holds, as in --for 30m")?;
        let action = Action::Mode { mode, namespace: cluster.namespace.clone() };
        let nodes = self.nodes.chosen(cluster).await?;
        let draft = Store::of(cluster).draft(action, Some(period.0)).await?;
        confirm::give(
            cluster,
            &Order { reason: self.reason, nodes, ..draft },
            self.force,
            *self.format,
        )
        .await
    }

    /// With flags, only the orders that lie wholly within them.
    async fn reset(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        ensure!(self.period.is_none(), "reset takes no --for");
        let (nodes, namespace) = (self.nodes.chosen(cluster).await?, cluster.namespace.as_deref());
        let is_within = |order: &Order| {
            let fits = |chosen: &Vec<String>| {
                order.nodes.as_ref().is_some_and(|own| own.iter().all(|it| chosen.contains(it)))
            };
            (namespace.is_none() || order.namespace() == namespace) && nodes.iter().all(fits)
        };
        let mut orders = Store::of(cluster).list().await?;
        let is_mode =
            |it: &Result<Order, _>| matches!(it, Ok(Order { action: Action::Mode { .. }, .. }));
        if !orders.values().any(is_mode) {
            // An earlier reset may not have reached every node.
            let answers = confirm::none_left_over(cluster, &orders).await?;
            let nothing = || heading("No standing order changes the mode.");
            return confirm::print_withdrawal(&Orders::new(), &answers, *self.format, nothing);
        }
        orders.retain(|_, it| is_mode(it));
        orders.retain(|_, order| order.as_ref().is_ok_and(is_within));
        ensure!(
            !orders.is_empty(),
            "every order that changes the mode reaches beyond these flags, and is withdrawn only \
             whole; see `kubectl pullproof orders`"
        );
        confirm::withdraw(cluster, &orders, *self.format).await
    }
}
