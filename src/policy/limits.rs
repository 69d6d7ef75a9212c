//! Storing proofs and grants within bounds, so that a tenant who adds many evicts only their own.

use std::collections::BTreeMap;

use super::holder::Holder;
use super::pod::PodUid;
use super::proof::{Grant, Proof};
use super::record::Record;
use crate::image::Repository;

const MAX_PROOFS: usize = 2048;
const MAX_PROOFS_PER_NAMESPACE: usize = 128;
pub const MAX_SECRETS_PER_PROOF: usize = 32;
const MAX_SUPPLIERS: usize = 2048;
const MAX_SUPPLIERS_PER_NAMESPACE: usize = 32;

impl Record {
    /// Adds a proof, or renews the holder's earlier one.
    pub(super) fn add_proof(&mut self, mut proof: Proof) {
        match self.remove_proof(proof.holder, &proof.repository) {
            Some(earlier) => {
                note_secrets(&mut proof, &earlier);
                proof.digest = proof.digest.or(earlier.digest);
                // It goes on counting against the namespace that made room for it.
                if proof.namespace != earlier.namespace {
                    (proof.namespace, proof.workload) = (earlier.namespace, earlier.workload);
                }
            }
            None => self.make_room_in(proof.namespace.as_deref()),
        }
        self.end_inheritance(&proof);
        for grant in self.grants.values_mut() {
            grant.in_grace &= !grant.rests_on(proof.holder, &proof.repository);
        }
        // A node holds thousands of proofs, mostly from one repository and by one digest.
        let is_alike = |it: &&Proof| it.repository == proof.repository && it.digest == proof.digest;
        if let Some(other) = self.proofs.iter().find(is_alike) {
            (proof.repository, proof.digest) = (other.repository.clone(), other.digest.clone());
        }
        self.proofs.reserve_exact(1);
        self.proofs.push(proof);
    }

    pub(super) fn remove_proof(
        &mut self,
        holder: Holder,
        repository: &Repository,
    ) -> Option<Proof> {
        let index = self.proofs.iter().position(|proof| proof.is_for(holder, repository))?;
        Some(self.proofs.remove(index))
    }

    /// Stores a grant, and notes which Secret it found its proof's credentials in.
    pub(super) fn add_grant(&mut self, uid: PodUid, grant: Grant) {
        if let Some((theirs, proof)) = grant.proof().zip(self.proof_under(&grant)) {
            note_secrets(proof, theirs);
        }
        self.grants.insert(uid, grant);
    }

    pub(super) fn add_supplier(&mut self, proof: &Proof) {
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
        let worth = |proof: &Proof| (!proof.holder.is_pod(), self.is_in_use(proof), proof.at);
        if let Some((index, _)) = theirs.min_by_key(|(_, proof)| worth(proof)) {
            self.proofs.remove(index);
        }
    }
}

fn note_secrets(proof: &mut Proof, from: &Proof) {
    let lists = [(&mut proof.secrets, &from.secrets), (&mut proof.secret_uids, &from.secret_uids)];
    for (known, seen) in lists {
        for secret in seen {
            if known.len() < MAX_SECRETS_PER_PROOF && !known.contains(secret) {
                known.push(secret.clone());
            }
        }
    }
}
