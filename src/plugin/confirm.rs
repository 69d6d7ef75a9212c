//! An order counts as carried out only on the nodes that say so.

use std::io;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;
use tonic::Status;

use super::cluster::Cluster;
use super::nodes::{NodeArgs, Reader, Target};
use super::readers::{self, Absent, Answers, Client};
use super::store::{Orders, Store};
use super::vetting::vet;
use crate::orders::Order;
use crate::proto::admin::{OrderRequest, OrderState, OverviewRequest};
use crate::terminal::format::{Format, count};
use crate::terminal::output::heading;

const NOT_DELIVERED: &str = "its installer pod has not passed this on yet; see that pod's log";

/// What became of an order that was given or withdrawn.
#[derive(Serialize)]
pub struct Receipt<'a> {
    pub id: &'a str,
    pub order: &'a Order,
    pub confirmed: Vec<&'a String>,
    #[serde(flatten)]
    pub absent: &'a Absent,
}

/// The whole of a command that gives one order.
pub async fn give(
    cluster: &Cluster,
    order: &Order,
    is_forced: bool,
    format: Format,
) -> anyhow::Result<ExitCode> {
    if !is_forced {
        vet(cluster, order).await?;
    }
    // Stored first: it must take effect even if no reader can be reached.
    let id = Store::of(cluster).give(order, None).await?;
    let targets = targets(cluster, &id, order).await?;
    let ask = async |mut node, _: &str| applied(cluster, &mut node, &id).await;
    let answers = readers::ask(cluster, targets, ask).await;
    let receipt = Receipt::new(&id, order, &answers);
    format.print(&receipt, || receipt.print(format))?;
    answers.absent.tell();
    Ok(answers.absent.exit_code(true))
}

pub async fn withdraw(
    cluster: &Cluster,
    orders: &Orders,
    format: Format,
) -> anyhow::Result<ExitCode> {
    Store::of(cluster).withdraw(orders).await?;
    let targets = NodeArgs::default().targets(cluster).await;
    let mut targets = targets.context("withdrawn, but no node can be asked to confirm that")?;
    targets.retain(|it| orders.values().any(|order| order.iter().all(|o| o.is_for(&it.node))));
    let are_gone = async |mut node, _: &str| {
        for id in orders.keys() {
            if state(cluster, &mut node, id, true).await?.is_some() {
                return Err(Status::unavailable(NOT_DELIVERED));
            }
        }
        Ok(())
    };
    let answers = readers::ask(cluster, targets, are_gone).await;
    print_withdrawal(orders, &answers, format, || {
        for (id, order) in orders {
            let what = order.as_ref().map_or("malformed".into(), |it| it.action.to_string());
            heading(format_args!("Withdrew {id}: {what}"))?;
        }
        if orders.values().flatten().any(|order| order.revocation().is_some()) {
            heading("What a revocation has ended stays ended.")?;
        }
        print_tally(&Vec::from_iter(answers.by_node.keys()), &answers.absent, format)
    })
}

pub fn print_withdrawal(
    withdrawn: &Orders,
    Answers { by_node, absent }: &Answers<()>,
    format: Format,
    for_people: impl FnOnce() -> io::Result<()>,
) -> anyhow::Result<ExitCode> {
    let receipt = serde_json::json!({
        "withdrawn": Vec::from_iter(withdrawn.keys()),
        "confirmed": Vec::from_iter(by_node.keys()),
        "missing": absent.missing,
        "leftOut": absent.left_out,
    });
    format.print(&receipt, for_people)?;
    absent.tell();
    Ok(absent.exit_code(true))
}

/// Asks every node whether it still holds an order that is no longer among the `standing` ones.
pub async fn none_left_over(cluster: &Cluster, standing: &Orders) -> anyhow::Result<Answers<()>> {
    let is_left_over = |it: &&OrderState| !standing.get(&it.id).is_some_and(Result::is_ok);
    let ask = async |mut node: Client, _: &str| {
        let status = node.overview(OverviewRequest {}).await?.into_inner().status;
        status.unwrap_or_default().orders.iter().find(is_left_over).map_or(Ok(()), |order| {
            let why = format!("it still holds {}; see `kubectl pullproof status`", order.id);
            Err(Status::unavailable(why))
        })
    };
    Ok(readers::ask(cluster, NodeArgs::default().targets(cluster).await?, ask).await)
}

pub async fn targets(cluster: &Cluster, id: &str, order: &Order) -> anyhow::Result<Vec<Target>> {
    let targets = NodeArgs::default().targets(cluster).await;
    let mut targets = targets.with_context(|| {
        format!("the order {id} is given, but no node can be asked to confirm it")
    })?;
    targets.retain(|target| order.is_for(&target.node));
    // A node that was chosen by name or label is expected to answer.
    for target in targets.iter_mut().filter(|_| order.nodes.is_some()) {
        if let Reader::LeftOut(why) = target.reader {
            target.reader = Reader::Missing(why.into());
        }
    }
    Ok(targets)
}

/// Waits for the node to carry the order out.
pub async fn applied(cluster: &Cluster, node: &mut Client, id: &str) -> Result<OrderState, Status> {
    let Some(order) = state(cluster, node, id, false).await? else {
        return Err(Status::unavailable(NOT_DELIVERED));
    };
    Err(Status::unavailable(match order.state.as_str() {
        OrderState::APPLIED => return Ok(order),
        OrderState::WAITING => {
            "it waits for the credentials, the runtime or the disk; see the log of its installer pod"
                .into()
        }
        OrderState::UNSAVED => {
            "it cannot write its state folder, so a restart would undo this; keep the order until \
             `kubectl pullproof orders` shows it confirmed"
                .into()
        }
        OrderState::HELD => {
            "its daemon keeps crashing, and until that is back only `mode` has an effect there".into()
        }
        OrderState::EXPIRED => "by its clock the order has expired already".into(),
        other => format!("it calls the order {other}: {}", order.problem.unwrap_or_default()),
    }))
}

async fn state(
    cluster: &Cluster,
    node: &mut Client,
    id: &str,
    is_withdrawn: bool,
) -> Result<Option<OrderState>, Status> {
    let wait_millis = cluster.timeout.as_millis().try_into().unwrap_or(u32::MAX);
    let request = OrderRequest { id: id.into(), is_withdrawn, wait_millis };
    Ok(node.order(request).await?.into_inner().order)
}

impl<'a> Receipt<'a> {
    pub fn new<T>(id: &'a str, order: &'a Order, answers: &'a Answers<T>) -> Self {
        Self { id, order, confirmed: answers.by_node.keys().collect(), absent: &answers.absent }
    }

    pub fn print(&self, format: Format) -> io::Result<()> {
        heading(format_args!("Order {}: {}", self.id, self.order))?;
        print_tally(&self.confirmed, self.absent, format)?;
        let stands = self.order.revocation().is_none_or(|it| !it.dry_run);
        if stands && !self.absent.missing.is_empty() {
            heading("The order stands, and reaches the others when they are back.")?;
        }
        Ok(())
    }
}

fn print_tally(confirmed: &[&String], absent: &Absent, format: Format) -> io::Result<()> {
    if format.is_wide() {
        let yes = confirmed.iter().map(|node| [node.to_string(), "yes".into()]);
        let no = absent.missing.iter().map(|it| [it.node.clone(), format!("no: {}", it.why)]);
        format.table(["NODE", "CONFIRMED"], 2, yes.chain(no))?;
    }
    let all = count(confirmed.len() + absent.missing.len(), "node");
    heading(format_args!("Confirmed by {} of {all}.", confirmed.len()))
}
