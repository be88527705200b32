//! Recognises the carries of a loop that count. A `while` with one is how JAX writes `fori_loop` and
//! `scan`.

use tfc_ir::{BinaryOp, CompareOp, Definition, Dim, Function, Op, Region, Value};
use tfc_runtime::Scalar;

/// The turns of a loop on `args` of `outer`, if it runs while a carry that goes up by one is below
/// a limit, and both the limit and the start are constants or sizes.
pub(super) fn turns(
    outer: &Function,
    args: &[Value],
    condition: &Region,
    body: &Region,
) -> Option<Dim> {
    let carries = body.results().len();
    let in_region = |region: &Region, value| match region.definition(value) {
        Definition::Param(position) if position >= carries => size(outer, args[position]),
        _ => size(region, value),
    };
    let test = condition.producer(condition.results()[0]).filter(|_| !condition.has_effect())?;
    let (counter, limit) = match test.op {
        Op::Compare(CompareOp::Lt) => (test.args[0], test.args[1]),
        Op::Compare(CompareOp::Gt) => (test.args[1], test.args[0]),
        _ => return None,
    };
    let Definition::Param(position) = condition.definition(counter) else { return None };
    let stride = increment(body, position)?;
    let distance = in_region(condition, limit)? - size(outer, args[position])?;
    (in_region(body, stride)? == Dim::ONE && !distance.overflowed()).then(|| distance.maximum(0))
}

/// What each turn of `body` adds to the carry at `position`, if that is a constant or a size.
pub(in crate::autodiff) fn stride(body: &Region, position: usize) -> Option<Dim> {
    size(body, increment(body, position)?)
}

/// The value that `body` adds to the carry at `position`, if it does nothing else to that.
fn increment(body: &Region, position: usize) -> Option<Value> {
    let next = body.producer(*body.results().get(position)?)?;
    let counter = body.params()[position].value;
    match (&next.op, &next.args[..]) {
        (Op::Binary(BinaryOp::Add), &[own, other] | &[other, own]) if own == counter => Some(other),
        _ => None,
    }
}

/// The integer scalar `value` as a size, if it is a constant or a size.
fn size(function: &Function, value: Value) -> Option<Dim> {
    match &function.producer(value)?.op {
        Op::Size(dim) => Some(*dim),
        Op::Constant(literal) => match literal.0.get(&[]).ok()? {
            Scalar::Int(number) => Some(number.into()),
            Scalar::UInt(number) => i64::try_from(number).ok().map(Dim::from),
            _ => None,
        },
        _ => None,
    }
}
