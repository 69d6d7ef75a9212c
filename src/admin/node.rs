//! The running daemon's answers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::Status;

use super::explain::Use;
use super::lifecycle::Lifecycle;
use super::orders::{OrderBook, stored};
use super::views::{self, Lens};
use crate::audit::{Event, EventImage, EventKind, Outcome};
use crate::blocking::off_thread;
use crate::cluster::ApiState;
use crate::guard::{Guard, LastEvents};
use crate::image::{Image, ImageId, Reference, RepositoryPattern};
use crate::metrics::Gauges;
use crate::policy::{Gap, Pod, Protection, Reason, Record};
use crate::proto::admin as api;

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// Someone is waiting, and an answer without the runtime's part beats none.
const RUNTIME_PATIENCE: Duration = Duration::from_secs(3);

pub struct Node {
    pub guard: Arc<Guard>,
    pub lifecycle: Arc<Lifecycle>,
    pub orders: Arc<OrderBook>,
    /// The IDs of the orders to revoke that are being carried out.
    pub(super) revoking: Mutex<HashSet<String>>,
    pub(super) values_state: Mutex<Option<String>>,
    pub metrics_error: Mutex<Option<String>>,
    runtime_is_up: AtomicBool,
    config_error: Mutex<Option<String>>,
}

impl Node {
    pub fn new(guard: Arc<Guard>) -> Self {
        let (revoking, values_state, metrics_error, runtime_is_up, config_error) =
            Default::default();
        let lifecycle = Lifecycle::new(&guard);
        let state_dir = &guard.authorizer.settings().config.state_dir;
        let orders = OrderBook::new(state_dir, stored::read(state_dir), lifecycle.clone());
        Self {
            guard,
            lifecycle,
            orders,
            revoking,
            values_state,
            metrics_error,
            runtime_is_up,
            config_error,
        }
    }

    pub fn set_config_error(&self, error: Option<String>) {
        *self.config_error.lock() = error;
    }

    pub async fn keep_probing_runtime(self: Arc<Self>) {
        loop {
            let is_up = self.probe_runtime().await;
            tokio::time::sleep(if is_up { PROBE_INTERVAL } else { PROBE_INTERVAL / 10 }).await;
        }
    }

    pub fn gauges(&self) -> Gauges {
        let guard = &self.guard;
        Gauges {
            counts: self.counts(),
            dropped_audit_lines: guard.audit.dropped_lines(),
            audit_log_span: guard.audit.span(),
            ledger_is_saving: guard.ledger.is_saving(),
            runtime_is_listing: guard.listing_error().is_none(),
            runtime_is_up: self.runtime_is_up.load(Ordering::Relaxed),
            api_is_up: match guard.cluster.state() {
                ApiState::Off | ApiState::Untried => None,
                state => Some(matches!(state, ApiState::Up)),
            },
            mode: guard.authorizer.mode(),
            protection: self.protection(),
            mode_is_overridden: self.mode_state().overridden,
            config_is_current: self.config_error.lock().is_none(),
            values_state: self.values_state.lock().clone(),
        }
    }

