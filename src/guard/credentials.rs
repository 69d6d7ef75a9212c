//! Where credentials come from: a pod's Secrets, the node's docker config, credential providers.
//! The API server makes this faster and more exact, and is never needed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::advice;
use super::authorizer::Authorizer;
use super::callers::Callers;
use super::request::{Candidate, ImageRequest, PullCredentials};
use crate::blocking::on_disk;
use crate::cluster::{ApiError, ApiState, Cluster, PodSpec, PullSecrets};
use crate::credentials::{AuthHash, Credentials, keyring};
use crate::image::{Image, ImageId, Reference, Repository};
use crate::kubelet::ProviderMatch;
use crate::policy::{CredentialFacts, Holder, Login, OwnLogins, Pod, PodSecrets, Reason, Record};
use crate::proto::cri;
use crate::registry::AuthFile;
use crate::runtime::{self, Runtime, auth_files};

/// Each may cost a login. The kubelet still tries the rest after a nudge.
const MAX_CANDIDATES: usize = 16;

pub struct CredentialSources {
    cluster: Arc<Cluster>,
    callers: Arc<Callers>,
    runtime: Arc<Runtime>,
    authorizer: Arc<Authorizer>,
}

impl CredentialSources {
    pub fn new(
        cluster: &Arc<Cluster>,
        callers: &Arc<Callers>,
        runtime: &Arc<Runtime>,
        authorizer: &Arc<Authorizer>,
    ) -> Self {
        let (runtime, authorizer) = (runtime.clone(), authorizer.clone());
        Self { cluster: cluster.clone(), callers: callers.clone(), runtime, authorizer }
    }

    /// The pod from the API. The request learns its workload, and its image's name if it lacks one.
    pub async fn pod_spec(&self, request: &mut ImageRequest) -> Option<Arc<PodSpec>> {
        let spec = self.read_pod(request.pod().filter(|pod| !pod.is_static)?).await.ok()?;
        request.workload.clone_from(&spec.workload);
        let is_own = |name: &String| request.container.as_ref() == Some(name);
        if request.reference().is_none()
            && let Some(own) =
                spec.images.iter().find(|used| !used.is_volume && is_own(&used.container))
        {
            request.name.clone_from(&own.image);
        }
        Some(spec)
    }

    /// Finds out whose the credentials in a pull are.
    pub async fn attribute(
        &self,
        request: &mut ImageRequest,
        auth: Option<cri::AuthConfig>,
    ) -> PullCredentials {
        let Some(credentials) = auth.as_ref().and_then(runtime::credentials_from) else {
            return PullCredentials::ANONYMOUS;
        };
        let hash = self.authorizer.key().hash(&credentials);
        let is_same = |known: &PullCredentials| known.holder.hash() == Some(hash);
        let (mut facts, mut found) = (CredentialFacts::default(), None);
        if let Some(Reference { repository, .. }) = request.reference() {
            facts.in_node_docker_config = self.of_node(&repository).await.iter().any(is_same);
            facts.provider_answers_for_node = self.provider(&repository) == ProviderMatch::Node;
            if request.pod().is_some_and(|pod| pod.is_static) {
                facts.pod_secrets = PodSecrets::OfStaticPod;
            }
            if !facts.in_node_docker_config
                && let Some(spec) = self.pod_spec(request).await
            {
                let secrets = self.cluster.pull_secrets(&spec).await;
                found = self.in_secrets(&spec, &secrets, &repository).into_iter().find(is_same);
                if found.is_none() && self.provider(&repository) != ProviderMatch::None {
                    facts.pod_secrets = self.pod_secrets(&spec, &repository).await;
                    facts.service_account = self.service_account(&spec, &repository).await;
                }
            }
        }
        let found = found.unwrap_or(PullCredentials::ANONYMOUS);
        PullCredentials { holder: Holder::of(hash, facts), auth, hash: Some(hash), ..found }
    }

    /// Read anew from the API server.
    pub async fn pod_secrets(&self, spec: &PodSpec, repository: &Repository) -> PodSecrets {
        let secrets = self.cluster.pull_secrets_now(spec).await;
        let has_entry = !self.in_secrets(spec, &secrets, repository).is_empty();
        PodSecrets::Read { has_entry, are_unchanged: secrets.are_unchanged }
    }

