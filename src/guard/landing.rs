//! From a pull that succeeded to a proof. A runtime reuses content that it holds, and a mirror may
//! serve anyone, so success alone is not always enough.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Guard;
use super::claim::{Claim, Subject};
use crate::config::Verify;
use crate::image::{Digest, Image, Reference, Repository};
use crate::ledger::{PullScope, PullTicket};
use crate::policy::{Diagnosis, Failure, Proof};
use crate::registry::{Query, Registries};

const RUNTIME_CONFIG_LIFE: Duration = Duration::from_secs(60);

/// The registry client, which learns the runtime's registry settings only when it is needed.
pub struct DirectAccess {
    registries: Registries,
    learnt: Mutex<Option<Instant>>,
}

impl Default for DirectAccess {
    fn default() -> Self {
        Self { registries: Registries::new(), learnt: Mutex::default() }
    }
}

impl Guard {
    /// Gives every image on the node a record first, so that the pull cannot pass for its origin.
    /// Also tells which repository the name means, where that is certain.
    pub(super) async fn begin_pull(
        &self,
        name: Option<Reference>,
    ) -> (PullTicket, Option<Repository>) {
        self.survey().await.ok();
        let certain = name.filter(|name| !(name.is_short && self.runtime.searches_short_names()));
        let repository = certain.map(|name| name.repository);
        let scope = repository.clone().map_or(PullScope::Anything, PullScope::Repository);
        (self.ledger.begin_pull(scope).await, repository)
    }

    /// The image that a pull returned. containerd returns its ID, CRI-O `repository@digest`.
    pub(super) async fn land(
        &self,
        ticket: PullTicket,
        returned: &str,
        subject: &Subject,
    ) -> Option<Image> {
        let image = self.runtime.resolve(returned, &subject.runtime_handler).await.ok()??;
        self.ledger.land(ticket, &image);
        if let Some(pod) = subject.pod() {
            self.pods.note_name(&pod.uid, image.id, &subject.name);
        }
        Some(image)
    }

    pub(super) async fn runtime_may_add_credentials(&self) -> bool {
        self.runtime.may_use_auth_files_in(&self.settings().config.crio_auth_dir).await
    }

    pub(super) fn needs_registrys_own_word(&self, claim: &Claim) -> bool {
        self.is_from_strange_host(claim) || self.is_verified_directly(claim)
    }

    /// Asks the registry itself, where the runtime's success does not settle the claim.
    pub(super) async fn confirm(
        &self,
        claim: &Claim,
        digest: Option<&Digest>,
    ) -> Result<(), Diagnosis> {
        if !self.needs_registrys_own_word(claim) {
            return Ok(());
        }
        let registries = self.registries().await;
        let tag = || claim.subject.reference().and_then(|name| name.tag).unwrap_or_default();
        let query = Query {
            repository: claim.repository.clone(),
            manifest: digest.map_or_else(tag, Digest::to_string),
            credentials: claim.claimant.credentials(),
            namespace: claim.subject.namespace().unwrap_or_default().to_owned(),
        };
        if self.is_from_strange_host(claim) && !registries.is_mirrored(&claim.repository).await {
            // Whatever excuse the host gives, it has not shown the image.
            let shown = Box::pin(registries.possesses(&query, claim.image.id)).await;
            shown.map_err(|diagnosis| match diagnosis.failure {
                Failure::TooManyChecks => diagnosis,
                _ => Diagnosis { failure: Failure::BorrowedDigest, ..diagnosis },
            })
        } else if !self.is_verified_directly(claim) {
            Ok(())
        } else if self.settings().config.own_verify(&claim.repository).is_some() {
            Box::pin(registries.accepts(&query)).await
        } else {
            // Any host at all, so perhaps a tenant's, for which a catch-all mirror did the serving.
            Box::pin(registries.possesses(&query, claim.image.id)).await
        }
    }

    pub(super) fn add_proof(&self, claim: &Claim, digest: Option<Digest>) {
        let proof = Proof {
            digest,
            direct: self.is_verified_directly(claim),
            jitter: getrandom::u32().unwrap_or_default() as u8,
            ..claim.as_proof(self.ledger.now())
        };
        self.ledger.update(claim.image.id, |record| {
            record.add_proof(proof);
            true
        });
    }

    fn is_from_strange_host(&self, claim: &Claim) -> bool {
        !self.settings().config.trusted_registries.contains(&claim.repository.registry())
            && !self
                .ledger
                .read(claim.image.id, |record| record.is_supplied_by_host_of(&claim.repository))
    }

    fn is_verified_directly(&self, claim: &Claim) -> bool {
        self.settings().config.verify_for(&claim.repository) == Verify::Direct
    }

    async fn registries(&self) -> &Registries {
        let DirectAccess { registries, learnt } = &self.registries;
        let mut learnt = learnt.lock().await;
        if learnt.is_none_or(|at| at.elapsed() > RUNTIME_CONFIG_LIFE)
            && let (Some(identity), Some(socket)) = (self.runtime.identity(), self.runtime.socket())
        {
            let info = self.runtime.info().await;
            *learnt = info.is_ok().then(Instant::now);
            Box::pin(registries.learn(&identity.name, &info.unwrap_or_default(), &socket)).await;
        }
        registries
    }
}

impl Claim {
    pub fn as_proof(&self, at: jiff::Timestamp) -> Proof {
        Proof {
            namespace: self.subject.namespace().map(Into::into),
            workload: self.subject.workload.as_deref().map(Into::into),
            secrets: Vec::from_iter(self.claimant.secret.as_deref().map(Into::into)),
            ..Proof::new(self.claimant.holder, self.repository.clone(), at)
        }
    }

    /// The digest by which a pull of this claim's name went, where that can be told.
    pub fn digest_pulled(&self, returned: &str) -> Option<Digest> {
        let named = self.subject.reference().and_then(|name| name.digest);
        let returned =
            returned.parse::<Reference>().ok().filter(|r| r.repository == self.repository);
        let mut listed = self.image.digests_in(&self.repository);
        let only_listed = listed.next().filter(|_| listed.next().is_none());
        named.or(returned.and_then(|r| r.digest)).or(only_listed.cloned())
    }
}
