//! Who owns a tensor's bytes. Each allocation is move-only and belongs to exactly
//! one group; tensors share the group. So whoever holds the only reference to a
//! group may write to its allocations, and nobody else may.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Element;
use crate::pool::Block;

/// Initialised bytes that stay at one address until dropped.
pub(super) enum Allocation {
    Pooled(Block),
    Adopted(Box<dyn AdoptedVec>),
}

/// A caller's `Vec`, with its element type erased.
pub(super) trait AdoptedVec: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// Not a `&mut [u8]`, through which safe code could forge an invalid `bool`.
    fn as_mut_ptr(&mut self) -> *mut u8;
}

impl<T: Element> AdoptedVec for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn as_mut_ptr(&mut self) -> *mut u8 {
        Vec::as_mut_ptr(self).cast()
    }
}

// Erasing the type hides that these are plain numbers, which no panic can corrupt.
impl UnwindSafe for Allocation {}
impl RefUnwindSafe for Allocation {}

/// The sole owner of some allocations.
struct Group {
    allocations: SmallVec<[Allocation; 1]>,
}

/// A shared reference to one allocation, which keeps its whole group alive.
#[derive(Clone)]
pub(super) struct Storage {
    group: Arc<Group>,
    slot: usize,
}

impl Storage {
    /// Moves `allocation` into a group of its own.
    pub(super) fn new(allocation: Allocation) -> Self {
        Self { group: Arc::new(Group { allocations: [allocation].into() }), slot: 0 }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        match &self.group.allocations[self.slot] {
            Allocation::Pooled(block) => block.bytes(),
            Allocation::Adopted(vec) => vec.bytes(),
        }
    }

    /// The first byte, for writing, unless the group is shared.
    #[inline]
    pub(super) fn as_mut_ptr(&mut self) -> Option<*mut u8> {
        Some(match &mut Arc::get_mut(&mut self.group)?.allocations[self.slot] {
            Allocation::Pooled(block) => block.as_mut_ptr(),
            Allocation::Adopted(vec) => vec.as_mut_ptr(),
        })
    }
}
