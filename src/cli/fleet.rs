//! The commands that the chart's DaemonSet runs.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum FleetCommand {}

impl FleetCommand {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}
