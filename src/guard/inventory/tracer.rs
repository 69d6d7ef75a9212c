//! Asks the store how each image came and which layers it has, once.

use std::sync::Arc;

use derive_more::Deref;
use jiff::Timestamp;
use tokio::sync::OnceCell;
use tonic::{Code, Status};

use super::pulls::RunningPulls;
use crate::audit::{Event, EventImage, EventKind, Outcome};
use crate::blocking::off_thread;
use crate::guard::basics::Basics;
use crate::guard::registry_access::RegistryAccess;
use crate::guard::waiting::{Pending, SharedQuery};
use crate::image::{Image, ImageId};
use crate::policy::{Arrival, Change, Origin, Reason, Record, Sharers, Trace, Way};
use crate::store::first_made;

#[derive(Deref)]
pub struct Tracer {
    rounds: SharedQuery,
    first_kubelet: OnceCell<Option<Timestamp>>,
    pulls: Arc<RunningPulls>,
    access: Arc<RegistryAccess>,
    #[deref]
    basics: Arc<Basics>,
}

impl Tracer {
    pub fn new(
        basics: &Arc<Basics>,
        pulls: &Arc<RunningPulls>,
        access: &Arc<RegistryAccess>,
    ) -> Arc<Self> {
        let (rounds, first_kubelet) = Default::default();
        Arc::new(Self {
            rounds,
            first_kubelet,
            pulls: pulls.clone(),
            access: access.clone(),
            basics: basics.clone(),
        })
    }

    /// Settles the image's origin, unless that is done. `returned_by` is the start of the pull that
    /// has just returned it.
    pub async fn trace(&self, image: &Image, returned_by: Option<Timestamp>) -> Result<(), Status> {
        let id = image.id;
        if !self
            .ledger
            .read(id, |it| it.is_untraced() || (it.is_preloaded() && returned_by.is_some()))
        {
            return Ok(());
        }
        let is_being_pulled = self.pulls.may_bring(image, self.runtime.searches_short_names());
        let store = self.stores.current().await?;
        // No pull need wait for the list of pods that dates the first kubelet.
        let was_here_first = self.ledger.read(id, Record::may_precede_the_kubelet);
        let (mut arrival, first_kubelet) = match was_here_first {
            true => self.arrival(image).await?,
            false => (store.arrival(image).await?, None),
        };
        let is_others_download =
            arrival.way == Way::Downloaded && returned_by.is_none() && !is_being_pulled;
        // The store names the repository that was asked, whoever served the bytes.
        let may_be_a_peers =
            is_others_download && !was_here_first && self.access.has_peer_in_reach_of(image).await;
        arrival.has_one_source &= !may_be_a_peers;
        let may_borrow = is_others_download || arrival.way == Way::LayersImported;
        let layers = if may_borrow { store.layers(id).await? } else { None };
        self.authorizer.with_policy(|policy| {
            let shares_a_restricted_layer = may_be_a_peers
                || layers.is_none_or(|it| {
                    policy.shares_a_restricted_layer(&it, &self.ledger.sharers(id))
                });
            let trace = Trace {
                image,
                arrival,
                first_kubelet,
                returned_by,
                is_being_pulled,
                shares_a_restricted_layer,
            };
            if self.ledger.apply(id, Change::Traced(policy.rules, trace)).is_changed {
                self.log(image);
            }
        });
        Ok(())
    }

    /// With the earliest sign of a kubelet on this node.
    pub async fn arrival(&self, image: &Image) -> Result<(Arrival, Option<Timestamp>), Status> {
        let store = self.stores.current().await?;
        let date_first_kubelet = async || {
            let folders = self.authorizer.settings().config.kubelet_dirs.clone();
            let made = off_thread(move || folders.iter().filter_map(|it| first_made(it)).min());
            let signs =
                [made.await, store.first_pod().await?, self.runtime.oldest_sandbox().await?];
            Ok::<_, Status>(signs.into_iter().flatten().min())
        };
        let first_kubelet = *self.first_kubelet.get_or_try_init(date_first_kubelet).await?;
        Ok((store.arrival(image).await?, first_kubelet))
    }

    /// Does nothing if the layers are known.
    pub async fn read_layers(&self, id: ImageId) -> Result<(), Status> {
        if self.ledger.read(id, |it| it.layers().list().is_some()) {
            return Ok(());
        }
        let store = self.stores.current().await?;
        let list = store.layers(id).await?;
        let is_unpacked = match &list {
            Some(list) => store.is_unpacked(id, list).await?,
            None => false,
        };
        self.ledger.apply(id, Change::LayersRead { list: list.as_ref(), is_unpacked });
        Ok(())
    }

    /// For a decision on the layers of image `id`, which others may own.
    pub async fn read_layers_around(self: &Arc<Self>, id: ImageId) {
        self.read_layers(id).await.ok();
        if !self.ledger.sharers(id).are_all_known() {
            self.trace_all().briefly().await;
        }
    }

    /// Takes up every image about which the store has not answered yet.
    pub fn trace_all(self: &Arc<Self>) -> Pending {
        let tracer = self.clone();
        self.rounds.ask(move || tracer.clone().trace_open_records())
    }

    async fn trace_open_records(self: Arc<Self>) -> Result<(), Status> {
        for id in self.authorizer.find(|_, it| it.is_untraced() || it.layers().is_unread()).await {
            // One image that the runtime chokes on must not hide the rest.
            match self.trace_by_id(id).await {
                Err(status) if status.code() == Code::Unavailable => return Err(status),
                _ => {}
            }
        }
        Ok(())
    }

    async fn trace_by_id(&self, id: ImageId) -> Result<(), Status> {
        if self.ledger.read(id, Record::is_untraced)
            && let Some(image) = self.runtime.image(id).await
        {
            self.trace(&image, None).await?;
        }
        self.read_layers(id).await
    }

    /// Writes the line for an image that any pod may use, or that may have been meant to be one.
    fn log(&self, image: &Image) {
        let reason = self.ledger.read(image.id, |record| match record.origin() {
            _ if image.pinned => Some(Reason::Pinned),
            Origin::Preloaded(_) => Some(Reason::Preloaded),
            Origin::Unknown(_) => Some(Reason::UnknownOrigin),
            _ => None,
        });
        let Some(reason) = reason else { return };
        let standing = self.authorizer.ask(image.id, |it, record| it.standing(record).name());
        let image = EventImage { standing: Some(standing.into()), ..image.into() };
        let event = Event::new(self.authorizer.mode(), EventKind::Admin, Outcome::Noted, reason);
        self.audit.write(Event { image: Some(image), ..event });
    }
}
