//! The unit of one version runs these with the program of another, so they never change.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::sync::Arc;

use anyhow::Context;
use sd_notify::NotifyState;

use super::serve::start_logging;
use crate::config::Config;
use crate::daemon;
use crate::install::crashes::{self, Next};
use crate::ledger::StateDir;
use crate::relay::{self, Call, Interceptor, Peer, Reply};

#[derive(clap::Subcommand)]
pub enum ServiceCommand {
    /// Become the daemon, or after repeated crashes the last good one or a plain relay
    Start,
    /// Note how the service ended
    Stopped {
        #[arg(long, env = "SERVICE_RESULT", default_value = "success")]
        result: String,
    },
}

impl ServiceCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Start => start().await?,
            Self::Stopped { result } if result == "success" => crashes::forget(),
            Self::Stopped { .. } => crashes::note().context("cannot note the crash")?,
        }
        Ok(())
    }
}

async fn start() -> anyhow::Result<()> {
    start_logging(tracing::Level::INFO);
    match crashes::next()? {
        Next::Daemon(mut command) => {
            Err(command.exec()).with_context(|| format!("cannot run {:?}", command.get_program()))
        }
        Next::Relay(config) => relay_unguarded(&config).await,
    }
}

async fn relay_unguarded(config: &Config) -> anyhow::Result<()> {
    if let Err(error) = StateDir(config.state_dir.clone()).mark_bypassed() {
        tracing::error!("images that are pulled from now on may count as preloaded: {error}");
    }
    let stop = daemon::stop_signal()?;
    let (listener, upstream) = daemon::open_sockets(config)?;
    sd_notify::notify(&[NotifyState::Status("A plain relay: nothing is guarded")]).ok();
    daemon::ready();
    relay::serve(listener, upstream, Arc::new(Nothing), stop, daemon::DRAIN).await;
    Ok(())
}

struct Nothing;

impl Interceptor for Nothing {
    type Method = Infallible;
    type Client = ();

    fn connected(self: &Arc<Self>, _: Peer) {}

    fn route(&self, (): &(), _: &str) -> Option<Infallible> {
        None
    }

    async fn intercept(self: Arc<Self>, method: Infallible, (): (), _: Call) -> Reply {
        match method {}
    }
}
