//! Taking back what the record lists: the kubelet first, and only then the service.

use std::fs;
use std::path::Path;

use anyhow::ensure;

use super::files::Change;
use super::layout::Layout;
use super::paths::{LAST_GOOD_CONFIG, SERVICE, SOCKET};
use super::record::{self, State};
use super::services::{self, Services};
use super::target::progress;
use super::{Record, Target, crashes, kubelet_units, settings};
use crate::config::{Config, DEFAULT_PATH};
use crate::file_tree::Tree;
use crate::ledger::StateDir;

const POINT_BACK: &str =
    "point its endpoints at the runtime, restart it, and run this again. Nothing was changed.";

pub struct Removal<'a> {
    target: &'a Target,
    record: Record,
    /// The last good configuration and the present one, which may name different ledgers.
    configs: Vec<Config>,
    kubelet: Vec<Change>,
    service: Vec<Change>,
}

impl<'a> Removal<'a> {
    /// Changes nothing. `None` where nothing is installed.
    pub async fn prepare(target: &'a Target) -> anyhow::Result<Option<Self>> {
        if let Some(removal) = Self::of_failed_install(target)? {
            refuse_if_named(target, &removal.record, removal.config()).await?;
            return Ok(Some(removal));
        }
        // Removing the package runs this, also on a node that was set up by hand.
        let config = settings::load(&target.tree, DEFAULT_PATH).unwrap_or_default();
        refuse_if_named(target, &Record::default(), &config).await?;
        ensure!(
            target.systemd.is_none() || !services::kubelet_state(&config).await.connected,
            "the kubelet uses {}, which `pullproof install` did not set up; {POINT_BACK}",
            config.listen
        );
        Ok(None)
    }

    pub(super) fn of_failed_install(target: &'a Target) -> anyhow::Result<Option<Self>> {
        let tree = &target.tree;
        let Some(record) = Record::load(tree)? else { return Ok(None) };
        let (mut kubelet, mut service) = (Vec::new(), Vec::new());
        for (path, entry) in &record.files {
            let changes = if entry.is_for_kubelet(path) { &mut kubelet } else { &mut service };
            changes.extend(entry.undo(tree, path)?.into_iter().filter(Change::is_needed));
        }
        // Flags go before the drop-in that starts our socket for them.
        kubelet.sort_by_key(|change| change.summary.is_none());
        let paths = [LAST_GOOD_CONFIG, DEFAULT_PATH].into_iter();
        let mut configs: Vec<_> = paths.filter_map(|path| settings::load(tree, path)).collect();
        configs.push(Config::default());
        Ok(Some(Self { target, record, configs, kubelet, service }))
    }

    pub fn config(&self) -> &Config {
        &self.configs[0]
    }

    pub async fn describe(&self) -> String {
        let mut text: String = self.kubelet.iter().map(Change::describe).collect();
        for unit in self.kubelets_to_restart().await {
            text += &format!("restart {unit}\n");
        }
        if self.target.systemd.is_some() {
            text += &format!("stop {SERVICE}\n");
        }
        text.extend(self.service.iter().map(Change::describe));
        text + &format!("remove {}\n", record::PATH)
    }

    pub async fn run(&self) -> anyhow::Result<()> {
        let tree = &self.target.tree;
        let mut record = Record { state: State::Partial, ..self.record.clone() };
        record.kubelet_restart_due |= !self.kubelet.is_empty();
        // On a full disk this fails, and that must not keep anyone from uninstalling.
        record.save(tree).ok();
        self.mark_bypassed();
        self.write(&self.kubelet).await?;
        let kubelet_is_back = self.restart_kubelets().await?;

        if let Some(systemd) = &self.target.systemd {
            progress(format_args!("Stopping {SERVICE}."));
            // It fails for units that were never loaded.
            let stopped = systemd.run(&["stop", SOCKET, SERVICE]).await;
            if systemd.main_pid(SERVICE).await.is_some() {
                stopped?;
            }
            systemd.run(&["reset-failed", SERVICE]).await.ok();
            crashes::forget();
            // A daemon that started meanwhile has taken the first mark as read.
            self.mark_bypassed();
        }
        self.write(&self.service).await?;
        Change::text(tree, Path::new(record::PATH), None)?.make(tree)?;
        for folder in self.record.folders.iter().rev() {
            // One that holds anything else stays.
            fs::remove_dir(tree.resolve(folder)).ok();
        }
        kubelet_is_back
    }

    /// The outer error means that a kubelet may still be using us; the inner, that it is unwell.
    async fn restart_kubelets(&self) -> anyhow::Result<anyhow::Result<()>> {
        let Some(systemd) = &self.target.systemd else { return Ok(Ok(())) };
        let services = Services { systemd, config: self.config() };
        let mut is_back = Ok(());
        for unit in self.kubelets_to_restart().await {
            progress(format_args!("Restarting {unit}."));
            systemd.run(&["restart", &unit]).await?;
            is_back = is_back.and(services.prove_steady(&unit).await.map_err(|error| {
                error.context("pullproof is removed, but on the kubelet's own settings")
            }));
        }
        Ok(is_back)
    }

    async fn kubelets_to_restart(&self) -> Vec<String> {
        let is_due = self.record.kubelet_restart_due || !self.kubelet.is_empty();
        let Some(systemd) = &self.target.systemd else { return Vec::new() };
        // Our drop-in may have been deleted by hand, with no restart since.
        if !is_due && !services::kubelet_state(self.config()).await.connected {
            return Vec::new();
        }
        let mut units = Vec::new();
        for unit in kubelet_units::supported(&self.target.tree) {
            if systemd.is_meant_to_run(&unit).await {
                units.push(unit);
            }
        }
        units
    }

    async fn write(&self, changes: &[Change]) -> anyhow::Result<()> {
        for change in changes {
            change.make(&self.target.tree)?;
            let done = match (&change.before, &change.after) {
                (_, None) => "Removed",
                (None, _) => "Kept your edits as",
                _ => "Restored",
            };
            progress(format_args!("{done} {}.", change.path.display()));
        }
        if let Some(systemd) = &self.target.systemd {
            systemd.run(&["daemon-reload"]).await?;
        }
        Ok(())
    }

    fn mark_bypassed(&self) {
        self.configs.iter().for_each(|config| mark_bypassed(&self.target.tree, config));
    }
}

async fn refuse_if_named(target: &Target, record: &Record, config: &Config) -> anyhow::Result<()> {
    // A layout that we no longer understand must not keep pullproof on the node.
    let Ok(layout) = Layout::discover(target, record).await else { return Ok(()) };
    let mut own = layout.runtime.iter().chain(&layout.image);
    ensure!(
        !own.any(|endpoint| settings::is_same(&target.tree, endpoint, &config.listen)),
        "settings of {} that pullproof did not write name {}; {POINT_BACK}",
        layout.unit,
        config.listen
    );
    Ok(())
}

pub fn mark_bypassed(tree: &Tree, config: &Config) {
    let folder = &config.state_dir;
    if let Err(error) = StateDir(tree.resolve(folder)).mark_bypassed() {
        progress(format_args!(
            "Cannot mark the ledger in {} as bypassed: {error}. If you install again, the pods that \
             start until then need a check to restart.",
            folder.display()
        ));
    }
}
