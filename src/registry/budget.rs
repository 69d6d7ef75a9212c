//! Bounds the memory and the threads that registries can take. What namespaces share is held only
//! while the node itself is at work, so that no tenant's host can keep another tenant waiting. The
//! exception is a zstd window when the disk has no room to spool: it is held during the download.

use std::sync::Arc;
use std::time::Duration;

use educe::Educe;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::blocking::off_thread;
use crate::image::Host;
use crate::policy::{Diagnosis, Failure};
use crate::weak_map::WeakMap;

const MAX_WAIT: Duration = Duration::from_secs(10);
pub const PER_HOST: usize = 4;
const PER_NAMESPACE: usize = 16;
/// Each namespace has one download to itself. These are for its second and third.
const SPARE_DOWNLOADS: usize = 16;
const DOWNLOADS_PER_NAMESPACE: usize = 3;
const THREADS: usize = 4;
/// 8 MiB, which is enough for most zstd blobs.
pub const USUAL_WINDOW_LOG: u32 = 23;
/// 128 MiB, the window of zstd's highest level.
pub const MAX_WINDOW_LOG: u32 = 27;

#[derive(Default)]
pub struct Budgets {
    common: Arc<Common>,
    by_namespace: WeakMap<String, Budget>,
}

/// What all namespaces share.
#[derive(Educe)]
#[educe(Default)]
struct Common {
    #[educe(Default = Semaphore::new(SPARE_DOWNLOADS))]
    spare_downloads: Semaphore,
    #[educe(Default = Arc::new(Semaphore::new(THREADS)))]
    threads: Arc<Semaphore>,
    #[educe(Default = Semaphore::new(2))]
    usual_windows: Semaphore,
    #[educe(Default = Semaphore::new(1 << MAX_WINDOW_LOG))]
    window_bytes: Semaphore,
}

/// One namespace's.
pub struct Budget {
    common: Arc<Common>,
    questions: Semaphore,
    questions_by_host: WeakMap<Host, Semaphore>,
    downloads: Semaphore,
    own_download: Semaphore,
    /// One at a time, so that it cannot hold both of the usual ones.
    window: Semaphore,
    /// The turn to read a large answer.
    pub large_answers: Arc<Semaphore>,
}

impl Budgets {
    pub fn of(&self, namespace: &str) -> Arc<Budget> {
        self.by_namespace.get_or(namespace.into(), || Budget {
            common: self.common.clone(),
            questions: Semaphore::new(PER_NAMESPACE),
            questions_by_host: WeakMap::default(),
            downloads: Semaphore::new(DOWNLOADS_PER_NAMESPACE),
            own_download: Semaphore::new(1),
            window: Semaphore::new(1),
            large_answers: Semaphore::new(1).into(),
        })
    }
}

impl Budget {
    /// No deadline: those ahead are the namespace's own.
    pub async fn take_download(&self) -> Option<[SemaphorePermit<'_>; 2]> {
        let among_all = self.downloads.acquire().await.ok()?;
        let turn = tokio::select! {
            biased;
            turn = self.own_download.acquire() => turn,
            turn = self.common.spare_downloads.acquire() => turn,
        };
        Some([among_all, turn.ok()?])
    }

    /// For work that takes a few milliseconds, so that all who wait get their turn soon.
    pub async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.common.threads.clone().acquire_owned().await;
        off_thread(move || (work(), drop(turn)).0).await
    }

    pub async fn take_window(&self, log: u32) -> Option<[SemaphorePermit<'_>; 2]> {
        let own = self.window.acquire().await.ok()?;
        let window = match log {
            USUAL_WINDOW_LOG => self.common.usual_windows.acquire().await,
            _ => self.common.window_bytes.acquire_many(1 << log).await,
        };
        Some([own, window.ok()?])
    }

    /// Waiting in vain is no outage: a tenant could cause it, and so earn grace.
    pub async fn take_question(
        &self,
        host: Host,
    ) -> Result<(OwnedSemaphorePermit, SemaphorePermit<'_>), Diagnosis> {
        let of_host = self.questions_by_host.get_or(host, || Semaphore::new(PER_HOST));
        let both = async {
            Some((of_host.acquire_owned().await.ok()?, self.questions.acquire().await.ok()?))
        };
        tokio::time::timeout(MAX_WAIT, both).await.ok().flatten().ok_or_else(|| {
            let cause = "this namespace has too many registry requests in flight";
            Diagnosis::new(Failure::TooManyChecks, cause)
        })
    }
}
