//! The commands that the chart's DaemonSet runs. They change with the chart, so they are hidden.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use tracing::Level;

use super::output::answer;
use super::serve::start_logging;
use crate::fleet;

#[derive(clap::Subcommand)]
pub enum FleetCommand {
    /// Bring this node in line with the chart's values, taking turns with the others
    Agent(fleet::Settings),
    /// Exit with 0 if the agent has done so
    Ready { file: PathBuf },
    /// Run one of the node's programs
    Enter {
        root: PathBuf,
        program: OsString,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

impl FleetCommand {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Agent(settings) => {
                start_logging(Level::INFO);
                match fleet::run(settings).await? {}
            }
            Self::Ready { file } if file.exists() => Ok(ExitCode::SUCCESS),
            Self::Ready { .. } => {
                println!("this node is not as the values ask; the installer's log says why");
                Ok(answer(false))
            }
            Self::Enter { root, program, arguments } => {
                match fleet::enter(&root, &program, &arguments)? {}
            }
        }
    }
}