    /// For `explain`: what the pod's Secrets hold for an image, and the fix for each refusal of it.
    pub async fn examine(
        &self,
        spec: &PodSpec,
        image: &str,
    ) -> (OwnLogins, BTreeMap<Reason, String>) {
        let (secrets, mut logins) = (self.cluster.pull_secrets(spec).await, OwnLogins::default());
        if let Ok(Reference { repository, .. }) = image.parse() {
            let own = self.in_secrets(spec, &secrets, &repository).into_iter();
            logins.holders =
                own.chain(self.of_node(&repository).await).map(|it| it.holder).collect();
            logins.is_complete = secrets.unreadable.is_empty()
                && self.provider(&repository) == ProviderMatch::None
                && !self.runtime_may_add_credentials().await;
        }
        let fix = |reason| Some((reason, advice::fix(reason, image, spec, &secrets)?));
        (logins, advice::ABOUT_SECRETS.into_iter().filter_map(fix).collect())
    }

    /// The pod's ways to the image, and whether all its secrets could be read.
    pub async fn candidates(
        &self,
        request: &ImageRequest,
        spec: &PodSpec,
        image: &Image,
    ) -> (Vec<Candidate>, bool) {
        let secrets = self.cluster.pull_secrets(spec).await;
        let mut found = Vec::new();
        if let Some((name, repository)) =
            request.reference().zip(self.repository_named(request, image))
        {
            // The keyring goes by the name, even where the runtime read it as another repository.
            let mut all = self.in_secrets(spec, &secrets, &name.repository);
            all.extend(self.of_node(&name.repository).await);
            let account = self.service_account(spec, &name.repository).await.map(Holder::Pod);
            all.extend(
                account.map(|holder| PullCredentials { holder, ..PullCredentials::ANONYMOUS }),
            );
            found.extend(all.into_iter().map(|credentials| (credentials, repository.clone())));
        }
        for (holder, repository) in self.earlier_pulls(&secrets, image.id) {
            let mut own = self.in_secrets(spec, &secrets, &repository).into_iter();
            found.extend(own.find(|own| own.holder == holder).zip(Some(repository)));
        }
        let mut seen = HashSet::new();
        found.retain(|(credentials, repository)| {
            seen.insert((credentials.holder, repository.clone()))
        });
        let is_complete = secrets.unreadable.is_empty() && found.len() <= MAX_CANDIDATES;
        let candidate = |(credentials, repository)| Candidate {
            request: request.clone(),
            credentials,
            image: image.clone(),
            repository,
        };
        (found.into_iter().take(MAX_CANDIDATES).map(candidate).collect(), is_complete)
    }

    /// These credentials at the repository that the request names, if the image is known there.
    pub fn candidate(
        &self,
        request: &ImageRequest,
        credentials: PullCredentials,
        image: Image,
    ) -> Option<Candidate> {
        let repository = self.repository_named(request, &image)?;
        Some(Candidate { request: request.clone(), credentials, image, repository })
    }

    pub fn repository_named(&self, request: &ImageRequest, image: &Image) -> Option<Repository> {
        let (name, searches) = (request.reference()?, self.runtime.searches_short_names());
        self.authorizer.ask(image.id, |_, record| record.repository_named(&name, image, searches))
    }

    /// What an adopted pod's Secrets hold for the image. `None` while the API cannot say.
    pub async fn of_adopted(&self, pod: &Pod, record: &Record) -> Option<Vec<Login>> {
        let spec = match self.read_pod(pod).await {
            Err(ApiError::Gone) => return Some(Vec::new()),
            answer => answer.ok()?,
        };
        let secrets = self.cluster.pull_secrets(&spec).await;
        let mut logins = Vec::new();
        for name in spec.images.iter().filter_map(|used| used.image.parse::<Reference>().ok()) {
            let searches = self.runtime.searches_short_names();
            let Some(repository) = name.repository_among(record.repositories(), searches) else {
                continue;
            };
            let own = self.in_secrets(&spec, &secrets, &name.repository);
            logins.extend(own.into_iter().map(|own| Login {
                holder: own.holder,
                repository: repository.clone(),
                pod: Some(pod.clone()),
                workload: spec.workload.as_deref().map(Into::into),
                secret: own.secret.map(Into::into),
                secret_uid: own.secret_uid,
            }));
        }
        (!logins.is_empty() || secrets.unreadable.is_empty()).then_some(logins)
    }

