//! The commands that look at or change a node.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum NodeCommand {}

impl NodeCommand {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}
