//! The work that no call asks for, done once a minute.

use std::sync::Arc;
use std::time::Duration;

use derive_more::Deref;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::audit_mode::AuditMode;
use super::first_checks::FirstChecks;
use super::prover::Prover;
use crate::guard::services::Services;
use crate::policy::Change;
use crate::text::{clipped, printable};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Deref)]
pub struct Sweeper {
    audit_mode: Arc<AuditMode>,
    first_checks: Arc<FirstChecks>,
    prover: Arc<Prover>,
    wake: Notify,
    settings_changed: Notify,
    failure: Mutex<Option<String>>,
    #[deref]
    services: Arc<Services>,
}

impl Sweeper {
    pub fn new(
        services: &Arc<Services>,
        prover: &Arc<Prover>,
        audit_mode: &Arc<AuditMode>,
    ) -> Self {
        let (wake, settings_changed, failure) = Default::default();
        let first_checks = FirstChecks::new(services, prover);
        let (audit_mode, prover, services) = (audit_mode.clone(), prover.clone(), services.clone());
        Self { audit_mode, first_checks, prover, wake, settings_changed, failure, services }
    }

    pub async fn run(&self) {
        tokio::join!(
            self.follow_clock(),
            self.follow_runtime(),
            self.inventory.images.follow_store()
        );
    }

    /// Asks the runtime nothing, so that no fault of the runtime's holds a revocation back.
    async fn follow_clock(&self) {
        let authorizer = &self.authorizer;
        loop {
            // Read first, or an entry could fall due between the two readings.
            let now = self.ledger.now().time;
            self.ledger.keep_time();
            self.reporter.revoked_by_configuration(authorizer.apply_configured_revocations());
            let age =
                |id| authorizer.with_policy(|it| self.ledger.apply(id, Change::TimePassed(it)));
            self.ledger.visit_all(|id| drop(age(id))).await;
            self.prover.checker.forget_old();
            let next = authorizer.settings().config.next_revocation_after(now);
            let pause = next.map(|time| time.duration_since(now).unsigned_abs());
            let pause = pause.map_or(SWEEP_INTERVAL, |it| it.clamp(RETRY_INTERVAL, SWEEP_INTERVAL));
            timeout(pause, self.settings_changed.notified()).await.ok();
        }
    }

    async fn follow_runtime(&self) {
        loop {
            let result = self.sweep().await;
            self.note(result.as_ref().err());
            let pause = if result.is_ok() { SWEEP_INTERVAL } else { RETRY_INTERVAL };
            tokio::select! {
                biased;
                () = self.wake.notified() => {}
                () = self.inventory.wants_sweep() => {}
                () = sleep(pause) => {}
            }
        }
    }

    pub fn review_soon(&self) {
        self.audit_mode.make_review_due();
        self.first_checks.make_due();
        self.wake.notify_one();
        self.settings_changed.notify_one();
    }

    /// Without a sweep, whose cost grows with the node.
    pub fn review_pods(&self) {
        self.audit_mode.make_review_due();
        self.audit_mode.review_if_due();
    }

    /// Why the last sweep failed, if it did.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    fn note(&self, failure: Option<&(&str, Status)>) {
        let failure = failure.map(|(what, status)| {
            let cause = printable(clipped(status.message(), 256));
            format!("cannot list the runtime's {what}: {cause}")
        });
        match (std::mem::replace(&mut *self.failure.lock(), failure.clone()), failure) {
            (None, Some(failure)) => tracing::warn!(
                "{failure}; what has left the node is remembered until it can. See the runtime's log"
            ),
            (Some(_), None) => tracing::info!("the runtime lists its images and pods again"),
            _ => {}
        }
    }

    async fn sweep(&self) -> Result<(), (&'static str, Status)> {
        self.inventory.refresh().await?;
        tokio::spawn(self.prover.rechecks.clone().sweep());
        self.inventory.adoption.settle_all().await;
        tokio::spawn(self.first_checks.clone().run());
        let stores = self.stores.clone();
        tokio::spawn(async move { stores.current().await?.end_old_leases().await });
        self.audit_mode.review_if_due();
        Ok(())
    }
}
