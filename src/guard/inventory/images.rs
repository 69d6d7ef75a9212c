//! The images on the node, and the pulls that bring them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;
use tonic::Status;

use crate::audit::{AuditLog, Event, EventImage, EventKind, Outcome};
use crate::guard::authorizer::Authorizer;
use crate::image::{Image, ImageId, Reference, Repository};
use crate::ledger::{Ledger, PullTicket};
use crate::policy::{Change, Doubt, Origin, Reason, Scope};
use crate::runtime::Runtime;

pub struct Images {
    runtime: Arc<Runtime>,
    ledger: Arc<Ledger>,
    audit: Arc<AuditLog>,
    authorizer: Arc<Authorizer>,
    surveys_begun: AtomicU64,
    /// The number and result of the last survey. Held during one, so listings apply in order.
    last_survey: Mutex<Option<(u64, Result<(), Status>)>>,
}

impl Images {
    pub fn new(
        runtime: &Arc<Runtime>,
        ledger: &Arc<Ledger>,
        audit: &Arc<AuditLog>,
        authorizer: &Arc<Authorizer>,
    ) -> Self {
        Self {
            runtime: runtime.clone(),
            ledger: ledger.clone(),
            audit: audit.clone(),
            authorizer: authorizer.clone(),
            surveys_begun: AtomicU64::new(0),
            last_survey: Mutex::default(),
        }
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
        let listed = Box::pin(self.runtime.images_named_if(|id| self.ledger.needs_names(id))).await;
        let decided = listed.map(|images| self.ledger.apply_listing(start, images));
        let result = decided.map(|all| all.iter().for_each(|(it, origin)| self.log(it, *origin)));
        *last = Some((number, result.clone()));
        result
    }

    pub async fn by_name(&self, name: &str, runtime_handler: &str) -> Option<Image> {
        self.runtime.resolve(name, runtime_handler).await.ok()?
    }

    pub async fn by_id(&self, id: ImageId) -> Option<Image> {
        self.runtime.image(id).await
    }

    pub async fn name_after_pull<'a>(&self, asked: &'a str, returned: &'a str) -> &'a str {
        Box::pin(self.runtime.name_after_pull(asked, returned)).await
    }

    pub async fn id_of(&self, name: &str) -> Result<Option<ImageId>, Status> {
        self.runtime.resolve_id(name).await
    }

    pub fn note_status(&self, image: &Image) {
        self.ledger.apply(image.id, Change::Pinned(image.pinned));
    }

    /// Also tells which repository the name means, where that is certain.
    pub async fn begin_pull(
        &self,
        name: &str,
        aliases: Vec<Repository>,
    ) -> (PullTicket, Option<Repository>) {
        let searches = || self.runtime.searches_short_names();
        let ticket = self.begin(|| Scope::of_pull(name, searches(), aliases)).await;
        let certain = name.parse::<Reference>().ok().filter(|name| !(name.is_short && searches()));
        (ticket, certain.map(|name| name.repository))
    }

    pub async fn begin_unreadable_pull(&self) -> PullTicket {
        self.begin(|| Some(Scope::Anything)).await
    }

    /// A check is for an image that has its record already.
    pub async fn begin_check(&self, name: &str) -> PullTicket {
        self.ledger.begin_pull(Scope::of_pull(name, false, Vec::new())).await
    }

    /// After a RemoveImage, which on CRI-O may only have taken a tag away.
    pub async fn note_removal(&self, id: Option<ImageId>) {
        if self.survey().await.is_ok()
            && let Some(id) = id
            && matches!(self.runtime.resolve(&id.hex(), "").await, Ok(None))
        {
            self.ledger.note_removed(id);
        }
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
        self.ledger.save_doubts();
        self.ledger.sync().await;
    }

    /// Gives every image on the node a record first, so that the pull cannot pass for its origin.
    /// That also identifies the runtime, on which the scope depends.
    async fn begin(&self, scope: impl FnOnce() -> Option<Scope>) -> PullTicket {
        self.survey().await.ok();
        let ticket = self.ledger.begin_pull(scope()).await;
        self.ledger.save_doubts();
        ticket
    }

    /// Writes the line for an image that came without a pull through us.
    fn log(&self, image: &Image, origin: Origin) {
        let (reason, detail) = match origin {
            Origin::Pulled | Origin::Doubtful(Doubt::RunningPull | Doubt::Nameless) => return,
            Origin::Doubtful(doubt) => (Reason::UnknownOrigin, Some(doubt.meaning())),
            Origin::Preloaded if image.pinned => (Reason::Pinned, None),
            Origin::Preloaded => {
                let has_digest = image.names.iter().any(|name| name.digest.is_some());
                (Reason::Preloaded, has_digest.then_some("it has a registry's digest"))
            }
        };
        let name = image.names.first();
        let image = EventImage {
            name: name.map_or_else(|| image.id.to_string(), Reference::to_string),
            id: Some(image.id),
            repository: name.map(|name| name.repository.clone()),
        };
        let event = Event::new(self.authorizer.mode(), EventKind::Admin, Outcome::Noted, reason);
        self.audit.write(Event { image: Some(image), detail: detail.map(Into::into), ..event });
    }
}
