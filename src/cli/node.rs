//! The commands that look at or change a node.

mod doctor;
mod install;
mod service;
mod uninstall;

use std::io::{self, Write};
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::daemon;
use crate::text::printable;

/// All that a dry run prints when it is so. Scripts compare with it.
const NO_CHANGE: &str = "Nothing would change.";

#[derive(clap::Subcommand)]
pub enum NodeCommand {
    Install(install::InstallArgs),
    Uninstall(uninstall::UninstallArgs),
    Doctor(doctor::DoctorArgs),
    /// What the systemd unit runs
    #[command(subcommand, hide = true)]
    Service(service::ServiceCommand),
}

impl NodeCommand {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Install(args) => args.run().await?,
            Self::Uninstall(args) => args.run().await?,
            Self::Doctor(args) => return args.run().await,
            Self::Service(command) => command.run().await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// From here on, no signal but SIGKILL ends the process halfway. A lost terminal is no reason to stop.
fn hold_signals() -> io::Result<CancellationToken> {
    drop(signal(SignalKind::hangup())?);
    daemon::stop_signal()
}

/// The node has changed whether or not anyone reads this, so a closed output is no failure.
fn say(text: &str) {
    for line in text.lines() {
        writeln!(io::stdout(), "{}", printable(&line.replace('\t', "    "))).ok();
    }
}
