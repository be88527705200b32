//! Loops. A weak carry takes the dtype that the body gives it, and the body is then traced again.
//! That ends, because a dtype only ever moves up: to a higher kind, or from weak to strong.

use std::vec;

use tfc_ir::{Diagnostic, Dim, Guard, Op, Region, Relation};

use super::leaves::{Leaf, Roles, append, fitted, leaves, rebuild, slots, truth};
use crate::promote::{self, Strength};
use crate::trace::{self, Closure, Draft, Slot, Trace};
use crate::{Tree, Value};

/// Replaces `carry` by `body(carry)` for as long as `condition(carry)`, which has rank 0, is not
/// zero.
///
/// The body must keep the structure of the carry, and the shape and dtype of each leaf. A weak
/// leaf, such as `Value::from(0.0)`, takes the dtype that the body gives it; the body is then
/// traced more than once.
#[track_caller]
pub fn while_loop<Carry: Tree<Leaf = Value, With<Value> = Carry>>(
    carry: Carry,
    condition: impl FnOnce(Carry) -> Value,
    mut body: impl FnMut(Carry) -> Carry,
) -> Carry {
    let (body, ()) = Body::trace("while_loop", leaves("carry", &carry), &[], |params| {
        (leaves("carry", &body(rebuild(&carry, params))), ())
    });
    let (test, verdict) =
        Draft::trace(&body.carried, |params| condition(rebuild(&carry, &mut params.into_iter())));
    let results = trace::record_all(body.initial.len(), |trace| {
        let test = test.finish(trace, |trace| Ok(vec![truth(trace, "while_loop", verdict)?]))?;
        let (initial, body, slots) = body.finish(trace)?;
        let ([condition, body], imports) = Closure::pair(trace, [test, body])?;
        append(trace, Op::While { condition, body }, &[initial, imports].concat(), &slots)
    });
    rebuild(&carry, &mut results.into_iter())
}

/// Replaces `carry` by `body(i, carry)` for each `i` in `0..count`, which is a weak integer. The
/// carry is treated as in [`while_loop`].
#[track_caller]
pub fn for_loop<Carry: Tree<Leaf = Value, With<Value> = Carry>>(
    count: impl Into<Dim>,
    carry: Carry,
    mut body: impl FnMut(Value, Carry) -> Carry,
) -> Carry {
    let length = count.into().maximum(0);
    let counted =
        |index, carry: &Carry| [vec![("i".into(), index)], leaves("carry", carry)].concat();
    let (body, ()) = Body::trace("for_loop", counted(0.into(), &carry), &[], |params| {
        let index = rebuild(&Value::from(0), params);
        (counted(index + 1, &body(index, rebuild(&carry, params))), ())
    });
    rebuild(&carry, &mut body.scan(length, &[], Direction::Forward).into_iter().skip(1))
}

/// Walks along the first axis of every leaf of `sequences`. `body` takes the carry and one slice of
/// each, and returns the next carry and an output. The result is the last carry, and the outputs
/// stacked along a new first axis.
///
/// The carry is treated as in [`while_loop`]. It, or the output, may be `()`.
#[track_caller]
pub fn scan<Carry, In, Out>(
    carry: Carry,
    sequences: In,
    body: impl FnMut(Carry, In) -> (Carry, Out),
) -> (Carry, Out)
where
    Carry: Tree<Leaf = Value, With<Value> = Carry>,
    In: Tree<Leaf = Value, With<Value> = In>,
    Out: Tree<Leaf = Value, With<Value> = Out>,
{
    scan_in(Direction::Forward, carry, sequences, body)
}

/// [`scan`] from the last slice to the first. Each output lies at the index of its slice.
#[track_caller]
pub fn scan_reverse<Carry, In, Out>(
    carry: Carry,
    sequences: In,
    body: impl FnMut(Carry, In) -> (Carry, Out),
) -> (Carry, Out)
where
    Carry: Tree<Leaf = Value, With<Value> = Carry>,
    In: Tree<Leaf = Value, With<Value> = In>,
    Out: Tree<Leaf = Value, With<Value> = Out>,
{
    scan_in(Direction::Reverse, carry, sequences, body)
}

#[derive(PartialEq)]
enum Direction {
    Forward,
    Reverse,
}

#[track_caller]
fn scan_in<Carry, In, Out>(
    direction: Direction,
    carry: Carry,
    sequences: In,
    mut body: impl FnMut(Carry, In) -> (Carry, Out),
) -> (Carry, Out)
where
    Carry: Tree<Leaf = Value, With<Value> = Carry>,
    In: Tree<Leaf = Value, With<Value> = In>,
    Out: Tree<Leaf = Value, With<Value> = Out>,
{
    let inputs = leaves("sequence", &sequences);
    let (length, slices) =
        trace::with(|trace| slices(trace, &inputs)).unwrap_or((Dim::ZERO, vec![]));
    let (body, output) = Body::trace("scan", leaves("carry", &carry), &slices, |params| {
        let (next, output) = body(rebuild(&carry, params), rebuild(&sequences, params));
        (leaves("carry", &next), output)
    });
    let mut results = body.scan(length, &inputs, direction).into_iter();
    (rebuild(&carry, &mut results), rebuild(&output, &mut results))
}

