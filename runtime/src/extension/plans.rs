//! What kernels have worked out ahead for an op and its types. Each family keeps the plans that
//! were used last.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Kernel;
use super::registry::family_of;
use crate::{DType, Result};

const DEFAULT_CAPACITY: usize = 64;

/// How the cache of one family's plans has fared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanStats {
    /// Requests that found their plan.
    pub hits: u64,
    /// Requests that had to make one.
    pub misses: u64,
    /// Plans that were dropped to make room.
    pub evictions: u64,
    /// Plans that are kept now.
    pub entries: usize,
}

/// The statistics of the plans of `K`, which this [registers](super::register_kernel).
pub fn plan_stats<K: Kernel>() -> Result<PlanStats> {
    let family = family_of::<K>()?;
    let cache = family.plans.lock();
    Ok(PlanStats { entries: cache.entries.len(), ..cache.stats })
}

/// Keeps at most so many `plans` of `K`, in place of 64. This [registers](super::register_kernel) it.
pub fn set_plan_capacity<K: Kernel>(plans: usize) -> Result<()> {
    family_of::<K>()?.plans.change(|cache| cache.capacity = plans);
    Ok(())
}

/// What a plan is for.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub payload: &'a [u8],
    /// Those of the operands, and then of the results.
    pub types: &'a [(DType, &'a [usize])],
}

struct Entry {
    payload: Vec<u8>,
    types: Vec<(DType, Vec<usize>)>,
    plan: Arc<dyn Any + Send + Sync>,
}

impl Entry {
    fn serves<P: Any>(&self, key: Key) -> bool {
        let types = self.types.iter().map(|(dtype, shape)| (*dtype, &shape[..]));
        self.plan.is::<P>() && self.payload == key.payload && types.eq(key.types.iter().copied())
    }
}

struct Cache {
    /// The one that was used last comes first.
    entries: VecDeque<Entry>,
    capacity: usize,
    stats: PlanStats,
}

/// The plans of one family. No code of the family runs while they are locked.
pub(super) struct Plans(Mutex<Cache>);

impl Default for Plans {
    fn default() -> Self {
        let (entries, stats) = Default::default();
        Self(Mutex::new(Cache { entries, capacity: DEFAULT_CAPACITY, stats }))
    }
}

impl Plans {
    /// The plan for `key`. Finding one allocates nothing.
    pub fn get<P: Any + Send + Sync>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<P>,
    ) -> Result<Arc<P>> {
        if let Some(plan) = self.find(key) {
            return Ok(plan);
        }
        let plan = Arc::new(make()?);
        self.change(|cache| {
            // Another thread may have made it meanwhile.
            if !cache.entries.iter().any(|entry| entry.serves::<P>(key)) {
                let types = key.types.iter().map(|&(dtype, shape)| (dtype, shape.into())).collect();
                let (payload, plan) = (key.payload.into(), Arc::clone(&plan));
                cache.entries.push_front(Entry { payload, types, plan });
            }
        });
        Ok(plan)
    }

    fn find<P: Any + Send + Sync>(&self, key: Key) -> Option<Arc<P>> {
        let Cache { entries, stats, .. } = &mut *self.lock();
        let position = entries.iter().position(|entry| entry.serves::<P>(key));
        let Some(entry) = position.and_then(|position| entries.remove(position)) else {
            stats.misses += 1;
            return None;
        };
        stats.hits += 1;
        entries.push_front(entry);
        Arc::clone(&entries[0].plan).downcast().ok()
    }

    /// Applies `edit`, and then drops what is over the capacity.
    fn change(&self, edit: impl FnOnce(&mut Cache)) {
        let mut cache = self.lock();
        edit(&mut cache);
        let kept = cache.entries.len().min(cache.capacity);
        let evicted = cache.entries.split_off(kept);
        cache.stats.evictions += evicted.len() as u64;
        drop(cache);
        drop(evicted);
    }

    fn lock(&self) -> MutexGuard<'_, Cache> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