    /// What the node's docker config holds for this repository.
    pub async fn of_node(&self, repository: &Repository) -> Vec<PullCredentials> {
        let Some(kubelet) = self.callers.kubelet() else { return Vec::new() };
        // If the disk hangs, the node's credentials count as a pod's, which opens no image.
        let keyring = on_disk(move || kubelet.node_keyring()).await.unwrap_or_default();
        let facts = CredentialFacts { in_node_docker_config: true, ..Default::default() };
        let found = keyring::lookup([((), &*keyring)], repository).into_iter();
        found.map(|((), credentials)| self.held(&credentials, facts)).collect()
    }

    pub fn provider(&self, repository: &Repository) -> ProviderMatch {
        self.callers.kubelet().map_or(ProviderMatch::None, |it| it.provider_match(repository))
    }

    pub async fn runtime_may_add_credentials(&self) -> bool {
        self.runtime.may_use_auth_files_in(&self.authorizer.settings().config.crio_auth_dir).await
    }

    /// With `auth` in the call, CRI-O still sends a mirror what this pull's own file holds.
    pub async fn runtime_has_auth_file_for(&self, request: &ImageRequest) -> bool {
        let Some((pod, name)) = request.pod().zip(request.reference()) else { return false };
        let folder = &self.authorizer.settings().config.crio_auth_dir;
        self.runtime.searches_short_names()
            && auth_files::has_one_for(folder, &pod.namespace, &name.repository).await
    }

    /// What the runtime will send to a host for which the pull has no credentials of its own.
    pub async fn auth_file_for(&self, request: &ImageRequest) -> Option<Arc<AuthFile>> {
        let (pod, name) = request.pod().zip(request.reference())?;
        let folder = &self.authorizer.settings().config.crio_auth_dir;
        let bytes = auth_files::read(folder, &pod.namespace, &name.repository).await?;
        Some(Arc::new(AuthFile(bytes)))
    }

    pub fn api_may_answer(&self) -> bool {
        matches!(self.cluster.state(), ApiState::Untried | ApiState::Up)
    }

    async fn read_pod(&self, pod: &Pod) -> Result<Arc<PodSpec>, ApiError> {
        Box::pin(self.cluster.pod(&pod.namespace, &pod.name, pod.uid.as_str())).await
    }

    fn in_secrets(
        &self,
        spec: &PodSpec,
        secrets: &PullSecrets,
        repository: &Repository,
    ) -> Vec<PullCredentials> {
        let keyrings = secrets.keyrings.iter().map(|(name, keyring)| (name, &**keyring));
        let held = |(name, credentials): (&String, Credentials)| PullCredentials {
            secret: Some(format!("{}/{name}", spec.namespace)),
            secret_uid: secrets.uids.get(name).cloned(),
            ..self.held(&credentials, CredentialFacts::default())
        };
        keyring::lookup(keyrings, repository).into_iter().map(held).collect()
    }

    fn held(&self, credentials: &Credentials, facts: CredentialFacts) -> PullCredentials {
        let hash = self.authorizer.key().hash(credentials);
        let (holder, auth) = (Holder::of(hash, facts), Some(runtime::credentials_to(credentials)));
        PullCredentials { holder, auth, hash: Some(hash), ..PullCredentials::ANONYMOUS }
    }

    /// Where a credential provider exchanges the pod's token, what stands for its service account.
    async fn service_account(&self, spec: &PodSpec, repository: &Repository) -> Option<AuthHash> {
        if self.provider(repository) != ProviderMatch::ServiceAccountToken {
            return None;
        }
        let uid = Box::pin(self.cluster.service_account_uid(spec)).await?;
        Some(self.authorizer.key().hash_service_account(&uid))
    }

    /// The latest proofs of any credentials in these secrets: one more than are tried, if there are.
    fn earlier_pulls(&self, secrets: &PullSecrets, id: ImageId) -> Vec<(Holder, Repository)> {
        let all = secrets.keyrings.iter().flat_map(|(_, keyring)| keyring.all());
        let own: HashSet<_> =
            all.map(|login| Holder::Pod(self.authorizer.key().hash(login))).collect();
        self.authorizer.ask(id, |_, record| {
            record.repositories_pulled_by(|it| own.contains(it)).take(MAX_CANDIDATES + 1).collect()
        })
    }
}
