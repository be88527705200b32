//! The memory plan: the order of the steps, and a place in the arena for each intermediate.
//!
//! Two buffers share bytes only if no step needs both. A buffer is needed from the first step that
//! writes it, so it never overlaps what that step reads.

use std::cmp::Reverse;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use petgraph::graph::{DiGraph, NodeIndex, UnGraph};
use petgraph::visit::DfsPostOrder;
use tfc_ir::{Diagnostic, Dim};
use tfc_runtime::ErrorKind;
use tfc_runtime::abi::ALIGNMENT;

use super::graph::{Buffer, Graph, Home, Step, Work};

pub(super) struct Memory {
    pub order: Vec<Step>,
    /// For each buffer whose home is the arena.
    pub offsets: SecondaryMap<Buffer, Dim>,
    pub arena_bytes: Dim,
}

/// Has an edge between two buffers that are needed at the same time. Its indices are [`Buffer`]s.
type Conflicts = UnGraph<(), ()>;

pub(super) fn plan(graph: &Graph) -> Result<Memory, Diagnostic> {
    let order = depth_first_order(graph);
    let conflicts = conflicts(graph, &order);
    // In a region that is never entered, the guards need not hold and a size may be negative.
    let size = |buffer: Buffer| {
        graph.buffers[buffer].ty.bytes().maximum(0).ceil_div(ALIGNMENT) * ALIGNMENT
    };
    let written = graph.steps.values().flat_map(Work::writes).unique();
    let in_arena = written.filter(|&buffer| graph.buffers[buffer].home == Home::Arena);
    let (fixed, symbolic): (Vec<_>, Vec<_>) = in_arena
        .map(|buffer| (buffer, size(buffer)))
        .partition(|(_, size)| size.as_usize().is_some());

    let mut memory =
        Memory { order, offsets: SecondaryMap::with_default(Dim::ZERO), arena_bytes: Dim::ZERO };
    memory.place_fixed(&fixed, &conflicts);
    memory.place_symbolic(&symbolic, &conflicts);
    if memory.arena_bytes.overflowed() {
        let message = "the intermediate results are too big: together they exceed 2^63 bytes";
        return Err(Diagnostic::new(ErrorKind::OutOfMemory, message));
    }
    Ok(memory)
}

/// The steps in an order that finishes one operand before it starts the next, the largest last.
/// Few buffers are then alive at once, and the largest is still in cache when it is read.
fn depth_first_order(graph: &Graph) -> Vec<Step> {
    let mut needs = DiGraph::<(), ()>::new();
    let mut writers = SecondaryMap::<Buffer, Option<NodeIndex>>::new();
    let mut readers = SecondaryMap::<Buffer, Vec<NodeIndex>>::new();
    let mut last_control = None;
    for step in graph.steps.values() {
        let node = needs.add_node(());
        // Checks keep their order, and so do loops, which may end only if an earlier check holds.
        let is_control = matches!(step, Work::Control(_));
        let mut earlier = Vec::from_iter(is_control.then(|| last_control.replace(node)).flatten());
        let size = |buffer: &Buffer| graph.buffers[*buffer].ty.bytes().estimate();
        let reads = step.reads().into_iter().unique().sorted_by(|a, b| size(a).total_cmp(&size(b)));
        for buffer in reads {
            earlier.extend(writers[buffer]);
            readers[buffer].push(node);
        }
        for buffer in step.writes() {
            earlier.extend(writers[buffer].replace(node));
            earlier.append(&mut readers[buffer]);
        }
        // The search enters the edges of a node in the order in which they were added.
        needs.extend_with_edges(earlier.into_iter().map(|needed| (node, needed)));
    }
    let mut search = DfsPostOrder::empty(&needs);
    let mut order = Vec::new();
    for last in needs.externals(petgraph::Incoming) {
        search.move_to(last);
        order
            .extend(std::iter::from_fn(|| search.next(&needs)).map(|node| Step::new(node.index())));
    }
    order
}

fn conflicts(graph: &Graph, order: &[Step]) -> Conflicts {
    let mut last_users = SecondaryMap::<Buffer, Step>::new();
    for &step in order {
        let work = &graph.steps[step];
        work.reads().into_iter().chain(work.writes()).for_each(|buffer| last_users[buffer] = step);
    }
    let mut conflicts = Conflicts::default();
    graph.buffers.keys().for_each(|_| _ = conflicts.add_node(()));
    let mut alive = Vec::<Buffer>::new();
    for &step in order {
        for buffer in graph.steps[step].writes() {
            if graph.buffers[buffer].home == Home::Arena && !alive.contains(&buffer) {
                conflicts
                    .extend_with_edges(alive.iter().map(|other| (buffer.as_u32(), other.as_u32())));
                alive.push(buffer);
            }
        }
        alive.retain(|&buffer| last_users[buffer] != step);
    }
    conflicts
}

fn rivals(conflicts: &Conflicts, buffer: Buffer) -> impl Iterator<Item = Buffer> {
    conflicts.neighbors(NodeIndex::new(buffer.index())).map(|node| Buffer::new(node.index()))
}

impl Memory {
    /// Puts each buffer, largest first, at the lowest offset that its rivals leave free.
    fn place_fixed(&mut self, buffers: &[(Buffer, Dim)], conflicts: &Conflicts) {
        let mut ranges = SecondaryMap::<Buffer, Option<(u64, u64)>>::new();
        let sizes = buffers.iter().filter_map(|&(buffer, size)| Some((buffer, size.as_usize()?)));
        for (buffer, size) in sizes.sorted_by_key(|&(_, size)| Reverse(size)) {
            let end = |start: u64| start.saturating_add(size as u64);
            let mut start = 0;
            for (from, to) in rivals(conflicts, buffer).filter_map(|rival| ranges[rival]).sorted() {
                if end(start) <= from {
                    break;
                }
                start = start.max(to);
            }
            ranges[buffer] = Some((start, end(start)));
            self.offsets[buffer] = (start as usize).into();
            self.arena_bytes = self.arena_bytes.maximum(end(start) as usize);
        }
    }

    /// Sizes that are unknown cannot be compared, so only buffers of the same size share a slot.
    fn place_symbolic(&mut self, buffers: &[(Buffer, Dim)], conflicts: &Conflicts) {
        let mut slots = Vec::<(Dim, Dim)>::new();
        let mut slot_of = SecondaryMap::<Buffer, Option<usize>>::new();
        for &(buffer, size) in buffers {
            let taken = rivals(conflicts, buffer).filter_map(|rival| slot_of[rival]).collect_vec();
            let free =
                (0..slots.len()).find(|slot| slots[*slot].1 == size && !taken.contains(slot));
            let slot = free.unwrap_or_else(|| {
                slots.push((self.arena_bytes, size));
                self.arena_bytes = self.arena_bytes + size;
                slots.len() - 1
            });
            slot_of[buffer] = Some(slot);
            self.offsets[buffer] = slots[slot].0;
        }
    }
}
