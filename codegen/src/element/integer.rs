//! The elementwise ops on integers, and on bools as masks. None of them traps.

use tfc_ir::{BinaryOp, UnaryOp};
use tfc_runtime::Kind;

use crate::loops::{Binary, Compare, Shift, V};

pub(super) fn unary(op: UnaryOp, kind: Kind, x: V<'_>) -> V<'_> {
    match (op, kind) {
        (UnaryOp::Not, _) => !x,
        (UnaryOp::Abs, Kind::Signed) => x.max(-x),
        (UnaryOp::Abs, _) => x,
        (UnaryOp::Sign, Kind::Signed) => x.lt(0) - x.gt(0),
        (UnaryOp::Sign, _) => -x.ne(0),
        (UnaryOp::Popcount, _) => popcount(x),
        (UnaryOp::LeadingZeros, _) => popcount(!distances(x).fold(x, |x, bits| x | x >> bits)),
        _ => unreachable!("the type rule of {} refuses integers", op.name()),
    }
}

pub(super) fn binary<'a>(op: BinaryOp, kind: Kind, a: V<'a>, b: V<'a>) -> V<'a> {
    match (op, kind) {
        (BinaryOp::Add | BinaryOp::Max, Kind::Bool) | (BinaryOp::Or, _) => a | b,
        (BinaryOp::Mul | BinaryOp::Min, Kind::Bool) | (BinaryOp::And, _) => a & b,
        (BinaryOp::Xor, _) => a ^ b,
        (BinaryOp::Add, _) => a + b,
        (BinaryOp::Sub, _) => a - b,
        (BinaryOp::Mul, _) => a * b,
        (BinaryOp::Div | BinaryOp::Rem, _) => divide(op, kind, a, b),
        (BinaryOp::Pow, Kind::Signed) => {
            // A negative exponent counts only for 1 and -1, and then only by its parity.
            let vanishes = b.lt(0) & a.ne(1) & a.ne(-1);
            let exponent = match b.constant_bits() {
                Some(bits) if bits >> (width(b) - 1) == 0 => b,
                _ => b.lt(0).select(b & 1, b),
            };
            power(a, exponent) & !vanishes
        }
        (BinaryOp::Pow, _) => power(a, b),
        (BinaryOp::Max, Kind::Signed) => a.max(b),
        (BinaryOp::Max, _) => a.binary(Binary::UMax, b),
        (BinaryOp::Min, Kind::Signed) => a.min(b),
        (BinaryOp::Min, _) => a.binary(Binary::UMin, b),
        (BinaryOp::Shl, _) => shift(Shift::Left, a, b),
        (BinaryOp::Shr, Kind::Signed) => shift(Shift::Right, a, b),
        (BinaryOp::Shr, _) => shift(Shift::URight, a, b),
        _ => unreachable!("the type rule of {} refuses integers", op.name()),
    }
}

fn width(x: V) -> u32 {
    8 * x.ty.lane.bytes() as u32
}

/// The powers of two below the width of `x`.
fn distances(x: V) -> impl Iterator<Item = u32> + use<> {
    (0..width(x).ilog2()).map(|power| 1 << power)
}

/// `div` or `rem`, made total: the two divisions that would trap are by 1 instead.
fn divide<'a>(op: BinaryOp, kind: Kind, a: V<'a>, b: V<'a>) -> V<'a> {
    let (unsigned, least) = (kind == Kind::Unsigned, 1_i64 << (width(a) - 1));
    let traps = if unsigned { b.eq(0) } else { b.eq(0) | a.eq(least) & b.eq(-1) };
    let divisor = traps.select(b.like(1), b);
    match (op, unsigned) {
        (BinaryOp::Div, false) => a.binary(Binary::Div, divisor) | b.eq(0),
        (BinaryOp::Div, true) => a.binary(Binary::UDiv, divisor) | b.eq(0),
        (_, false) => b.eq(0).select(a, a.binary(Binary::Rem, divisor)),
        (_, true) => b.eq(0).select(a, a.binary(Binary::URem, divisor)),
    }
}

/// Squares and multiplies, for an unsigned exponent.
fn power<'a>(base: V<'a>, exponent: V<'a>) -> V<'a> {
    if let Some(exponent) = exponent.constant_bits() {
        let bits = (0..u64::BITS - exponent.leading_zeros()).rev();
        return bits.fold(base.like(1), |power, bit| match exponent >> bit & 1 {
            0 => power * power,
            _ => power * power * base,
        });
    }
    let code = base.code;
    let [power, square, bits] = [base.like(1), base, exponent].map(|start| code.variable(start));
    let step = || {
        power.set((bits.get() & 1).eq(0).select(power.get(), power.get() * square.get()));
        square.set(square.get() * square.get());
        bits.set(bits.get() >> 1);
    };
    code.repeat_while(|| bits.get().ne(0).any(), step);
    power.get()
}

/// A count that varies is applied one bit at a time, which keeps all lanes in their vector.
fn shift<'a>(shift: Shift, x: V<'a>, count: V<'a>) -> V<'a> {
    let emptied = if shift == Shift::Right { x.lt(0) } else { x.like(0) };
    match count.constant_bits() {
        Some(count) if count < width(x).into() => x.shift(shift, count as u32),
        Some(_) => emptied,
        None => {
            let step =
                |x: V<'a>, bits| (count & i64::from(bits)).eq(0).select(x, x.shift(shift, bits));
            count
                .compare(Compare::ULt, i64::from(width(x)))
                .select(distances(x).fold(x, step), emptied)
        }
    }
}

/// Adds the counts of neighbouring fields, which double in width each time.
fn popcount(x: V<'_>) -> V<'_> {
    distances(x).fold(x, |counts, bits| {
        let low_fields = (u64::MAX / ((1 << bits) + 1)) as i64;
        (counts & low_fields) + (counts >> bits & low_fields)
    })
}
