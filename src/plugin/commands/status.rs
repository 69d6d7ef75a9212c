use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::ExitCode;

use futures_util::future::OptionFuture;
use jiff::Timestamp;
use serde::Serialize;

use crate::config::Period;
use crate::plugin::cluster::Cluster;
use crate::plugin::fixes::for_cluster;
use crate::plugin::nodes::{self, NodeArgs};
use crate::plugin::readers::{self, Absent, Answers, Client};
use crate::plugin::store::{Orders, Store};
use crate::plugin::values;
use crate::proto::admin::{self as api, OrderState, ValuesState};
use crate::terminal::format::{Format, FormatArgs, count};
use crate::terminal::mode::describe_mode;
use crate::terminal::output::{heading, listed, note, section};

const STALE_MINUTES: i64 = 15;
const MODE_FIX: &str = "set config.mode=enforce and empty config.auditNamespaces in the chart's \
    values, and end any order with `kubectl pullproof mode reset`, and an override with \
    `pullproof mode reset` on its node";
const INSTALLER_FIX: &str = "see `kubectl get pods -A -o wide -l app.kubernetes.io/name=pullproof`";

/// Show each node's mode, protection and exemptions, and whether it has the chart's current values
///
/// Exits with 3 if a node is held, bypassed or without the current values, a check fails or is out of date, an order is malformed or not in force, or the chart is not installed.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl pullproof status\n  kubectl pullproof status --wait\n  kubectl pullproof status -l pool=gpu -o wide"
)]
pub struct StatusArgs {
    /// First wait until every node has the current values, or the rollout has stopped
    #[arg(long)]
    wait: bool,
    /// How long to wait at most
    #[arg(long, value_name = "DURATION", default_value = "30m", requires = "wait")]
    timeout: Period,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(skip)]
    has_chart: bool,
    nodes: Vec<NodeStatus>,
    /// Also of the nodes whose daemon did not answer.
    values: values::ByNode,
    /// What is wrong with each, by ID.
    malformed_orders: BTreeMap<String, String>,
    #[serde(flatten)]
    absent: Absent,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeStatus {
    name: String,
    status: api::StatusReply,
    checks: Option<api::Checks>,
    /// The orders that it should have carried out or given up, and has not.
    orders_behind: BTreeSet<String>,
}

impl StatusArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        if self.wait {
            values::wait(cluster, &self.nodes, self.timeout.0).await?;
        }
        let status = Status::of(cluster, &self.nodes).await?;
        self.format.print(&status, || status.print(*self.format))?;
        if status.has_chart {
            status.absent.tell();
        } else {
            note(cluster.chart_is_missing());
        }
        Ok(status.absent.exit_code(status.is_well()))
    }
}

impl Status {
    pub async fn of(cluster: &Cluster, chosen: &NodeArgs) -> anyhow::Result<Self> {
        let ((targets, has_chart), values_id) =
            tokio::try_join!(chosen.survey(cluster), nodes::current_values_id(cluster))?;
        let orders = if has_chart { Store::of(cluster).list().await? } else { Orders::new() };
        let overview = async |mut node: Client, _: &str| {
            Ok(node.overview(api::OverviewRequest {}).await?.into_inner())
        };
        let values = OptionFuture::from(
            values_id.as_ref().map(|id| values::ask(cluster, targets.clone(), id)),
        );
        let (answers, values) = tokio::join!(readers::ask(cluster, targets, overview), values);
        Ok(Self { has_chart, values: values.unwrap_or_default(), ..Self::new(answers, &orders) })
    }

    fn is_well(&self) -> bool {
        self.has_chart
            && self.malformed_orders.is_empty()
            && self.nodes.iter().all(NodeStatus::is_well)
            && self.values.values().all(|it| it.ready)
    }

