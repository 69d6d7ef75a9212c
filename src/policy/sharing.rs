//! Proofs repeat a few names many times. In memory, they share one copy of each.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use super::proof::Names;
use super::record::Record;
use crate::image::{Digest, Repository};

#[derive(Default)]
pub struct SharedNames {
    repositories: HashSet<Repository>,
    digests: HashSet<Digest>,
    others: HashSet<Arc<str>>,
    lists: HashSet<Names>,
}

impl SharedNames {
    pub fn compact(&mut self, record: &mut Record) {
        self.repositories.extend(record.suppliers.iter().cloned());
        for proof in &mut record.proofs {
            share(&mut self.repositories, [&mut proof.repository]);
            share(&mut self.digests, &mut proof.digest);
            share(&mut self.others, proof.namespace.iter_mut().chain(&mut proof.workload));
            share(&mut self.lists, [&mut proof.secrets, &mut proof.secret_uids]);
        }
        // A copy has no spare room. Shrinking in place would leave holes too small for much else.
        *record = record.clone();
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
