//! The commands that the chart's pods run. They change with the chart, so they are hidden.

use std::ffi::OsString;
use std::future::pending;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use tracing::Level;

use super::serve::start_logging;
use crate::terminal::output::answer;
use crate::{daemon, fleet};

#[derive(clap::Subcommand)]
pub enum FleetCommand {
    /// Bring this node in line with the chart's values, taking turns with the others
    Agent(fleet::Settings),
    /// Exit with 0 if the agent has done so
    Ready { file: PathBuf },
    /// Only deliver the cluster's orders to a daemon, as the agent does
    Courier {
        #[arg(long)]
        node: String,
        #[arg(long)]
        orders_namespace: String,
        #[arg(long)]
        admin_socket: PathBuf,
    },
    /// Serve the daemon's reading socket on this pod's loopback
    Reader {
        #[arg(long)]
        socket: PathBuf,
        #[arg(long)]
        port: u16,
        #[arg(long)]
        installer_port: Option<u16>,
    },
    /// Return once every pod of this DaemonSet is current and ready
    Wait { daemon_set: String },
    /// Do nothing until told to stop
    Idle,
    /// Have this DaemonSet take pullproof off its nodes
    Remove { daemon_set: String },
    /// On a node: set its Node's condition, or with no message remove it
    Condition { node: String, config: PathBuf, message: Option<String> },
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
            Self::Courier { node, orders_namespace, admin_socket } => {
                start_logging(Level::INFO);
                let courier = fleet::Courier::new(&orders_namespace, &node).await?;
                match courier.run(|| admin_socket.clone()).await {}
            }
            Self::Reader { socket, port, installer_port } => {
                let serve = fleet::reader::serve(&socket, port, installer_port);
                until_stopped(serve).await.map(|_| ExitCode::SUCCESS)
            }
            Self::Idle => {
                until_stopped(pending::<anyhow::Result<()>>()).await.map(|_| ExitCode::SUCCESS)
            }
            Self::Wait { daemon_set } => to_its_end(fleet::release::wait(&daemon_set)).await,
            Self::Remove { daemon_set } => to_its_end(fleet::release::remove(&daemon_set)).await,
            Self::Condition { node, config, message } => {
                fleet::condition::set(&node, &config, message).await.map(|()| ExitCode::SUCCESS)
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

/// A container's first process would otherwise ignore SIGTERM.
async fn until_stopped<T>(
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<Option<T>> {
    start_logging(Level::INFO);
    daemon::stop_signal()?.run_until_cancelled(work).await.transpose()
}

/// Helm must not take work that was cut short for done.
async fn to_its_end(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    until_stopped(work).await?.context("its pod was stopped before the nodes were done")?;
    Ok(ExitCode::SUCCESS)
}
