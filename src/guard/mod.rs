//! Gathers facts for `policy` and carries out its answers. This file only wires the parts together.
//!
//! A call travels one way: `cri`, `audit_mode`, `prover`, `inventory`, `credentials`, `authorizer`.

mod advice;
mod audit_mode;
mod authorizer;
mod backlog;
mod basics;
mod callers;
mod credentials;
mod cri;
mod dispatch;
mod first_checks;
mod hold;
mod inventory;
mod own_check;
mod pending_starts;
mod pod_events;
mod prover;
mod registry_access;
mod reporter;
mod request;
mod services;
mod sweep;
mod waiting;

use std::sync::Arc;

pub use hold::Hold;
pub use inventory::{LastEvent, LastEvents};

use derive_more::Deref;

use crate::audit::AuditLog;
use crate::config::{Config, KubeconfigChoice};
use crate::kubelet;
use crate::ledger::Ledger;
use crate::policy::Concessions;
use crate::runtime::Runtime;
use audit_mode::AuditMode;
use basics::Basics;
use cri::Handlers;
use prover::Prover;
use services::Services;
use sweep::Sweeper;

#[derive(Deref)]
pub struct Guard {
    handlers: Arc<Handlers>,
    sweeper: Sweeper,
    #[deref]
    services: Arc<Services>,
}

impl Guard {
    pub fn new(config: Config, ledger: Ledger, runtime: Runtime, audit: AuditLog) -> Arc<Self> {
        let basics = Arc::new(Basics::new(config, ledger, runtime, audit));
        let services = Arc::new(Services::new(basics));
        let prover = Prover::new(&services);
        let audit_mode = AuditMode::new(&services, &prover);
        let sweeper = Sweeper::new(&services, &prover, &audit_mode);
        let handlers = Arc::new(Handlers::new(&services, prover, audit_mode));
        let guard = Arc::new(Self { handlers, sweeper, services });
        guard.apply_settings();
        guard
    }

    pub async fn keep_sweeping(self: Arc<Self>) {
        self.sweeper.run().await
    }

    pub fn reconfigure(&self, config: Config) {
        self.authorizer.reconfigure(config);
        self.apply_settings();
        self.review_soon();
    }

    /// For when the mode, the settings or the kubelet have changed.
    pub fn review_soon(&self) {
        self.sweeper.review_soon();
    }

    /// Replaces what the cluster's orders concede.
    pub fn concede(&self, concessions: Concessions) {
        let mode = self.authorizer.mode();
        match self.authorizer.concede(concessions) {
            true if self.authorizer.mode() == mode => self.sweeper.review_pods(),
            true => self.review_soon(),
            false => {}
        }
    }

    /// Why the runtime's images or pods could not be listed, the last time that was tried.
    pub fn listing_error(&self) -> Option<String> {
        self.sweeper.failure()
    }

    pub fn node_name(&self) -> String {
        let configured = self.authorizer.settings().config.node_name.clone();
        let of_kubelet = || self.callers.kubelet()?.node_name.clone();
        configured.or_else(of_kubelet).unwrap_or_else(kubelet::hostname)
    }

    fn apply_settings(&self) {
        self.follow_kubelet();
        self.reporter.revoked_by_configuration(self.authorizer.apply_configured_revocations());
    }

    /// Takes from the kubelet what the configuration leaves to it.
    fn follow_kubelet(&self) {
        self.cluster.use_kubeconfig(match &self.authorizer.settings().config.kubeconfig {
            KubeconfigChoice::Auto => self.callers.kubelet().and_then(|k| k.kubeconfig.clone()),
            KubeconfigChoice::None => None,
            KubeconfigChoice::File(path) => Some(path.clone()),
        });
        self.reporter.set_node(self.node_name());
    }
}
