//! Which credentials a pod has, and whose the credentials in a pull are. The API server makes this
//! faster and more exact, and is never needed.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::Guard;
use super::claim::{Claim, Claimant, Subject};
use crate::cluster::{PodSpec, PullPolicy, PullSecrets};
use crate::credentials::{Credentials, keyring};
use crate::image::{Image, ImageId, Reference, Repository};
use crate::kubelet::ProviderMatch;
use crate::policy::Holder;
use crate::proto::cri;
use crate::runtime;

/// Each may cost a login. The kubelet still tries the rest after a nudge.
const MAX_CLAIMS: usize = 16;

impl Guard {
    /// The pod from the API. The subject learns its workload, and its image's name if it lacks one.
    pub(super) async fn pod_spec(&self, subject: &mut Subject) -> Option<Arc<PodSpec>> {
        let pod = subject.pod().filter(|pod| !pod.is_static)?;
        let spec =
            Box::pin(self.cluster.pod(&pod.namespace, &pod.name, pod.uid.as_str())).await.ok()?;
        subject.workload.clone_from(&spec.workload);
        let is_own = |name: &String| subject.container.as_ref() == Some(name);
        if subject.reference().is_none()
            && let Some(own) =
                spec.images.iter().find(|used| !used.is_volume && is_own(&used.container))
        {
            subject.name.clone_from(&own.image);
        }
        Some(spec)
    }

    /// The node's credentials count as such only on positive evidence, since they open an image.
    pub(super) async fn claimant(
        &self,
        subject: &mut Subject,
        auth: Option<cri::AuthConfig>,
    ) -> Claimant {
        let Some(credentials) = auth.as_ref().and_then(runtime::credentials_from) else {
            return Claimant::ANONYMOUS;
        };
        let hash = self.ledger.hash(&credentials);
        let of_node = Claimant { holder: Holder::Node(hash), auth, secret: None };
        let of_pod = Claimant { holder: Holder::Pod(hash), ..of_node.clone() };
        let Some(Reference { repository, .. }) = subject.reference() else { return of_pod };
        if self.node_claimants(&repository).await.iter().any(|known| known.holder == of_node.holder)
        {
            return of_node;
        }

        let spec = self.pod_spec(subject).await;
        let lists_no_secrets = subject.pod().is_some_and(|pod| pod.is_static)
            || spec.as_ref().is_some_and(|spec| spec.pull_secrets.is_empty());
        if lists_no_secrets && self.provider_match(&repository) == ProviderMatch::Node {
            return of_node;
        }
        let Some(spec) = spec else { return of_pod };
        let secrets = self.cluster.pull_secrets(&spec).await;
        let own = self.secret_claimants(&spec, &secrets, &repository).into_iter();
        let secret = own.filter(|own| own.holder == of_pod.holder).find_map(|own| own.secret);
        Claimant { secret, ..of_pod }
    }

    /// The pod's possible claims on the image, and whether all its secrets could be read.
    pub(super) async fn claims_of(
        &self,
        subject: &Subject,
        spec: &PodSpec,
        image: &Image,
    ) -> (Vec<Claim>, bool) {
        let secrets = self.cluster.pull_secrets(spec).await;
        let mut candidates = Vec::new();
        if let Some((name, repository)) =
            subject.reference().zip(self.repository_named(subject, image))
        {
            // The keyring goes by the name, even where the runtime read it as another repository.
            let own = self.secret_claimants(spec, &secrets, &name.repository).into_iter();
            let of_node = self.node_claimants(&name.repository).await;
            candidates.extend(own.chain(of_node).map(|claimant| (claimant, repository.clone())));
        } else {
            // The pod named an ID. Its credentials go only where they have pulled this image before.
            for (holder, repository) in self.earlier_pulls(&secrets, image.id) {
                let mut own = self.secret_claimants(spec, &secrets, &repository).into_iter();
                candidates.extend(own.find(|own| own.holder == holder).zip(Some(repository)));
            }
        }
        let mut seen = HashSet::new();
        candidates
            .retain(|(claimant, repository)| seen.insert((claimant.holder, repository.clone())));
        let is_complete = secrets.unreadable.is_empty() && candidates.len() <= MAX_CLAIMS;
        let claim = |(claimant, repository)| Claim {
            subject: subject.clone(),
            claimant,
            image: image.clone(),
            repository,
        };
        (candidates.into_iter().take(MAX_CLAIMS).map(claim).collect(), is_complete)
    }

    /// The latest proofs of any credentials in these secrets: one more than are tried, if there are.
    fn earlier_pulls(&self, secrets: &PullSecrets, id: ImageId) -> Vec<(Holder, Repository)> {
        let all = secrets.keyrings.iter().flat_map(|(_, keyring)| keyring.all());
        let own: HashSet<_> = all.map(|login| Holder::Pod(self.ledger.hash(login))).collect();
        self.ledger.read(id, |record| {
            let theirs = record.proofs.iter().rev().filter(|proof| own.contains(&proof.holder));
            theirs
                .take(MAX_CLAIMS + 1)
                .map(|proof| (proof.holder, proof.repository.clone()))
                .collect()
        })
    }

    pub(super) fn secret_claimants(
        &self,
        spec: &PodSpec,
        secrets: &PullSecrets,
        repository: &Repository,
    ) -> Vec<Claimant> {
        let keyrings = secrets.keyrings.iter().map(|(name, keyring)| (name, &**keyring));
        let claimant = |(name, credentials): (&String, Credentials)| Claimant {
            holder: Holder::Pod(self.ledger.hash(&credentials)),
            auth: Some(runtime::credentials_to(&credentials)),
            secret: Some(format!("{}/{name}", spec.namespace)),
        };
        keyring::lookup(keyrings, repository).into_iter().map(claimant).collect()
    }

    /// What the node's docker config holds for this repository.
    pub(super) async fn node_claimants(&self, repository: &Repository) -> Vec<Claimant> {
        let Some(kubelet) = self.kubelet() else { return Vec::new() };
        let keyring = spawn_blocking(move || kubelet.node_keyring()).await.unwrap_or_default();
        let claimant = |((), credentials): ((), Credentials)| Claimant {
            holder: Holder::Node(self.ledger.hash(&credentials)),
            auth: Some(runtime::credentials_to(&credentials)),
            secret: None,
        };
        keyring::lookup([((), &*keyring)], repository).into_iter().map(claimant).collect()
    }

    pub(super) fn provider_match(&self, repository: &Repository) -> ProviderMatch {
        self.kubelet().map_or(ProviderMatch::None, |kubelet| kubelet.provider_match(repository))
    }
}

impl Subject {
    /// The distinct policies with which the pod uses this name.
    pub fn pull_policies(&self, spec: &PodSpec) -> Vec<PullPolicy> {
        let mut policies = Vec::new();
        for used in spec.images.iter().filter(|used| Reference::same_name(&used.image, &self.name))
        {
            if !policies.contains(&used.policy) {
                policies.push(used.policy);
            }
        }
        policies
    }
}
