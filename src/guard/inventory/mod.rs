//! The pods and the images on the node, kept in step with the runtime.

mod adoption;
mod ended_pods;
mod images;
mod last_events;
mod notes;
mod pods;
mod pulls;
mod tracer;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::OptionFuture;
use tokio::sync::Notify;
use tokio::time::Instant;
use tonic::Status;

use derive_more::Deref;
pub use last_events::{LastEvent, LastEvents};
pub use notes::Nudge;
pub use pulls::RunningPull;

use super::backlog::{self, Backlog};
use super::registry_access::RegistryAccess;
use super::waiting::{Pending, SharedQuery};
use crate::audit::{Event, Outcome};
use crate::guard::basics::Basics;
use crate::image::ImageId;
use crate::policy::{Mode, Pod, PodUid, Reason};
use crate::runtime::Sandbox;
use adoption::Adoption;
use ended_pods::EndedPods;
use images::Images;
use pods::PodTable;
use pulls::RunningPulls;
use tracer::Tracer;

#[derive(Deref)]
pub struct Inventory {
    pub pods: PodTable,
    pub images: Arc<Images>,
    pub tracer: Arc<Tracer>,
    pub pulls: Arc<RunningPulls>,
    pub backlog: Arc<Backlog>,
    pub adoption: Adoption,
    ended_pods: EndedPods,
    catching_up: SharedQuery,
    is_caught_up: AtomicBool,
    adopted: Notify,
    #[deref]
    basics: Arc<Basics>,
}

impl Inventory {
    pub fn new(basics: &Arc<Basics>, access: &Arc<RegistryAccess>) -> Arc<Self> {
        let pulls = Arc::default();
        let tracer = Tracer::new(basics, &pulls, access);
        Arc::new(Self {
            pods: PodTable::default(),
            images: Images::new(basics, &tracer),
            tracer,
            pulls,
            backlog: Arc::default(),
            adoption: Adoption::new(basics),
            ended_pods: EndedPods::default(),
            catching_up: SharedQuery::default(),
            is_caught_up: AtomicBool::new(false),
            adopted: Notify::new(),
            basics: basics.clone(),
        })
    }

    /// Before a decision on a pod. Once in each run, it learns the pods that are there.
    pub async fn catch_up(self: &Arc<Self>, mode: Mode) {
        let pending = self.start_catching_up();
        if mode == Mode::Enforce {
            let earlier_notes = self.backlog.cleared(backlog::FOR_A_CALL);
            OptionFuture::from(pending.map(Pending::briefly)).await;
            earlier_notes.await;
        }
    }

    /// A container that does not wait for the adoption must not pass for one that was there first.
    pub async fn create_unenforced<R>(
        &self,
        creation: impl Future<Output = R>,
        container_in: impl FnOnce(&R) -> Option<String>,
    ) -> R {
        let note = (!self.ledger.is_adopted()).then(|| self.backlog.begin());
        let reply = creation.await;
        if note.is_some() {
            self.adoption.leave_out(container_in(&reply));
        }
        reply
    }

    pub async fn survey_for_command(&self) -> Result<(), Status> {
        self.finish_notes().await;
        self.images.survey().await?;
        self.tracer.trace_all().answer().await
    }

    pub async fn finish_notes(&self) {
        self.backlog.cleared(backlog::IN_BACKGROUND).await;
    }

    /// `None` once that is done.
    pub fn start_catching_up(self: &Arc<Self>) -> Option<Pending> {
        (!self.is_caught_up.load(Ordering::Relaxed)).then(|| {
            let inventory = self.clone();
            self.catching_up.ask(move || inventory.clone().learn_what_is_there())
        })
    }

    async fn learn_what_is_there(self: Arc<Self>) -> Result<(), Status> {
        if self.is_caught_up.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.list_pods().await?;
        // Until then, a record may call an image pinned that is not.
        self.images.survey().await?;
        if !self.ledger.is_adopted() {
            let uses = self.runtime.images_in_use(None).await?;
            self.backlog.cleared(backlog::FOR_A_CALL).await;
            self.adoption.adopt(uses).await;
            self.adopted.notify_one();
        }
        self.is_caught_up.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Makes sure that an image has a record, and a settled one if this pod depends on that.
    /// Only enforced calls wait for it.
    pub async fn prepare_record(self: &Arc<Self>, pod: Option<&Pod>, id: ImageId) {
        self.images.meet_briefly(id).await;
        let matters = |pod| self.ledger.read(id, |record| record.adoption_matters_to(pod));
        if pod.is_some_and(matters) {
            Box::pin(self.adoption.settle(id)).await;
        }
    }

    pub fn note_event(&self, event: &Event) {
        if let Some(uid) = event.pod.as_ref().and_then(|pod| PodUid::new(&pod.uid)) {
            self.pods.notes(&uid).last_events.lock().note(event);
        }
    }

    /// What last happened to the pod and image that this event is about.
    pub fn latest_like(&self, event: &Event) -> Option<(Outcome, Reason)> {
        let (uid, name) = (PodUid::new(&event.pod.as_ref()?.uid)?, &event.image.as_ref()?.name);
        self.pods.notes(&uid).last_events.lock().about(name).map(|it| (it.outcome, it.reason))
    }

    /// Lists the images and the pods anew, and forgets what is gone. An error says which failed.
    pub async fn refresh(&self) -> Result<(), (&'static str, Status)> {
        self.runtime.identify().await.ok();
        let surveyed = self.images.survey().await;
        let listed = self.list_pods().await;
        self.ended_pods.end_grants(&self.ledger, listed.as_ref().ok(), &self.pods);
        let is_known = |uid: &str| PodUid::new(uid).is_some_and(|uid| self.pods.contains(&uid));
        self.cluster.retain_pods(is_known);
        surveyed.map_err(|status| ("images", status))?;
        listed.map(drop).map_err(|status| ("pods", status))
    }

    /// Ends when the next sweep should not wait for its turn.
    pub async fn wants_sweep(&self) {
        tokio::select! {
            biased;
            () = self.adopted.notified() => {}
            () = self.pods.crowded() => {}
        }
    }

    async fn list_pods(&self) -> Result<HashMap<PodUid, Arc<Sandbox>>, Status> {
        let listed_at = Instant::now();
        let sandboxes = self.runtime.sandboxes().await?.into_values();
        let live = sandboxes.map(|sandbox| (sandbox.pod.uid.clone(), sandbox)).collect();
        self.pods.follow(&live, listed_at);
        Ok(live)
    }
}