/// The length that all `sequences` must have, and the type of a slice of each.
fn slices(trace: &mut Trace, sequences: &[Leaf]) -> Result<(Dim, Vec<Slot>), Diagnostic> {
    let (mut slices, mut first) = (slots(trace, sequences)?, None);
    for Slot { name, ty, .. } in &mut slices {
        if ty.rank() == 0 {
            return Err(Diagnostic::shape(format!(
                "scan: {name} is {ty}, which has no first axis"
            )));
        }
        let extent = ty.shape.remove(0);
        let (source, length) = first.get_or_insert_with(|| (name.clone(), extent));
        let message = format!("scan: {source} has length {{lhs}}, but {name} has length {{rhs}}");
        trace.builder.guard(Guard::new(Relation::equal(*length, extent), message))?;
    }
    let none = || Diagnostic::shape("scan needs a sequence; without one, use `for_loop`");
    Ok((first.ok_or_else(none)?.1, slices))
}

/// The traced body of a loop.
struct Body {
    op: &'static str,
    draft: Draft,
    /// The carry before the loop.
    initial: Vec<Leaf>,
    /// The types that the carry has settled on.
    carried: Vec<Slot>,
    /// The carry that the body returns.
    next: Vec<Leaf>,
    /// What else it returns.
    outputs: Vec<Leaf>,
}

impl Body {
    /// Traces `step`, which is given the carry and then `slices`.
    #[track_caller]
    fn trace<Out: Tree<Leaf = Value>>(
        op: &'static str,
        initial: Vec<Leaf>,
        slices: &[Slot],
        mut step: impl FnMut(&mut vec::IntoIter<Value>) -> (Vec<Leaf>, Out),
    ) -> (Self, Out) {
        let mut carried = trace::with(|trace| slots(trace, &initial)).unwrap_or_default();
        loop {
            let params = [&carried, slices].concat();
            let (mut draft, (next, output)) =
                Draft::trace(&params, |params| step(&mut params.into_iter()));
            let returned = trace::with(|trace| draft.within(trace, |trace| slots(trace, &next)));
            if !strengthen(&mut carried, &returned.unwrap_or_default()) {
                let outputs = leaves("output", &output);
                return (Self { op, draft, initial, carried, next, outputs }, output);
            }
        }
    }

    /// The operands for the carry, the region, and the types of all that it returns.
    fn finish(
        mut self,
        trace: &mut Trace,
    ) -> Result<(Vec<tfc_ir::Value>, Closure, Vec<Slot>), Diagnostic> {
        let roles = Roles { op: self.op, ours: "the body's argument", theirs: "its result" };
        let next = self.draft.within(trace, |trace| slots(trace, &self.next))?;
        let outputs = self.draft.within(trace, |trace| slots(trace, &self.outputs))?;
        let types = [roles.join(trace, &self.carried, &next)?, outputs].concat();
        let returned = [self.next, self.outputs].concat();
        let closure = self.draft.finish(trace, |trace| fitted(trace, &returned, &types))?;
        Ok((fitted(trace, &self.initial, &self.carried)?, closure, types))
    }

    /// Records `length` steps over `sequences`. The results are the carry and then the stacks.
    #[track_caller]
    fn scan(self, length: Dim, sequences: &[Leaf], direction: Direction) -> Vec<Value> {
        trace::record_all(self.initial.len() + self.outputs.len(), |trace| {
            let (mut args, Closure { function, imports }, types) = self.finish(trace)?;
            let (body, carries) = (Region::new(function), args.len());
            for (_, sequence) in sequences {
                args.push(trace.node(*sequence)?.value);
            }
            args.extend(imports);
            let (sequences, reverse) = (sequences.len(), direction == Direction::Reverse);
            append(trace, Op::Scan { body, length, carries, sequences, reverse }, &args, &types)
        })
    }
}

/// Promotes each weak carry with what the body `returned` for it, and says whether any changed.
fn strengthen(carried: &mut [Slot], returned: &[Slot]) -> bool {
    let mut changed = false;
    for (carry, next) in carried.iter_mut().zip(returned) {
        let before = (carry.ty.dtype, carry.strength);
        if carry.strength == Strength::Weak && carry.name == next.name {
            let after =
                promote::common(&[before, (next.ty.dtype, next.strength)]).unwrap_or(before);
            (carry.ty.dtype, carry.strength) = after;
            changed |= after != before;
        }
    }
    changed
}
