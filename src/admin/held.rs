//! The answers of a held node: its state, and the switches that let pods start again.

use std::sync::Arc;

use tonic::Status;

use super::orders::{Follower, OrderBook, stored};
use super::views;
use crate::audit::Event;
use crate::blocking::on_disk;
use crate::guard::Hold;
use crate::kubelet;
use crate::ledger::StateDir;
use crate::orders::{Action, Order};
use crate::policy::{Concessions, Gap, Reason};
use crate::proto::admin::*;

pub struct Held {
    pub(super) hold: Arc<Hold>,
    pub(super) orders: Arc<OrderBook>,
    /// How the daemon last ended.
    cause: Option<String>,
}

impl Held {
    pub async fn start(hold: &Arc<Hold>, cause: Option<String>) -> Self {
        let folder = hold.config.state_dir.clone();
        // If the disk hangs it starts empty, and the installer delivers the orders again.
        let taken = on_disk(move || stored::read(&folder)).await.unwrap_or_default();
        let orders = OrderBook::new(&hold.config.state_dir, taken, hold.clone());
        tokio::spawn(orders.clone().keep_expiring());
        Self { hold: hold.clone(), orders, cause }
    }

    pub(super) fn describe(&self) -> StatusReply {
        let hold = &self.hold;
        let protection = hold.rules().protection(hold.mode()).with(Some(Gap::Held));
        let node = hold.config.node_name.clone().unwrap_or_else(kubelet::hostname);
        let mut status = views::status(node, self.mode_state(), &protection);
        let mut gaps = status.protection.iter_mut().flat_map(|it| &mut it.gaps);
        if let Some((gap, cause)) =
            gaps.find(|it| it.cause == Gap::Held.cause()).zip(self.cause.as_ref())
        {
            gap.why += &format!(". The last time, {cause}");
        }
        StatusReply { orders: self.orders.states(), exemptions: hold.config.exemptions(), ..status }
    }

    pub(super) async fn override_mode(
        &self,
        request: &SetModeRequest,
    ) -> Result<ModeState, Status> {
        let wanted = request.as_override()?;
        *self.hold.own_override.lock() = wanted;
        let (state, folder) = (self.mode_state(), StateDir(self.hold.config.state_dir.clone()));
        self.hold.note(Reason::ModeChanged, &format!("set to {} while held", state.current));
        let saved = on_disk(move || folder.set_mode_override(wanted)).await;
        let is_saved = saved.is_some_and(|it| it.is_ok());
        *self.hold.is_override_unsaved.lock() = !is_saved;
        if is_saved { Ok(state) } else { Err(state.unsaved()) }
    }

    pub(super) async fn take_delivery(
        &self,
        delivery: &DeliverOrdersRequest,
    ) -> DeliverOrdersReply {
        self.hold.audit.iter().for_each(|log| log.set_node(delivery.node.clone()));
        let needs_records = |order: &Order| !matches!(order.action, Action::Mode { .. });
        for (id, order) in self.orders.take_delivery(delivery, needs_records).await {
            self.orders.pass_over(&id, &order, OrderState::HELD);
        }
        DeliverOrdersReply::default()
    }

    fn mode_state(&self) -> ModeState {
        let own = *self.hold.own_override.lock();
        views::mode(&self.hold.config, own, &self.hold.concessions.lock())
    }
}

#[tonic::async_trait]
impl Follower for Hold {
    fn concede(&self, concessions: Concessions) {
        *self.concessions.lock() = concessions;
    }

    fn note(&self, reason: Reason, detail: &str) {
        Self::note(self, reason, detail);
    }

    fn report(&self, event: Event) {
        self.log(event);
    }

    async fn has_saved_revocations(&self) -> bool {
        true
    }
}
