//! The images on the node, and the pulls that bring them.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, timeout};
use tonic::Status;

use super::bypass::BypassWatch;
use crate::audit::{AuditLog, Event, EventImage, EventKind, Outcome};
use crate::guard::authorizer::Authorizer;
use crate::guard::backlog::Backlog;
use crate::guard::callers::Callers;
use crate::guard::waiting::{self, Pending, SharedQuery};
use crate::image::{Image, ImageId, Reference, Repository};
use crate::ledger::{Ledger, PullTicket};
use crate::policy::{Change, Doubt, Mode, Origin, Reason, Scope};
use crate::runtime::Runtime;

pub struct Images {
    runtime: Arc<Runtime>,
    ledger: Arc<Ledger>,
    audit: Arc<AuditLog>,
    authorizer: Arc<Authorizer>,
    backlog: Arc<Backlog>,
    bypass: BypassWatch,
    /// One at a time, so listings apply in order.
    surveys: SharedQuery,
}

impl Images {
    pub fn new(
        runtime: &Arc<Runtime>,
        ledger: &Arc<Ledger>,
        audit: &Arc<AuditLog>,
        backlog: &Arc<Backlog>,
        callers: &Arc<Callers>,
        authorizer: &Arc<Authorizer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            runtime: runtime.clone(),
            ledger: ledger.clone(),
            audit: audit.clone(),
            authorizer: authorizer.clone(),
            backlog: backlog.clone(),
            bypass: BypassWatch::new(runtime, callers),
            surveys: SharedQuery::default(),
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
        if self.runtime.identity().is_none() {
            self.runtime.identify().await.ok();
        }
        let (start, began) = (self.ledger.begin_listing(), Instant::now());
        let images = self.runtime.images_named_if(|id| self.ledger.needs_names(id)).await?;
        let mut images = Vec::from_iter(images);
        let is_new = |image: &Image| self.ledger.needs_names(image.id);
        if !self.bypass.is_ruled_out() {
            let has_lasted = self.bypass.has_lasted();
            if (images.iter().any(is_new) || has_lasted) && self.bypass.may_have_pulled().await {
                self.ledger.doubt_unseen_pulls();
                if has_lasted {
                    let now = self.authorizer.now().time;
                    self.ledger.change_leftovers(|leftovers| leftovers.doubt_everything(now));
                }
            }
        }
        if self.ledger.needs_sources() {
            for image in images.iter_mut().filter(|image| is_new(image)) {
                image.was_fetched = self.runtime.may_have_fetched(image.id).await;
            }
        }
        let decided = self.ledger.apply_listing(start, images);
        self.bypass.listed(began);
        decided.iter().for_each(|(image, origin)| self.log(image, *origin));
        Ok(())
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
        self: &Arc<Self>,
        name: &str,
        aliases: Vec<Repository>,
        mode: Mode,
    ) -> (PullTicket, Option<Repository>) {
        let searches = || self.runtime.searches_short_names();
        let ticket = self.begin(mode, || Scope::of_pull(name, searches(), aliases)).await;
        let certain = name.parse::<Reference>().ok().filter(|name| !(name.is_short && searches()));
        (ticket, certain.map(|name| name.repository))
    }

    pub async fn begin_unreadable_pull(self: &Arc<Self>, mode: Mode) -> PullTicket {
        self.begin(mode, || Some(Scope::Anything)).await
    }

    /// `None` where the runtime downloads nothing while it creates a container.
    pub async fn begin_creation(self: &Arc<Self>) -> Option<PullTicket> {
        let begin = || Box::pin(self.begin(Mode::Enforce, || Some(Scope::Fetched)));
        OptionFuture::from(self.runtime.fetches_checkpoint_bases().then(begin)).await
    }

    /// For an unenforced creation that may have been a restore. It waited for no listing, so a
    /// ticket would have put in doubt whatever came just before it.
    pub fn note_unseen_restore(&self) {
        if self.runtime.fetches_checkpoint_bases() {
            self.ledger.doubt_fetched_images();
        }
    }

    /// A check is for an image that has its record already.
    pub async fn begin_check(&self, name: &str) -> PullTicket {
        self.ledger.begin_pull(Scope::of_pull(name, false, Vec::new())).await
    }

    /// After a RemoveImage, which on CRI-O may only have taken a tag away.
    pub async fn note_removal(self: Arc<Self>, id: Option<ImageId>) {
        if self.start_survey().briefly().await
            && let Some(id) = id
            && let Ok(Ok(None)) = timeout(waiting::LIMIT, self.runtime.resolve(&id.hex(), "")).await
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
        self.ledger.sync_briefly().await;
    }

    /// Gives every image on the node a record first, so that the pull cannot pass for its origin.
    /// That also identifies the runtime, on which the scope depends. An unenforced pull goes ahead
    /// beside the listing, which can cost an image of its very name that was just loaded.
    async fn begin(
        self: &Arc<Self>,
        mode: Mode,
        scope: impl FnOnce() -> Option<Scope>,
    ) -> PullTicket {
        let listed = self.start_survey().briefly();
        match mode {
            Mode::Enforce => drop(listed.await),
            Mode::Audit | Mode::Off => self.backlog.spawn(listed),
        }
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
