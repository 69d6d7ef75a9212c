//! What the ledger holds in memory, which its writer copies to disk.

use std::collections::{BTreeSet, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use dashmap::{DashMap, Entry};
use parking_lot::{Mutex, RwLock};

use super::files::NodeState;
use crate::image::{ImageId, LayerId};
use crate::policy::{Change, Effect, Record, Sharers};

#[derive(Default)]
pub struct Index {
    /// Boxed, since up to half of a map's places are empty.
    records: DashMap<ImageId, Box<Record>>,
    layers: RwLock<LayerIndex>,
    pub node: Mutex<NodeState>,
}

#[derive(Default)]
struct LayerIndex {
    /// The start of a layer's ID, and an image that lists it. A whole ID would triple the memory.
    listers: BTreeSet<(u64, Arc<ImageId>)>,
    /// The images that will own their layers, once those are read.
    unread: HashSet<ImageId>,
}

/// Every image but one.
pub struct Others<'a>(pub(super) &'a Index, pub(super) ImageId);

impl Index {
    pub fn get(&self, id: ImageId) -> Option<impl Deref<Target = Record>> {
        self.records.get(&id).map(|entry| entry.map(|record| &**record))
    }

    pub fn read_all(&self, mut read: impl FnMut(ImageId, &Record)) {
        self.records.iter().for_each(|entry| read(*entry.key(), entry.value()));
    }

    pub fn ids(&self) -> Vec<ImageId> {
        self.records.iter().map(|entry| *entry.key()).collect()
    }

    /// Does nothing if the image has a record, and tells whether it had none.
    pub fn insert(&self, id: ImageId, record: impl FnOnce() -> Record) -> bool {
        let Entry::Vacant(entry) = self.records.entry(id) else { return false };
        self.layers.write().add(id, &entry.insert(record().into()));
        true
    }

    pub fn apply(&self, id: ImageId, change: Change<'_>) -> Effect {
        let Some(mut record) = self.records.get_mut(&id) else { return Effect::default() };
        // A list of layers never changes once it is known.
        let was_known = record.layers().list().is_some();
        let effect = record.apply(id, change);
        if effect.is_changed && !was_known {
            self.layers.write().add(id, &record);
        }
        effect
    }

    pub fn remove(&self, id: ImageId) {
        let Some((_, record)) = self.records.remove(&id) else { return };
        let mut layers = self.layers.write();
        layers.unread.remove(&id);
        for entry in entries(id, &record) {
            layers.listers.remove(&entry);
        }
    }
}

impl LayerIndex {
    fn add(&mut self, id: ImageId, record: &Record) {
        self.listers.extend(entries(id, record));
        match record.layers().is_inherited() {
            true => self.unread.insert(id),
            false => self.unread.remove(&id),
        };
    }
}

impl Sharers for Others<'_> {
    fn any(&self, layer: LayerId, test: &mut dyn FnMut(&Record) -> bool) -> bool {
        let (Self(index, own), layers) = (self, self.0.layers.read_recursive());
        let bound = |byte| (layer.prefix(), Arc::new(ImageId::from([byte; 32])));
        let mut lists_it_and_passes = |it: &Record| {
            it.layers().list().is_some_and(|list| list.ids.contains(&layer)) && test(it)
        };
        let mut others = layers.listers.range(bound(0)..=bound(u8::MAX)).filter(|it| *it.1 != *own);
        others.any(|(_, id)| index.get(**id).is_some_and(|it| lists_it_and_passes(&it)))
    }

    fn are_all_known(&self) -> bool {
        self.0.layers.read_recursive().unread.is_empty()
    }
}

fn entries(id: ImageId, record: &Record) -> impl Iterator<Item = (u64, Arc<ImageId>)> {
    let (id, layers) = (Arc::new(id), record.layers().list().into_iter().flat_map(|it| &it.ids));
    layers.map(move |layer| (layer.prefix(), id.clone()))
}
