//! Bounds the questions in flight. Nothing is shared between namespaces, so none can starve another.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::image::Host;
use crate::policy::{Diagnosis, Failure};

const MAX_WAIT: Duration = Duration::from_secs(10);
pub const PER_HOST: usize = 4;
const PER_NAMESPACE: usize = 16;

#[derive(Default)]
pub struct Slots(Mutex<HashMap<Owner, Weak<Semaphore>>>);

/// A namespace, or its use of one host.
type Owner = (String, Option<Host>);

impl Slots {
    /// Waiting in vain is no outage: a tenant could cause it, and so earn grace.
    pub async fn take(
        &self,
        namespace: &str,
        host: Host,
    ) -> Result<[OwnedSemaphorePermit; 2], Diagnosis> {
        let of_host = self.semaphore((namespace.to_owned(), Some(host)), PER_HOST);
        let of_namespace = self.semaphore((namespace.to_owned(), None), PER_NAMESPACE);
        let both = async {
            Some([of_host.acquire_owned().await.ok()?, of_namespace.acquire_owned().await.ok()?])
        };
        tokio::time::timeout(MAX_WAIT, both).await.ok().flatten().ok_or_else(|| {
            let cause = "this namespace has too many registry requests in flight";
            Diagnosis::new(Failure::TooManyChecks, cause)
        })
    }

    fn semaphore(&self, owner: Owner, size: usize) -> Arc<Semaphore> {
        let mut semaphores = self.0.lock();
        semaphores.get(&owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            semaphores.retain(|_, semaphore| semaphore.strong_count() > 0);
            let semaphore = Arc::new(Semaphore::new(size));
            semaphores.insert(owner, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}
