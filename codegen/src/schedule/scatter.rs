//! The schedule for a scatter. A task takes every step in order, for a block of the parallel points.
//!
//! The axes along which the place to store does not change (a window, such as a row of an embedding)
//! go innermost, inside the test of the index, and get vectors.

use tfc_ir::cost::{self, LINE_BYTES};
use tfc_ir::kernel::{Axis, Form, Kernel, Node, Operand};

use super::blocks::{Blocks, arrange};
use super::formula::Formula;
use super::walk::{Loop, nest};
use super::{Call, Emitted};

/// The most parallel points in a task.
const TASK_POINTS: f64 = 1024.0;

pub(super) struct Scatter<'k> {
    kernel: &'k Kernel,
    condition: Node,
    offset: Node,
    points: Blocks,
}

impl<'k> Scatter<'k> {
    pub fn plan(kernel: &'k Kernel) -> Self {
        let Form::Scatter { condition, offset } = kernel.form else {
            unreachable!("the form chose this schedule")
        };
        let mut plan = Self { kernel, condition, offset, points: Blocks::new(&[], 1, 1) };
        // Other axes join a task only to use whole cache lines of the output.
        let is_near = |axis: &Axis| {
            axis.moves(Operand::OUTPUT) && axis.distance(Operand::OUTPUT) < LINE_BYTES as f64
        };
        let (inside, outside): (Vec<_>, Vec<_>) =
            kernel.parallel.iter().cloned().partition(|axis| plan.is_window(axis) || is_near(axis));
        let limit = cost::extent(&inside).clamp(1.0, TASK_POINTS) as usize;
        let axes = [inside, outside].map(|axes| arrange(&axes, &[], &[Operand::OUTPUT]));
        plan.points = Blocks::new(&axes.concat(), limit, 1);
        plan
    }

    fn is_window(&self, axis: &Axis) -> bool {
        let varying = self.kernel.varying(|operand| axis.moves(operand));
        !varying.contains(self.condition) && !varying.contains(self.offset)
    }

    pub fn emit(&self, call: &Call) -> Emitted {
        let (frame, kernel) = (&call.frame, self.kernel);
        let formula = Formula { frame, kernel };
        frame.code.for_each(call.tasks.clone(), 1, |task| {
            let block = self.points.enter(frame, &call.origin, task);
            let (window, mut steps): (Vec<_>, Vec<_>) =
                block.loops.into_iter().partition(|each| self.is_window(&each.axis));
            steps.extend(kernel.reduced.iter().rev().map(|axis| Loop::whole(frame, axis)));
            nest(frame, &steps, &block.origin, &|cursor| {
                frame.code.when(formula.scalar(self.condition, cursor), || {
                    formula.store_box(&window, cursor)
                });
            });
        });
        let description = format!("scatter: points in {}", self.points);
        Emitted {
            description,
            tasks: self.points.count(),
            parts: tfc_ir::Dim::ONE,
            grain: 1,
            scratch_bytes: 0,
        }
    }
}
