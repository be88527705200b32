//! One task of a band as a small graph of its own, which can be costed, laid out and planned.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use tfc_ir::kernel::Base;
use tfc_ir::{Dim, TensorType};

use super::cuts::Cut;
use super::{Flow, Layouts};
use crate::lower::graph::{Buffer, Graph, Home, Layout, Step, Work};

pub(super) struct Block {
    /// A step for each member. Its arena is the thread's scratch memory.
    pub graph: Graph,
    /// The layouts of the whole graph, with the values in scratch memory made dense.
    pub layouts: Layouts,
    /// For each buffer that is not in scratch memory, the one in the whole graph that it is part of.
    pub wholes: SecondaryMap<Buffer, Option<Buffer>>,
}

impl Block {
    pub fn new(flow: &Flow, members: &[Step], cuts: &[Cut]) -> Self {
        let mut block =
            Self { graph: Graph::default(), layouts: Layouts::new(), wholes: SecondaryMap::new() };
        let mut private = HashMap::new();
        for (member, &step) in members.iter().enumerate() {
            let mut task = flow.task(step).clone();
            let output = task.output();
            let is_partial = cuts.iter().any(|cut| cut.label.axes[member] >= task.parallel);
            let block_along = |axis: Option<usize>| {
                let cut = cuts.iter().find(|cut| Some(cut.label.axes[member]) == axis);
                cut.map(|cut| Dim::from(cut.block))
            };
            for (axis, extent) in task.extents.iter_mut().enumerate() {
                *extent = block_along(Some(axis)).unwrap_or(*extent);
            }
            for view in task.views.values_mut() {
                let Some(whole) = view.buffer else { continue };
                let strides = flow.strides(whole, view);
                for (extent, index) in view.ty.shape.iter_mut().zip(&view.map) {
                    *extent = block_along(index.axis).unwrap_or(*extent);
                }
                if whole == output
                    && !is_partial
                    && flow.is_private(whole, members)
                    && view.ty.static_shape().is_some()
                {
                    private.insert(whole, block.in_scratch(flow, whole, &view.ty, &strides));
                }
                let part = private.get(&whole).copied();
                view.buffer = Some(part.unwrap_or_else(|| block.part(whole, &view.ty, strides)));
            }
            block.graph.steps.push(Work::Kernel(task));
        }
        block
    }

    /// A dense buffer for a block of `whole`, whose axes keep the order of its `strides`.
    fn in_scratch(
        &mut self,
        flow: &Flow,
        whole: Buffer,
        ty: &TensorType,
        strides: &[Dim],
    ) -> Buffer {
        let required = &flow.graph.buffers[whole].layout;
        let distance = |axis: &usize| strides[*axis].estimate();
        let order = (0..ty.rank()).sorted_by(|a, b| distance(b).total_cmp(&distance(a)));
        let layout = match required {
            Some(Layout::RowMajor) => Layout::RowMajor,
            _ => Layout::dense(&ty.shape, order),
        };
        let buffer = self.graph.buffer(ty, Home::Arena, required.as_ref().map(|_| layout.clone()));
        self.layouts[buffer] = layout;
        buffer
    }

    /// A buffer that stands for the first block of `whole`.
    fn part(&mut self, whole: Buffer, ty: &TensorType, strides: Vec<Dim>) -> Buffer {
        let layout = Layout::Strided(strides);
        let buffer = self.graph.buffer(ty, Home::Outside(Base::Null), Some(layout.clone()));
        (self.layouts[buffer], self.wholes[buffer]) = (layout, Some(whole));
        buffer
    }
}
