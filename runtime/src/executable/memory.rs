//! The memory of one call: the caller's workspace, or else the stack and then the pool.

use std::mem::MaybeUninit;

use super::Refusal;
use crate::ErrorKind;
use crate::abi::ALIGNMENT;
use crate::pool::Block;

/// The memory of a call that needs so little that the pool's lock would show in its time.
#[repr(align(64))]
pub(super) struct Stack(pub [MaybeUninit<u8>; 4096]);

/// Hands out pieces that are aligned, apart, and stay where they are until this is dropped.
pub(super) struct Memory<'a> {
    free: &'a mut [MaybeUninit<u8>],
    /// The length of the caller's workspace, if `free` is part of one.
    workspace: Option<usize>,
    /// The length of a workspace that holds the pieces so far, wherever it starts.
    needed: usize,
    /// A call takes two pieces: one for its sizes, and one for all that depends on them.
    blocks: [Option<Block>; 2],
}

impl<'a> Memory<'a> {
    /// Memory that all comes from `workspace`.
    #[inline]
    pub fn given(workspace: &'a mut [MaybeUninit<u8>]) -> Self {
        let (len, address) = (workspace.len(), workspace.as_ptr().addr());
        let padding = (address.next_multiple_of(ALIGNMENT) - address).min(len);
        Self { workspace: Some(len), ..Self::pooled(&mut workspace[padding..]) }
    }

    /// Memory that comes from `first`, which is aligned, where that has room.
    #[inline]
    pub fn pooled(first: &'a mut [MaybeUninit<u8>]) -> Self {
        Self { free: first, workspace: None, needed: ALIGNMENT - 1, blocks: [None, None] }
    }

    /// The length of a workspace that holds the pieces so far and one more of `bytes`.
    #[inline]
    pub fn needed_with(&self, bytes: usize) -> usize {
        self.needed.saturating_add(aligned(bytes))
    }

    /// The start of a piece of `bytes`, which a message about memory calls `what`.
    #[inline]
    pub fn take<E: Refusal>(&mut self, bytes: usize, what: &str) -> Result<*mut u8, E> {
        self.needed = self.needed_with(bytes);
        // A workspace that would do only at a lucky address is refused at every one.
        if let Some(len) = self.workspace.filter(|&len| len < self.needed) {
            let needed = self.needed;
            let why = format_args!("the workspace has {len} bytes, but needs at least {needed}");
            return Err(E::of(ErrorKind::OutOfMemory, why));
        }
        match self.free.split_off_mut(..aligned(bytes)) {
            Some(piece) => Ok(piece.as_mut_ptr().cast()),
            None => self.take_from_pool(bytes, what),
        }
    }

    fn take_from_pool<E: Refusal>(&mut self, bytes: usize, what: &str) -> Result<*mut u8, E> {
        let block = Block::new(bytes)
            .map_err(|error| E::of(error.kind(), format_args!("{what}: {error}")))?;
        let slot = self.blocks.iter_mut().find(|slot| slot.is_none());
        Ok(slot.expect("a call takes two pieces").insert(block).as_mut_ptr())
    }
}

/// `bytes`, rounded up to where the next piece may start. It saturates at more than any memory has.
#[inline]
pub(super) fn aligned(bytes: usize) -> usize {
    bytes.saturating_add(ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT
}
