//! The images on the node, and the pulls that bring them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;
use tonic::Status;

use crate::image::{Image, ImageId, Reference, Repository};
use crate::ledger::{Ledger, PullScope, PullTicket};
use crate::policy::Change;
use crate::runtime::Runtime;

pub struct Images {
    runtime: Arc<Runtime>,
    ledger: Arc<Ledger>,
    surveys_begun: AtomicU64,
    /// The number and result of the last survey. Held during one, so listings apply in order.
    last_survey: Mutex<Option<(u64, Result<(), Status>)>>,
}

impl Images {
    pub fn new(runtime: &Arc<Runtime>, ledger: &Arc<Ledger>) -> Self {
        let (surveys_begun, last_survey) = Default::default();
        Self { runtime: runtime.clone(), ledger: ledger.clone(), surveys_begun, last_survey }
    }

    /// Brings the ledger in step with a listing of images that begins after this call.
    pub async fn survey(&self) -> Result<(), Status> {
        let begun_before = self.surveys_begun.load(Ordering::SeqCst);
        let mut last = self.last_survey.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(number, _)| *number > begun_before) {
            return result.clone();
        }
        let number = self.surveys_begun.fetch_add(1, Ordering::SeqCst) + 1;
        if self.runtime.identity().is_none() {
            Box::pin(self.runtime.identify()).await.ok();
        }
        let start = self.ledger.begin_listing();
        let listed = Box::pin(self.runtime.images_named_if(|id| !self.ledger.contains(id))).await;
        let result = listed.map(|images| self.ledger.apply_listing(start, images));
        *last = Some((number, result.clone()));
        result
    }

    pub async fn by_name(&self, name: &str, runtime_handler: &str) -> Option<Image> {
        self.runtime.resolve(name, runtime_handler).await.ok()?
    }

    pub async fn by_id(&self, id: ImageId) -> Option<Image> {
        self.runtime.image(id).await
    }

    pub async fn id_of(&self, name: &str) -> Result<Option<ImageId>, Status> {
        self.runtime.resolve_id(name).await
    }

    pub fn note_status(&self, image: &Image) {
        self.ledger.apply(image.id, Change::Pinned(image.pinned));
    }

    /// Gives every image on the node a record first, so that the pull cannot pass for its origin.
    /// Also tells which repository the name means, where that is certain.
    pub async fn begin_pull(&self, name: Option<Reference>) -> (PullTicket, Option<Repository>) {
        self.survey().await.ok();
        let certain = name.filter(|name| !(name.is_short && self.runtime.searches_short_names()));
        let repository = certain.map(|name| name.repository);
        let scope = repository.clone().map_or(PullScope::Anything, PullScope::Repository);
        (self.ledger.begin_pull(scope).await, repository)
    }

    /// A check is for an image that has its record already.
    pub async fn begin_check(&self, repository: &Repository) -> PullTicket {
        self.ledger.begin_pull(PullScope::Repository(repository.clone())).await
    }

    /// The image that a pull returned. containerd returns its ID, CRI-O `repository@digest`.
    pub async fn end_pull(
        &self,
        ticket: PullTicket,
        returned: &str,
        runtime_handler: &str,
    ) -> Option<Image> {
        let image = self.by_name(returned, runtime_handler).await?;
        self.ledger.end_pull(ticket, &image);
        Some(image)
    }

    /// Waits briefly for the disk, so that a crash does not cost a pod its new proof.
    pub async fn save(&self) {
        self.ledger.sync().await;
    }
}
