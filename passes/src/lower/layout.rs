//! Chooses the axis order of each intermediate.
//!
//! Tasks are taken in order, so the layouts of a task's operands are known. Each of a few candidate
//! orders is charged for the task that writes it and for the first task that reads it, the latter
//! with the best of its own candidates.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use tfc_ir::kernel::{Axis, Operand};
use tfc_ir::{Target, cost};

use super::graph::{Buffer, Graph, Layout};
use super::group::Index;
use super::task::Task;

type Layouts = SecondaryMap<Buffer, Layout>;

/// A buffer with fewer elements than this stays row-major: no order can gain much, and alike tasks
/// then share their code.
const MIN_ELEMENTS: f64 = 64.0;

pub(super) fn assign(graph: &Graph, target: &Target) -> Layouts {
    let mut layouts = Layouts::new();
    for (buffer, data) in &graph.buffers {
        layouts[buffer] = data.layout.clone().unwrap_or_default();
    }
    let mut first_readers = SecondaryMap::<Buffer, Option<&Task>>::new();
    for task in graph.tasks().rev() {
        task.inputs().for_each(|buffer| first_readers[buffer] = Some(task));
    }

    for task in graph.tasks() {
        let (buffer, reader) = (task.output(), first_readers[task.output()]);
        let choices = candidates(graph, task, reader, &layouts);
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
            (cycles(task, &layout, &layouts, target) + reading, layout)
        });
        let best = charged.min_by(|a, b| a.0.total_cmp(&b.0));
        layouts[buffer] = best.map(|(_, layout)| layout).unwrap_or_default();
    }
    layouts
}

fn cycles(task: &Task, output: &Layout, layouts: &Layouts, target: &Target) -> f64 {
    let kernel =
        task.kernel(|buffer| if buffer == task.output() { output } else { &layouts[buffer] });
    cost::choose(&kernel, target).1
}

/// The layouts worth trying for the output of `task`; on a tie the earlier is better.
fn candidates(graph: &Graph, task: &Task, reader: Option<&Task>, layouts: &Layouts) -> Vec<Layout> {
    let output = &graph.buffers[task.output()];
    if output.layout.is_some() || output.ty.elements().estimate() < MIN_ELEMENTS {
        return vec![output.layout.clone().unwrap_or_default()];
    }
    let axes = task.axes(|buffer| &layouts[buffer]);
    let output_axes = &axes[..output.ty.rank()];
    let orders = match largest_inputs(task)[..] {
        [] => return vec![Layout::RowMajor],
        [only] => vec![following(output_axes, only)],
        [large, small, ..] => {
            let mut orders = vec![following(output_axes, large), following(output_axes, small)];
            let reader_batch = reader.map(|reader| batch_axes(reader, task.output()));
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

/// The operands that `task` reads from memory, largest first.
fn largest_inputs(task: &Task) -> Vec<Operand> {
    let size = |operand: &Operand| task.views[*operand].ty.elements().estimate();
    let inputs = task.views.keys().skip(1).filter(|&operand| task.views[operand].buffer.is_some());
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
fn batch_axes(reader: &Task, buffer: Buffer) -> Vec<usize> {
    let everywhere = |index: &Index| {
        index.axis.is_some_and(|axis| reader.views.values().all(|view| view.follows(axis)))
    };
    let view = reader.views.values().find(|view| view.buffer == Some(buffer));
    view.map(|view| view.map.iter().positions(everywhere).collect()).unwrap_or_default()
}
