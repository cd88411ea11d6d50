//! One value for each key, which exists only while someone uses it.

use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;

use super::locked;

pub struct InUse<K, V>(Mutex<HashMap<K, Arc<V>>>);

pub struct Use<'a, K: Hash + Eq, V> {
    all: &'a InUse<K, V>,
    key: K,
    /// `None` only while it is dropped.
    value: Option<Arc<V>>,
}

impl<K, V> Default for InUse<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> InUse<K, V> {
    fn values(&self) -> MutexGuard<'_, HashMap<K, Arc<V>>> {
        locked(&self.0)
    }

    pub fn get(&self, key: K) -> Use<'_, K, V>
    where
        K: Clone,
        V: Default,
    {
        let value = self.values().entry(key.clone()).or_default().clone();
        Use { all: self, key, value: Some(value) }
    }
}

impl<K: Hash + Eq, V> Use<'_, K, V> {
    pub fn users(&self) -> usize {
        self.value.as_ref().map_or(0, |value| Arc::strong_count(value) - 1)
    }
}

impl<K: Hash + Eq, V> Deref for Use<'_, K, V> {
    type Target = V;

    fn deref(&self) -> &V {
        self.value.as_ref().expect("the value is there until the drop")
    }
}

impl<K: Hash + Eq, V> Drop for Use<'_, K, V> {
    fn drop(&mut self) {
        // The count changes only under the lock, so the last user knows that it is the last.
        let mut values = self.all.values();
        if self.users() == 1 {
            values.remove(&self.key);
        }
        self.value = None;
    }
}