    fn new(Answers { by_node, absent }: Answers<api::OverviewReply>, orders: &Orders) -> Self {
        let problems = orders.iter().filter_map(|(id, it)| Some((id, it.as_ref().err()?)));
        let mut malformed_orders =
            BTreeMap::from_iter(problems.map(|(id, problem)| (id.clone(), problem.to_string())));
        let mut nodes = Vec::new();
        for (name, overview) in by_node {
            let status = overview.status.unwrap_or_default();
            for OrderState { id, problem, .. } in &status.orders {
                if let Some(problem) = problem.as_ref().filter(|_| orders.contains_key(id)) {
                    malformed_orders.entry(id.clone()).or_insert_with(|| problem.clone());
                }
            }
            let orders_behind = behind(&name, &status.orders, orders);
            nodes.push(NodeStatus { name, status, checks: overview.checks, orders_behind });
        }
        Self { has_chart: true, nodes, values: <_>::default(), malformed_orders, absent }
    }

    fn print(&self, format: Format) -> io::Result<()> {
        let without_answer = |name: &str, state: &str| {
            let mut row = <[String; 10]>::default();
            (row[0], row[3]) = (name.into(), state.into());
            row
        };
        let mut rows = Vec::from_iter(self.nodes.iter().map(NodeStatus::row));
        rows.extend(self.absent.missing.iter().map(|it| without_answer(&it.node, "unknown")));
        rows.extend(self.absent.left_out.iter().map(|it| without_answer(&it.node, "not-managed")));
        for row in &mut rows {
            row[4] = self.values.get(&row[0]).map(|it| it.state.clone()).unwrap_or_default();
        }
        rows.sort();
        let (all, protected) =
            (rows.len(), rows.iter().filter(|row| row[3] == "protected").count());
        let header = [
            "NODE",
            "VERSION",
            "MODE",
            "PROTECTION",
            "VALUES",
            "FAILED CHECKS",
            "WARNINGS",
            "KUBELET",
            "RUNTIME",
            "RESTRICTED IMAGES",
        ];
        format.table(header, 7, rows)?;
        section(format_args!("Protected: {protected} of {}.", count(all, "node")))?;
        self.print_exceptions()?;

        let mut remarks = BTreeMap::<_, Vec<_>>::new();
        for node in &self.nodes {
            for (what, fix) in node.remarks(format.is_wide()) {
                remarks.entry((what, Some(for_cluster(&fix)))).or_default().push(&node.name);
            }
        }
        for (node, values) in &self.values {
            let is_silent = self.absent.missing.iter().any(|it| it.node == *node);
            let fix = match values.state.as_str() {
                _ if values.ready => continue,
                ValuesState::UNKNOWN if is_silent => continue,
                ValuesState::UNKNOWN => Some(INSTALLER_FIX.into()),
                ValuesState::PENDING => Some("kubectl pullproof status --wait".into()),
                // The installer's own message ends with it.
                _ => None,
            };
            remarks.entry((values.message.clone(), fix)).or_default().push(node);
        }
        for ((what, fix), nodes) in remarks {
            let mut lines = what.lines();
            section(format_args!("{}: {}", listed(&nodes), lines.next().unwrap_or_default()))?;
            lines.try_for_each(|line| heading(format_args!("  {line}")))?;
            fix.iter().try_for_each(|fix| heading(format_args!("  fix: {fix}")))?;
        }
        for (id, problem) in &self.malformed_orders {
            section(format_args!("The order {id} is MALFORMED, and changes nothing: {problem}"))?;
            heading(format_args!("  fix: kubectl pullproof withdraw {id}"))?;
        }
        Ok(())
    }

    fn print_exceptions(&self) -> io::Result<()> {
        let mut exceptions = BTreeMap::<_, Vec<_>>::new();
        for node in &self.nodes {
            node.exceptions().for_each(|it| exceptions.entry(it).or_default().push(&node.name));
        }
        if !exceptions.is_empty() {
            section("Exceptions:")?;
        }
        exceptions.iter().try_for_each(|(what, nodes)| match nodes.len() == self.nodes.len() {
            true => heading(format_args!("  {what}")),
            false => heading(format_args!("  {what} (on {})", listed(nodes))),
        })
    }
}

