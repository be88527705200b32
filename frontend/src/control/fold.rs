//! The reduction whose combiner is a closure.

use itertools::Itertools;
use tfc_ir::{Diagnostic, Op};

use super::leaves::{Roles, fitted, leaves, rebuild, slots};
use crate::trace::{self, Draft, Node, Slot};
use crate::{Axes, Tree, Value};

/// Reduces all the leaves of `operands` together: starting from `initial`, whose leaves have rank
/// 0, it computes `combine(accumulator, element)` for the elements along `axes` in row-major order.
///
/// The operands broadcast together, and each is promoted with its initial value. `combine` works on
/// single elements, with elementwise ops on its arguments and on Rust numbers. It need not be
/// associative.
#[track_caller]
pub fn fold<T: Tree<Leaf = Value, With<Value> = T>>(
    operands: T,
    axes: impl Into<Axes>,
    initial: T,
    combine: impl FnOnce(T, T) -> T,
) -> T {
    const START: Roles = Roles { op: "fold", ours: "the operand", theirs: "the initial value" };
    const STEP: Roles = Roles { op: "fold", ours: "the accumulator", theirs: "its next value" };
    let (axes, items, starts) = (axes.into(), leaves("leaf", &operands), leaves("leaf", &initial));
    let scalars = trace::with(|trace| {
        START.require_structure(&slots(trace, &items)?, &slots(trace, &starts)?)?;
        let scalars = items.iter().zip(&starts).map(|((name, item), (_, start))| {
            Ok(Slot::element(name, trace.common_dtype(&[*item, *start])?.0))
        });
        scalars.collect::<Result<Vec<_>, Diagnostic>>()
    });
    let scalars = scalars.unwrap_or_default();
    let (mut draft, next) = Draft::trace(&[&scalars[..], &scalars].concat(), |params| {
        let mut params = params.into_iter();
        combine(rebuild(&operands, &mut params), rebuild(&operands, &mut params))
    });
    let next = leaves("leaf", &next);
    let results = trace::record_all(items.len(), |trace| {
        let returned = draft.within(trace, |trace| slots(trace, &next))?;
        STEP.join(trace, &scalars, &returned)?;
        let combine = draft.finish(trace, |trace| fitted(trace, &next, &scalars))?;
        let items = fitted(trace, &items, &scalars)?;
        let shape = trace.common_shape("fold", &items)?;
        let mut args: Vec<_> = items.iter().map(|&x| trace.broadcast(x, &shape)).try_collect()?;
        args.extend(fitted(trace, &starts, &scalars)?);
        let positions = axes.resolve("fold", shape.len())?;
        let op = Op::Fold { axes: positions.clone(), combine: combine.combiner("fold")? };
        let results = trace.append(op, &args)?.into_iter();
        results.map(|x| axes.restore(trace, x, &shape, &positions).map(Node::strong)).collect()
    });
    rebuild(&operands, &mut results.into_iter())
}
