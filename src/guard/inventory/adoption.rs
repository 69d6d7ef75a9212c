//! The pods that were there before the ledger was.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use derive_more::Deref;
use futures_util::future::join_all;
use parking_lot::Mutex;

use crate::audit::{Event, EventKind, Outcome};
use crate::guard::basics::Basics;
use crate::guard::request::ImageRequest;
use crate::image::{Image, ImageId};
use crate::policy::{Change, Pod, Reason, Record};
use crate::runtime::ImageInUse;

/// Further containers count as having been there first.
const MAX_LATECOMERS: usize = 4096;

#[derive(Deref)]
pub struct Adoption {
    /// The IDs of the containers that were created through us before the adoption.
    latecomers: Mutex<HashSet<String>>,
    #[deref]
    basics: Arc<Basics>,
}

impl Adoption {
    pub fn new(basics: &Arc<Basics>) -> Self {
        Self { latecomers: Mutex::default(), basics: basics.clone() }
    }

    pub fn leave_out(&self, container: Option<String>) {
        let mut latecomers = self.latecomers.lock();
        if latecomers.len() < MAX_LATECOMERS {
            latecomers.extend(container);
        }
    }

    pub async fn adopt(&self, mut uses: Vec<ImageInUse>) {
        let latecomers = std::mem::take(&mut *self.latecomers.lock());
        uses.retain(|used| !latecomers.contains(&used.container_id));
        let mut pods_by_image: BTreeMap<ImageId, Vec<&Pod>> = BTreeMap::new();
        for used in &uses {
            pods_by_image.entry(used.id).or_default().push(&used.sandbox.pod);
        }
        for (id, pods) in pods_by_image {
            self.ledger.apply(id, Change::Adopted(&pods, self.ledger.now().time));
        }
        let running = Vec::from_iter(uses.iter().filter(|used| used.is_running));
        let images = join_all(running.iter().map(|used| self.runtime.image(used.id))).await;
        running.iter().zip(images).for_each(|(used, image)| self.log(used, image.as_ref()));
        self.ledger.set_adopted();
        self.ledger.sync_briefly().await;
        tracing::info!("adopted {} uses of images by the pods on this node", uses.len());
    }

    /// Nothing else would tell that this container runs.
    fn log(
        &self,
        ImageInUse { sandbox, container, id, name, .. }: &ImageInUse,
        image: Option<&Image>,
    ) {
        let (mode, name) = (self.authorizer.mode_for(Some(&sandbox.pod)), name.clone());
        let request = ImageRequest {
            sandbox: Some(sandbox.clone()),
            container: Some(container.clone()),
            ..ImageRequest::without_pod(mode, name.unwrap_or_else(|| id.to_string()))
        };
        let mut event =
            request.event(EventKind::Review, Outcome::Noted, Reason::Adopted, Some(*id));
        if let Some((logged, image)) = event.image.as_mut().zip(image) {
            logged.complete_from(image);
        }
        self.audit.write(self.authorizer.ask(*id, |policy, record| {
            let event = Event { basis: policy.basis(&sandbox.pod, record), ..event };
            let origin = record.repositories().next().filter(|_| request.reference().is_none());
            origin.into_iter().fold(event, Event::at)
        }));
    }

    pub async fn settle_all(&self) {
        for id in self.authorizer.find(|_, record| record.pending_adoption().is_some()).await {
            self.settle(id).await;
        }
    }

    /// Nothing changes until the API has answered for all the image's adopted pods.
    pub async fn settle(&self, id: ImageId) {
        if !self.credentials.api_may_answer() {
            return;
        }
        let record = self.ledger.read(id, Record::clone);
        let Some(pods) = record.pending_adoption() else { return };
        let answers = join_all(pods.iter().map(|pod| self.credentials.of_adopted(pod, &record)));
        if let Some(answers) = answers.await.into_iter().collect::<Option<Vec<_>>>() {
            self.authorizer.settle_adoption(id, &answers);
        }
    }
}
