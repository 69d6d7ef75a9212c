//! Asks a registry directly, where a successful pull is not evidence enough.
//!
//! The host may be a tenant's, so every exchange is bounded and nothing that it sends reaches a
//! diagnosis. That is why this is not the `oci-client` crate, which reads bodies of any size,
//! offers no control of redirects and knows no identity tokens.

mod blob_test;
mod budget;
mod challenge;
mod content;
mod download;
mod known_kinds;
mod layer_stream;
mod peers;
mod route;
mod session;
mod settings;
mod sources;
mod tags;
#[cfg(test)]
mod tests;
mod tls;
mod token;
mod transport;

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::blocking::on_disk;
use crate::image::Repository;
use budget::Budgets;
use known_kinds::KnownKinds;
pub use route::Query;
use route::Route;
pub use settings::{AuthFile, RuntimeRegistryConfig};
pub use sources::Sources;
#[cfg(fuzzing)]
pub use {
    content::fuzzing as content_fuzzing, layer_stream::fuzzing as layer_fuzzing,
    token::fuzzing as token_fuzzing,
};

/// Reaches registries as the runtime does. It keeps no connection or TLS state between pulls.
#[derive(Default)]
pub struct Registries {
    config: Mutex<Option<Arc<RuntimeRegistryConfig>>>,
    kinds: Arc<KnownKinds>,
    budgets: Budgets,
}

impl Registries {
    pub fn with_state_in(folder: &Path, writes: bool) -> Self {
        Self { kinds: KnownKinds::stored_in(folder, writes).into(), ..Self::default() }
    }

    pub fn learn(&self, config: RuntimeRegistryConfig) {
        *self.config.lock() = Some(config.into());
    }

    /// The names under which the runtime records a download for this repository, beside its own.
    pub async fn other_names(&self, repository: Repository) -> Vec<Repository> {
        let config = self.config.lock().clone().unwrap_or_default();
        on_disk(move || config.other_names(&repository)).await.unwrap_or_default()
    }

    /// It reads the runtime's files, and sends no request yet.
    pub async fn sources(&self, query: Query) -> Sources {
        let (config, budget) = (self.config.lock().clone(), self.budgets.of(&query.namespace));
        Sources(Route::find(query, config, self.kinds.clone(), budget).await)
    }
}
