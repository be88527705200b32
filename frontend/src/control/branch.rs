//! The choice between two closures, whose results get one type.

use tfc_ir::Op;

use super::leaves::{Roles, append, fitted, leaves, rebuild, slots, truth};
use crate::trace::{self, Closure, Draft};
use crate::{Tree, Value};

/// Runs `on_true` if `predicate`, which has rank 0, is not zero, and otherwise `on_false`.
///
/// Both are traced, but a call runs only one: the other's checks do not apply, nor its guards on
/// dynamic sizes. Static shapes must be right in both. They must return trees of one structure, whose
/// leaves agree in shape, and in dtype unless one is weak.
#[track_caller]
pub fn cond<Out: Tree<Leaf = Value, With<Value> = Out>>(
    predicate: impl Into<Value>,
    on_true: impl FnOnce() -> Out,
    on_false: impl FnOnce() -> Out,
) -> Out {
    const ROLES: Roles =
        Roles { op: "cond", ours: "the first branch", theirs: "the second branch" };
    let predicate = predicate.into();
    let (mut first, ours) = Draft::trace(&[], |_| on_true());
    let (mut second, theirs) = Draft::trace(&[], |_| on_false());
    let (our_leaves, their_leaves) = (leaves("result", &ours), leaves("result", &theirs));
    let results = trace::record_all(our_leaves.len(), |trace| {
        let predicate = truth(trace, "cond", predicate)?;
        let our_slots = first.within(trace, |trace| slots(trace, &our_leaves))?;
        let their_slots = second.within(trace, |trace| slots(trace, &their_leaves))?;
        let joined = ROLES.join(trace, &our_slots, &their_slots)?;
        let first = first.finish(trace, |trace| fitted(trace, &our_leaves, &joined))?;
        let second = second.finish(trace, |trace| fitted(trace, &their_leaves, &joined))?;
        let (branches, imports) = Closure::pair(trace, [first, second])?;
        append(trace, Op::If { branches }, &[vec![predicate], imports].concat(), &joined)
    });
    rebuild(&ours, &mut results.into_iter())
}
