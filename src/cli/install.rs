//! `pullproof install` and `pullproof uninstall`.

use std::io::{self, Write};
use std::path::PathBuf;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::daemon;
use crate::install::{Installation, NO_CHANGE, Purge, Record, Removal, Request, Target};
use crate::policy::{Mode, PreloadPolicy};
use crate::proto::admin as api;
use crate::terminal::mode::describe_mode;
use crate::terminal::output::note;
use crate::text::printable;

/// Put pullproof between this node's kubelet and its runtime, or upgrade or reconfigure it
///
/// It starts the service, proves that it answers, and only then restarts the kubelet. No container
/// restarts. If a step fails, it rolls back. Running it again changes only what differs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pullproof install --dry-run
  pullproof install
  pullproof install --mode enforce
  pullproof install --root /mnt/node-image --config-from pullproof.yaml")]
pub struct InstallArgs {
    /// Show a diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Change the files of a node image in this folder, and start nothing
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    request: Request,
}

impl InstallArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let not_installed =
            if self.dry_run { NO_CHANGE } else { "pullproof is not installed here." };
        if self.request.upgrade_only && !Record::exists(self.root.as_deref()) {
            say(not_installed);
            return Ok(());
        }
        anyhow::ensure!(
            !self.request.timeout.0.is_zero(),
            "no kubelet comes back within --timeout 0"
        );
        let target = Target::new(self.root.as_deref())?;
        let _lock = (!self.dry_run).then(|| target.lock()).transpose()?;
        let Some(installation) = Installation::prepare(&target, &self.request).await? else {
            say(not_installed);
            return Ok(());
        };
        for warning in installation.warnings() {
            note(format_args!("warning: {warning}"));
        }
        let changes = installation.describe();
        if self.dry_run {
            say(if changes.is_empty() { NO_CHANGE } else { &changes });
            return Ok(());
        }
        if changes.is_empty() {
            say("pullproof is installed, and nothing needs to change.");
        } else {
            installation.run(&hold_signals()?).await?;
        }
        sum_up(installation.config(), installation.status().await);
        Ok(())
    }
}

/// Point the kubelet back at its runtime, then remove the service
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pullproof uninstall --dry-run\n  pullproof uninstall\n  pullproof uninstall --purge"
)]
pub struct UninstallArgs {
    /// Show a diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Change the files of a node image in this folder, and stop nothing
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Also delete the ledger and the audit log
    #[arg(long, conflicts_with = "root")]
    purge: bool,
    /// A configuration that says where they are, for a node that has none any more
    #[arg(long, value_name = "FILE", requires = "purge")]
    config_from: Option<PathBuf>,
}

impl UninstallArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let not_installed =
            if self.dry_run { NO_CHANGE } else { "pullproof is not installed here." };
        let is_installed = Record::exists(self.root.as_deref());
        let target = match Target::new(self.root.as_deref()) {
            // With nothing installed, neither root nor systemd is needed.
            Err(_) if self.root.is_none() && !is_installed => Target::new(Some("/".as_ref()))?,
            target => target?,
        };
        let _lock = (is_installed && !self.dry_run).then(|| target.lock()).transpose()?;
        let purge = self.purge.then(|| Purge::prepare(&target, self.config_from.as_deref()));
        let removal = Removal::prepare(&target).await?;
        let deletions = purge.as_ref().map(Purge::describe).transpose()?.unwrap_or_default();
        match removal {
            None if deletions.is_empty() => say(not_installed),
            None if self.dry_run => say(&deletions),
            None => {}
            Some(removal) if self.dry_run => say(&(removal.describe().await + &deletions)),
            Some(removal) => {
                hold_signals()?;
                removal.run().await?;
                let Config { state_dir, audit_log, .. } = removal.config();
                let (ledger, log) = (state_dir.display(), audit_log.display());
                let kept = format!(" Its ledger in {ledger} and its audit log {log} stay.");
                say(&format!("pullproof is removed.{}", if self.purge { "" } else { &kept }));
            }
        }
        if let Some(purge) = purge.filter(|_| !self.dry_run) {
            purge.run()?;
            say("Its ledger and its audit log are deleted.");
        }
        Ok(())
    }
}

fn sum_up(config: &Config, status: Option<api::StatusReply>) {
    let status = status.unwrap_or_default();
    let mode = status.mode.as_ref().map_or_else(|| config.mode.to_string(), describe_mode);
    say(&format!("The mode is {mode}."));
    if config.mode != Mode::Enforce {
        say("To enforce, read `pullproof report`, then run `pullproof install --mode enforce`.");
    }
    let has_seen_images = status.daemon.and_then(|daemon| daemon.runtime).is_some_and(|r| r.up);
    let count = status.counts.filter(|_| has_seen_images).map(|counts| counts.preloaded_images);
    let exempt = match count {
        Some(0) => return say("0 cached images are exempt as preloaded."),
        Some(1) => "1 cached image is".to_owned(),
        Some(count) => format!("{count} cached images are"),
        None if config.policy != PreloadPolicy::NeverVerifyPreloadedImages => return,
        None => "Images that were imported or came with the machine image are".to_owned(),
    };
    say(&format!(
        "{exempt} exempt as preloaded, so any pod can run them. To end that, run \
         `pullproof revoke --preloaded`, or set `policy: AlwaysVerify`."
    ));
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
