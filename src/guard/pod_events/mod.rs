//! Tells tenants, by Events on their own pods, what was decided. No call waits for any of it.

mod budget;
mod notice;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use derive_more::Deref;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::inventory::Inventory;
use crate::audit::{Event, Outcome};
use crate::cluster::{ApiError, ApiState, PodWarning};
use crate::guard::basics::Basics;
use crate::policy::{Pod, PodUid};
use budget::Budget;
use notice::Notice;

/// The kubelet may still get the pod its image with further credentials.
const REFUSAL_STANDS_AFTER: Duration = Duration::from_secs(2);
/// The API server keeps an Event for an hour.
const TELL_AGAIN_AFTER: Duration = Duration::from_mins(30);
const MAX_PENDING: usize = 512;

#[derive(Deref)]
pub struct PodEvents {
    node: Mutex<String>,
    budget: Mutex<Budget>,
    pending: Arc<Semaphore>,
    hasher: RandomState,
    is_failing: AtomicBool,
    inventory: Arc<Inventory>,
    #[deref]
    basics: Arc<Basics>,
}

/// Why there is no Event.
enum Unwritten {
    Needless,
    Limited,
    Failed(ApiError),
}

impl PodEvents {
    pub fn new(basics: &Arc<Basics>, inventory: &Arc<Inventory>) -> Arc<Self> {
        Arc::new(Self {
            node: Mutex::default(),
            budget: Mutex::new(Budget::new(Instant::now())),
            pending: Arc::new(Semaphore::new(MAX_PENDING)),
            hasher: RandomState::new(),
            is_failing: AtomicBool::new(false),
            inventory: inventory.clone(),
            basics: basics.clone(),
        })
    }

    pub fn set_node(&self, node: String) {
        *self.node.lock() = node;
    }

    pub fn offer(self: &Arc<Self>, event: &Event) {
        let Some((notice, pod)) = Notice::of(event).and_then(|it| Some((it, self.pod_of(event)?)))
        else {
            return;
        };
        let Ok(turn) = self.pending.clone().try_acquire_owned() else {
            return self.metrics.pod_event("limited");
        };
        let (this, event) = (self.clone(), event.clone());
        tokio::spawn(async move {
            this.count(this.tell(&pod, &notice, &event).await);
            drop(turn);
        });
    }

    /// `None` where no Event can or should be written.
    fn pod_of(&self, event: &Event) -> Option<Pod> {
        let is_on =
            self.authorizer.settings().config.pod_events && self.cluster.state() != ApiState::Off;
        let uid = PodUid::new(&event.pod.as_ref().filter(|_| is_on)?.uid)?;
        Some(self.inventory.pods.sandbox(&uid)?.pod.clone()).filter(|pod| !pod.is_static)
    }

    /// The same words are not repeated, but a pod whose Secret has changed hears what is wrong now.
    async fn tell(&self, pod: &Pod, notice: &Notice, event: &Event) -> Result<(), Unwritten> {
        let spec = self.cluster.pod(&pod.namespace, &pod.name, pod.uid.as_str()).await?;
        if !notice.is_news_to(&spec) {
            return Err(Unwritten::Needless);
        }
        let secrets =
            OptionFuture::from(notice.concerns_secrets().then(|| self.cluster.pull_secrets(&spec)));
        let message = notice.message(&spec, &secrets.await.unwrap_or_default());
        let topic = self.hasher.hash_one(&message);
        let told = &self.inventory.pods.notes(&pod.uid).told;
        if told.get(&topic).is_some_and(|at| at.elapsed() < TELL_AGAIN_AFTER) {
            return Err(Unwritten::Needless);
        }
        told.put(topic, tokio::time::Instant::now());
        let written = self.write(pod, notice, event, message).await;
        // The kubelet's next try brings it up again.
        written.inspect_err(|_| _ = told.take(&topic))
    }

    async fn write(
        &self,
        pod: &Pod,
        notice: &Notice,
        event: &Event,
        message: String,
    ) -> Result<(), Unwritten> {
        if notice.is_refusal() {
            tokio::time::sleep(REFUSAL_STANDS_AFTER).await;
            if let Some((Outcome::Allowed, _)) = self.inventory.latest_like(event) {
                return Err(Unwritten::Needless);
            }
        }
        if !self.budget.lock().spend(&pod.namespace, Instant::now()) {
            return Err(Unwritten::Limited);
        }
        let node = self.node.lock().clone();
        let warning = PodWarning { pod, node: &node, reason: notice.title(), message };
        Ok(self.cluster.warn(&warning).await?)
    }

    fn count(&self, result: Result<(), Unwritten>) {
        match result {
            Ok(()) => {
                self.is_failing.store(false, Ordering::Relaxed);
                self.metrics.pod_event("written");
            }
            Err(Unwritten::Needless) => {}
            Err(Unwritten::Limited) => self.metrics.pod_event("limited"),
            Err(Unwritten::Failed(error)) => {
                if !self.is_failing.swap(true, Ordering::Relaxed) {
                    tracing::warn!(
                        "cannot write Events on pods: {error}. The kubeconfig must be allowed to \
                         create them; `podEvents: false` turns them off"
                    );
                }
                self.metrics.pod_event("failed");
            }
        }
    }
}

impl From<ApiError> for Unwritten {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Off | ApiError::Gone => Self::Needless,
            error => Self::Failed(error),
        }
    }
}
