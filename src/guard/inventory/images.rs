//! The images on the node. Each gets its record when a call, a listing or the store first shows it.

use std::sync::Arc;
use std::time::Duration;

use derive_more::Deref;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::tracer::Tracer;
use crate::guard::basics::Basics;
use crate::guard::waiting::{self, Pending, SharedQuery};
use crate::image::{Image, ImageId};
use crate::policy::Record;

/// CRI lists a new image's names a moment after the store announces it.
const NAMES_FOLLOW_WITHIN: Duration = Duration::from_millis(100);
const RECONNECT_AFTER: Duration = Duration::from_secs(3);

#[derive(Deref)]
pub struct Images {
    /// One at a time, so listings apply in order.
    surveys: SharedQuery,
    tracer: Arc<Tracer>,
    #[deref]
    basics: Arc<Basics>,
}

impl Images {
    pub fn new(basics: &Arc<Basics>, tracer: &Arc<Tracer>) -> Arc<Self> {
        Arc::new(Self {
            surveys: SharedQuery::default(),
            tracer: tracer.clone(),
            basics: basics.clone(),
        })
    }

    /// Brings the ledger in step with a listing of images that begins after this call.
    pub async fn survey(self: &Arc<Self>) -> Result<(), Status> {
        self.start_survey().answer().await
    }

    pub fn start_survey(self: &Arc<Self>) -> Pending {
        let images = self.clone();
        self.surveys.ask(move || images.clone().list())
    }

    async fn list(self: Arc<Self>) -> Result<(), Status> {
        self.runtime.identified().await.ok();
        self.ledger.begin_listing();
        let images = self.runtime.images_named_if(|id| !self.ledger.contains(id)).await?;
        self.ledger.apply_listing(images).await?;
        self.tracer.trace_all();
        Ok(())
    }

    pub async fn by_name(&self, name: &str, runtime_handler: &str) -> Option<Image> {
        self.runtime.resolve(name, runtime_handler).await.ok()?
    }

    /// Makes sure that the image has a record with an origin, for as long as a call may wait.
    pub async fn meet_briefly(self: &Arc<Self>, id: ImageId) {
        if !self.ledger.contains(id) || self.ledger.read(id, Record::is_untraced) {
            timeout(waiting::LIMIT, Box::pin(self.meet_by_id(id))).await.ok();
        }
    }

    /// The image that a pull of `asked` has returned. containerd returns its ID, CRI-O a name.
    pub async fn meet_pulled(
        self: &Arc<Self>,
        (asked, returned): (&str, &str),
        runtime_handler: &str,
        began: Timestamp,
    ) -> Option<Image> {
        let name = Box::pin(self.runtime.name_after_pull(asked, returned)).await;
        let image = self.by_name(name, runtime_handler).await?;
        self.meet(&image, Some(began)).await;
        Some(image)
    }

    pub fn note_status(&self, image: &Image) {
        if self.ledger.contains(image.id) {
            self.ledger.meet(image);
        }
    }

    /// Meets each new image at once, before a pull can make an import look downloaded.
    pub async fn follow_store(self: &Arc<Self>) {
        loop {
            if let Ok(store) = self.stores.current().await
                && let Ok(new_images) = store.new_images().await
            {
                let meet = async |id| {
                    sleep(NAMES_FOLLOW_WITHIN).await;
                    self.meet_briefly(id).await;
                    // An import owns its layers only once they are unpacked, which comes later.
                    if !self.ledger.read(id, |it| it.layers().is_inherited()) {
                        self.tracer.read_layers(id).await.ok();
                    }
                };
                new_images.for_each_concurrent(None, meet).await;
            }
            sleep(RECONNECT_AFTER).await;
        }
    }

    async fn meet_by_id(self: &Arc<Self>, id: ImageId) {
        if let Some(image) = self.runtime.image(id).await {
            self.meet(&image, None).await;
        }
    }

    async fn meet(self: &Arc<Self>, image: &Image, returned_by: Option<Timestamp>) {
        // Only the first listing tells which images were here before us.
        if !self.ledger.has_listed() {
            self.start_survey().briefly().await;
        }
        self.ledger.meet(image);
        timeout(waiting::LIMIT, self.tracer.trace(image, returned_by)).await.ok();
    }
}
