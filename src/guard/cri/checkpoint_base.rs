//! The gate's second half, on a runtime that may build a container on a checkpoint's base image.

use std::sync::Arc;

use super::call::Call;
use super::create_container::CreateGate;
use super::creation::container_in;
use crate::guard::callers::Caller;
use crate::guard::request::ImageRequest;
use crate::image::ImageId;
use crate::ledger::PullTicket;
use crate::policy::Verdict;
use crate::relay::Reply;

impl CreateGate {
    /// Only the created container tells a checkpoint's base, and the kubelet starts none whose
    /// creation failed. Nothing is remembered: a later pull can make a checkpoint of the same ID.
    pub(super) async fn create_and_gate_base(
        &self,
        own: ImageRequest,
        own_id: Option<ImageId>,
        call: Call<'_>,
    ) -> Reply {
        let verdict = self.authorizer.with_policy(|policy| policy.gate_unknown_base(own.pod()));
        let Verdict::Refuse(if_unknown) = verdict else { return call.forward().await };
        let download = self.inventory.images.begin_creation().await;
        let reply = call.forward().await;
        if reply.outcome().is_err() {
            return reply;
        }
        let Some(container) = container_in(&reply) else {
            return Reply::error(self.refuse(&own, own_id, if_unknown, None));
        };
        let admitted = match self.runtime.base_of(&container).await {
            None => Err(self.refuse(&own, own_id, if_unknown, None)),
            Some(base) if !base.is_of_checkpoint(own_id) => {
                download.into_iter().for_each(PullTicket::brought_nothing);
                Ok(())
            }
            Some(base) => {
                let (request, name) = self.request_for_base(own, base.id).await;
                let permit = self.admit(request, name).await;
                permit.inspect(|it| self.redeem(it)).map(|it| self.report(it))
            }
        };
        if admitted.is_err()
            && let Err(status) = self.runtime.remove_container(container).await
        {
            tracing::warn!("cannot remove a container that was refused: {:?}", status.code());
        }
        admitted.map_or_else(Reply::error, |()| reply)
    }

    pub(super) async fn observe_base(
        self: Arc<Self>,
        caller: Arc<Caller>,
        own: ImageRequest,
        container: Option<String>,
    ) {
        let images = &self.inventory.images;
        let Some(container) = container else { return images.note_unseen_restore() };
        let own_id = images.id_of(&own.name).await.ok().flatten();
        let base = match self.runtime.base_of(&container).await {
            Some(base) if base.is_of_checkpoint(own_id) => base.id,
            Some(_) => return,
            None => return images.note_unseen_restore(),
        };
        images.note_unseen_restore();
        let wanted = vec![self.request_for_base(own, base).await];
        let note = self.inventory.backlog.begin();
        self.observe(caller, wanted, note).await;
    }

    /// The pod's spec has no name for a base, so its credentials are chosen for where that came from.
    async fn request_for_base(&self, own: ImageRequest, base: ImageId) -> (ImageRequest, String) {
        self.inventory.prepare_record(own.pod(), base).await;
        let name =
            self.authorizer.ask(base, |_, it| it.repositories().next().map(ToString::to_string));
        (ImageRequest { name: base.to_string(), ..own }, name.unwrap_or_default())
    }
}
