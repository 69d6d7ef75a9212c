//! Which orders this node has taken, and what it made of the others.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use super::stored;
use crate::admin::clock::sleep_until;
use crate::audit::{Event, EventKind, Outcome};
use crate::orders::{self, Action, Order};
use crate::policy::{Concessions, Mode, Reason};
use crate::proto::admin::{self as api, OrderState};

/// Orders take effect together, and calls get through between two batches.
const BATCH: usize = 100;

/// What follows the orders: the daemon, or a hold.
#[tonic::async_trait]
pub trait Follower: Send + Sync {
    /// Replaces all that the orders concede.
    fn concede(&self, concessions: Concessions);
    fn note(&self, reason: Reason, detail: &str);
    fn report(&self, event: Event);
    async fn has_saved_revocations(&self) -> bool;
}

pub struct OrderBook {
    follower: Arc<dyn Follower>,
    state_dir: PathBuf,
    pages: watch::Sender<Pages>,
    /// The orders that have begun or ended since the follower was last told.
    news: parking_lot::Mutex<Vec<(Order, Reason, String)>>,
    delivering: Mutex<()>,
    is_unsaved: AtomicBool,
    /// Held by a write until it ends, however long that takes.
    disk: Mutex<()>,
}

#[derive(Default)]
struct Pages {
    taken: BTreeMap<String, Order>,
    /// Of every order that was delivered.
    states: BTreeMap<String, OrderState>,
}

impl OrderBook {
    /// `taken` are the orders that are stored in `state_dir`.
    pub fn new(
        state_dir: &Path,
        taken: BTreeMap<String, Order>,
        follower: Arc<dyn Follower>,
    ) -> Arc<Self> {
        follower.concede(orders::concessions(taken.values(), Timestamp::now()));
        let states = taken.iter().map(|(id, it)| (id.clone(), OrderState::taken(id, it))).collect();
        Arc::new(Self {
            follower,
            state_dir: state_dir.into(),
            pages: watch::Sender::new(Pages { taken, states }),
            news: Default::default(),
            delivering: Mutex::default(),
            is_unsaved: AtomicBool::new(false),
            disk: Mutex::default(),
        })
    }

    /// Without what each revocation ended, which can be long.
    pub fn states(&self) -> Vec<OrderState> {
        let brief = |state: &OrderState| OrderState { revoked: None, ..state.clone() };
        self.pages.borrow().states.values().map(brief).collect()
    }

    /// Answers as soon as the order has had its effect, or is gone, or else when time is up.
    pub async fn await_order(&self, request: &api::OrderRequest) -> api::OrderReply {
        let is_settled = |pages: &Pages| match pages.states.get(&request.id) {
            Some(known) => !request.is_withdrawn && known.state != OrderState::WAITING,
            None => request.is_withdrawn,
        };
        let patience = Duration::from_millis(request.wait_millis.into());
        timeout(patience, self.pages.subscribe().wait_for(is_settled)).await.ok();
        api::OrderReply { order: self.pages.borrow().states.get(&request.id).cloned() }
    }

