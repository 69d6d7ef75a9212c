use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Hands out one shared value for each key, which lives for as long as someone holds it.
#[derive(educe::Educe)]
#[educe(Default(bound = false))]
pub struct WeakMap<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Eq + Hash, V> WeakMap<K, V> {
    pub fn get_or(&self, key: K, create: impl FnOnce() -> V) -> Arc<V> {
        let mut map = self.0.lock();
        if let Some(value) = map.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(create());
        map.insert(key, Arc::downgrade(&value));
        value
    }
}
