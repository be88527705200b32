//! Recognises the carries of a loop that count. A `while` with one is how JAX writes `fori_loop` and
//! `scan`.

use tfc_ir::{BinaryOp, CompareOp, Definition, Dim, Function, Guard, Op, Region, Relation, Value};
use tfc_runtime::{DType, Kind, Scalar};

/// How many ops deep the arithmetic on a size is followed.
const MAX_DEPTH: usize = 8;

/// The turns of a loop on `args` of `outer`, if it runs while a carry that goes up by one is below
/// a limit, and both the limit and the start are sizes. The count is right where the guards hold.
pub(super) fn turns(
    outer: &Function,
    args: &[Value],
    condition: &Region,
    body: &Region,
) -> Option<(Dim, Vec<Guard>)> {
    let test = condition.producer(condition.results()[0]).filter(|_| !condition.has_effect())?;
    let (counter, limit) = match test.op {
        Op::Compare(CompareOp::Lt) => (test.args[0], test.args[1]),
        Op::Compare(CompareOp::Gt) => (test.args[1], test.args[0]),
        _ => return None,
    };
    let Definition::Param(position) = condition.definition(counter) else { return None };
    let outside = Place { function: outer, call: None };
    let call = Some(Call { caller: &outside, args, carries: body.results().len() });
    let mut guards = Vec::new();
    let mut size = |place: Place, value| place.size(value, MAX_DEPTH, &mut guards);
    let stride = size(Place { function: body, call }, increment(body, position)?)?;
    let distance =
        size(Place { function: condition, call }, limit)? - size(outside, args[position])?;
    (stride == Dim::ONE && !distance.overflowed()).then(|| (distance.maximum(0), guards))
}

/// What each turn of `body` adds to the carry at `position`, if that is surely a size.
pub(in crate::autodiff) fn stride(body: &Region, position: usize) -> Option<Dim> {
    let (place, mut guards) = (Place { function: body, call: None }, Vec::new());
    place.size(increment(body, position)?, MAX_DEPTH, &mut guards).filter(|_| guards.is_empty())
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

/// A function, or a region of a loop.
#[derive(Clone, Copy)]
struct Place<'a> {
    function: &'a Function,
    call: Option<Call<'a>>,
}

/// Where the parameters of a loop's region come from.
#[derive(Clone, Copy)]
struct Call<'a> {
    caller: &'a Place<'a>,
    args: &'a [Value],
    carries: usize,
}

impl Place<'_> {
    /// The integer scalar `value` as a size, if it comes from constants and sizes alone. Adds to
    /// `guards` that nothing on the way wraps.
    fn size(self, value: Value, depth: usize, guards: &mut Vec<Guard>) -> Option<Dim> {
        let inst = match self.function.definition(value) {
            Definition::Result(id) => &self.function[id],
            Definition::Param(position) => {
                let call = self.call.filter(|call| position >= call.carries)?;
                return call.caller.size(call.args[position], depth, guards);
            }
        };
        let mut operand = |at: usize| self.size(inst.args[at], depth.checked_sub(1)?, guards);
        let size = match &inst.op {
            Op::Size(dim) => *dim,
            Op::Constant(literal) => match literal.0.get(&[]).ok()? {
                Scalar::Int(number) => number.into(),
                Scalar::UInt(number) => i64::try_from(number).ok()?.into(),
                _ => return None,
            },
            Op::Convert(_) => operand(0)?,
            Op::Binary(BinaryOp::Add) => operand(0)? + operand(1)?,
            Op::Binary(BinaryOp::Sub) => operand(0)? - operand(1)?,
            Op::Binary(BinaryOp::Mul) => operand(0)? * operand(1)?,
            Op::Binary(BinaryOp::Max) => operand(0)?.maximum(operand(1)?),
            Op::Binary(BinaryOp::Min) => operand(0)?.minimum(operand(1)?),
            _ => return None,
        };
        let dtype = self.function.ty(value).dtype;
        for relation in fit(size, dtype)? {
            if relation.decide() == Some(false) {
                return None;
            }
            let message = format!("a bound of this loop wraps in {dtype}: {{lhs}} exceeds {{rhs}}");
            guards.extend(relation.decide().is_none().then(|| Guard::new(relation, message)));
        }
        Some(size)
    }
}

/// What must hold for the integer `dtype` to have room for `size`.
fn fit(size: Dim, dtype: DType) -> Option<Vec<Relation>> {
    let bits = 8 * dtype.size() as u32;
    let (low, high) = match dtype.kind() {
        _ if size.overflowed() => return None,
        Kind::Signed if bits == 64 => (None, None),
        Kind::Unsigned if bits == 64 => (Some(0), None),
        Kind::Signed => (Some(-1_i64 << (bits - 1)), Some((1_i64 << (bits - 1)) - 1)),
        Kind::Unsigned => (Some(0), Some((1 << bits) - 1)),
        _ => return None,
    };
    let above = low.map(|low| Relation::at_most(low.into(), size));
    Some(above.into_iter().chain(high.map(|high| Relation::at_most(size, high.into()))).collect())
}
