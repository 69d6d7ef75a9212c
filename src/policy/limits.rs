//! Storing proofs and grants within bounds, so that a tenant who adds many evicts only their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::holder::Holder;
use super::proof::{Login, Proof};
use super::record::Record;
use crate::image::Repository;

const MAX_PROOFS: usize = 2048;
const MAX_PROOFS_PER_NAMESPACE: usize = 128;
pub const MAX_SECRETS_PER_PROOF: usize = 32;
const MAX_SHARERS: usize = 32;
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
                proof.shared_with = earlier.shared_with;
                if proof.namespace != earlier.namespace {
                    let renewer = std::mem::replace(&mut proof.namespace, earlier.namespace);
                    proof.workload = earlier.workload;
                    note_sharer(&mut proof, renewer.as_ref());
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
        // The others keep their places, so that little changes on disk.
        Some(self.proofs.swap_remove(index))
    }

    /// Notes in a login's proof which Secret and namespace have used it.
    pub(super) fn note_user(&mut self, login: &Login) {
        let is_theirs = |it: &&mut Proof| it.is_for(login.holder, &login.repository);
        if let Some(proof) = self.proofs.iter_mut().find(is_theirs) {
            let theirs = Proof::new(login, proof.at);
            note_secrets(proof, &theirs);
            note_sharer(proof, theirs.namespace.as_ref());
        }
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
            self.unshown.extend((!proof.layers.has_passed()).then(|| proof.repository.clone()));
        }
    }

    /// A namespace at its limit gives up a proof, and in a full record the largest loses one.
    fn make_room_in(&mut self, namespace: Option<&str>) {
        if self.count_in(namespace) >= MAX_PROOFS_PER_NAMESPACE
            && let Some(index) = self.least_valuable(|other| other == namespace)
            && !self.hand_over(index)
        {
            self.proofs.swap_remove(index);
        }
        if self.proofs.len() >= MAX_PROOFS {
            let mut counts: BTreeMap<Option<&str>, usize> = BTreeMap::new();
            for proof in &self.proofs {
                *counts.entry(proof.namespace.as_deref()).or_default() += 1;
            }
            let most = counts.values().max();
            if let Some(index) = self.least_valuable(|other| counts.get(&other) == most) {
                self.proofs.swap_remove(index);
            }
        }
    }

    /// The oldest, an unused one if there is any. Proofs that open the image serve everyone, so
    /// they go last.
    fn least_valuable(&self, is_payer: impl Fn(Option<&str>) -> bool) -> Option<usize> {
        let theirs =
            self.proofs.iter().enumerate().filter(|(_, it)| is_payer(it.namespace.as_deref()));
        let worth = |it: &Proof| {
            (!it.holder.is_pod(), self.is_in_use(it), !it.shared_with.is_empty(), it.at)
        };
        theirs.min_by_key(|(_, proof)| worth(proof)).map(|(index, _)| index)
    }

    /// Moves a proof to the quota of another namespace that has used it, if one has room.
    fn hand_over(&mut self, index: usize) -> bool {
        let mut sharers = self.proofs[index].shared_with.to_vec();
        let has_room = |it: &Arc<str>| self.count_in(Some(it)) < MAX_PROOFS_PER_NAMESPACE;
        let Some(heir) = sharers.iter().position(has_room) else { return false };
        let proof = &mut self.proofs[index];
        (proof.namespace, proof.workload) = (Some(sharers.remove(heir)), None);
        proof.shared_with = sharers.into();
        true
    }

    fn count_in(&self, namespace: Option<&str>) -> usize {
        self.proofs.iter().filter(|proof| proof.namespace.as_deref() == namespace).count()
    }
}

fn note_sharer(proof: &mut Proof, namespace: Option<&Arc<str>>) {
    let is_new =
        |it: &&Arc<str>| proof.namespace.as_ref() != Some(it) && !proof.shared_with.contains(it);
    if let Some(new) = namespace.filter(is_new).filter(|_| proof.shared_with.len() < MAX_SHARERS) {
        proof.shared_with = proof.shared_with.iter().chain([new]).cloned().collect();
    }
}

fn note_secrets(proof: &mut Proof, from: &Proof) {
    let lists = [(&mut proof.secrets, &from.secrets), (&mut proof.secret_uids, &from.secret_uids)];
    for (known, seen) in lists {
        for secret in seen.iter() {
            if known.len() < MAX_SECRETS_PER_PROOF && !known.contains(secret) {
                *known = known.iter().chain([secret]).cloned().collect();
            }
        }
    }
}
