//! The audit lines about the daemon itself: its starts, stops, reloads and changes of mode.

use std::sync::Arc;

use tokio::sync::Notify;

use super::clock::sleep_until;
use super::orders::Follower;
use crate::audit::Event;
use crate::config::Config;
use crate::guard::Guard;
use crate::policy::{Concessions, Mode, ModeOverride, Reason, SetBy};
use crate::proto::admin as api;

pub struct Lifecycle {
    guard: Arc<Guard>,
    mode_was_set: Notify,
}

impl Lifecycle {
    pub fn new(guard: &Arc<Guard>) -> Arc<Self> {
        Arc::new(Self { guard: guard.clone(), mode_was_set: Notify::new() })
    }

    /// The last run's settings are not known, so these are compared with the defaults.
    pub fn started(&self) {
        let (authorizer, version) = (&self.guard.authorizer, env!("CARGO_PKG_VERSION"));
        let is_configured = authorizer.mode_in_force().set_by == SetBy::Configuration;
        let how = if is_configured { "" } else { " (overridden)" };
        let settings = authorizer.settings().config.changes_from(&Config::default());
        let settings = settings.unwrap_or_else(|| "none".into());
        let detail = format!(
            "version {version} in {} mode{how}; changes from the defaults: {settings}",
            authorizer.mode()
        );
        if self.guard.ledger.began_bypassed() {
            self.guard.reporter.note(Reason::Bypassed, "before this start".into());
        }
        self.note(Reason::Started, &detail);
    }

    pub fn stopped(&self) {
        self.guard.reporter.pending_starts.write_all();
        self.guard.reporter.note(Reason::Stopped, "on SIGTERM or SIGINT".into());
    }

    /// For when the new settings are in force. `was` is the mode that applied with the `old` ones.
    pub fn reloaded(&self, old: &Config, was: Mode, warning: Option<&str>) {
        let changes = self.guard.authorizer.settings().config.changes_from(old);
        let changes = changes.unwrap_or_else(|| "nothing changed".into());
        let warning = warning.map(|warning| format!("; {warning}")).unwrap_or_default();
        self.note(Reason::Reloaded, &format!("{changes}{warning}"));
        let mode = self.guard.authorizer.mode();
        if mode != was {
            self.note(Reason::ModeChanged, &format!("reloaded to {mode}, from {was}"));
        }
    }

    pub fn reload_refused(&self, error: &str) {
        self.note(Reason::Reloaded, &format!("refused, so the old settings stay: {error}"));
    }

    pub(super) fn mode_set(&self, was: Mode, state: &api::ModeState) {
        let lasting = state.until.as_ref().map(|it| format!(" until {it}")).unwrap_or_default();
        let how = if state.overridden { "overridden to" } else { "reset to" };
        self.note(Reason::ModeChanged, &format!("{how} {}{lasting}, from {was}", state.current));
        self.mode_was_set.notify_one();
    }

    /// Nothing else happens when an override runs out, so nothing else could log it.
    pub async fn keep_watching_override(self: Arc<Self>) {
        loop {
            let Some(ModeOverride { mode: was, until: Some(until) }) = self
                .guard
                .ledger
                .mode_override()
                .filter(|it| it.is_current(jiff::Timestamp::now()))
            else {
                self.mode_was_set.notified().await;
                continue;
            };
            tokio::select! {
                biased;
                () = self.mode_was_set.notified() => {}
                () = sleep_until(until) => {
                    let mode = self.guard.authorizer.mode();
                    self.note(Reason::ModeChanged, &format!("expired to {mode}, from {was}"));
                    self.guard.review_soon();
                }
            }
        }
    }
}

#[tonic::async_trait]
impl Follower for Lifecycle {
    fn concede(&self, concessions: Concessions) {
        self.guard.concede(concessions);
    }

    /// Adds what the settings now mean for the node, whether or not a kubelet has connected yet.
    fn note(&self, reason: Reason, detail: &str) {
        let authorizer = &self.guard.authorizer;
        let state = authorizer.settings().rules.protection(authorizer.mode()).state();
        self.guard.reporter.note(reason, format!("{detail} (now {state})"));
    }

    fn report(&self, event: Event) {
        self.guard.reporter.report(event);
    }

    async fn has_saved_revocations(&self) -> bool {
        self.guard.ledger.sync().await
    }
}
