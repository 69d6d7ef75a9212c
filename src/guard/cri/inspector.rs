//! Looks at what a created container stands on. The kubelet starts none whose creation failed.

use std::sync::Arc;

use tokio::time::timeout;
use tonic::Status;

use crate::guard::waiting;
use crate::image::{ImageId, LayerList, Repository};
use crate::policy::{Misfit, StrayNames};
use crate::runtime::{Base, Runtime};
use crate::store::{NewContainer, Part, Stores};

pub struct Inspector {
    runtime: Arc<Runtime>,
    stores: Arc<Stores>,
}

impl Inspector {
    pub fn new(runtime: &Arc<Runtime>, stores: &Arc<Stores>) -> Self {
        Self { runtime: runtime.clone(), stores: stores.clone() }
    }

    /// The base image, if the container was made from a checkpoint and not on image `own`. Nothing is
    /// remembered: a later pull can make a checkpoint of the same ID.
    pub async fn base_of(
        &self,
        container: &NewContainer,
        own: Option<ImageId>,
    ) -> Result<Option<ImageId>, Misfit> {
        if !self.runtime.restores_checkpoints() {
            return Ok(None);
        }
        let base = self.runtime.base_of(&container.id).await;
        let Base { id, is_restored } = base.ok_or(Misfit::UnknownBase)?;
        Ok((is_restored || Some(id) != own).then_some(id))
    }

    /// `layers` are the image's, if they are at hand.
    pub async fn confirm(
        &self,
        container: &NewContainer,
        part: &Part,
        id: ImageId,
        layers: Option<LayerList>,
    ) -> Result<(), Misfit> {
        let ask =
            async { self.stores.current().await?.stands_on(container, part, id, layers).await };
        match ask.await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Misfit::WrongLayers),
            Err(_) => Err(Misfit::UnknownLayers),
        }
    }

    pub async fn remove(&self, container: NewContainer) {
        if let Err(status) = self.runtime.remove_container(container.id).await {
            tracing::warn!("cannot remove a container that was refused: {:?}", status.code());
        }
    }

    /// Before each enforced pull or sandbox. If the store does not answer, the call goes on.
    pub async fn mend_sandbox_image(&self, is_being_pulled: impl Fn(&Repository) -> bool) {
        let mend = async {
            let store = self.stores.current().await?;
            let mut own = store.sandbox_names().await;
            own.dedup();
            for name in &own {
                if let Some(image) = self.runtime.resolve(&name.to_string(), "").await?
                    && let Some(strays) =
                        StrayNames::of_sandbox_image(&image, &own, &is_being_pulled)
                {
                    store.mend(&image, &strays).await?;
                }
            }
            Ok::<_, Status>(())
        };
        timeout(waiting::LIMIT, Box::pin(mend)).await.ok();
    }

    /// Mends the names of the images whose container came out wrong or not at all, and tells whether
    /// any needed it. It goes on when the call stops waiting.
    pub async fn mend(&self, ids: Vec<ImageId>) -> bool {
        let (runtime, stores) = (self.runtime.clone(), self.stores.clone());
        let mend = tokio::spawn(async move {
            let mut changed = 0;
            for id in ids {
                let Some(image) = runtime.image(id).await else { continue };
                changed += stores.current().await?.mend(&image, &[]).await?;
            }
            if changed > 0 {
                tracing::warn!("removed or put back {changed} names that led to another image");
            }
            Ok::<_, Status>(changed)
        });
        matches!(timeout(waiting::LIMIT, mend).await, Ok(Ok(Ok(1..))))
    }
}
