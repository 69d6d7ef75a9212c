//! The guard's stand-in while the daemon keeps crashing. It relays every call but those that create
//! a container, and uses no ledger, registry or API server, since any of them may be the cause.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tonic::Status;

use super::cri::{Call, Creation, Inspector, Method, PullCall};
use super::request::ImageRequest;
use crate::audit::{AuditLog, Event, EventKind, Outcome};
use crate::config::Config;
use crate::image::{ImageId, Reference};
use crate::policy::{Concessions, Misfit, Mode, ModeOverride, Policy, Reason, Rules, Verdict};
use crate::relay::{self, Interceptor, Peer, Reply};
use crate::runtime::{self, Runtime};
use crate::store::{NewContainer, Part, Stores};

/// How long a line waits for the runtime to name its image.
const NAMING_PATIENCE: Duration = Duration::from_secs(1);

pub struct Hold {
    pub config: Config,
    pub own_override: Mutex<Option<ModeOverride>>,
    pub is_override_unsaved: Mutex<bool>,
    pub concessions: Mutex<Concessions>,
    /// `None` where it cannot be opened.
    pub audit: Option<AuditLog>,
    own_namespaces: Vec<String>,
    runtime: Arc<Runtime>,
    inspector: Inspector,
    unwritten_lines: TaskTracker,
}

impl Hold {
    pub fn new(
        config: Config,
        own_namespaces: Vec<String>,
        runtime: Runtime,
        audit: Option<AuditLog>,
    ) -> Arc<Self> {
        let runtime = Arc::new(runtime);
        Arc::new(Self {
            inspector: Inspector::new(&runtime, &Arc::new(Stores::new(&runtime))),
            own_override: Mutex::default(),
            is_override_unsaved: Mutex::default(),
            concessions: Mutex::default(),
            unwritten_lines: TaskTracker::new(),
            config,
            audit,
            own_namespaces,
            runtime,
        })
    }

    /// The emergency switch is on, and would be lost with this process.
    pub fn has_unsaved_switch(&self) -> bool {
        *self.is_override_unsaved.lock() && self.mode() != self.config.mode
    }

    pub fn mode(&self) -> Mode {
        let commanded = *self.own_override.lock();
        self.concessions.lock().mode_in_force(self.config.mode, commanded, Timestamp::now()).mode
    }

    pub fn rules(&self) -> Rules {
        self.concessions.lock().laid_over(self.config.rules())
    }

    pub fn log(&self, event: Event) {
        self.audit.iter().for_each(|audit| audit.write(event.clone()));
    }

    pub fn note(&self, reason: Reason, detail: &str) {
        let event = Event::new(self.mode(), EventKind::Admin, Outcome::Noted, reason);
        self.log(Event { detail: Some(detail.into()), ..event });
    }

    pub async fn close_log(&self) {
        self.unwritten_lines.close();
        self.unwritten_lines.wait().await;
        self.audit.iter().for_each(AuditLog::close);
    }

    async fn create(self: &Arc<Self>, creation: Creation, call: Call<'_>) -> Result<Reply, Status> {
        let (rules, sandbox) = (self.rules(), creation.sandbox.clone().map(Arc::new));
        let (policy, pod) =
            (Policy { rules: &rules, now: Timestamp::now() }, sandbox.as_ref().map(|it| &it.pod));
        let mode = rules.mode_for(self.mode(), pod);
        let exemption = pod.and_then(|it| policy.exemption_while_held(it, &self.own_namespaces));
        let wanted = creation.requests(sandbox.as_ref(), mode);
        if mode != Mode::Enforce {
            self.answer(&wanted, Verdict::Allow(exemption.unwrap_or(Reason::Unenforced)))?;
            return Ok(call.forward().await);
        }
        let mut earlier = BTreeMap::<_, BTreeSet<_>>::new();
        if let Some(pod) = pod.filter(|_| exemption.is_none()) {
            for used in self.runtime.images_in_use(Some(&pod.uid)).await? {
                earlier.entry(used.container_id).or_default().insert(used.id);
            }
        }
        let earlier = Vec::from_iter(earlier.into_values());
        let judge =
            |wanted: &[Option<ImageId>]| policy.gate_while_held(exemption, wanted, &earlier);

        let (mut containers, mut ids) = (BTreeMap::<_, (Vec<_>, Vec<_>)>::new(), Vec::new());
        for (request, given_name) in wanted {
            let id = self.runtime.resolve_id(&request.name).await.ok().flatten();
            containers
                .entry(request.container.clone())
                .or_default()
                .extend([((request, given_name), id)]);
            ids.push(id);
        }
        for (requests, ids) in containers.values() {
            if let refused @ Verdict::Refuse(_) = judge(ids) {
                self.answer(requests, refused)?;
            }
        }

        let reply = call.forward().await;
        let mut refusal = None;
        if let Some(container) = creation.created(&reply) {
            let parts = ids.iter().copied().zip(creation.parts()).collect();
            refusal = match self.inspect(&container, parts, |base| judge(&[Some(base)])).await {
                Ok(refusal) => refusal,
                Err(misfit) => misfit.refusal(exemption.is_some()),
            };
            if refusal.is_some() {
                self.inspector.remove(container).await;
            }
        }
        if refusal.is_some() || reply.outcome().is_err() {
            self.inspector.mend(ids.into_iter().flatten().collect()).await;
        }
        for (requests, ids) in containers.values() {
            self.answer(requests, refusal.map_or(judge(ids), Verdict::Refuse))?;
        }
        Ok(reply)
    }

