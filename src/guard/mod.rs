//! The decisions. ImageStatus nudges, PullImage proves, CreateContainer gates.

mod adoption;
mod calls;
mod check;
mod claim;
mod client;
mod create;
mod forward;
mod landing;
mod pacing;
mod pods;
mod prove;
mod pull;
mod recheck;
mod review;
mod sightings;
mod status;
mod sweep;
mod whose;

use std::sync::Arc;

use parking_lot::RwLock;

pub use sightings::{Sighting, Sightings};

use crate::audit::{AuditLog, Event};
use crate::cluster::Cluster;
use crate::config::{Config, KubeconfigChoice, Verify};
use crate::kubelet::{self, Kubelet};
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::policy::{Mode, Pod, Proof, Rules};
use crate::runtime::Runtime;

pub struct Guard {
    pub ledger: Ledger,
    pub runtime: Runtime,
    pub cluster: Cluster,
    pub audit: AuditLog,
    pub metrics: Arc<Metrics>,
    settings: RwLock<Arc<Settings>>,
    /// The kubelet that connected last.
    kubelet: RwLock<Option<Arc<Kubelet>>>,
    clients: client::Clients,
    pods: pods::PodTable,
    checks: check::Checks,
    registries: landing::DirectAccess,
    pacer: pacing::Pacer,
    node_rechecks: recheck::NodeRechecks,
    reviews: review::Reviews,
    sweeper: sweep::Sweeper,
    caught_up: tokio::sync::OnceCell<()>,
}

pub struct Settings {
    pub config: Config,
    pub rules: Rules,
}

impl Settings {
    fn new(config: Config) -> Arc<Self> {
        Arc::new(Self { rules: config.rules(), config })
    }
}

impl Guard {
    pub fn new(config: Config, ledger: Ledger, runtime: Runtime, audit: AuditLog) -> Arc<Self> {
        let guard = Arc::new(Self {
            ledger,
            runtime,
            cluster: Cluster::new(),
            audit,
            metrics: Arc::new(Metrics::new()),
            settings: RwLock::new(Settings::new(config)),
            kubelet: RwLock::default(),
            clients: Default::default(),
            pods: Default::default(),
            checks: Default::default(),
            registries: Default::default(),
            pacer: Default::default(),
            node_rechecks: Default::default(),
            reviews: Default::default(),
            sweeper: Default::default(),
            caught_up: Default::default(),
        });
        guard.apply_settings();
        guard
    }

    pub fn reconfigure(&self, config: Config) {
        *self.settings.write() = Settings::new(config);
        self.apply_settings();
        self.review_soon();
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    pub fn kubelet(&self) -> Option<Arc<Kubelet>> {
        self.kubelet.read().clone()
    }

    pub fn node_name(&self) -> String {
        let configured = self.settings().config.node_name.clone();
        configured.or_else(|| self.kubelet()?.node_name.clone()).unwrap_or_else(kubelet::hostname)
    }

    /// The node's mode, an override included.
    pub fn mode(&self) -> Mode {
        self.ledger.mode_override().map_or_else(|| self.settings().config.mode, |live| live.mode)
    }

    pub fn mode_for(&self, pod: Option<&Pod>) -> Mode {
        self.settings().config.mode_in(self.mode(), pod.map(|pod| pod.namespace.as_str()))
    }

    pub fn report(&self, event: Event) {
        self.metrics.decision(event.event, event.outcome, event.reason);
        self.pods.note_event(&event);
        self.audit.write(event);
    }

    /// The pod of that name that the kubelet spoke of last, and what happened to its images.
    pub fn find_pod(&self, namespace: &str, name: &str) -> Option<(Pod, Sightings)> {
        self.pods.find(namespace, name)
    }

    fn apply_settings(&self) {
        self.follow_kubelet();
        self.apply_revocations();
        self.end_proofs_that_a_mirror_may_have_made();
    }

    /// Takes from the kubelet what the configuration leaves to it.
    fn follow_kubelet(&self) {
        self.cluster.use_kubeconfig(match &self.settings().config.kubeconfig {
            KubeconfigChoice::Auto => self.kubelet().and_then(|k| k.kubeconfig.clone()),
            KubeconfigChoice::None => None,
            KubeconfigChoice::File(path) => Some(path.clone()),
        });
        self.audit.set_node(self.node_name());
    }

    fn end_proofs_that_a_mirror_may_have_made(&self) {
        let config = &self.settings().config;
        self.ledger.update_all(|_, record| {
            let is_suspect = |proof: &mut Proof| {
                !proof.direct
                    && !proof.stale
                    && config.verify_for(&proof.repository) == Verify::Direct
            };
            record.proofs.extract_if(.., is_suspect).count() > 0
        });
    }
}
