//! The pulls that are unpacking layers, and what their manifests say those are.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::registry_access::RegistryAccess;
use crate::credentials::Credentials;
use crate::guard::authorizer::Authorizer;
use crate::guard::request::ImageRequest;
use crate::image::{ImageId, Repository};
use crate::ledger::Ledger;
use crate::policy::{Failure, Holder, Leftovers, Mode, PullNumber};
use crate::registry::{AuthFile, Query};

/// A stranger's registry holds up a pull for no longer than this, and only once.
const MANIFEST_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(300);

pub struct Unpackings {
    manifests: Mutex<HashMap<PullNumber, Manifest>>,
    access: Arc<RegistryAccess>,
    ledger: Arc<Ledger>,
    authorizer: Arc<Authorizer>,
}

/// A running pull's manifest is read only once another pull needs it.
enum Manifest {
    Unread(Query),
    /// Since this time. The first try closes the channel.
    Reading(Instant, watch::Receiver<()>),
}

/// One pull. Dropping it means that it ended badly, unless it was told otherwise.
pub struct Unpacking {
    pub number: PullNumber,
    all: Arc<Unpackings>,
    is_accounted_for: bool,
}

impl Unpackings {
    pub fn new(
        access: &Arc<RegistryAccess>,
        ledger: &Arc<Ledger>,
        authorizer: &Arc<Authorizer>,
    ) -> Arc<Self> {
        let (access, ledger, authorizer) = (access.clone(), ledger.clone(), authorizer.clone());
        Arc::new(Self { manifests: Mutex::default(), access, ledger, authorizer })
    }

    /// Call before the pull reaches the runtime.
    pub fn begin(
        self: &Arc<Self>,
        request: &ImageRequest,
        repository: Option<&Repository>,
        credentials: Option<Credentials>,
        auth_file: Option<Arc<AuthFile>>,
    ) -> Unpacking {
        let now = self.authorizer.now().time;
        let number =
            self.ledger.change_leftovers(|it| it.begin(&request.name, repository.cloned(), now));
        if let Some(repository) = repository.filter(|_| request.mode != Mode::Off) {
            let query = self.access.query(request, repository, None, credentials);
            self.manifests.lock().insert(number, Manifest::Unread(Query { auth_file, ..query }));
        }
        Unpacking { number, all: self.clone(), is_accounted_for: false }
    }

    /// Learns the layers of these pulls, as far as their registries answer promptly.
    pub async fn read_manifests(self: &Arc<Self>, numbers: &[PullNumber]) {
        let readings = Vec::from_iter(numbers.iter().filter_map(|it| self.start_reading(*it)));
        for (since, mut first_try) in readings {
            timeout_at(since + MANIFEST_PATIENCE, first_try.changed()).await.ok();
        }
        let unknown =
            |it: &Leftovers| numbers.iter().find_map(|number| it.name_if_unknown(*number));
        if let Some(name) = self.ledger.read_leftovers(unknown) {
            tracing::warn!(
                "new layers are downloaded twice, since those of the pull of {name:?} are unknown"
            );
        }
    }

    fn start_reading(
        self: &Arc<Self>,
        number: PullNumber,
    ) -> Option<(Instant, watch::Receiver<()>)> {
        let mut manifests = self.manifests.lock();
        let manifest = manifests.get_mut(&number)?;
        if let Manifest::Unread(query) = manifest {
            let (sender, first_try) = watch::channel(());
            // There is no runtime while the daemon shuts down.
            let runtime = tokio::runtime::Handle::try_current().ok()?;
            runtime.spawn(self.clone().read(number, query.clone(), sender));
            *manifest = Manifest::Reading(Instant::now(), first_try);
        }
        let Manifest::Reading(since, first_try) = manifest else { return None };
        Some((*since, first_try.clone()))
    }

    async fn read(self: Arc<Self>, number: PullNumber, query: Query, first_try: watch::Sender<()>) {
        let mut first_try = Some(first_try);
        while self.is_blind_to(number) {
            match self.access.registries().await.layers(&query).await {
                Ok(lists) => {
                    let now = self.authorizer.now().time;
                    self.ledger.change_leftovers(|it| it.learn(number, lists, now));
                    self.ledger.save_departed();
                    break;
                }
                Err(diagnosis) if diagnosis.failure == Failure::Outage => drop(first_try.take()),
                Err(_) => break,
            }
            sleep(RETRY_PAUSE).await;
        }
        self.manifests.lock().remove(&number);
    }

    fn is_blind_to(&self, number: PullNumber) -> bool {
        let settings = self.authorizer.settings();
        self.ledger.read_leftovers(|it| it.is_blind_to(&settings.rules, number))
    }
}

impl Unpacking {
    pub fn set_holder(&self, holder: Holder) {
        self.all.ledger.change_leftovers(|it| it.set_holder(self.number, holder));
    }

    pub fn set_unpacked(&self) {
        self.all.ledger.change_leftovers(|it| it.set_unpacked(self.number));
    }

    pub fn stored(&mut self, id: ImageId) {
        let settings = self.all.authorizer.settings();
        self.all.ledger.change_leftovers(|it| it.stored(&settings.rules, self.number, id));
        self.is_accounted_for = true;
    }

    pub fn stored_nothing(mut self) {
        self.is_accounted_for = true;
    }
}

impl Drop for Unpacking {
    fn drop(&mut self) {
        let Self { number, all, is_accounted_for } = self;
        if *is_accounted_for {
            all.manifests.lock().remove(number);
            return all.ledger.change_leftovers(|it| it.finish(*number));
        }
        let now = all.authorizer.now().time;
        all.ledger.change_leftovers(|it| it.fail(*number, now));
        all.ledger.save_departed();
        all.start_reading(*number);
    }
}