    /// An order ends on time even while the installer is away.
    pub async fn keep_expiring(self: Arc<Self>) {
        let mut changes = self.pages.subscribe();
        loop {
            let next = changes.borrow_and_update().taken.values().filter_map(|it| it.until).min();
            let Some(until) = next else {
                changes.changed().await.ok();
                continue;
            };
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = sleep_until(until) => {
                    let _alone = self.delivering.lock().await;
                    let mut due = self.pages.borrow().taken.clone();
                    due.retain(|_, order| order.has_expired(until));
                    self.in_batches(due, |(id, it)| self.set_aside(&id, &it, OrderState::EXPIRED)).await;
                    tokio::spawn(self.clone().save());
                }
            }
        }
    }

    /// Takes every order in, but returns the new ones that `needs_work`.
    pub(in crate::admin) async fn take_delivery(
        self: &Arc<Self>,
        delivery: &api::DeliverOrdersRequest,
        needs_work: impl Fn(&Order) -> bool,
    ) -> Vec<(String, Order)> {
        let (_alone, mut left) = (self.delivering.lock().await, Vec::new());
        let take_in = |(id, text): (&String, &Vec<u8>)| match Order::parse(text) {
            Err(error) => self.reject(id, error.to_string()),
            Ok(it) if !it.is_for(&delivery.node) => self.set_aside(id, &it, OrderState::ELSEWHERE),
            Ok(it) if it.has_expired(Timestamp::now()) => {
                self.set_aside(id, &it, OrderState::EXPIRED);
            }
            Ok(it) if self.has_taken(id, &it) => self.reaffirm(id, &it),
            Ok(it) if needs_work(&it) => left.push((id.clone(), it)),
            Ok(it) => self.enter(it.clone(), OrderState::taken(id, &it)),
        };
        self.in_batches(&delivery.orders, take_in).await;
        let mut withdrawn = Vec::from_iter(self.pages.borrow().states.keys().cloned());
        withdrawn.retain(|id| !delivery.orders.contains_key(id));
        let withdraw = |id: &String| {
            self.end(id, "withdrawn");
            self.pages.send_modify(|pages| drop(pages.states.remove(id)));
        };
        self.in_batches(&withdrawn, withdraw).await;
        tokio::spawn(self.clone().save());
        // A revocation may have been carried out between two batches.
        left.retain(|(id, order)| !self.has_taken(id, order));
        left
    }

    /// False once it has been withdrawn.
    pub(in crate::admin) fn is_delivered(&self, id: &str) -> bool {
        self.pages.borrow().states.contains_key(id)
    }

    fn has_taken(&self, id: &str, order: &Order) -> bool {
        self.pages.borrow().taken.get(id) == Some(order)
    }

    /// A mode or an exemption holds from here on. A revocation has been carried out.
    pub(in crate::admin) fn take(&self, order: Order, state: OrderState) {
        self.enter(order, state);
        self.publish();
    }

    /// For an order that does not apply here and now.
    pub(in crate::admin) fn pass_over(&self, id: &str, order: &Order, why: &str) {
        self.set_aside(id, order, why);
        self.publish();
    }

    /// One whose credentials were of no use stays malformed while they are fetched again.
    pub(in crate::admin) fn await_credentials(&self, id: &str, order: &Order) {
        if self.pages.borrow().states.get(id).is_none_or(|it| it.problem.is_none()) {
            self.pass_over(id, order, OrderState::WAITING);
        }
    }

    /// It changes nothing, so whatever was taken under this ID stays.
    pub(in crate::admin) fn reject(&self, id: &str, problem: String) {
        let (state, problem) = (OrderState::MALFORMED.into(), Some(problem));
        let state = OrderState { id: id.into(), state, problem, ..OrderState::default() };
        if self.pages.borrow().states.get(id) != Some(&state) {
            let problem = state.problem.as_deref().unwrap_or_default();
            self.follower.note(Reason::OrderRejected, &format!("{id}: {problem}"));
            self.set_state(state);
        }
    }

    /// For an order that was taken, and may have been malformed for a while since.
    fn reaffirm(&self, id: &str, order: &Order) {
        if self.pages.borrow().states.get(id).is_none_or(|it| it.problem.is_some()) {
            self.set_state(OrderState::taken(id, order));
        }
    }

    /// Nothing waits for it. A failure is tried again at the next delivery.
    pub(in crate::admin) async fn save(self: Arc<Self>) {
        let Ok(_alone) = self.disk.try_lock() else { return };
        while self.is_unsaved.swap(false, Ordering::Relaxed) {
            if !self.write().await {
                return self.is_unsaved.store(true, Ordering::Relaxed);
            }
        }
    }

    async fn write(&self) -> bool {
        let (mut taken, folder) = (self.pages.borrow().taken.clone(), self.state_dir.clone());
        // A revocation that a crash would undo must then be carried out again.
        let is_synced = self.follower.has_saved_revocations().await;
        taken.retain(|_, order| is_synced || order.revocation().is_none());
        if is_synced {
            self.pages.send_modify(|pages| {
                let saved = pages.states.values_mut().filter(|it| taken.contains_key(&it.id));
                let saved = saved.filter(|it| it.state == OrderState::UNSAVED);
                saved.for_each(|it| it.state = OrderState::APPLIED.into());
            });
        }
        let write = tokio::task::spawn_blocking(move || stored::write(&folder, &taken));
        matches!(write.await, Ok(Ok(()))) && is_synced
    }

    async fn in_batches<T>(&self, items: impl IntoIterator<Item = T>, mut step: impl FnMut(T)) {
        for (item, count) in items.into_iter().zip(1..) {
            step(item);
            if count % BATCH == 0 {
                self.publish();
                tokio::task::yield_now().await;
            }
        }
        self.publish();
    }

    fn enter(&self, order: Order, state: OrderState) {
        let detail = format!("{}: {order}", state.id);
        self.news.lock().push((order.clone(), Reason::OrderApplied, detail));
        self.pages.send_modify(|pages| drop(pages.taken.insert(state.id.clone(), order)));
        self.set_state(state);
    }

    fn set_aside(&self, id: &str, order: &Order, why: &str) {
        self.end(id, if why == OrderState::EXPIRED { why } else { "replaced" });
        self.set_state(OrderState { state: why.into(), ..OrderState::taken(id, order) });
    }

    fn end(&self, id: &str, how: &str) {
        let Some(order) = self.pages.borrow().taken.get(id).cloned() else { return };
        let detail = format!("{id} {how}: {}", order.action);
        self.news.lock().push((order, Reason::OrderEnded, detail));
        self.pages.send_modify(|pages| drop(pages.taken.remove(id)));
    }

    /// Puts the news into force, and logs it. Nothing may be awaited between a change and this.
    fn publish(&self) {
        let news = std::mem::take(&mut *self.news.lock());
        if news.is_empty() {
            return;
        }
        news.iter().for_each(|(order, ..)| self.note_if_off(order));
        self.is_unsaved.store(true, Ordering::Relaxed);
        let all = orders::concessions(self.pages.borrow().taken.values(), Timestamp::now());
        self.follower.concede(all);
        news.iter().for_each(|(_, reason, detail)| self.follower.note(*reason, detail));
    }

    /// A pod that starts from the cache while its namespace is off leaves no line. This one tells
    /// `report` of the gap, at each end of it.
    fn note_if_off(&self, order: &Order) {
        if let Action::Mode { mode: Mode::Off, namespace: Some(namespace) } = &order.action {
            let event =
                Event::new(Mode::Off, EventKind::Admin, Outcome::Noted, Reason::ModeChanged);
            let detail = Some(format!("an order begins or ends that sets {namespace} to off"));
            self.follower.report(Event { detail, ..event });
        }
    }

    fn set_state(&self, state: OrderState) {
        self.pages.send_modify(|pages| drop(pages.states.insert(state.id.clone(), state)));
    }
}

