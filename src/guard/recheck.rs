//! An open image stays open until a recheck is denied, and no pod waits for that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Guard;
use super::check::Patience;
use super::claim::{Claim, Claimant, Subject};
use crate::cluster::PullPolicy;
use crate::image::{Image, ImageId};
use crate::policy::{Holder, Mode, Proof, ProofState, Standing};

const NUDGE_INTERVAL: Duration = Duration::from_secs(300);

/// When a pod was last sent to renew each image's node proof.
#[derive(Default)]
pub struct NodeRechecks(Mutex<HashMap<ImageId, Instant>>);

impl NodeRechecks {
    fn is_recent(&self, id: ImageId) -> bool {
        self.0.lock().get(&id).is_some_and(|at| at.elapsed() < NUDGE_INTERVAL)
    }

    /// False if another pod was sent first.
    fn take_turn(&self, id: ImageId) -> bool {
        let mut nudged = self.0.lock();
        nudged.retain(|_, at| at.elapsed() < NUDGE_INTERVAL);
        let is_first = !nudged.contains_key(&id);
        nudged.entry(id).or_insert_with(Instant::now);
        is_first
    }
}

impl Guard {
    /// Rechecks in the background, with no credentials or with those in the node's docker config.
    pub(super) fn recheck_if_due(self: &Arc<Self>, subject: &Subject, id: ImageId) {
        let Some(proof) = self.expired_opening_proof(id).filter(|_| subject.mode != Mode::Off)
        else {
            return;
        };
        let (guard, subject) = (self.clone(), subject.clone());
        tokio::spawn(async move {
            let claimants = match proof.holder {
                Holder::Anonymous if guard.runtime_may_add_credentials().await => return,
                Holder::Anonymous => vec![Claimant::ANONYMOUS],
                _ => guard.node_claimants(&proof.repository).await,
            };
            if claimants.is_empty() {
                return;
            }
            let Some(image) = guard.runtime.image(id).await else { return };
            let mut claim = Claim {
                subject,
                claimant: Claimant::ANONYMOUS,
                image,
                repository: proof.repository,
            };
            for claimant in claimants {
                claim.claimant = claimant;
                let is_fresh = guard.proof_state(&claim) == Some(ProofState::Fresh);
                if is_fresh || guard.check(&claim, Patience::UntilDone, false).await.is_ok() {
                    break;
                }
            }
        });
    }

    /// Only the kubelet can get a provider's token, so one new pod is sent to pull: one that may,
    /// and that has no credentials of its own.
    pub(super) async fn node_proof_to_renew(
        &self,
        subject: &mut Subject,
        image: &Image,
    ) -> Option<Holder> {
        let proof = self.expired_opening_proof(image.id)?;
        let uid = &subject.pod()?.uid;
        if self.node_rechecks.is_recent(image.id)
            || self.ledger.read(image.id, |record| record.grants.contains_key(uid))
            || self.repository_named(subject, image)? != proof.repository
            || !self.node_claimants(&proof.repository).await.is_empty()
        {
            return None;
        }
        let spec = self.pod_spec(subject).await?;
        let fits = spec.pull_secrets.is_empty()
            && subject.pull_policies(&spec) == [PullPolicy::IfNotPresent];
        (fits && self.node_rechecks.take_turn(image.id)).then_some(proof.holder)
    }

    fn expired_opening_proof(&self, id: ImageId) -> Option<Proof> {
        let (settings, now) = (self.settings(), self.ledger.now());
        self.ledger.read(id, |record| match settings.rules.standing(record) {
            Standing::Open(_, proof)
                if settings.rules.proof_state(proof, record, now) != ProofState::Fresh =>
            {
                Some(proof.clone())
            }
            _ => None,
        })
    }
}