    pub(super) async fn describe(&self) -> api::StatusReply {
        let (guard, up) = (&self.guard, self.probe_runtime().await);
        if up {
            briefly(guard.inventory.survey_for_command()).await;
        }
        let (identity, kubelet) = (guard.runtime.identity(), guard.callers.kubelet());
        let silence = guard.metrics.since_kubelet_call();
        let uses_both_services = guard.callers.kubelet_uses_both_services();
        let (api, api_error) = match guard.cluster.state() {
            ApiState::Off => ("off", None),
            ApiState::Untried => ("untried", None),
            ApiState::Up => ("up", None),
            ApiState::Down(error) => ("down", Some(error)),
        };
        let own_check = guard.runtime.in_effect(kubelet.as_ref().and_then(|it| it.own_check()));
        let daemon = api::Daemon {
            listen: guard.authorizer.settings().config.listen.to_string(),
            runtime: Some(api::RuntimeState {
                up,
                socket: guard.runtime.socket().map(|socket| socket.display().to_string()),
                name: identity.as_ref().map(|identity| identity.name.clone()),
                version: identity.as_ref().map(|identity| identity.version.clone()),
            }),
            kubelet: Some(api::KubeletState {
                comes_through: uses_both_services == Some(true),
                connected: uses_both_services.is_some(),
                version: kubelet.as_ref().and_then(|it| Some(it.version?.to_string())),
                own_check: own_check.map(|it| format!("{it:?}")),
                pid: kubelet.map(|kubelet| kubelet.pid),
                seconds_since_last_call: silence.map(|since| since.as_secs()),
            }),
            api: api.into(),
            api_error,
            ledger_is_saving: guard.ledger.is_saving(),
            dropped_audit_lines: guard.audit.dropped_lines(),
            config_error: self.config_error.lock().clone(),
            listing_error: guard.listing_error(),
            metrics_error: self.metrics_error.lock().clone(),
        };
        let status = views::status(guard.node_name(), self.mode_state(), &self.protection());
        let (counts, orders) = (self.counts(), self.orders.states());
        let mut exemptions = guard.authorizer.settings().config.exemptions();
        exemptions.extend((counts.preloaded_images > 0).then(|| "preloaded images".into()));
        api::StatusReply {
            counts: Some(counts),
            daemon: Some(daemon),
            orders,
            exemptions,
            ..status
        }
    }

    pub(super) async fn list_images(&self) -> api::ImagesReply {
        briefly(self.guard.inventory.survey_for_command()).await;
        let listed = briefly(self.guard.runtime.images()).await.unwrap_or_default();
        let by_id = || HashMap::<_, _>::from_iter(listed.into_iter().map(|it| (it.id, it.names)));
        let mut names = off_thread(by_id).await;
        let (ledger, mut images) = (&self.guard.ledger, Vec::new());
        let view = |id| {
            let names = names.remove(&id).unwrap_or_default();
            images.push(self.with_lens(|lens| ledger.read(id, |it| lens.image(id, it, &names))));
        };
        ledger.visit_all(view).await;
        off_thread(|| views::sorted(images)).await
    }

    pub(super) async fn explain_target(
        &self,
        request: &api::ExplainRequest,
    ) -> Result<api::ExplainReply, Status> {
        let guard = &self.guard;
        briefly(guard.inventory.survey_for_command()).await;
        if let Some((pod, last_events)) =
            request.pod().and_then(|(ns, name)| guard.inventory.pods.find(ns, name))
        {
            let (uses, mode) =
                (self.uses_of(&pod, &last_events).await, guard.authorizer.mode_for(Some(&pod)));
            let record_of = |id| guard.ledger.read(id, Record::clone);
            return Ok(self.with_lens(|lens| lens.pod(&pod, mode, uses, &last_events, record_of)));
        }
        let image =
            guard.runtime.find(&request.target).await?.ok_or_else(|| request.not_found())?;
        Ok(api::ExplainReply { image: Some(self.view_of(&image)), ..<_>::default() })
    }

    /// What a name with a tag or a digest means now.
    pub(super) async fn cached_id(&self, name: Option<&str>) -> Option<ImageId> {
        let name = name.filter(|it| it.parse::<RepositoryPattern>().is_err())?;
        briefly(self.guard.runtime.resolve_id(name)).await?
    }

    pub(super) fn view_of(&self, Image { id, names, .. }: &Image) -> api::Image {
        self.with_lens(|lens| self.guard.ledger.read(*id, |record| lens.image(*id, record, names)))
    }