    /// The first part is the container's own image. Returns the reason to refuse its base, if any.
    async fn inspect(
        &self,
        container: &NewContainer,
        mut parts: Vec<(Option<ImageId>, Part)>,
        judge_base: impl FnOnce(ImageId) -> Verdict,
    ) -> Result<Option<Reason>, Misfit> {
        if let Some(base) = self.inspector.base_of(container, parts[0].0).await? {
            if let Verdict::Refuse(reason) = judge_base(base) {
                return Ok(Some(reason));
            }
            parts[0].0 = Some(base);
        }
        for (id, part) in parts {
            self.inspector
                .confirm(container, &part, id.ok_or(Misfit::UnknownLayers)?, None)
                .await?;
        }
        Ok(None)
    }

    /// Logs the verdict on one container's images, and turns a refusal into its error.
    fn answer(
        self: &Arc<Self>,
        requests: &[(ImageRequest, String)],
        verdict: Verdict,
    ) -> Result<(), Status> {
        let (outcome, reason) = match verdict {
            Verdict::Allow(reason) => (Outcome::Allowed, reason),
            Verdict::Refuse(reason) => (Outcome::Refused, reason),
        };
        for (request, given_name) in requests {
            let (hold, request, given_name) = (self.clone(), request.clone(), given_name.clone());
            self.unwritten_lines.spawn(async move {
                let event = hold.line(&request, &given_name, outcome, reason).await;
                hold.log(event);
            });
        }
        let refused = requests.first().filter(|_| outcome == Outcome::Refused);
        refused.map_or(Ok(()), |(request, name)| Err(request.named(name).refusal(reason, None)))
    }

    /// A request may give only an ID, and here only the runtime knows more.
    async fn line(
        &self,
        request: &ImageRequest,
        name: &str,
        outcome: Outcome,
        reason: Reason,
    ) -> Event {
        let id = request.name.parse().ok();
        let mut event = request.named(name).event(EventKind::Create, outcome, reason, id);
        let found = timeout(NAMING_PATIENCE, self.runtime.find(&request.name)).await;
        if let (Some(logged), Ok(Ok(Some(image)))) = (&mut event.image, found) {
            logged.complete_from(&image);
        }
        event
    }
}

impl Interceptor for Hold {
    type Method = Method;
    type Client = ();

    fn connected(self: &Arc<Self>, _: Peer) {}

    fn route(&self, (): &(), path: &str) -> Option<Method> {
        Method::of_path(path).filter(|it| !matches!(it, Method::ImageStatus | Method::RemoveImage))
    }

    async fn intercept(self: Arc<Self>, method: Method, (): (), call: relay::Call) -> Reply {
        let in_runtime = Mutex::default();
        let call = Call::new(call, &in_runtime);
        if matches!(method, Method::PullImage | Method::RunPodSandbox) {
            if self.rules().may_apply(self.mode(), Mode::Enforce) {
                let pull = PullCall::decode(&call).ok().filter(|_| method == Method::PullImage);
                let name = pull.and_then(|it| it.spec.image.parse::<Reference>().ok());
                let pulled = name.map(|it| it.repository);
                self.inspector.mend_sandbox_image(|it| pulled.as_ref() == Some(it)).await;
            }
            let reply = call.forward().await;
            let masked = reply.outcome().err().and_then(|it| runtime::without_layer_content(&it));
            return masked.map_or(reply, Reply::error);
        }
        match Creation::decode(method, &call) {
            Ok(creation) => self.create(creation, call).await.unwrap_or_else(Reply::error),
            Err(why) if self.rules().refuses_unreadable_calls(self.mode()) => {
                Reply::error(why.refusal())
            }
            Err(why) => {
                let (outcome, reason) = (Outcome::WouldRefuse, Reason::UnreadableRequest);
                let event = Event::new(self.mode(), EventKind::Create, outcome, reason);
                self.log(Event { detail: Some(why.to_string()), ..event });
                call.forward().await
            }
        }
    }
}
