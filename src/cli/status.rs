use std::io;
use std::process::ExitCode;

use super::locate::{Locate, Source};
use crate::proto::admin as api;
use crate::terminal::format::OutputArgs;
use crate::terminal::mode::describe_mode;
use crate::terminal::output::{answer, field, heading, optional_field};

/// Show whether the node is protected, and the state of each part. Exits with 3 if the daemon is down
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pullproof status\n  pullproof status -o json | jq .daemon.kubelet.comesThrough"
)]
pub struct StatusArgs {
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: OutputArgs,
}

impl StatusArgs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let service = self.locate.daemon_or_hold().map(|it| Source::Daemon(it.into()));
        let status = match service.or_else(|_| self.locate.source())? {
            Source::Daemon(mut daemon) => daemon.status(api::StatusRequest {}).await?.into_inner(),
            Source::Files(files) => files.status(),
        };
        self.output.print(&status, || print(status.clone()))?;
        Ok(answer(status.daemon.is_some()))
    }
}

fn print(status: api::StatusReply) -> io::Result<()> {
    heading(format_args!("pullproof {} on {}", status.version, status.node))?;
    if let Some(protection) = &status.protection {
        heading(format_args!("{}.", protection.statement()))?;
    }
    field("mode", describe_mode(&status.mode.unwrap_or_default()))?;
    for order in status.orders.iter().filter(|it| it.state != api::OrderState::ELSEWHERE) {
        let text = order.problem.as_ref().unwrap_or(&order.description);
        field("order", format_args!("{} ({}): {text}", order.id, order.state))?;
    }
    status.exemptions.iter().try_for_each(|it| field("exempt", it))?;
    match status.daemon {
        Some(daemon) => print_daemon(daemon)?,
        None => field("daemon", "not running")?,
    }
    // A hold reads no ledger.
    let Some(counts) = status.counts else { return Ok(()) };
    let api::Counts {
        restricted_images: restricted, open_images: open, exempt_images: exempt, ..
    } = counts;
    let preloaded = counts.preloaded_images;
    field(
        "images",
        format_args!(
            "{restricted} restricted, {open} open, {exempt} exempt ({preloaded} as preloaded)"
        ),
    )?;
    field("proofs", counts.proofs)?;
    field("grants", format_args!("{} ({} in grace)", counts.grants, counts.grants_in_grace))
}

fn print_daemon(daemon: api::Daemon) -> io::Result<()> {
    let (runtime, kubelet) =
        (daemon.runtime.unwrap_or_default(), daemon.kubelet.unwrap_or_default());
    let state = if runtime.up { "up" } else { "NOT ANSWERING" };
    let about: Vec<_> =
        [runtime.name, runtime.version, runtime.socket].into_iter().flatten().collect();
    let about =
        if about.is_empty() { "no runtime's socket found yet".into() } else { about.join(" ") };
    field("listen", daemon.listen)?;
    field("runtime", format_args!("{state}: {about}"))?;
    optional_field("", daemon.listing_error)?;

    let version = kubelet.version.as_deref().unwrap_or("unknown");
    let last_call = kubelet.seconds_since_last_call.map_or("never".into(), |s| format!("{s}s ago"));
    let path = match (kubelet.comes_through, kubelet.connected) {
        (true, _) => "comes through pullproof",
        (false, true) => {
            "has called only one of the two services; if that lasts a minute, run `pullproof doctor`"
        }
        (false, false) => {
            "DOES NOT COME THROUGH pullproof, so nothing is guarded; run `pullproof doctor`"
        }
    };
    field("kubelet", format_args!("{path} (version {version}, last call {last_call})"))?;
    let own_check = |policy| format!("its own credential check is on too ({policy})");
    optional_field("", kubelet.own_check.map(own_check))?;
    field(
        "API",
        daemon.api_error.map_or(daemon.api.clone(), |error| format!("{}: {error}", daemon.api)),
    )?;
    optional_field(
        "ledger",
        (!daemon.ledger_is_saving).then_some("NOT BEING SAVED; see the daemon's log"),
    )?;
    let dropped = daemon.dropped_audit_lines;
    optional_field("audit", (dropped > 0).then(|| format!("{dropped} lines dropped")))?;
    optional_field("metrics", daemon.metrics_error)?;
    optional_field("config", daemon.config_error)
}
