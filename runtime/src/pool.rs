//! The process-wide pool that tensors and the arenas of compiled calls draw on.
//!
//! Fresh memory costs a page fault for each page first touched, which can outweigh
//! the arithmetic done in it. So freed memory is kept for the next request of about
//! its size. What is kept never exceeds a [limit](set_limit), and is given up before
//! any request is refused.
//!
//! ```
//! use tfc_runtime::{DType, Tensor, pool};
//!
//! drop(Tensor::zeros(DType::F32, [1000, 1000])?);
//! assert!(pool::stats().idle_bytes() >= 4_000_000);
//! pool::clear();
//! assert_eq!(pool::stats().idle_bytes(), 0);
//! # Ok::<(), tfc_runtime::Error>(())
//! ```

mod region;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use self::region::Region;
use crate::{Error, ErrorKind, Result};

const DEFAULT_LIMIT: usize = 4usize.saturating_mul(1 << 30);

static POOL: Pool = Pool::new(DEFAULT_LIMIT);

/// What the pool holds now, and how well it has served so far.
pub fn stats() -> Stats {
    POOL.lock().stats
}

/// Sets how many idle bytes the pool may keep, 4 GiB at first, and frees any excess.
/// Memory in use does not count. A limit of 0 turns reuse off.
pub fn set_limit(bytes: usize) {
    POOL.set_limit(bytes);
}

/// Returns all idle memory to the system.
pub fn clear() {
    POOL.lock().shrink_to(0);
}

/// A snapshot of the pool. Byte counts include rounding up to a size class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    live_bytes: usize,
    idle_bytes: usize,
    limit: usize,
    hits: u64,
    misses: u64,
}

impl Stats {
    /// Bytes that tensors and arenas hold. Vectors that tensors adopted do not count.
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// Bytes kept for reuse.
    pub fn idle_bytes(&self) -> usize {
        self.idle_bytes
    }

    /// The most idle bytes that will be kept.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Requests served from idle memory.
    pub fn hits(&self) -> u64 {
        self.hits
    }

    /// Requests served with fresh memory from the system.
    pub fn misses(&self) -> u64 {
        self.misses
    }
}

/// Owned bytes, 64-byte aligned, that return to their pool when dropped.
/// Moving a block does not move its bytes.
pub(crate) struct Block {
    region: Region,
    len: usize,
    pool: &'static Pool,
}

impl Block {
    /// The contents are initialised but arbitrary: zero if fresh, stale if reused.
    pub(crate) fn new(bytes: usize) -> Result<Block> {
        POOL.take(bytes)
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes_mut().as_mut_ptr()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.region.bytes()[..self.len]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.region.bytes_mut()[..self.len]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.pool.lock().shelve(std::mem::take(&mut self.region));
    }
}

struct Pool(Mutex<Shelves>);

impl Pool {
    const fn new(limit: usize) -> Self {
        let stats = Stats { live_bytes: 0, idle_bytes: 0, limit, hits: 0, misses: 0 };
        Self(Mutex::new(Shelves { by_size: BTreeMap::new(), clock: 0, stats }))
    }

    fn lock(&self) -> MutexGuard<'_, Shelves> {
        // Blocks lock while unwinding, when a second panic would abort.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_limit(&self, bytes: usize) {
        let mut shelves = self.lock();
        shelves.stats.limit = bytes;
        shelves.shrink_to(bytes);
    }

    fn take(&'static self, len: usize) -> Result<Block> {
        let region = size_class(len).and_then(|size| {
            let reused = self.lock().reuse(size);
            reused.or_else(|| self.allocate(size))
        });
        let region = region.ok_or_else(|| out_of_memory(len))?;
        Ok(Block { region, len, pool: self })
    }

    fn allocate(&self, size: usize) -> Option<Region> {
        let region = Region::zeroed(size).or_else(|| {
            self.lock().shrink_to(0);
            Region::zeroed(size)
        })?;
        let stats = &mut self.lock().stats;
        stats.misses += 1;
        stats.live_bytes += size;
        Some(region)
    }
}

/// The idle regions. An emptied shelf keeps its place and capacity, so taking a
/// region and putting it back allocates nothing.
struct Shelves {
    /// One shelf per size class, each with its oldest region at the front.
    by_size: BTreeMap<usize, VecDeque<Idle>>,
    /// Counts the regions ever shelved.
    clock: u64,
    stats: Stats,
}

struct Idle {
    region: Region,
    since: u64,
}

impl Shelves {
    /// Takes the smallest region that fits and wastes at most a quarter of `size`.
    /// Among equals it takes the newest, which is likeliest to be in cache.
    fn reuse(&mut self, size: usize) -> Option<Region> {
        let mut fitting = self.by_size.range_mut(size..=size.saturating_add(size / 4));
        let region = fitting.find_map(|(_, shelf)| shelf.pop_back())?.region;
        self.stats.hits += 1;
        self.stats.idle_bytes -= region.size();
        self.stats.live_bytes += region.size();
        Some(region)
    }

    fn shelve(&mut self, region: Region) {
        let size = region.size();
        self.stats.live_bytes -= size;
        // A region that could never be kept must not push the others out.
        let Some(room_for_others) = self.stats.limit.checked_sub(size) else { return };
        self.shrink_to(room_for_others);
        self.clock += 1;
        self.stats.idle_bytes += size;
        self.by_size.entry(size).or_default().push_back(Idle { region, since: self.clock });
    }

    /// Frees the regions that have been idle longest until at most `bytes` remain.
    fn shrink_to(&mut self, bytes: usize) {
        while self.stats.idle_bytes > bytes
            && let Some(oldest) = self.pop_oldest()
        {
            self.stats.idle_bytes -= oldest.region.size();
        }
    }

    fn pop_oldest(&mut self) -> Option<Idle> {
        let stocked = self.by_size.values_mut().filter(|shelf| !shelf.is_empty());
        stocked.min_by_key(|shelf| shelf[0].since)?.pop_front()
    }
}

/// Rounds up to one of sixteen sizes per doubling, which bounds the number of shelves.
fn size_class(bytes: usize) -> Option<usize> {
    let bytes = bytes.max(1);
    let step = (1 << bytes.ilog2()) / 16;
    bytes.checked_next_multiple_of(region::ALIGNMENT.max(step))
}

/// The error for a request of `bytes` that the system refused.
pub(crate) fn out_of_memory(bytes: usize) -> Error {
    let units = [("PiB", 50), ("TiB", 40), ("GiB", 30), ("MiB", 20)];
    let rounded = match units.into_iter().find(|&(_, log2)| bytes as u64 >> log2 > 0) {
        Some((unit, log2)) => format!(" ({:.1} {unit})", bytes as f64 / 2f64.powi(log2)),
        None => String::new(),
    };
    Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes{rounded}"))
}
