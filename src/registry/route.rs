//! The hosts that the runtime would try for one repository, and whose word counts among them.

use std::sync::Arc;

use super::budget::Budget;
use super::known_kinds::KnownKinds;
use super::peers::{self, Doubt};
use super::session::{Access, Session};
use super::settings::{AuthFile, Endpoint, Remote, Role, RuntimeRegistryConfig};
use super::transport::Transport;
use crate::blocking::on_disk;
use crate::credentials::Credentials;
use crate::image::{Digest, Repository};
use crate::policy::{Diagnosis, MirrorKind, Mirrors, Terms};

/// Who asks for which image.
#[derive(Clone, Debug)]
pub struct Query {
    pub repository: Repository,
    /// The tag by which the pod's own pull would go.
    pub tag: Option<String>,
    pub digest: Option<Digest>,
    pub credentials: Option<Credentials>,
    /// CRI-O's logins for this one pull, each for its own host.
    pub auth_file: Option<Arc<AuthFile>>,
    pub terms: Terms,
    /// Whose share of the budget this uses. Our own checks have one for each host.
    pub namespace: String,
    /// It waits little for an answer, as befits a pod that an outage would let start.
    pub is_hurried: bool,
}

pub(super) struct Route {
    pub query: Query,
    pub hops: Vec<Hop>,
    /// Every mirror on the node. `None` while the settings cannot be read.
    all_mirrors: Option<Vec<Arc<Remote>>>,
    config: Arc<RuntimeRegistryConfig>,
    kinds: Arc<KnownKinds>,
    pub budget: Arc<Budget>,
}

pub(super) struct Hop {
    pub endpoint: Arc<Endpoint>,
    /// Of a mirror, once it has shown.
    pub kind: Option<MirrorKind>,
    needs_probe: bool,
    /// A mirror that is down costs its time-out once.
    pub is_down: bool,
    session: Option<Session>,
}

impl Query {
    /// For no pod, and with no credentials.
    pub fn anonymous(repository: Repository, terms: Terms) -> Self {
        let (namespace, (tag, digest, credentials, auth_file)) =
            (format!("@{}", repository.registry()), Default::default());
        Self { repository, tag, digest, credentials, auth_file, terms, namespace, is_hurried: true }
    }
}

impl Route {
    pub async fn find(
        query: Query,
        config: Option<Arc<RuntimeRegistryConfig>>,
        kinds: Arc<KnownKinds>,
        budget: Arc<Budget>,
    ) -> Self {
        let (is_known, config) = (config.is_some(), config.unwrap_or_default());
        let (settings, repository) = (config.clone(), query.repository.clone());
        let read = on_disk(move || {
            let mirrors = settings.mirrors().into_iter().map(|(_, remote)| Arc::new(remote));
            (settings.endpoints(&repository), mirrors.collect())
        });
        let (endpoints, all_mirrors) = read.await.filter(|_| is_known).unzip();
        let hop = |endpoint: Endpoint| {
            let (kind, needs_probe) = match endpoint.role {
                Role::Registry => (None, false),
                _ => kinds.of(&endpoint.remote, &query.terms),
            };
            Hop { endpoint: endpoint.into(), kind, needs_probe, is_down: false, session: None }
        };
        let hops = endpoints.into_iter().flatten().map(hop).collect();
        Self { query, hops, all_mirrors, config, kinds, budget }
    }

    pub fn mirrors(&self) -> Mirrors {
        let Some(all) = &self.all_mirrors else { return Mirrors::UNKNOWN };
        let in_path = || self.hops.iter().filter(|it| it.endpoint.role != Role::Registry);
        let is_settled_cache = |it: &Remote| self.kind_of(it) == Some(MirrorKind::Cache);
        Mirrors {
            any_in_path: in_path().next().is_some(),
            peer_in_path: in_path().any(|it| it.kind != Some(MirrorKind::Cache)),
            peer_in_reach: !in_path()
                .map(|it| &it.endpoint.remote)
                .chain(all.iter().map(|it| &**it))
                .all(is_settled_cache),
            need_probe: in_path().any(|it| it.needs_probe),
        }
    }

    /// `blob` must be one that the repository has.
    pub async fn probe(&mut self, index: usize, blob: &Digest) {
        if !std::mem::take(&mut self.hops[index].needs_probe) {
            return;
        }
        let Ok(session) = self.session(index).await else { return };
        let shown = peers::probe(session, blob).await;
        // A tenant's registry behind an honest catch-all can serve any blob under any name.
        let is_settled = self.is_vouched_for();
        let hop = &mut self.hops[index];
        hop.kind = shown.or(hop.kind);
        if let Some(kind) = hop.kind.filter(|_| is_settled) {
            self.kinds.note(&hop.endpoint.remote, kind);
        }
    }

    /// Whether the operator has named the host, here or in the runtime's settings.
    pub fn is_vouched_for(&self) -> bool {
        self.query.terms.is_vouched_for
            || self.hops.iter().any(|it| it.endpoint.role == Role::Mirror)
    }

    /// Whether this host's word counts as the registry's.
    pub fn counts(&self, hop: &Hop) -> bool {
        hop.endpoint.role == Role::Registry
            || (hop.kind == Some(MirrorKind::Cache) && !self.query.terms.is_direct)
    }

    pub fn doubt(&self, index: usize) -> Doubt {
        let Endpoint { remote, role, .. } = &*self.hops[index].endpoint;
        let is_a_mirrors =
            |all: &Vec<Arc<Remote>>| all.iter().any(|it| it.authority == remote.authority);
        match role {
            _ if !self.mirrors().peer_in_reach => Doubt::None,
            Role::Registry if self.query.terms.is_trusted => Doubt::None,
            Role::Registry
                if remote.is_on_this_node() || self.all_mirrors.iter().any(is_a_mirrors) =>
            {
                Doubt::Address
            }
            Role::CatchAll if self.kind_of(remote).is_none() => Doubt::Kind,
            _ => Doubt::Redirects,
        }
    }

    pub fn known_peers(&self) -> Vec<Arc<Remote>> {
        let all = self.all_mirrors.iter().flatten();
        all.filter(|it| self.kind_of(it) == Some(MirrorKind::Peer)).cloned().collect()
    }

    pub async fn session(&mut self, index: usize) -> Result<&mut Session, Diagnosis> {
        let session = match self.hops[index].session.take() {
            Some(session) => session,
            None => self.open(self.hops[index].endpoint.clone()).await?,
        };
        Ok(self.hops[index].session.insert(session))
    }

    async fn open(&self, endpoint: Arc<Endpoint>) -> Result<Session, Diagnosis> {
        let Query { credentials, auth_file, terms, .. } = &self.query;
        let pods = credentials.clone().filter(|_| endpoint.gets_pods_credentials);
        let mut access =
            Access { are_the_pods: pods.is_some(), credentials: pods, ..Access::default() };
        if !(terms.is_direct && endpoint.role == Role::Registry) {
            access.headers.clone_from(&endpoint.headers);
            access.credentials =
                access.credentials.or_else(|| auth_file.as_ref()?.login_at(&endpoint.remote));
            if let (None, Some(own)) = (&access.credentials, &endpoint.login) {
                access.credentials = own.credentials().await;
            }
        }
        let (config, turn) = (self.config.clone(), self.budget.large_answers.clone());
        let transport =
            self.budget.work(move || Transport::new(&endpoint.remote, &config, turn)).await?;
        Ok(Session::new(transport, access, self.config.manners()))
    }

    fn kind_of(&self, mirror: &Remote) -> Option<MirrorKind> {
        self.kinds.of(mirror, &self.query.terms).0
    }
}
