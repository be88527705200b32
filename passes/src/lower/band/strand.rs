//! Turns the members of a band and their cuts into strands: one for the full blocks, and one for the
//! short block at the end.

use cranelift_entity::{EntityRef, PrimaryMap};
use itertools::Itertools;
use tfc_ir::kernel::{Address, Axis, Base, Form, Member, Operand, Strand, Term};
use tfc_ir::{Diagnostic, Dim, TensorType};

use super::block::Block;
use super::cuts::Cut;
use super::{Band, Flow, Layouts};
use crate::lower::graph::{Buffer, Graph, Home, Layout, Step};
use crate::lower::group::identity_map;
use crate::lower::task::{Task, View};
use crate::lower::{layout, memory};

/// New buffers, for members that sum over a cut label. Each block's sum is stored, and a kernel after
/// the band adds them in order.
pub(super) struct Partials {
    first: usize,
    buffers: Vec<(TensorType, Layout)>,
}

impl Partials {
    pub fn after(graph: &Graph) -> Self {
        Self { first: graph.buffers.len(), buffers: Vec::new() }
    }

    pub fn add_to(self, graph: &mut Graph, layouts: &mut Layouts) {
        for (ty, layout) in self.buffers {
            let buffer = graph.buffer(&ty, Home::Arena, Some(layout.clone()));
            layouts[buffer] = layout;
        }
    }

    /// A buffer for `count` results of `member`, and the task that adds them up.
    fn add(&mut self, flow: &Flow, member: Step, count: Dim) -> (Buffer, Task) {
        let task = flow.task(member);
        let (output, rank) = (&task.views[Operand::OUTPUT], task.views[Operand::OUTPUT].ty.rank());
        let shape = [&output.ty.shape[..], &[count]].concat();
        let ty = TensorType::new(output.ty.dtype, shape.iter().copied());
        let strides = [flow.strides(task.output(), output), vec![output.ty.elements()]].concat();
        let buffer = Buffer::new(self.first + self.buffers.len());

        let whole = View { map: identity_map(rank), ..output.clone() };
        let mut total = Task::new(whole, shape, rank, task.span);
        let part = total.load(buffer, &ty, identity_map(rank + 1));
        let algebra = flow.kernel(member).reduction().expect("only a sum has parts").algebra;
        let sum = total.push(ty.dtype, Term::Reduce(algebra, [part].into_iter().collect()));
        total.outcome = Some((sum, Form::Plain));
        total.source.ops.push("reduce");
        self.buffers.push((ty, Layout::Strided(strides)));
        (buffer, total)
    }
}

/// A member of a band, before the blocks that it runs for are known.
struct Placed<'a> {
    task: &'a Task,
    buffers: PrimaryMap<Operand, Option<Buffer>>,
    /// For each cut, the way from one block to the next.
    across: Vec<Axis>,
}

impl Band {
    /// Adds the strands that run `members` for each block of `cuts`. Gives the tasks that must follow.
    pub(super) fn add_strands(
        &mut self,
        flow: &Flow,
        members: &[Step],
        cuts: &[Cut],
        partials: &mut Partials,
    ) -> Result<Vec<Task>, Diagnostic> {
        let mut block = Block::new(flow, members, cuts);
        if !cuts.is_empty() {
            block.layouts = layout::assign(&block.graph, &flow.session.target);
        }
        let scratch = memory::place(&block.graph, block.graph.steps.keys().collect())?;
        self.needs_scratch(scratch.arena_bytes);
        let address = |buffer: Buffer| match block.wholes[buffer] {
            Some(_) => Base::Null.into(),
            None => Address { base: Base::Scratch, offset: scratch.offsets[buffer] },
        };

        let mut totals = Vec::new();
        let mut place = |(member, task)| {
            let mut placed = Placed::new(flow, &block, (member, members[member]), task, cuts);
            let summed = cuts.iter().positions(|cut| cut.label.axes[member] >= task.parallel);
            let (mut count, mut is_partial) = (Dim::ONE, false);
            for cut in summed {
                let bytes = flow.task(members[member]).views[Operand::OUTPUT].ty.bytes();
                placed.across[cut].strides[Operand::OUTPUT] = count * bytes;
                (count, is_partial) = (count * cuts[cut].count(), true);
            }
            if is_partial {
                let (buffer, total) = partials.add(flow, members[member], count);
                placed.buffers[Operand::OUTPUT] = Some(buffer);
                totals.push(total);
            }
            placed
        };
        let placed = block.graph.tasks().enumerate().map(&mut place).collect_vec();

        for run in runs(cuts) {
            let member = |(member, placed): (usize, &Placed)| {
                let (mut task, mut across) = (placed.task.clone(), placed.across.clone());
                if let Some((cut, axis)) = cuts.last().zip(across.last_mut()) {
                    (task.extents[cut.label.axes[member]], axis.extent) = (run.extent, run.count);
                }
                let mut launch = task.launch(|buffer| &block.layouts[buffer], address);
                for (operand, &stride) in across.last().into_iter().flat_map(|axis| &axis.strides) {
                    let place = &mut launch.operands[operand];
                    place.offset = place.offset + stride * run.first;
                }
                across.reverse();
                Member { launch, across }
            };
            let members = placed.iter().enumerate().map(member).collect();
            self.band.strands.push(Strand { members });
            self.buffers.extend(placed.iter().map(|placed| placed.buffers.clone()));
        }
        Ok(totals)
    }
}

impl<'a> Placed<'a> {
    /// `task` is what `block` has made of the member at this position and step.
    fn new(
        flow: &Flow,
        block: &Block,
        (member, step): (usize, Step),
        task: &'a Task,
        cuts: &[Cut],
    ) -> Self {
        let whole = |view: &View| view.buffer.and_then(|buffer| block.wholes[buffer]);
        let axes = flow.task(step).axes(|buffer| &flow.layouts[buffer]);
        let across = |cut: &Cut| {
            let mut axis = axes[cut.label.axes[member]].coarsened(cut.block.into(), cut.count());
            for (operand, view) in &task.views {
                if view.buffer.is_some() && whole(view).is_none() {
                    axis.strides[operand] = Dim::ZERO;
                }
            }
            axis
        };
        let buffers = task.views.values().map(whole).collect();
        Self { task, buffers, across: cuts.iter().map(across).collect() }
    }
}

/// Neighbouring blocks of a band's last cut that have one extent.
struct Run {
    first: Dim,
    count: Dim,
    extent: Dim,
}

fn runs(cuts: &[Cut]) -> Vec<Run> {
    let (length, block) = cuts.last().map_or((Dim::ONE, 1), |cut| (cut.label.extent, cut.block));
    let full = |count| Run { first: Dim::ZERO, count, extent: block.into() };
    if length.modulo(block) == Dim::ZERO {
        return vec![full(length.floor_div(block))];
    }
    // The last block is never empty, so its kernels are planned for a likely size.
    let first = (length - 1).maximum(0).floor_div(block);
    let extent = (length - first * block).maximum(0);
    vec![full(first), Run { first, count: length.minimum(1), extent }]
}
