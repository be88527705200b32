//! Chooses which labels of a band to cut, and into what blocks.

use std::collections::HashMap;

use itertools::Itertools;
use tfc_ir::cost::LINE_BYTES;
use tfc_ir::{Dim, Target};

use super::Flow;
use super::labels::Label;
use crate::lower::graph::{Buffer, Step};
use crate::lower::task::{Task, View};

/// A block is a multiple of this many indices if it has room for them, so that it fills vectors.
const BLOCK_UNIT: usize = 16;

/// The most labels to cut. Each scatters a block further over the memory of the band's operands.
const MAX_CUTS: usize = 4;

/// Starting on a new run of memory costs about as much as reading this much of it.
const SHORT_RUN_BYTES: f64 = 2.0 * LINE_BYTES as f64;

/// A label in blocks of so many indices. Of a band's cuts, only the last has more than one.
#[derive(Clone)]
pub(super) struct Cut {
    pub label: Label,
    pub block: usize,
}

impl Cut {
    /// The number of blocks, of which the last may be short.
    pub fn count(&self) -> Dim {
        self.label.extent.ceil_div(self.block)
    }
}

/// `labels` in the order in which to cut them: first those that make the members read least again,
/// and that leave the longest runs in memory.
pub(super) fn ranked(flow: &Flow, members: &[Step], labels: Vec<Label>) -> Vec<Label> {
    let harm = |label: &Label| {
        let each = views(flow, members).map(|(member, buffer, view)| {
            let bytes = flow.bytes(&view.ty);
            let along = view.map.iter().position(|index| index.axis == Some(label.axes[member]));
            along.map_or(bytes, |along| {
                let stride = flow.strides(buffer, view)[along] * view.ty.dtype.size();
                let half = flow.session.estimate(stride * label.extent).abs() / 2.0;
                bytes * SHORT_RUN_BYTES / half.max(1.0)
            })
        });
        each.sum::<f64>()
    };
    let harms = labels.into_iter().map(|label| (harm(&label), label));
    harms.sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, label)| label).collect()
}

/// Cuts of the first of `labels` that bring the [`working_set`] within `budget` bytes, and give each
/// core a block. `None` if there are none, or if a block would not have a fixed size.
pub(super) fn choose(
    flow: &Flow,
    members: &[Step],
    labels: &[Label],
    budget: f64,
) -> Option<Vec<Cut>> {
    let (mut cuts, mut blocks) = (Vec::new(), 1.0);
    for label in labels.iter().take(MAX_CUTS) {
        cuts.push(Cut { label: label.clone(), block: 1 });
        let extent = flow.session.estimate(label.extent).max(1.0);
        let fitting = budget / working_set(flow, members, &cuts);
        if fitting >= 1.0 && has_fixed_size(flow, members, &cuts) {
            let shared = extent / (flow.session.target.cores as f64 / blocks).ceil();
            let most = fitting.min(shared.ceil()) as usize;
            cuts.last_mut()?.block = rounded(most, label.extent, &flow.session.target);
            return Some(cuts);
        }
        blocks *= extent;
    }
    None
}

/// A block of about `most` indices, which divides `extent` if one that suits does: a short last block
/// needs kernels of its own.
fn rounded(most: usize, extent: Dim, target: &Target) -> usize {
    let unit = BLOCK_UNIT.min(1 << most.ilog2());
    let divides = |block: &usize| extent.modulo(*block) == Dim::ZERO;
    let multiples = (most / 2 / unit + 1..=most / unit).rev().map(|units| units * unit);
    let fewest_lanes = unit.min(target.vector_bytes / size_of::<f64>());
    let near = (most - most / 4..=most + most / 4).rev().filter(|block| block % fewest_lanes == 0);
    multiples.chain(near).find(divides).unwrap_or(most / unit * unit)
}

fn has_fixed_size(flow: &Flow, members: &[Step], cuts: &[Cut]) -> bool {
    members.iter().enumerate().all(|(member, &step)| {
        let is_cut = |axis| cuts.iter().any(|cut| cut.label.axes[member] == axis);
        let mut extents = flow.task(step).extents.iter().enumerate();
        extents.all(|(axis, extent)| is_cut(axis) || extent.as_usize().is_some())
    })
}

/// The most bytes that a block needs at one time of the values that differ from block to block.
pub(super) fn working_set(flow: &Flow, members: &[Step], cuts: &[Cut]) -> f64 {
    let mut lives = HashMap::<Buffer, (usize, usize, u64)>::new();
    for (member, buffer, view) in views(flow, members) {
        if cuts.iter().all(|cut| view.follows(cut.label.axes[member])) {
            let bytes = touched(flow, flow.task(members[member]), member, view, cuts) as u64;
            let life = lives.entry(buffer).or_insert((member, member, 0));
            *life = (life.0, member, life.2.max(bytes));
        }
    }
    let mut alive = vec![0_u64; members.len()];
    for (first, last, bytes) in lives.into_values() {
        alive[first..=last].iter_mut().for_each(|total| *total = total.saturating_add(bytes));
    }
    alive.into_iter().max().unwrap_or(0).max(1) as f64
}

/// The bytes of `view` that `task`, the member at this position, touches in one block.
pub(super) fn touched(flow: &Flow, task: &Task, member: usize, view: &View, cuts: &[Cut]) -> f64 {
    let extent = |axis: usize| match cuts.iter().find(|cut| cut.label.axes[member] == axis) {
        Some(cut) => cut.block as f64,
        None => flow.session.estimate(task.extents[axis]),
    };
    let axes = (0..task.extents.len()).filter(|&axis| view.follows(axis));
    axes.map(extent).product::<f64>() * view.ty.dtype.size() as f64
}

/// Every view of memory that `members` have, with the position of its member.
fn views<'a>(
    flow: &'a Flow,
    members: &'a [Step],
) -> impl Iterator<Item = (usize, Buffer, &'a View)> {
    members.iter().enumerate().flat_map(|(member, &step)| {
        flow.task(step).views.values().filter_map(move |view| Some((member, view.buffer?, view)))
    })
}
