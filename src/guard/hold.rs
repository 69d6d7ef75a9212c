//! The guard's stand-in while the daemon keeps crashing. It relays every call but those that create
//! a container, and uses no ledger, registry or API server, since any of them may be the cause.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Once};

use jiff::Timestamp;
use parking_lot::Mutex;
use tonic::Status;

use super::cri::{Call, Creation, Method, container_in};
use super::request::ImageRequest;
use crate::audit::{AuditLog, Event, EventKind, Outcome};
use crate::config::Config;
use crate::image::ImageId;
use crate::ledger::ModeOverride;
use crate::policy::{Concessions, Mode, Policy, Reason, Rules, Verdict};
use crate::relay::{self, Interceptor, Peer, Reply};
use crate::runtime::{self, Runtime};

pub struct Hold {
    pub config: Config,
    pub own_override: Mutex<Option<ModeOverride>>,
    pub concessions: Mutex<Concessions>,
    /// `None` where it cannot be opened.
    pub audit: Option<AuditLog>,
    own_namespaces: Vec<String>,
    runtime: Runtime,
    unjudged_starts: Once,
}

impl Hold {
    pub fn new(
        config: Config,
        own_namespaces: Vec<String>,
        runtime: Runtime,
        audit: Option<AuditLog>,
    ) -> Arc<Self> {
        Arc::new(Self {
            own_override: Mutex::default(),
            concessions: Mutex::default(),
            unjudged_starts: Once::new(),
            config,
            audit,
            own_namespaces,
            runtime,
        })
    }

    pub fn mode(&self) -> Mode {
        let own = self.own_override.lock().filter(ModeOverride::is_current);
        let usual = own.map_or(self.config.mode, |it| it.mode);
        self.concessions.lock().mode_instead_of(usual, Timestamp::now()).map_or(usual, |it| it.0)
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

    async fn create(&self, creation: Creation, call: Call<'_>) -> Result<Reply, Status> {
        let (rules, sandbox) = (self.rules(), creation.sandbox.map(Arc::new));
        let (policy, pod) =
            (Policy { rules: &rules, now: Timestamp::now() }, sandbox.as_ref().map(|it| &it.pod));
        if rules.mode_for(self.mode(), pod) != Mode::Enforce {
            return Ok(self.forward_unjudged(call).await);
        }
        let mut containers = BTreeMap::<_, Vec<_>>::new();
        for (container, spec) in creation.images {
            let request = ImageRequest::new(sandbox.clone(), Mode::Enforce, spec);
            let request = ImageRequest { container: Some(container.clone()), ..request };
            containers.entry(container).or_default().push(request);
        }
        if let Some(reason) =
            pod.and_then(|it| policy.exemption_while_held(it, &self.own_namespaces))
        {
            containers.values().try_for_each(|it| self.answer(it, Verdict::Allow(reason)))?;
            return Ok(call.forward().await);
        }

        let mut earlier = BTreeMap::<_, BTreeSet<_>>::new();
        if let Some(pod) = pod {
            for used in self.runtime.images_in_use(Some(&pod.uid)).await? {
                earlier.entry(used.container_id).or_default().insert(used.id);
            }
        }
        let earlier = Vec::from_iter(earlier.into_values());
        let judge = |wanted: Option<Vec<ImageId>>| {
            wanted.map_or(Verdict::Refuse(Reason::Held), |it| policy.gate_while_held(&it, &earlier))
        };
        for requests in containers.values() {
            self.answer(requests, judge(self.ids_of(requests).await?))?;
        }
        let may_have_base = creation.is_one_container && self.restores_checkpoints().await;
        let reply = call.forward().await;
        // A later pull can have made a checkpoint of the same ID, on another image.
        if let Some(container) = container_in(&reply).filter(|_| may_have_base)
            && let refused @ Verdict::Refuse(_) =
                judge(self.runtime.base_of(&container).await.map(|base| vec![base.id]))
        {
            self.runtime.remove_container(container).await.ok();
            containers.values().try_for_each(|requests| self.answer(requests, refused))?;
        }
        Ok(reply)
    }

    /// `None` if the runtime lacks one of them.
    async fn ids_of(&self, requests: &[ImageRequest]) -> Result<Option<Vec<ImageId>>, Status> {
        let mut ids = Vec::new();
        for request in requests {
            ids.push(self.runtime.resolve_id(&request.name).await?);
        }
        Ok(ids.into_iter().collect())
    }

    async fn restores_checkpoints(&self) -> bool {
        if self.runtime.identity().is_none() {
            self.runtime.identify().await.ok();
        }
        self.runtime.restores_checkpoints()
    }

    /// Logs the verdict on one container's images, and turns a refusal into its error.
    fn answer(&self, requests: &[ImageRequest], verdict: Verdict) -> Result<(), Status> {
        let (outcome, reason) = match verdict {
            Verdict::Allow(reason) => (Outcome::Allowed, reason),
            Verdict::Refuse(reason) => (Outcome::Refused, reason),
        };
        for request in requests {
            self.log(request.event(EventKind::Create, outcome, reason, request.name.parse().ok()));
        }
        let refused = requests.first().filter(|_| outcome == Outcome::Refused);
        refused.map_or(Ok(()), |request| Err(request.refusal(reason, None)))
    }

    /// `report` must know that it missed such pods.
    async fn forward_unjudged(&self, call: Call<'_>) -> Reply {
        self.unjudged_starts.call_once(|| {
            let event = Event::new(Mode::Off, EventKind::Admin, Outcome::Noted, Reason::Held);
            let detail = Some("pods that are not enforced start, and get no line".into());
            self.log(Event { detail, ..event });
        });
        call.forward().await
    }
}

impl Interceptor for Hold {
    type Method = Method;
    type Client = ();

    fn connected(self: &Arc<Self>, _: Peer) {}

    fn route(&self, (): &(), path: &str) -> Option<Method> {
        Method::of_path(path).filter(|it| {
            matches!(it, Method::CreateContainer | Method::RestorePod | Method::PullImage)
        })
    }

    async fn intercept(self: Arc<Self>, method: Method, (): (), call: relay::Call) -> Reply {
        let in_runtime = Mutex::default();
        let call = Call::new(call, &in_runtime);
        if matches!(method, Method::PullImage) {
            let reply = call.forward().await;
            let masked = reply.outcome().err().and_then(|it| runtime::without_true_diff_id(&it));
            return masked.map_or(reply, Reply::error);
        }
        match Creation::decode(method, &call) {
            Ok(creation) => self.create(creation, call).await.unwrap_or_else(Reply::error),
            Err(why) if self.rules().refuses_unreadable_calls(self.mode()) => {
                Reply::error(why.refusal())
            }
            Err(_) => self.forward_unjudged(call).await,
        }
    }
}