/// Its installer pod has stopped running `doctor`.
fn is_stale(checks: &api::Checks) -> bool {
    checks.at.parse().is_ok_and(|at| Timestamp::now().duration_since(at).as_mins() >= STALE_MINUTES)
}

fn behind(node: &str, known: &[OrderState], orders: &Orders) -> BTreeSet<String> {
    let applied = known.iter().filter(|it| it.state == OrderState::APPLIED).map(|it| &it.id);
    let applied = BTreeSet::from_iter(applied);
    let due = orders.iter().filter(|(_, order)| {
        order.as_ref().is_ok_and(|it| it.is_for(node) && !it.has_expired(Timestamp::now()))
    });
    let undone = due.map(|(id, _)| id).filter(|id| !applied.contains(id));
    undone.chain(applied.iter().copied().filter(|id| !orders.contains_key(*id))).cloned().collect()
}

impl NodeStatus {
    fn is_well(&self) -> bool {
        self.status.daemon.is_some()
            && self.findings("fail").is_empty()
            && self.orders_behind.is_empty()
            && !self.checks.as_ref().is_some_and(is_stale)
    }

    /// The settings and the orders that let some pod run without proof.
    fn exceptions(&self) -> impl Iterator<Item = String> {
        let weakens = |it: &&OrderState| {
            [OrderState::APPLIED, OrderState::UNSAVED].contains(&&*it.state)
                && ["mode ", "allow "].iter().any(|verb| it.description.starts_with(verb))
        };
        let orders = self.status.orders.iter().filter(weakens);
        let orders = orders.map(|it| format!("order {}: {}", it.id, it.description));
        self.status.exemptions.iter().cloned().chain(orders)
    }

    fn findings(&self, result: &str) -> Vec<&api::Check> {
        let all = self.checks.iter().flat_map(|checks| &checks.findings);
        // These two have columns of their own, which are never out of date.
        let is_repeated = |it: &api::Check| matches!(it.check.as_str(), "mode" | "protection");
        all.filter(|it| it.result == result && !is_repeated(it)).collect()
    }

    fn row(&self) -> [String; 10] {
        let status = self.status.clone();
        let daemon = status.daemon.unwrap_or_default();
        let runtime = daemon.runtime.unwrap_or_default();
        let names = |result| match &self.checks {
            Some(checks) if is_stale(checks) => "out-of-date".into(),
            Some(_) => Vec::from_iter(self.findings(result).iter().map(|it| &*it.check)).join(","),
            None => "not-run-yet".into(),
        };
        [
            self.name.clone(),
            status.version,
            describe_mode(&status.mode.unwrap_or_default()),
            status.protection.unwrap_or_default().state,
            String::new(),
            names("fail"),
            names("warn"),
            daemon.kubelet.and_then(|kubelet| kubelet.version).unwrap_or_default(),
            Vec::from_iter([runtime.name, runtime.version].into_iter().flatten()).join(" "),
            status.counts.map(|it| it.restricted_images.to_string()).unwrap_or_default(),
        ]
    }

    /// Each with its fix.
    fn remarks(&self, with_warnings: bool) -> Vec<(String, String)> {
        let gaps = self.status.protection.iter().flat_map(|it| &it.gaps);
        // The fix for a mode is in the chart or in an order, and not on the node.
        let gaps = gaps.map(|gap| match gap.cause.as_str() {
            "mode-off" | "mode-audit" | "some-namespaces" => (gap.why.clone(), MODE_FIX.into()),
            _ => (gap.why.clone(), gap.fix.clone()),
        });
        let warnings = if with_warnings { self.findings("warn") } else { Vec::new() };
        let checks = self.findings("fail").into_iter().chain(warnings).map(|it| {
            (format!("{} check: {}", it.check, it.message), it.fix.clone().unwrap_or_default())
        });
        let orders = self.orders_behind.iter().map(|id| {
            let what = format!("the order {id} was given or withdrawn, and that has had no effect");
            (what, "see the log of the node's installer pod".into())
        });
        gaps.chain(checks).chain(orders).collect()
    }
}
