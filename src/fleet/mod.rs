//! The chart's DaemonSet: runs `pullproof install` on each node, one node at a time.
//! `docs/cluster.md` describes it.
//!
//! Whose turn it is lives in a Lease, and a change in progress lives on the node. So the pod may
//! end at any moment, and the next one goes on from there.

mod agent;
mod host;
mod job;
mod taint;
mod turn;
mod wanted;

use std::convert::Infallible;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tokio::time::sleep;

pub use host::enter;

use self::agent::{Agent, Progress};
use crate::text::printable;

const API_DEADLINE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_secs(2);
const LONG_PAUSE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Settings {
    /// This node's name
    #[arg(long, env = "NODE_NAME")]
    node: String,
    /// The Lease, in this pod's namespace, through which nodes take turns
    #[arg(long)]
    lease: String,
    /// The folder that holds `state` and `config.yaml`
    #[arg(long)]
    values: PathBuf,
    /// The node's root folder, as this pod sees it
    #[arg(long)]
    host_root: PathBuf,
    /// A folder on the node from which programs may run
    #[arg(long)]
    work_dir: PathBuf,
    /// A file that exists while the node is as the values ask
    #[arg(long)]
    ready_file: PathBuf,
    /// The key of a taint to lift once the kubelet comes through pullproof
    #[arg(long)]
    startup_taint: Option<String>,
}

/// Runs until the pod ends. Errors are retried, since a restart would only hide them.
pub async fn run(settings: Settings) -> anyhow::Result<Infallible> {
    fs::remove_file(&settings.ready_file).ok();
    let mut agent = Agent::new(&settings, connect().await?)?;
    let mut last_report = String::new();
    loop {
        let (report, is_ready, pause) = match agent.step().await {
            Ok(Progress::Done(report)) => (report.to_owned(), true, LONG_PAUSE),
            Ok(Progress::Pending(report)) => (report, false, PAUSE),
            Ok(Progress::Stopped(report)) => (report, false, LONG_PAUSE),
            Err(error) => (format!("{error:#}"), false, LONG_PAUSE),
        };
        if report != last_report {
            log(&report);
            if is_ready {
                fs::write(&settings.ready_file, "").context("cannot write the ready file")?;
            } else {
                fs::remove_file(&settings.ready_file).ok();
            }
            last_report = report;
        }
        sleep(jittered(pause)).await;
    }
}

async fn connect() -> anyhow::Result<kube::Client> {
    let mut config = kube::Config::infer().await.context("the pod has no service account token")?;
    config.read_timeout = Some(API_DEADLINE);
    config.write_timeout = Some(API_DEADLINE);
    Ok(config.try_into()?)
}

fn log(text: &str) {
    text.lines().for_each(|line| tracing::info!("{}", printable(line)));
}

/// A DaemonSet's pods start together, and would otherwise all ask the API server together.
fn jittered(pause: Duration) -> Duration {
    let fraction = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    pause.mul_f64(0.5 + fraction)
}
