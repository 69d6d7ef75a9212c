//! The installer hands over all the orders that the API holds, again and again.

use std::collections::BTreeSet;
use std::sync::Arc;

use zeroize::Zeroizing;

use crate::admin::node::{Node, briefly};
use crate::orders::{Order, Revoke};
use crate::policy::Selector;
use crate::proto::admin::{self as api, OrderState};
use crate::text::clipped;

/// As the audit log shows an auth hash.
const SHORT_HASH: usize = 12;

impl Node {
    pub(super) async fn take_delivery(
        self: &Arc<Self>,
        mut delivery: api::DeliverOrdersRequest,
    ) -> api::DeliverOrdersReply {
        let (book, mut needs_credentials) = (&self.orders, Vec::new());
        for (id, order) in book.take_delivery(&delivery, |it| it.revocation().is_some()).await {
            let is_new = !self.revoking.lock().contains(&id);
            let Some(revoke) = order.revocation().filter(|_| is_new) else { continue };
            let file = delivery.credentials.remove(&id).map(Zeroizing::new);
            let hashes = match file.filter(|_| revoke.credentials) {
                None if revoke.credentials => {
                    book.await_credentials(&id, &order);
                    needs_credentials.push(id);
                    continue;
                }
                None => Ok(Vec::new()),
                Some(file) => self.hashes_in(&file),
            };
            match hashes {
                // It waits for the runtime and the disk, and the emergency switch must not.
                Ok(hashes) => {
                    self.revoking.lock().insert(id.clone());
                    book.pass_over(&id, &order, OrderState::WAITING);
                    tokio::spawn(self.clone().revoke_by_order(id, order, hashes));
                }
                Err(status) => book.reject(&id, status.message().into()),
            }
        }
        api::DeliverOrdersReply { needs_credentials }
    }

    async fn revoke_by_order(self: Arc<Self>, id: String, order: Order, hashes: Vec<String>) {
        let short = hashes.iter().map(|hash| clipped(hash, SHORT_HASH).to_owned());
        let auth_hashes = BTreeSet::from_iter(short).into_iter().collect();
        if let Some(revoke) = order.revocation()
            && let Some(revoked) = self.carry_out(&id, revoke, hashes).await
        {
            let mut state = OrderState { auth_hashes, ..OrderState::taken(&id, &order) };
            if !revoked.saved {
                state.state = OrderState::UNSAVED.into();
            }
            self.orders.take(order, OrderState { revoked: Some(revoked), ..state });
            self.guard.review_soon();
            tokio::spawn(self.orders.clone().save());
        }
        self.revoking.lock().remove(&id);
    }

    /// `None` where it must be tried again, or has been withdrawn meanwhile.
    async fn carry_out(
        &self,
        id: &str,
        revoke: &Revoke,
        hashes: Vec<String>,
    ) -> Option<api::RevokeReply> {
        // An image with no record yet would escape, and be met as preloaded later.
        let is_listed = briefly(self.guard.inventory.survey_for_command()).await.is_some();
        if !is_listed && revoke.preloaded || !self.orders.is_delivered(id) {
            return None;
        }
        let selectors = [
            revoke.repository.clone().map(Selector::Repository),
            revoke.secret.as_ref().map(|secret| Selector::Secret(secret.to_string())),
            revoke.credentials.then_some(Selector::Hashes(hashes)),
            revoke.unproven.then_some(Selector::Unproven),
            revoke.preloaded.then_some(Selector::Nothing),
        ];
        let mut all = api::RevokeReply { dry_run: revoke.dry_run, saved: true, ..<_>::default() };
        for selector in selectors.into_iter().flatten() {
            let preloaded = selector == Selector::Nothing;
            all.include(self.end_selected(selector, preloaded, revoke.dry_run).await);
        }
        Some(all)
    }
}

impl api::RevokeReply {
    fn include(&mut self, other: Self) {
        // In a dry run the first selector has ended nothing, so the second finds the same again.
        let total = if self.dry_run { u64::max } else { u64::saturating_add };
        for image in other.images {
            match self.images.iter_mut().find(|known| known.id == image.id) {
                Some(known) => {
                    *known = api::RevokedImage {
                        proofs: total(known.proofs, image.proofs),
                        grants: total(known.grants, image.grants),
                        was_preloaded: known.was_preloaded || image.was_preloaded,
                        ..image
                    }
                }
                None => self.images.push(image),
            }
        }
        for pod in other.running_pods {
            if !self.running_pods.contains(&pod) {
                self.running_pods.push(pod);
            }
        }
        self.saved &= other.saved;
    }
}
