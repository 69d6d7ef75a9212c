//! Proofs repeat a few names many times. In memory, they share one copy of each.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use super::record::Record;
use crate::image::{Digest, Repository};

#[derive(Default)]
pub struct SharedNames {
    repositories: HashSet<Repository>,
    digests: HashSet<Digest>,
    others: HashSet<Arc<str>>,
}

impl SharedNames {
    pub fn compact(&mut self, record: &mut Record) {
        self.repositories.extend(record.suppliers.iter().cloned());
        record.proofs.shrink_to_fit();
        for proof in &mut record.proofs {
            // Shrinking in place would leave a hole that is too small for much else.
            proof.secrets = proof.secrets.clone();
            share(&mut self.repositories, [&mut proof.repository]);
            share(&mut self.digests, &mut proof.digest);
            share(&mut self.others, proof.namespace.iter_mut().chain(&mut proof.workload));
            share(&mut self.others, proof.secrets.iter_mut().chain(&mut proof.secret_uids));
        }
    }
}

fn share<'a, T: Clone + Eq + Hash + 'a>(
    known: &mut HashSet<T>,
    names: impl IntoIterator<Item = &'a mut T>,
) {
    for name in names {
        match known.get(name) {
            Some(shared) => name.clone_from(shared),
            None => drop(known.insert(name.clone())),
        }
    }
}