    pub(super) async fn override_mode(
        &self,
        request: &api::SetModeRequest,
    ) -> Result<api::ModeState, Status> {
        let (wanted, was) = (request.as_override()?, self.guard.authorizer.mode());
        self.guard.ledger.set_mode_override(wanted);
        self.guard.review_soon();

        let state = self.mode_state();
        self.lifecycle.mode_set(was, &state);
        if self.guard.ledger.sync().await { Ok(state) } else { Err(state.unsaved()) }
    }

    /// Logs something that the operator did to one image.
    pub(super) fn note_about_image(
        &self,
        reason: Reason,
        names: &[String],
        id: &str,
        detail: String,
    ) {
        let name = names.first().map_or(id, String::as_str).to_owned();
        let repository = name.parse::<Reference>().ok().map(|name| name.repository);
        let image = Some(EventImage { name, id: id.parse().ok(), repository, ..<_>::default() });
        let event =
            Event::new(self.guard.authorizer.mode(), EventKind::Admin, Outcome::Noted, reason);
        self.guard.reporter.report(Event { image, detail: Some(detail), ..event });
    }

    /// Its containers tell the image that a pod runs, and its spec the ones that it waits for.
    async fn uses_of(&self, pod: &Pod, last_events: &LastEvents) -> Vec<Use> {
        let guard = &self.guard;
        let mut created =
            briefly(guard.runtime.images_in_use(Some(&pod.uid))).await.unwrap_or_default();
        created.sort_by_key(|used| !used.is_running);
        let spec = guard.cluster.pod(&pod.namespace, &pod.name, pod.uid.as_str()).await.ok();
        let mut uses: Vec<Use> = match &spec {
            Some(spec) => spec.images.iter().map(Use::wanted).collect(),
            None => last_events.0.iter().map(Use::seen).collect(),
        };
        for used in &mut uses {
            if let Some(spec) = &spec {
                (used.logins, used.fixes) = guard.credentials.examine(spec, &used.name).await;
            }
            let running = created
                .iter()
                .find(|c| c.is_running && Some(&c.container) == used.container.as_ref());
            used.id = match running {
                Some(running) => used.id.or(Some(running.id)),
                None => briefly(guard.runtime.resolve(&used.name, ""))
                    .await
                    .map_or(used.id, |i| i.map(|i| i.id)),
            };
        }
        for container in created {
            if !uses.iter().any(|used| used.container.as_ref() == Some(&container.container)) {
                let name = container.name.unwrap_or_else(|| container.id.to_string());
                uses.push(Use {
                    container: Some(container.container),
                    name,
                    id: Some(container.id),
                    ..Use::default()
                });
            }
        }
        uses
    }

    async fn probe_runtime(&self) -> bool {
        let is_up = briefly(self.guard.runtime.identify()).await.is_some();
        self.runtime_is_up.store(is_up, Ordering::Relaxed);
        is_up
    }

    fn counts(&self) -> api::Counts {
        let mut counts = api::Counts::default();
        self.with_lens(|lens| {
            self.guard.ledger.read_all(|_, record| lens.count(&mut counts, record))
        });
        counts
    }

    fn protection(&self) -> Protection {
        let (authorizer, callers) = (&self.guard.authorizer, &self.guard.callers);
        let bypass = (callers.kubelet_uses_both_services() != Some(true)).then_some(Gap::Bypassed);
        authorizer.settings().rules.protection(authorizer.mode()).with(bypass)
    }

    fn mode_state(&self) -> api::ModeState {
        let settings = self.guard.authorizer.settings();
        views::mode(&settings.config, self.guard.ledger.mode_override(), &settings.concessions)
    }

    pub(super) fn with_lens<T>(&self, look: impl FnOnce(&Lens) -> T) -> T {
        self.guard.authorizer.with_policy(|policy| look(&Lens(policy)))
    }
}

pub(super) async fn briefly<T>(call: impl Future<Output = Result<T, Status>>) -> Option<T> {
    timeout(RUNTIME_PATIENCE, call).await.ok()?.ok()
}
