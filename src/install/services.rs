//! Starting the service and the kubelet, and seeing for ourselves that they work.

use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use tokio::time::{sleep, timeout};

use super::crashes;
use super::paths::{BINARY, SERVICE, SOCKET};
use super::systemctl::Systemd;
use super::target::progress;
use crate::config::Config;
use crate::proto::admin as api;
use crate::relay::Upstream;
use crate::{admin, daemon};

/// Includes the drain, and leaves time to go back before the kubelet reports NotReady after 30 s.
const START: Duration = Duration::from_secs(20);
const ANSWER: Duration = Duration::from_secs(10);
/// A program that fails at its start has done so by now.
const STEADY: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(250);

pub struct Services<'a> {
    pub systemd: &'a Systemd,
    pub config: &'a Config,
}

impl Services<'_> {
    /// The settings in force, if the service runs the program that is installed.
    pub async fn running_config(&self) -> Option<Config> {
        let pid = self.systemd.main_pid(SERVICE).await?;
        let program = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        let mut daemon = admin::connect(self.config).ok()??;
        let reply = timeout(ANSWER, daemon.config(api::ConfigRequest {})).await.ok()?.ok()?;
        let is_installed = Path::new(BINARY).canonicalize().is_ok_and(|path| path == program);
        serde_json::from_str(&reply.into_inner().json).ok().filter(|_| is_installed)
    }

    pub async fn restart_service(&self) -> anyhow::Result<()> {
        crashes::forget();
        self.systemd.run(&["start", SOCKET]).await?;
        let restarted = timeout(START, self.systemd.run(&["restart", SERVICE])).await;
        if !matches!(restarted, Ok(Ok(_))) {
            bail!("pullproof did not start.{}", self.systemd.journal_tail(SERVICE).await);
        }
        Ok(())
    }

    /// A program that hangs at its start may not heed SIGTERM either, and systemd would wait for it.
    pub async fn kill_if_stuck(&self) {
        if self.systemd.property(SERVICE, "ActiveState").await.as_deref() == Some("activating") {
            self.systemd.run(&["kill", "--signal=KILL", SERVICE]).await.ok();
        }
    }

    pub async fn reload_service(&self) -> anyhow::Result<()> {
        self.systemd.run(&["reload", SERVICE]).await?;
        let is_in_force = async || self.running_config().await.as_ref() == Some(self.config);
        if !within(ANSWER, is_in_force).await {
            bail!(
                "pullproof did not take the settings.{}",
                self.systemd.journal_tail(SERVICE).await
            );
        }
        Ok(())
    }

    /// Calls both of the runtime's services the way the kubelet will.
    pub async fn prove_relaying(&self) -> anyhow::Result<()> {
        let runtime = daemon::runtime_client(Upstream::new(self.config.listen.0.clone()));
        let calls = async {
            runtime.images().await?;
            runtime.identify().await
        };
        let answer = timeout(ANSWER, calls).await.map_err(|_| "it timed out".to_owned());
        let identity = answer.and_then(|answer| answer.map_err(|status| status.message().into()));
        let identity = identity.map_err(|problem| {
            anyhow!(
                "the runtime does not answer through pullproof: {problem}; check runtimeEndpoint"
            )
        })?;
        progress(format_args!("{} {} answers through pullproof.", identity.name, identity.version));
        Ok(())
    }

    pub async fn prove_steady(&self, unit: &str) -> anyhow::Result<()> {
        let pid = self.systemd.main_pid(unit).await;
        sleep(STEADY).await;
        if pid.is_none() || pid != self.systemd.main_pid(unit).await {
            bail!("{unit} does not stay up.{}", self.systemd.journal_tail(unit).await);
        }
        Ok(())
    }

    pub async fn restart_kubelet(&self, unit: &str, patience: Duration) -> anyhow::Result<()> {
        progress(format_args!("Restarting {unit}."));
        self.systemd.run(&["restart", unit]).await?;
        ensure!(
            within(patience, async || kubelet_state(self.config).await.comes_through).await,
            "the kubelet did not come through pullproof within {} s.{}",
            patience.as_secs(),
            self.systemd.journal_tail(unit).await
        );
        self.prove_steady(unit).await
    }

    /// A kubelet redials every 3 s at the latest.
    pub async fn kubelet_connects(&self) -> bool {
        within(ANSWER, async || kubelet_state(self.config).await.connected).await
    }
}

/// `None` unless the daemon answers.
pub async fn status(config: &Config) -> Option<api::StatusReply> {
    let mut daemon = admin::connect(config).ok()??;
    Some(timeout(ANSWER, daemon.status(api::StatusRequest {})).await.ok()?.ok()?.into_inner())
}

pub async fn kubelet_state(config: &Config) -> api::KubeletState {
    status(config).await.and_then(|status| status.daemon?.kubelet).unwrap_or_default()
}

pub async fn within(patience: Duration, holds: impl AsyncFn() -> bool) -> bool {
    let wait = async {
        while !holds().await {
            sleep(POLL).await;
        }
    };
    timeout(patience, wait).await.is_ok()
}
