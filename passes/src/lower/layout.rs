//! Chooses the axis order of each intermediate.
//!
//! Steps are taken in order, so the layouts of a step's operands are known. Each of a few candidate
//! orders is charged for the step that writes it and for the first step that reads it, the latter
//! with the best of its own candidates.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use tfc_ir::kernel::{Axis, Operand};
use tfc_ir::{Target, cost};

use super::graph::{Buffer, Graph, Layout, StepData};

type Layouts = SecondaryMap<Buffer, Layout>;

/// A buffer with fewer elements than this stays row-major: no order can gain much, and alike steps
/// then share their code.
const MIN_ELEMENTS: f64 = 64.0;

pub(super) fn assign(graph: &Graph, target: &Target) -> Layouts {
    let mut layouts = Layouts::new();
    for (buffer, data) in &graph.buffers {
        layouts[buffer] = data.layout.clone().unwrap_or_default();
    }
    let mut first_readers = SecondaryMap::<Buffer, Option<&StepData>>::new();
    for step in graph.steps.values().rev() {
        step.inputs().for_each(|buffer| first_readers[buffer] = Some(step));
    }

    for step in graph.steps.values() {
        let (buffer, reader) = (step.output(), first_readers[step.output()]);
        let choices = candidates(graph, step, reader, &layouts);
        if choices.len() == 1 {
            layouts[buffer] = choices[0].clone();
            continue;
        }
        let charged = choices.into_iter().map(|layout| {
            layouts[buffer] = layout.clone();
            let reading = reader.map_or(0.0, |reader| {
                let choices = candidates(graph, reader, None, &layouts);
                let each = choices.iter().map(|output| cycles(reader, output, &layouts, target));
                each.fold(f64::INFINITY, f64::min)
            });
            (cycles(step, &layout, &layouts, target) + reading, layout)
        });
        let best = charged.min_by(|a, b| a.0.total_cmp(&b.0));
        layouts[buffer] = best.map(|(_, layout)| layout).unwrap_or_default();
    }
    layouts
}

fn cycles(step: &StepData, output: &Layout, layouts: &Layouts, target: &Target) -> f64 {
    let kernel =
        step.kernel(|buffer| if buffer == step.output() { output } else { &layouts[buffer] });
    cost::choose(&kernel, target).1
}

/// The layouts worth trying for the output of `step`; on a tie the earlier is better.
fn candidates(
    graph: &Graph,
    step: &StepData,
    reader: Option<&StepData>,
    layouts: &Layouts,
) -> Vec<Layout> {
    let output = &graph.buffers[step.output()];
    if output.layout.is_some() || output.ty.elements().estimate() < MIN_ELEMENTS {
        return vec![output.layout.clone().unwrap_or_default()];
    }
    let axes = step.axes(|buffer| &layouts[buffer]);
    let output_axes = &axes[..output.ty.rank()];
    let orders = match largest_inputs(step)[..] {
        [] => return vec![Layout::RowMajor],
        [only] => vec![following(output_axes, only)],
        [large, small, ..] => {
            let mut orders = vec![following(output_axes, large), following(output_axes, small)];
            let reader_batch = reader.map(|reader| batch_axes(reader, step.output()));
            for outermost in [Some(Vec::new()), reader_batch].into_iter().flatten() {
                orders.push(as_product(output_axes, small, large, &outermost));
                orders.push(as_product(output_axes, large, small, &outermost));
            }
            orders
        }
    };
    let dense = |order: Vec<usize>| Layout::dense(&output.ty.shape, order.into_iter());
    orders.into_iter().unique().map(dense).collect()
}

/// The operands that `step` reads from memory, largest first.
fn largest_inputs(step: &StepData) -> Vec<Operand> {
    let size = |operand: &Operand| step.views[*operand].ty.elements().estimate();
    let inputs = step.views.keys().skip(1).filter(|&operand| step.views[operand].buffer.is_some());
    inputs.sorted_by(|a, b| size(b).total_cmp(&size(a))).collect()
}

/// The order in which `operand` has the axes, outermost first, after those that it lacks.
fn following(axes: &[Axis], operand: Operand) -> Vec<usize> {
    let distance = |&axis: &usize| match axes[axis].moves(operand) {
        true => axes[axis].distance(operand),
        false => f64::INFINITY,
    };
    (0..axes.len()).sorted_by(|a, b| distance(b).total_cmp(&distance(a))).collect()
}

/// The order of a matrix product: the batch, the rows of `a`, the columns of `b`. Each of these
/// keeps its operand's order, except that the axes in `outermost` come first.
fn as_product(axes: &[Axis], a: Operand, b: Operand, outermost: &[usize]) -> Vec<usize> {
    let shared = |&axis: &usize| axes[axis].moves(a) && axes[axis].moves(b);
    let batch = following(axes, a).into_iter().filter(shared).collect_vec();
    let rows = following(axes, a).into_iter().filter(|&axis| !axes[axis].moves(b)).collect_vec();
    let columns =
        following(axes, b).into_iter().filter(|&axis| axes[axis].moves(b) && !shared(&axis));
    let arrange =
        |group: Vec<usize>| group.into_iter().sorted_by_key(|axis| !outermost.contains(axis));
    [batch, rows, columns.collect()].into_iter().flat_map(arrange).collect()
}

/// The axes of `buffer` that every operand of `reader` has, and its output too.
fn batch_axes(reader: &StepData, buffer: Buffer) -> Vec<usize> {
    let everywhere =
        |axis: &Option<usize>| reader.views.values().all(|view| view.map.contains(axis));
    let view = reader.views.values().find(|view| view.buffer == Some(buffer));
    view.map(|view| view.map.iter().positions(everywhere).collect()).unwrap_or_default()
}
