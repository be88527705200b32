//! The compiled versions of one function, most recently used first.
//!
//! The cache never holds more versions than its capacity, and remembers as many keys of evicted
//! ones, only so as to say why a call compiles. A lookup scans the keys, since a loop's version is
//! the first and a key that differs usually does so early.

use std::collections::VecDeque;
use std::sync::Arc;

use tfc_frontend::Part;

use super::key::Key;

/// What the cache of a [`Jit`](crate::Jit) holds, and how it has fared since it was last cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// Calls that found compiled code.
    pub hits: u64,
    /// Calls that had to trace and compile.
    pub misses: u64,
    /// Versions that were dropped to make room.
    pub evictions: u64,
    /// Versions held now.
    pub entries: usize,
    /// The most versions that it holds.
    pub capacity: usize,
}

pub(super) struct Cache<Version> {
    versions: VecDeque<(Key, Arc<Version>)>,
    evicted: VecDeque<Key>,
    stats: CacheStats,
}

impl<Version> Cache<Version> {
    pub fn new(capacity: usize) -> Self {
        let stats = CacheStats { hits: 0, misses: 0, evictions: 0, entries: 0, capacity };
        Self { versions: VecDeque::new(), evicted: VecDeque::new(), stats }
    }

    pub fn stats(&self) -> CacheStats {
        CacheStats { entries: self.versions.len(), ..self.stats }
    }

    /// The version that serves a call with these parts, which becomes the most recently used.
    pub fn find(&mut self, parts: &[Part]) -> Option<Arc<Version>> {
        let Some(position) = self.position(parts) else {
            self.stats.misses += 1;
            return None;
        };
        self.stats.hits += 1;
        (0..position).rev().for_each(|earlier| self.versions.swap(earlier, earlier + 1));
        Some(Arc::clone(&self.versions[0].1))
    }

    /// Adds the version compiled for `parts`, in place of any that another thread added meanwhile.
    pub fn insert(&mut self, parts: &[Part], key: Key, version: Arc<Version>) {
        self.versions.retain(|(key, _)| !key.matches(parts));
        self.evicted.retain(|key| !key.matches(parts));
        self.versions.push_front((key, version));
        if self.versions.len() > self.stats.capacity {
            self.stats.evictions += 1;
            self.evicted.extend(self.versions.pop_back().map(|(key, _)| key));
        }
        if self.evicted.len() > self.stats.capacity.max(1) {
            self.evicted.pop_front();
        }
    }

    /// Why no version serves `parts`, whose own key is `key`.
    pub fn explain_miss(&self, parts: &[Part], key: &Key) -> String {
        if self.evicted.iter().any(|evicted| evicted.matches(parts)) {
            return format!("its code was evicted from a cache of {}", self.stats.capacity);
        }
        let known = self.versions.iter().map(|(key, _)| key).chain(&self.evicted);
        let nearest = known.min_by_key(|old| old.mismatches(parts).count());
        let change =
            nearest.and_then(|old| Some(key.change_from(old, old.mismatches(parts).next()?)));
        change.unwrap_or_else(|| "first call".to_owned())
    }

    fn position(&self, parts: &[Part]) -> Option<usize> {
        self.versions.iter().position(|(key, _)| key.matches(parts))
    }
}
