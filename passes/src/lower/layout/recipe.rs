//! The ways to derive the axis order of a task's output from its operands and its reader.

use itertools::Itertools;
use tfc_ir::cost::LINE_BYTES;
use tfc_ir::kernel::{Axis, Operand};

use crate::lower::graph::Layout;
use crate::lower::task::Task;

/// The bytes that a writer needs side by side, if the reader orders all other axes.
const WRITTEN_RUN: f64 = 4.0 * LINE_BYTES as f64;

/// A rule for the order of an output's axes.
#[derive(Clone, Copy)]
pub(super) enum Recipe {
    /// As one operand has them.
    Following(Side),
    /// As a matrix product writes them: the batch, the rows, and one operand's axes as columns.
    /// The reader orders the axes within each of these.
    Product(Side, Wish),
    /// The same, but only enough columns for a fast write stay innermost.
    Mixed(Side, Wish),
    /// As the reader wishes.
    Read(Wish),
}

/// One of the two largest operands.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Large,
    Small,
}

/// What a reader wants of its operand.
#[derive(Clone, Copy)]
pub(super) enum Wish {
    /// Only that its batch is outermost.
    Batch,
    /// That too, and the axes that it sums innermost, as suits the rows of a product.
    Rows,
    /// That too, and the axes that it keeps innermost, as suits the columns.
    Columns,
}

/// What an axis of a buffer is to its reader.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Every operand has it, and the output too.
    Batch,
    Kept,
    Summed,
}

/// Every recipe, the most useful first.
pub(super) const RECIPES: [Recipe; 14] = [
    Recipe::Following(Side::Large),
    Recipe::Product(Side::Large, Wish::Batch),
    Recipe::Product(Side::Small, Wish::Batch),
    Recipe::Following(Side::Small),
    Recipe::Product(Side::Small, Wish::Rows),
    Recipe::Product(Side::Large, Wish::Rows),
    Recipe::Mixed(Side::Small, Wish::Rows),
    Recipe::Mixed(Side::Large, Wish::Columns),
    Recipe::Mixed(Side::Small, Wish::Columns),
    Recipe::Mixed(Side::Large, Wish::Rows),
    Recipe::Product(Side::Small, Wish::Columns),
    Recipe::Product(Side::Large, Wish::Columns),
    Recipe::Read(Wish::Rows),
    Recipe::Read(Wish::Columns),
];

impl Wish {
    /// How far inside it wants an axis.
    fn rank(self, role: Role) -> u8 {
        match (self, role) {
            (_, Role::Batch) => 0,
            (Self::Rows, Role::Summed) | (Self::Columns, Role::Kept) => 2,
            _ => 1,
        }
    }
}

impl Recipe {
    /// The layout of the output of `task`, whose axes are `axes` to it and `roles` to its reader.
    pub fn layout(self, task: &Task, axes: &[Axis], roles: &[Role]) -> Layout {
        let output = &task.views[Operand::OUTPUT].ty;
        let axes = &axes[..output.rank()];
        let operands = match largest_inputs(task)[..] {
            [] => return Layout::RowMajor,
            [only] => [only, only],
            [large, small, ..] => [large, small],
        };
        let wished = |order: &mut [usize], wish: Wish| {
            order.sort_by_key(|&axis| wish.rank(roles[axis]));
        };
        let order = match self {
            Self::Following(side) => following(axes, operands[side as usize]),
            Self::Read(wish) => {
                let mut order = following(axes, operands[0]);
                wished(&mut order, wish);
                order
            }
            Self::Product(side, wish) | Self::Mixed(side, wish) => {
                let (a, b) = (operands[1 - side as usize], operands[side as usize]);
                let mut groups = product_groups(axes, a, b);
                groups.iter_mut().for_each(|group| wished(group, wish));
                let mut order = groups.concat();
                if let Self::Mixed(..) = self {
                    let mut run = output.dtype.size() as f64;
                    let inner = groups[2].iter().rev().take_while(|&&axis| {
                        let is_short = run < WRITTEN_RUN;
                        run *= axes[axis].extent.estimate();
                        is_short
                    });
                    wished(&mut order[..axes.len() - inner.count()], wish);
                }
                order
            }
        };
        Layout::dense(&output.shape, order.into_iter())
    }
}

/// What each axis of the output of `task` is to `reader`.
pub(super) fn roles(task: &Task, reader: Option<&Task>) -> Vec<Role> {
    let rank = task.views[Operand::OUTPUT].ty.rank();
    let reads = |reader: &Task| {
        let view = reader.views.values().find(|view| view.buffer == Some(task.output()))?;
        let roles = view.map.iter().map(|index| match index.axis {
            Some(axis) if axis >= reader.parallel => Role::Summed,
            Some(axis) if !reader.views.values().all(|view| view.follows(axis)) => Role::Kept,
            _ => Role::Batch,
        });
        Some(roles.collect_vec()).filter(|roles| roles.len() == rank)
    };
    reader.and_then(reads).unwrap_or_else(|| vec![Role::Kept; rank])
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

/// The batch, the rows of `a` and the columns of `b`, each in its operand's order.
fn product_groups(axes: &[Axis], a: Operand, b: Operand) -> [Vec<usize>; 3] {
    let (batch, columns) = (following(axes, b).into_iter())
        .filter(|&axis| axes[axis].moves(b))
        .partition(|&axis| axes[axis].moves(a));
    let rows = following(axes, a).into_iter().filter(|&axis| !axes[axis].moves(b)).collect();
    [batch, rows, columns]
}