impl OrderState {
    pub(in crate::admin) fn taken(id: &str, order: &Order) -> Self {
        let (description, state) = (order.to_string(), Self::APPLIED.into());
        Self { id: id.into(), description, state, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Deaf;

    #[tonic::async_trait]
    impl Follower for Deaf {
        fn concede(&self, _: Concessions) {}
        fn note(&self, _: Reason, _: &str) {}
        fn report(&self, _: Event) {}
        async fn has_saved_revocations(&self) -> bool {
            true
        }
    }

    #[tokio::test]
    async fn a_revocation_that_ends_during_a_long_delivery_is_not_handed_out_again() {
        let folder = tempfile::tempdir().unwrap();
        let book = OrderBook::new(folder.path(), BTreeMap::new(), Arc::new(Deaf));
        let text =
            br#"{"given": "2026-03-01T12:00:00Z", "action": {"revoke": {"unproven": true}}}"#;
        let orders = (0..=BATCH).map(|n| (n.to_string(), text.to_vec())).collect();
        let delivery = api::DeliverOrdersRequest { orders, ..Default::default() };
        let order = Order::parse(text).unwrap();
        let carry_out = async { book.take(order.clone(), OrderState::taken("0", &order)) };
        let (left, ()) = tokio::join!(book.take_delivery(&delivery, |_| true), carry_out);
        assert_eq!((left.len(), &*left[0].0), (BATCH, "1"));
    }
}
