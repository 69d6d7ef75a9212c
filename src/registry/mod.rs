//! Asks a registry directly, where a successful pull is not evidence enough.
//!
//! The host may be a tenant's, so every exchange is bounded and nothing that it sends reaches a
//! [`Diagnosis`]. That is why this is not the `oci-client` crate, which reads bodies of any size,
//! offers no control of redirects and knows no identity tokens.

mod artifact;
mod blocking;
mod challenge;
mod content;
mod session;
mod settings;
mod slots;
mod tags;
#[cfg(test)]
mod tests;
mod tls;
mod token;
mod transport;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::credentials::Credentials;
use crate::image::{ImageId, Repository};
use crate::policy::{Diagnosis, Failure};
use blocking::off_thread;
use session::Session;
use settings::Password;
pub use settings::RuntimeRegistryConfig;
use slots::Slots;
use transport::Transport;

/// For all the requests of one question together.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Reaches registries as the runtime does. It keeps no connection or TLS state between questions.
#[derive(Default)]
pub struct Registries {
    config: Mutex<Arc<RuntimeRegistryConfig>>,
    slots: Slots,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub repository: Repository,
    /// A digest or a tag.
    pub manifest: String,
    pub credentials: Option<Credentials>,
    /// Without `credentials`, ask with the password in the runtime's own settings, if it has one.
    pub uses_runtime_password: bool,
    /// Whose share of connections this uses.
    pub namespace: String,
}

impl Registries {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes over the runtime's settings. See [`RuntimeRegistryConfig::read`].
    pub async fn learn(&self, runtime_name: &str, info: &BTreeMap<String, String>, socket: &Path) {
        let config = RuntimeRegistryConfig::read(runtime_name, info, socket).await;
        *self.config.lock() = Arc::new(config);
    }

    /// Whether the operator mirrors this very host. A catch-all would cover tenants' hosts too.
    pub async fn is_mirrored(&self, repository: &Repository) -> bool {
        let (config, repository) = (self.config.lock().clone(), repository.clone());
        off_thread(move || config.origin(&repository).is_mirrored).await
    }

    /// Whether the runtime may try a mirror first, a catch-all included.
    pub async fn has_mirrors(&self, repository: &Repository) -> bool {
        let (config, repository) = (self.config.lock().clone(), repository.clone());
        off_thread(move || config.origin(&repository).has_mirrors).await
    }

    /// What the runtime's settings make of a short name, given as a repository of Docker Hub.
    pub async fn aliases(&self, short: Repository) -> Vec<Repository> {
        let config = self.config.lock().clone();
        off_thread(move || config.aliases(&short)).await
    }

    /// The registry itself, never a mirror, accepts these credentials for this manifest.
    pub async fn accepts(&self, query: &Query) -> Result<(), Diagnosis> {
        let _slot = self.slots.take(&query.namespace, query.repository.registry()).await?;
        let ask = async { content::offers(&mut self.session(query).await?, &query.manifest).await };
        in_time(ask).await
    }

    /// The registry itself gives these credentials some manifest of the repository: that of one of
    /// the first three `tags`, or of a tag that it lists. The query's `manifest` is not used.
    pub async fn offers_any(&self, query: &Query, tags: &[String]) -> Result<(), Diagnosis> {
        let _slot = self.slots.take(&query.namespace, query.repository.registry()).await?;
        in_time(async { tags::offers_any(&mut self.session(query).await?, tags).await }).await
    }

    /// The host serves the manifest and the config, and their hashes lead to `id`.
    pub async fn possesses(&self, query: &Query, id: ImageId) -> Result<(), Diagnosis> {
        let _slot = self.slots.take(&query.namespace, query.repository.registry()).await?;
        let ask =
            async { content::holds(&mut self.session(query).await?, &query.manifest, id).await };
        in_time(ask).await
    }

    async fn session(&self, query: &Query) -> Result<Session, Diagnosis> {
        let (config, query) = (self.config.lock().clone(), query.clone());
        off_thread(move || {
            let transport =
                Transport::new(&config.origin(&query.repository), config.environment())?;
            let Password { login, header } = match query.credentials {
                None if query.uses_runtime_password => config.password(&query.repository),
                login => Password { login, header: None },
            };
            Ok(Session::new(transport, login, header))
        })
        .await
    }
}

async fn in_time(question: impl Future<Output = Result<(), Diagnosis>>) -> Result<(), Diagnosis> {
    tokio::time::timeout(TIME_LIMIT, question).await.unwrap_or_else(|_| {
        Err(Diagnosis::new(Failure::Outage, "the registry did not answer in time"))
    })
}
