use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Grant, Holder, PodUid, Proof};
use crate::image::{Repository, RepositoryPattern};

const MAX_PROOFS: usize = 2048;
const MAX_PROOFS_PER_NAMESPACE: usize = 128;
pub(super) const MAX_SECRETS_PER_PROOF: usize = 32;
const MAX_SUPPLIERS: usize = 2048;
const MAX_SUPPLIERS_PER_NAMESPACE: usize = 32;

/// All that is known about one image ID. The default is "restricted, no proofs".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// For an image that came without a pull, the repositories it had then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preloaded: Option<BTreeSet<Repository>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// Adopted pods run it, and the API has yet to say whether they hold pull secrets for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adoption_pending: bool,
    /// The repositories known to hold the image. The runtime's own list is not evidence: any
    /// registry can get onto it by naming the image's digest.
    pub suppliers: BTreeSet<Repository>,
    /// How many of the suppliers each namespace has added.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub suppliers_added: BTreeMap<Arc<str>, usize>,
    pub proofs: Vec<Proof>,
    pub grants: BTreeMap<PodUid, Grant>,
}

impl Record {
    pub fn proof(&self, holder: Holder, repository: &Repository) -> Option<&Proof> {
        self.proofs.iter().find(|proof| proof.is_for(holder, repository))
    }

    /// Its suppliers, and the names that it was preloaded under.
    pub fn repositories(&self) -> impl Iterator<Item = &Repository> {
        let preloaded = self.preloaded.iter().flatten();
        self.suppliers.iter().chain(preloaded.filter(|name| !self.suppliers.contains(name)))
    }

    pub fn is_from(&self, pattern: &RepositoryPattern) -> bool {
        let mut known =
            self.repositories().chain(self.proofs.iter().map(|proof| &proof.repository));
        known.any(|repository| pattern.matches(repository))
    }

    pub fn is_supplied_by_host_of(&self, repository: &Repository) -> bool {
        self.suppliers.iter().any(|supplier| supplier.host() == repository.host())
    }

    /// Whether a pod that has not ended rests on this proof.
    pub fn is_in_use(&self, proof: &Proof) -> bool {
        let mut rested_on = self.grants.values().filter_map(Grant::proof);
        rested_on.any(|theirs| theirs.is_for(proof.holder, &proof.repository))
    }

    /// Adds a proof, or renews the holder's earlier one.
    pub fn add_proof(&mut self, mut proof: Proof) {
        // An adopted proof rests on no pull.
        if !proof.stale {
            self.add_supplier(&proof);
        }
        match self.end_proof(proof.holder, &proof.repository) {
            Some(earlier) => {
                for secret in earlier.secrets {
                    note_secret(&mut proof, secret);
                }
                proof.digest = proof.digest.or(earlier.digest);
                // It goes on counting against the namespace that made room for it.
                if proof.namespace != earlier.namespace {
                    (proof.namespace, proof.workload) = (earlier.namespace, earlier.workload);
                }
            }
            None => self.make_room_in(proof.namespace.as_deref()),
        }
        for grant in self.grants.values_mut() {
            grant.in_grace &=
                !grant.proof().is_some_and(|then| then.is_for(proof.holder, &proof.repository));
        }
        // A node holds thousands of proofs, mostly from one repository and by one digest.
        let is_alike = |it: &&Proof| it.repository == proof.repository && it.digest == proof.digest;
        if let Some(other) = self.proofs.iter().find(is_alike) {
            (proof.repository, proof.digest) = (other.repository.clone(), other.digest.clone());
        }
        self.proofs.reserve_exact(1);
        self.proofs.push(proof);
    }

    pub fn end_proof(&mut self, holder: Holder, repository: &Repository) -> Option<Proof> {
        let index = self.proofs.iter().position(|proof| proof.is_for(holder, repository))?;
        Some(self.proofs.remove(index))
    }

    /// Stores a grant, and notes which Secret it found its proof's credentials in.
    pub fn add_grant(&mut self, uid: PodUid, grant: Grant) {
        if let Some(theirs) = grant.proof()
            && let Some(proof) = self.proof_mut(theirs)
        {
            for secret in &theirs.secrets {
                note_secret(proof, secret.clone());
            }
        }
        self.grants.insert(uid, grant);
    }

    /// Drops an ended pod's grant. Its proof's grace counts from now.
    pub fn end_grant(&mut self, uid: &PodUid, now: Timestamp) -> bool {
        let Some(grant) = self.grants.remove(uid) else { return false };
        if let Some(proof) = grant.proof().and_then(|theirs| self.proof_mut(theirs)) {
            proof.last_used = Some(now);
        }
        true
    }

    fn add_supplier(&mut self, proof: &Proof) {
        if self.suppliers.len() >= MAX_SUPPLIERS || self.suppliers.contains(&proof.repository) {
            return;
        }
        let namespace = proof.namespace.clone().unwrap_or_default();
        let added = self.suppliers_added.entry(namespace).or_default();
        if *added < MAX_SUPPLIERS_PER_NAMESPACE {
            *added += 1;
            self.suppliers.insert(proof.repository.clone());
        }
    }

    fn proof_mut(&mut self, like: &Proof) -> Option<&mut Proof> {
        self.proofs.iter_mut().find(|proof| proof.is_for(like.holder, &like.repository))
    }

    /// A namespace at its limit, or the largest in a full record, loses its oldest proof, an unused
    /// one if it has any. Proofs that open the image serve everyone, so they go last.
    fn make_room_in(&mut self, namespace: Option<&str>) {
        let mut counts: BTreeMap<Option<&str>, usize> = BTreeMap::new();
        for proof in &self.proofs {
            *counts.entry(proof.namespace.as_deref()).or_default() += 1;
        }
        if counts.get(&namespace).is_some_and(|&count| count >= MAX_PROOFS_PER_NAMESPACE) {
            counts.retain(|other, _| *other == namespace);
        } else if self.proofs.len() >= MAX_PROOFS {
            let most = counts.values().copied().max();
            counts.retain(|_, count| Some(*count) == most);
        } else {
            return;
        }
        let all = self.proofs.iter().enumerate();
        let theirs = all.filter(|(_, proof)| counts.contains_key(&proof.namespace.as_deref()));
        let worth = |proof: &Proof| {
            (!matches!(proof.holder, Holder::Pod(_)), self.is_in_use(proof), proof.at)
        };
        if let Some((index, _)) = theirs.min_by_key(|(_, proof)| worth(proof)) {
            self.proofs.remove(index);
        }
    }
}

fn note_secret(proof: &mut Proof, secret: Arc<str>) {
    if proof.secrets.len() < MAX_SECRETS_PER_PROOF && !proof.secrets.contains(&secret) {
        proof.secrets.push(secret);
    }
}
