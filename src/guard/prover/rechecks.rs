//! Renews the leases of open images. A pod waits for that only if the lease has run out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use derive_more::Deref;
use futures_util::StreamExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::checker::Checker;
use super::shared_checks::Patience;
use crate::cluster::PullPolicy;
use crate::guard::request::{Candidate, ImageRequest, PullCredentials};
use crate::guard::services::Services;
use crate::image::{Image, ImageId, Repository};
use crate::policy::{Failure, Holder, Mode, Proof, Standing};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(300);
const AT_ONCE: usize = 16;

#[derive(Deref)]
pub struct Rechecks {
    /// When a pod was last sent to renew each image's node proof.
    nudged: Mutex<HashMap<ImageId, Instant>>,
    /// When a sweep last asked about each image.
    swept: Mutex<HashMap<ImageId, Instant>>,
    sweeping: tokio::sync::Mutex<()>,
    checker: Arc<Checker>,
    #[deref]
    services: Arc<Services>,
}

impl Rechecks {
    pub fn new(services: &Arc<Services>, checker: &Arc<Checker>) -> Arc<Self> {
        Arc::new(Self {
            nudged: Mutex::default(),
            swept: Mutex::default(),
            sweeping: Default::default(),
            checker: checker.clone(),
            services: services.clone(),
        })
    }

    pub fn start_if_due(self: &Arc<Self>, request: &ImageRequest, id: ImageId) {
        if request.mode != Mode::Off && !self.due(id).is_empty() {
            let rechecks = self.clone();
            tokio::spawn(async move { rechecks.renew(id, Patience::UntilDone).await });
        }
    }

    /// Before a pod is refused an image whose lease has run out while nobody used it.
    pub async fn reopen(&self, id: ImageId) {
        if self.authorizer.ask(id, |it, record| it.standing(record) == Standing::Restricted) {
            Box::pin(self.renew(id, Patience::Brief)).await;
        }
    }

    pub async fn sweep(self: Arc<Self>) {
        let Ok(_turn) = self.sweeping.try_lock() else { return };
        if self.authorizer.mode() == Mode::Off {
            return;
        }
        self.swept.lock().retain(|_, at| at.elapsed() < ASK_AGAIN_AFTER);
        let mut ids = Vec::new();
        let note_if_due = |id| {
            let sharers = self.ledger.sharers(id);
            let is_due = !self.swept.lock().contains_key(&id)
                && self.authorizer.ask(id, |it, record| it.renews_unasked(record, &sharers));
            ids.extend(is_due.then_some(id));
        };
        self.ledger.visit_all(note_if_due).await;
        self.swept.lock().extend(ids.iter().map(|id| (*id, Instant::now())));
        // A tenant's host that hangs holds up the others no longer than a pod would wait.
        let renew = async |id| self.renew(id, Patience::Brief).await;
        futures_util::stream::iter(ids).for_each_concurrent(AT_ONCE, renew).await;
    }

    /// The holders for whom the image of this name is open, or was.
    pub async fn openers_of(&self, request: &ImageRequest) -> Vec<Holder> {
        let Some(image) =
            self.inventory.images.by_name(&request.name, &request.runtime_handler).await
        else {
            return Vec::new();
        };
        let holders = self
            .authorizer
            .ask(image.id, |_, it| Vec::from_iter(it.proofs().iter().map(|it| it.holder)));
        holders.into_iter().filter(|it| !it.is_pod()).collect()
    }

    /// A login has moved a tag on which pods without a secret rely, to an image that may be open too.
    pub async fn open_like(
        &self,
        openers: Vec<Holder>,
        Candidate { image, repository, .. }: &Candidate,
    ) {
        for holder in openers {
            if self
                .authorizer
                .ask(image.id, |it, record| it.standing(record) == Standing::Restricted)
            {
                self.check(image.id, holder, repository, Patience::Brief).await;
            }
        }
    }

    /// Only the kubelet can get a provider's token, so one new pod is sent to pull: one that may,
    /// and that has no credentials of its own.
    pub async fn node_proof_to_renew(
        &self,
        request: &mut ImageRequest,
        image: &Image,
    ) -> Option<Holder> {
        let proof = self.due(image.id).into_iter().find(|it| it.holder != Holder::Anonymous)?;
        let uid = &request.pod()?.uid;
        if self.was_nudged_for(image.id)
            || self.authorizer.ask(image.id, |_, record| record.grants().contains_key(uid))
            || self.credentials.repository_named(request, image)? != proof.repository
            || !self.credentials.of_node(&proof.repository).await.is_empty()
        {
            return None;
        }
        let spec = self.credentials.pod_spec(request).await?;
        let fits = request.pull_policies(&spec) == [PullPolicy::IfNotPresent]
            && self.credentials.pod_secrets(&spec, &proof.repository).await.had_nothing();
        if !fits || self.was_nudged_for(image.id) {
            return None;
        }
        self.nudged.lock().insert(image.id, Instant::now());
        Some(proof.holder)
    }

    async fn renew(&self, id: ImageId, patience: Patience) {
        let due = self.due(id);
        join_all(due.iter().map(|it| self.check(id, it.holder, &it.repository, patience))).await;
    }

    /// With no credentials or with those in the node's docker config, and with no tenant's hand in it.
    async fn check(
        &self,
        id: ImageId,
        holder: Holder,
        repository: &Repository,
        patience: Patience,
    ) {
        let all = match holder {
            Holder::Anonymous => vec![PullCredentials::ANONYMOUS],
            _ => self.credentials.of_node(repository).await,
        };
        for credentials in all {
            let Some(image) = self.runtime.image(id).await else { return };
            let request = ImageRequest::without_pod(self.authorizer.mode(), repository.to_string());
            let candidate =
                Candidate { request, credentials, image, repository: repository.clone() };
            let began = self.authorizer.now();
            match self.checker.check_as_ourselves(&candidate, patience).await {
                Ok(()) => return,
                // The check goes on, but a pod that has waited this long gets its grace.
                Err(Failure::Outage) => {
                    self.authorizer.note_failure(id, &candidate.login(), began, Failure::Outage)
                }
                Err(_) => {}
            }
        }
    }

    fn due(&self, id: ImageId) -> Vec<Proof> {
        self.authorizer.ask(id, |policy, record| policy.due_leases(record).cloned().collect())
    }

    fn was_nudged_for(&self, id: ImageId) -> bool {
        let mut nudged = self.nudged.lock();
        nudged.retain(|_, at| at.elapsed() < ASK_AGAIN_AFTER);
        nudged.contains_key(&id)
    }
}
