//! The predicted time of kernels that run one after another, or as a band.
//!
//! The cost model takes the operands of a member to be as near as their size in one block allows. That
//! is so of the values that pass between members; fetching the others is added here.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use tfc_ir::cost::{self, Level, MIN_PARALLEL_CYCLES, WRITE_FACTOR, overlapped};
use tfc_ir::kernel::{Kernel, Operand};

use super::Flow;
use super::block::Block;
use super::cuts::{Cut, touched};
use crate::lower::graph::Step;

/// Handing a launch to other threads and waiting for them.
pub(super) const FORK_CYCLES: f64 = 2_500.0;

/// Starting one member for one block.
const CALL_CYCLES: f64 = 60.0;

pub(super) struct Costs<'a> {
    flow: &'a Flow<'a>,
    kernels: RefCell<HashMap<Kernel, f64>>,
}

/// Memory that a block is the first to touch.
struct Fetch {
    member: usize,
    /// For all blocks together.
    bytes: f64,
    /// How many of those lie side by side in one block.
    run: f64,
}

impl<'a> Costs<'a> {
    pub fn new(flow: &'a Flow<'a>) -> Self {
        Self { flow, kernels: RefCell::default() }
    }

    /// The cycles of `step` on one thread.
    pub fn serial(&self, step: Step) -> f64 {
        self.kernel(self.flow.kernel(step).clone())
    }

    /// The time of a launch that takes so many `cycles` on one thread.
    pub fn launched(&self, cycles: f64) -> f64 {
        match (cycles / MIN_PARALLEL_CYCLES).floor().min(self.flow.session.target.cores as f64) {
            threads @ 2.0.. => cycles / threads + FORK_CYCLES,
            _ => cycles,
        }
    }

    /// The time of `members` as a band.
    pub fn band(&self, members: &[Step], cuts: &[Cut]) -> f64 {
        let (flow, block) = (self.flow, Block::new(self.flow, members, cuts));
        let target = &flow.session.target;
        let blocks: f64 = cuts.iter().map(|cut| flow.session.estimate(cut.count())).product();
        let fetches = self.fetches(members, cuts, &block, blocks);
        let level = Level::holding(fetches.iter().map(|fetch| fetch.bytes).sum(), target);
        let mut moving = vec![0.0; members.len()];
        for Fetch { member, bytes, run } in fetches {
            moving[member] += level.cycles(bytes, run) / blocks;
        }
        let each = block.graph.tasks().zip(moving).map(|(task, moving)| {
            let computing = self.kernel(task.kernel(|buffer| &block.layouts[buffer]));
            CALL_CYCLES + overlapped(computing, moving)
        });
        let each: f64 = each.sum();
        self.launched(blocks * each).max((blocks / target.cores as f64).ceil() * each)
    }

    fn fetches(&self, members: &[Step], cuts: &[Cut], block: &Block, blocks: f64) -> Vec<Fetch> {
        let (flow, mut seen, mut fetches) = (self.flow, HashSet::new(), Vec::new());
        for (member, cut_task) in block.graph.tasks().enumerate() {
            let task = flow.task(members[member]);
            let is_partial = cuts.iter().any(|cut| cut.label.axes[member] >= task.parallel);
            for ((operand, view), part) in task.views.iter().zip(cut_task.views.values()) {
                let whole = part.buffer.and_then(|part| block.wholes[part]);
                let Some(buffer) = whole.filter(|&buffer| seen.insert(buffer)) else { continue };
                let in_block = touched(flow, task, member, view, cuts);
                let all = touched(flow, task, member, view, &[]);
                let bytes = match operand == Operand::OUTPUT {
                    // Each block writes a sum of its own, which is read again.
                    true if is_partial => (WRITE_FACTOR + 1.0) * in_block * blocks,
                    true => WRITE_FACTOR * all,
                    false => all,
                };
                let size = view.ty.dtype.size() as f64;
                let axes = view.map.iter().zip(flow.strides(buffer, view));
                let run = (cuts.iter().cartesian_product(axes))
                    .filter(|(cut, (index, _))| index.axis == Some(cut.label.axes[member]))
                    .map(|(cut, (_, stride))| stride.estimate().abs() * cut.block as f64 * size)
                    .fold(in_block, f64::min);
                fetches.push(Fetch { member, bytes, run: run.max(size) });
            }
        }
        fetches
    }

    fn kernel(&self, kernel: Kernel) -> f64 {
        let cycles = |kernel: &Kernel| cost::choose(kernel, &self.flow.session.target).1;
        *self.kernels.borrow_mut().entry(kernel).or_insert_with_key(cycles)
    }
}
