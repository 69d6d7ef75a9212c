use std::process::ExitCode;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::orders::{Order, OrderError};
use crate::plugin::cluster::Cluster;
use crate::plugin::confirm;
use crate::plugin::nodes::NodeArgs;
use crate::plugin::readers::{self, Answers};
use crate::plugin::store::{Orders, Store};
use crate::proto::admin::{OrderState, OverviewRequest};
use crate::terminal::format::FormatArgs;
use crate::terminal::output::{heading, listed, note, partial};

/// List the orders, and how many nodes have carried out each
#[derive(clap::Args)]
pub struct OrdersArgs {
    #[command(flatten)]
    format: FormatArgs,
}

/// Withdraw orders. What a revocation has ended stays ended
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubectl pullproof withdraw allow-5f0c91ab")]
pub struct WithdrawArgs {
    /// As `kubectl pullproof orders` lists them
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Serialize)]
struct Entry<'a> {
    id: &'a str,
    /// `standing`, `expired` or `malformed`.
    state: &'static str,
    order: Option<&'a Order>,
    problem: Option<String>,
    confirmed: Vec<&'a str>,
    unconfirmed: Vec<&'a str>,
}

impl OrdersArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let mut orders = Store::of(cluster).list().await?;
        let wanted = cluster.namespace.as_deref();
        let bears_on_it = |it: &Order| it.namespace().zip(wanted).is_none_or(|(a, b)| a == b);
        orders.retain(|_, order| order.iter().all(bears_on_it));
        let states = async |mut node: readers::Client, _: &str| {
            let overview = node.overview(OverviewRequest {}).await?.into_inner();
            Ok(overview.status.unwrap_or_default().orders)
        };
        let answers =
            readers::ask(cluster, NodeArgs::default().targets(cluster).await?, states).await;
        let mut entries = Vec::from_iter(orders.iter().map(|(id, it)| entry(id, it, &answers)));
        entries.sort_by_key(|entry| entry.order.map(|order| order.given));

        let absent = &answers.absent;
        let all = json!({"orders": entries, "missing": absent.missing, "leftOut": absent.left_out});
        self.format.print(&all, || {
            if entries.is_empty() {
                return heading("There are no orders.");
            }
            let header =
                ["ID", "ORDER", "STATE", "CONFIRMED", "UNTIL", "REASON", "BY", "GIVEN", "NODES"];
            self.format.table(header, 6, entries.iter().map(row))
        })?;
        let lagging = Vec::from_iter(entries.iter().filter(|it| !it.unconfirmed.is_empty()));
        for Entry { id, unconfirmed, .. } in &lagging {
            note(format_args!("{id} is not confirmed by {}", unconfirmed.join(", ")));
        }
        absent.tell();
        let are_sound = entries.iter().all(|entry| entry.problem.is_none());
        Ok(if lagging.is_empty() { absent.exit_code(are_sound) } else { partial() })
    }
}

impl WithdrawArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let (mut all, mut named) = (Store::of(cluster).list().await?, Orders::new());
        for id in self.ids {
            let order = all.remove(&id).or_else(|| named.remove(&id));
            let unknown = || format!("there is no order {id:?}; see `kubectl pullproof orders`");
            named.insert(id.clone(), order.with_context(unknown)?);
        }
        confirm::withdraw(cluster, &named, *self.format).await
    }
}

fn entry<'a>(
    id: &'a str,
    stored: &'a Result<Order, OrderError>,
    answers: &'a Answers<Vec<OrderState>>,
) -> Entry<'a> {
    let (order, problem) = (stored.as_ref().ok(), stored.as_ref().err().map(ToString::to_string));
    let state = if order.is_some() { "expired" } else { "malformed" };
    let mut entry = Entry { id, state, order, problem, confirmed: vec![], unconfirmed: vec![] };
    let Some(order) = order.filter(|it| !it.has_expired(Timestamp::now())) else { return entry };
    let is_applied = |it: &OrderState| {
        it.id == id && it.state == OrderState::APPLIED && it.description == order.to_string()
    };
    let answered = answers.by_node.iter().map(|(node, it)| (node, it.iter().any(is_applied)));
    let silent = answers.absent.missing.iter().map(|it| (&it.node, false));
    for (node, has_it) in answered.chain(silent).filter(|(node, _)| order.is_for(node)) {
        if has_it { &mut entry.confirmed } else { &mut entry.unconfirmed }.push(node);
    }
    Entry { state: "standing", ..entry }
}

fn row(entry: &Entry) -> [String; 9] {
    let (done, left) = (entry.confirmed.len(), entry.unconfirmed.len());
    let part = |text: fn(&Order) -> Option<String>| entry.order.and_then(text).unwrap_or_default();
    [
        entry.id.into(),
        entry.problem.clone().unwrap_or_else(|| part(|it| Some(it.action.to_string()))),
        entry.state.into(),
        if entry.state == "standing" { format!("{done}/{}", done + left) } else { String::new() },
        part(|it| Some(format!("{:.0}", it.until?))),
        part(|it| it.reason.clone()),
        part(|it| it.by.clone()),
        part(|it| Some(format!("{:.0}", it.given))),
        part(|it| Some(it.nodes.as_deref().map_or("all".into(), listed))),
    ]
}
