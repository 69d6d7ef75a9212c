use std::path::PathBuf;

use super::{NO_CHANGE, hold_signals, say};
use crate::install::{Record, Removal, Target};

/// Point the kubelet back at its runtime, then remove the service. The ledger and audit log stay
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pullproof uninstall --dry-run\n  pullproof uninstall")]
pub struct UninstallArgs {
    /// Show a diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Change the files of a node image in this folder, and stop nothing
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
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
        match Removal::prepare(&target).await? {
            None => say(not_installed),
            Some(removal) if self.dry_run => say(&removal.describe().await),
            Some(removal) => {
                hold_signals()?;
                removal.run().await?;
                let config = removal.config();
                say(&format!(
                    "pullproof is removed. Its ledger in {} and its audit log {} stay.",
                    config.state_dir.display(),
                    config.audit_log.display()
                ));
            }
        }
        Ok(())
    }
}
