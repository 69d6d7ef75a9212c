//! The pods that were running before the ledger existed, and what they say about their images.

use jiff::Timestamp;

use super::dispute::Dispute;
use super::pod::Pod;
use super::proof::{Basis, Grant, Login, Proof};
use super::record::Record;

/// What the API says of one adopted pod.
#[derive(Clone, Debug)]
pub enum AdoptedSecrets {
    PodIsGone,
    /// The logins that its pull secrets hold for the image, which may be none.
    Logins(Vec<Login>),
}

impl Record {
    pub fn dispute(&self) -> Option<&Dispute> {
        self.dispute.as_deref()
    }

    /// The pods whose secrets will tell whether the image was pulled, while that is unsettled.
    pub fn pending_adoption(&self) -> Option<&[Pod]> {
        self.adoption_pending.then_some(&self.adopted_pods)
    }

    /// Whether the verdict on this pod could change once the adoption is settled.
    pub fn adoption_matters_to(&self, pod: &Pod) -> bool {
        self.adoption_pending && !self.grants.contains_key(&pod.uid)
    }

    /// Grants the pods the image that they have run. A static pod has no secrets to ask about.
    pub(super) fn adopt(&mut self, pods: &[&Pod], now: Timestamp) {
        for pod in pods {
            self.grants.entry(pod.uid.clone()).or_insert(Grant::new(pod, Basis::Adopted, now));
        }
        self.adoption_pending = self.is_preloaded() && !pods.iter().any(|pod| pod.is_static);
        self.list_adopted_pods();
    }

    /// An image for which every adopted pod holds a pull secret was pulled, not preloaded. Those
    /// secrets get a proof that is due at once, unless `is_revoked` objects.
    pub(super) fn settle_adoption(
        &mut self,
        answers: &[AdoptedSecrets],
        is_revoked: impl Fn(&Proof, &Self) -> bool,
    ) {
        let pods = std::mem::take(&mut self.adopted_pods);
        let of_each_pod = Vec::from_iter(answers.iter().filter_map(|answer| match answer {
            AdoptedSecrets::PodIsGone => None,
            AdoptedSecrets::Logins(logins) => Some(logins),
        }));
        let was_pulled = !of_each_pod.is_empty() && of_each_pod.iter().all(|it| !it.is_empty());
        if !std::mem::take(&mut self.adoption_pending) {
            return;
        }
        if !was_pulled {
            return self.begin_dispute(pods, answers);
        }
        self.preloaded = None;
        for logins in of_each_pod {
            let Some(pod) = &logins[0].pod else { continue };
            // A pod that has pulled meanwhile has a better grant, and a revoked one has none.
            let Some(grant) = self.grants.get(&pod.uid).filter(|it| it.basis == Basis::Adopted)
            else {
                continue;
            };
            let at = grant.at;
            let adopted = |login| Proof { due: true, adopted: true, ..Proof::new(login, at) };
            let proofs =
                Vec::from_iter(logins.iter().map(adopted).filter(|it| !is_revoked(it, self)));
            match proofs.first() {
                Some(first) => {
                    let grant = Grant::new(pod, Basis::Proof(first.clone().into()), at);
                    self.grants.insert(pod.uid.clone(), grant)
                }
                None => self.grants.remove(&pod.uid),
            };
            for proof in proofs {
                if self.proof(proof.holder, &proof.repository).is_none() {
                    self.add_proof(proof);
                }
            }
        }
    }

    pub(super) fn end_adoption(&mut self) {
        (self.adoption_pending, self.adopted_pods) = Default::default();
        self.dispute = None;
    }

    pub(super) fn settle_dispute(&mut self, is_private: bool) -> bool {
        let was_disputed = self.dispute.take().is_some();
        self.preloaded.take_if(|_| was_disputed && is_private);
        was_disputed
    }

    fn begin_dispute(&mut self, pods: Vec<Pod>, answers: &[AdoptedSecrets]) {
        let (mut owners, mut borrowers) = (Vec::new(), Vec::new());
        for (pod, answer) in pods.into_iter().zip(answers) {
            match answer {
                AdoptedSecrets::PodIsGone => {}
                AdoptedSecrets::Logins(logins) if logins.is_empty() => borrowers.push(pod),
                AdoptedSecrets::Logins(_) => owners.push(pod),
            }
        }
        // Under names on several hosts it has no supplier, and one of them may be a tenant's.
        let can_be_settled = !owners.is_empty() && !self.suppliers.is_empty();
        self.dispute = can_be_settled.then(|| Dispute { owners, borrowers }.into());
    }

    /// Fills in what releases up to `70c0020` did not store, and drop when they rewrite a record.
    pub(super) fn infer_adoption(&mut self) {
        for proof in &mut self.proofs {
            proof.adopted |= proof.due && proof.jitter == 0 && proof.digest.is_none();
        }
        self.list_adopted_pods();
    }

    fn list_adopted_pods(&mut self) {
        if !self.adoption_pending {
            return self.adopted_pods.clear();
        }
        for (uid, grant) in self.grants.iter().filter(|(_, grant)| grant.basis == Basis::Adopted) {
            if self.adopted_pods.iter().all(|pod| pod.uid != *uid) {
                let (namespace, name) = (grant.namespace.clone(), grant.name.clone());
                self.adopted_pods.push(Pod { uid: uid.clone(), namespace, name, is_static: false });
            }
        }
    }
}
