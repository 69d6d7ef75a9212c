//! The pods that were there before the ledger was.

use tonic::Status;

use super::Guard;
use super::claim::Claimant;
use crate::cluster::{ApiError, ApiState};
use crate::image::{ImageId, Reference, Repository};
use crate::policy::{Basis, Grant, PodUid, Proof, Record};

/// What the API says of one adopted pod's use of an image.
enum Holding {
    Secrets(Vec<Proof>),
    NoSecret,
    PodGone,
}

impl Guard {
    /// Once in each run, before the first decision on a pod: learns the pods that are there.
    pub(super) async fn catch_up(&self) {
        let once = async || {
            self.follow_sandboxes().await?;
            if self.ledger.is_adopted() { Ok(()) } else { self.adopt().await }
        };
        if let Err(status) = self.caught_up.get_or_try_init(|| Box::pin(once())).await {
            tracing::debug!("cannot list the node's pods yet: {:?}", status.code());
        }
    }

    /// Grants every pod the images that it has run.
    async fn adopt(&self) -> Result<(), Status> {
        self.survey().await?;
        let uses = self.runtime.images_in_use(None).await?;
        for used in &uses {
            let pod = &used.sandbox.pod;
            let is_run_without_secrets =
                uses.iter().any(|u| u.id == used.id && u.sandbox.pod.is_static);
            let grant = Grant::new(pod, Basis::Adopted, self.ledger.now());
            self.ledger.update(used.id, |record| {
                record.adoption_pending = record.preloaded.is_some() && !is_run_without_secrets;
                record.grants.entry(pod.uid.clone()).or_insert(grant);
                true
            });
        }
        self.ledger.set_adopted();
        self.ledger.sync().await;
        tracing::info!("adopted {} uses of images by the pods on this node", uses.len());
        Ok(())
    }

    pub(super) async fn settle_adoptions(&self) {
        let mut pending = Vec::new();
        self.ledger.read_all(|id, record| pending.extend(record.adoption_pending.then_some(id)));
        for id in pending {
            self.settle_adoption(id).await;
        }
    }

    /// An image for which every adopted pod holds a pull secret was pulled, not preloaded.
    /// Nothing changes until the API has answered for all of them.
    pub(super) async fn settle_adoption(&self, id: ImageId) {
        if matches!(self.cluster.state(), ApiState::Off | ApiState::Down(_)) {
            return;
        }
        let record = self.ledger.read(id, Record::clone);
        let adopted = record.grants.iter().filter(|(_, grant)| grant.basis == Basis::Adopted);
        let answers =
            adopted.map(async |(uid, grant)| Some((uid, self.holding(&record, uid, grant).await?)));
        let answers: Option<Vec<_>> =
            futures_util::future::join_all(answers).await.into_iter().collect();
        let Some(mut holdings) = answers else { return };
        holdings.retain(|(_, holding)| !matches!(holding, Holding::PodGone));
        let was_pulled =
            !holdings.is_empty() && holdings.iter().all(|(_, h)| matches!(h, Holding::Secrets(_)));

        self.ledger.update(id, |record| {
            if std::mem::take(&mut record.adoption_pending) && was_pulled {
                record.preloaded = None;
                for (uid, holding) in holdings {
                    let (Holding::Secrets(proofs), Some(grant)) =
                        (holding, record.grants.get_mut(uid))
                    else {
                        continue;
                    };
                    grant.basis = Basis::Proof(proofs[0].clone().into());
                    for proof in proofs {
                        if record.proof(proof.holder, &proof.repository).is_none() {
                            record.add_proof(proof);
                        }
                    }
                }
            }
            true
        });
    }

    /// `None` while the API cannot say.
    async fn holding(&self, record: &Record, uid: &PodUid, grant: &Grant) -> Option<Holding> {
        let spec = match self.cluster.pod(&grant.namespace, &grant.name, uid.as_str()).await {
            Err(ApiError::Gone) => return Some(Holding::PodGone),
            answer => answer.ok()?,
        };
        let secrets = self.cluster.pull_secrets(&spec).await;
        let expired_proof = |claimant: Claimant, repository: &Repository| Proof {
            stale: true,
            namespace: Some(spec.namespace.as_str().into()),
            workload: spec.workload.as_deref().map(Into::into),
            secrets: Vec::from_iter(claimant.secret.map(Into::into)),
            ..Proof::new(claimant.holder, repository.clone(), grant.at)
        };
        let mut proofs = Vec::new();
        for name in spec.images.iter().filter_map(|used| used.image.parse::<Reference>().ok()) {
            if let Some(repository) =
                name.repository_among(record.repositories(), self.runtime.searches_short_names())
            {
                let claimants =
                    self.secret_claimants(&spec, &secrets, &name.repository).into_iter();
                proofs.extend(claimants.map(|claimant| expired_proof(claimant, repository)));
            }
        }
        if !proofs.is_empty() {
            return Some(Holding::Secrets(proofs));
        }
        secrets.unreadable.is_empty().then_some(Holding::NoSecret)
    }
}
