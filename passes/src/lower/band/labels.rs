//! Labels: the axes that several kernels share, so that each can be cut into the same blocks.
//!
//! Along a label, a member reads of the other members' results only the index that it is at.

use std::collections::HashMap;

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use tfc_ir::Dim;
use tfc_ir::kernel::{Form, Operand, Term};

use super::Flow;
use crate::lower::graph::Step;
use crate::lower::group::Index;
use crate::lower::task::Task;

#[derive(Clone)]
pub(super) struct Label {
    pub extent: Dim,
    /// The axis that it is of each member. It is parallel, unless no other member reads the result.
    pub axes: Vec<usize>,
}

/// The labels of `members`, which values connect.
pub(super) fn shared(flow: &Flow, members: &[Step]) -> Vec<Label> {
    let tasks = members.iter().map(|&member| flow.task(member)).collect_vec();
    let writers: HashMap<_, _> = tasks.iter().map(|task| task.output()).zip(0..).collect();
    let rank = tasks.iter().map(|task| task.extents.len()).max().unwrap_or(0);
    let node = |member: usize, axis: usize| member * rank + axis;

    let mut classes = UnionFind::new(members.len() * rank);
    let (mut links, mut joined) = (0, Vec::new());
    for (reader, task) in tasks.iter().enumerate() {
        for (operand, view) in task.views.iter().skip(1) {
            let Some(&writer) = view.buffer.and_then(|buffer| writers.get(&buffer)) else {
                continue;
            };
            links += 1;
            for [from, to] in link(flow, members[writer], members[reader], operand) {
                classes.union(node(writer, from), node(reader, to));
                joined.push(node(writer, from));
            }
        }
    }
    let links_in = joined.into_iter().map(|node| classes.find(node)).counts();
    let label = |first: usize| {
        let class = classes.find(first);
        let axis_of = |member| {
            (0..rank).filter(|&axis| classes.find(node(member, axis)) == class).exactly_one().ok()
        };
        links_in.get(&class).filter(|&&count| count == links)?;
        let axes = (0..members.len()).map(axis_of).collect::<Option<_>>()?;
        Some(Label { extent: tasks[0].extents[first], axes })
    };
    (0..tasks[0].extents.len()).filter_map(label).collect()
}

/// The axes of `writer` and of `reader` that go through one axis of the latter's `operand` in step.
fn link(flow: &Flow, writer: Step, reader: Step, operand: Operand) -> Vec<[usize; 2]> {
    let kernel = flow.kernel(reader);
    let is_table = |term: &Term| matches!(*term, Term::LoadAt(table, _) if table == operand);
    if kernel.nodes.values().any(|node| is_table(&node.term)) {
        return Vec::new();
    }
    // The parts of a plain sum can be added up afterwards.
    let is_sum = kernel.form == Form::Plain
        && kernel.reduction().is_some_and(|reduction| reduction.node == kernel.result);
    let (writer, reader) = (flow.task(writer), flow.task(reader));
    let written = whole_axes(flow, writer, Operand::OUTPUT);
    let pairs = whole_axes(flow, reader, operand).into_iter().filter_map(|(to, span)| {
        let &(from, _) = written.iter().find(|(_, other)| *other == span)?;
        (from < writer.parallel && (to < reader.parallel || is_sum)).then_some([from, to])
    });
    pairs.collect()
}

/// The axes of `task` that go through one whole axis of `operand` in order, with the extent and the
/// stride of that. Those two name it even in a buffer that is seen under several shapes.
fn whole_axes(flow: &Flow, task: &Task, operand: Operand) -> Vec<(usize, [Dim; 2])> {
    let view = &task.views[operand];
    let strides = flow.strides(view.buffer.expect("a result is in memory"), view);
    let whole = |(position, index): (usize, &Index)| {
        let (axis, extent) = (index.axis?, view.ty.shape[position]);
        let is_alone = view.map.iter().filter(|other| other.axis == index.axis).count() == 1;
        let is_whole = *index == Index::along(axis) && task.extents[axis] == extent;
        (is_alone && is_whole && extent != Dim::ONE).then_some((axis, [extent, strides[position]]))
    };
    view.map.iter().enumerate().filter_map(whole).collect()
}
