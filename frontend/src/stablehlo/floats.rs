//! Functions of floats that the IR has no op for, and ops that work on a float's bits.

use std::f64::consts::{LOG2_E, PI};

use tfc_ir::BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Pow, Shr, Sub, Xor};
use tfc_ir::CompareOp::{Eq, Gt, Lt, Ne};
use tfc_ir::UnaryOp::{Abs, Erf, Erfc, Exp, Log, Log1p, Neg, Round, Sign, Sqrt};
use tfc_ir::{Builder, Diagnostic, Op, Value, accumulator};
use tfc_runtime::{DType, Kind, Scalar};

use super::arithmetic::{Arithmetic, Operand, common_dtype, integer_like};
use super::importer::{Importer, operands};
use super::syntax::{Operation, malformed};
use crate::compose;

pub(super) fn is_finite(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    common_dtype(b, &[x], &[Kind::Float])?;
    let magnitude = b.unary(Abs, x)?;
    b.compare(Lt, magnitude, f64::INFINITY)
}

pub(super) fn is_inf(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    common_dtype(b, &[x], &[Kind::Float])?;
    let magnitude = b.unary(Abs, x)?;
    is_pos_inf(b, magnitude)
}

pub(super) fn is_pos_inf(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    common_dtype(b, &[x], &[Kind::Float])?;
    b.compare(Eq, x, f64::INFINITY)
}

pub(super) fn is_neg_inf(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    common_dtype(b, &[x], &[Kind::Float])?;
    b.compare(Eq, x, f64::NEG_INFINITY)
}

pub(super) fn exp2(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    common_dtype(b, &[x], &[Kind::Float, Kind::Complex])?;
    let two = 2.beside(b, x)?;
    b.binary(Pow, two, x)
}

/// Exact for a power of two, since programs round the result to count bits.
pub(super) fn log2(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    let estimate = |b: &mut Builder, x| b.unary(Log, x).and_then(|log| b.binary(Mul, log, LOG2_E));
    let dtype = common_dtype(b, &[x], &[Kind::Float, Kind::Complex])?;
    if dtype != DType::F64 {
        let wide = compose::convert(b, x, dtype.promote(DType::F64))?;
        let logarithm = estimate(b, wide)?;
        return compose::convert(b, logarithm, dtype);
    }
    // There is no wider dtype, so the nearest power of two that it holds is divided out first.
    let rough = estimate(b, x)?;
    let whole = b.unary(Round, rough)?;
    let whole = b.binary(Max, whole, i64::from(f64::MIN_EXP) - i64::from(f64::MANTISSA_DIGITS))?;
    let whole = b.binary(Min, whole, i64::from(f64::MAX_EXP) - 1)?;
    let power = exp2(b, whole)?;
    let rest = b.binary(Div, x, power)?;
    let fraction = estimate(b, rest)?;
    b.binary(Add, whole, fraction)
}

/// `1 / (1 + e^-x)`. The power overflows far below zero, so the slope comes from the result.
pub(super) fn logistic(
    im: &mut Importer,
    _: &Operation,
    args: &[Value],
) -> Result<Value, Diagnostic> {
    let ([x], b) = (operands(args)?, im.builder());
    let dtype = common_dtype(b, &[x], &[Kind::Float, Kind::Complex])?;
    let x = compose::convert(b, x, accumulator(dtype))?;
    let value = |b: &mut Builder, [x]: [Value; 1]| {
        let (one, negated) = (1.beside(b, x)?, b.unary(Neg, x)?);
        let power = b.unary(Exp, negated)?;
        let divisor = b.binary(Add, one, power)?;
        b.binary(Div, one, divisor)
    };
    let result = im.with_derivative([x], value, |b, _, y, [dx]| {
        let one = 1.beside(b, y)?;
        let complement = b.binary(Sub, one, y)?;
        let slope = b.binary(Mul, y, complement)?;
        b.binary(Mul, dx, slope)
    })?;
    compose::convert(im.builder(), result, dtype)
}

/// The inverse of `erf`, by Halley's method, each step of which triples the correct digits.
pub(super) fn erf_inv(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    let dtype = common_dtype(b, &[x], &[Kind::Float])?;
    let x = compose::convert(b, x, accumulator(dtype))?;
    let (target, one) = (b.unary(Abs, x)?, 1.beside(b, x)?);
    let complement = b.binary(Sub, one, target)?;
    let in_tail = b.compare(Gt, target, 0.5)?;

    let mut root = erf_inv_estimate(b, target, complement, in_tail)?;
    for _ in 0..if dtype == DType::F64 { 3 } else { 2 } {
        // In the tail only the complements have the digits that matter.
        let (erf, erfc) = (b.unary(Erf, root)?, b.unary(Erfc, root)?);
        let (excess, tail_excess) = (b.binary(Sub, erf, target)?, b.binary(Sub, complement, erfc)?);
        let excess = b.replace(excess, in_tail, tail_excess)?;
        let square = b.binary(Mul, root, root)?;
        let growth = b.unary(Exp, square)?;
        let inverse_slope = b.binary(Mul, growth, PI.sqrt() / 2.0)?;
        let newton = b.binary(Mul, excess, inverse_slope)?;
        let bend = b.binary(Mul, newton, root)?;
        let divisor = b.binary(Add, bend, one)?;
        let step = b.binary(Div, newton, divisor)?;
        root = b.binary(Sub, root, step)?;
    }
    let (at_pole, sign) = (b.compare(Eq, target, one)?, b.unary(Sign, x)?);
    let root = b.replace(root, at_pole, f64::INFINITY)?;
    let result = b.binary(Mul, root, sign)?;
    compose::convert(b, result, dtype)
}

/// Two digits of `erf_inv(x)` for `x >= 0`. This inverts Winitzki's approximation
/// `erf(y)² = 1 - exp(-y² (4/π + a y²) / (1 + a y²))`, which is a quadratic equation in `y²`.
fn erf_inv_estimate(
    b: &mut Builder,
    x: Value,
    complement: Value,
    in_tail: Value,
) -> Result<Value, Diagnostic> {
    const A: f64 = 0.147;
    let (square, sum) = (b.binary(Mul, x, x)?, b.binary(Add, x, 1)?);
    let (negated, product) = (b.unary(Neg, square)?, b.binary(Mul, complement, sum)?);
    let (log, tail_log) = (b.unary(Log1p, negated)?, b.unary(Log, product)?);
    let log = b.replace(log, in_tail, tail_log)?;

    // The equation is y⁴ + 2 p y² = q.
    let (half_log, q) = (b.binary(Mul, log, 0.5)?, b.binary(Mul, log, -1.0 / A)?);
    let p = b.binary(Add, half_log, 2.0 / (PI * A))?;
    let p_squared = b.binary(Mul, p, p)?;
    let discriminant = b.binary(Add, p_squared, q)?;
    let root = b.unary(Sqrt, discriminant)?;
    let divisor = b.binary(Add, root, p)?;
    let y_squared = b.binary(Div, q, divisor)?;
    b.unary(Sqrt, y_squared)
}

/// Where the fields of a float lie in the signed integer with its bits.
struct Format {
    bits: DType,
    mantissa_bits: u32,
    exponent_bits: u32,
}

impl Format {
    fn of(dtype: DType) -> Self {
        let infinity = Scalar::Float(f64::INFINITY).to_bits(dtype);
        Self {
            bits: integer_like(dtype, Kind::Signed),
            mantissa_bits: infinity.trailing_zeros(),
            exponent_bits: infinity.count_ones(),
        }
    }

    /// The position of the sign.
    fn sign(&self) -> u32 {
        self.mantissa_bits + self.exponent_bits
    }

    /// The mask of the sign.
    fn sign_mask(&self) -> i64 {
        -1 << self.sign()
    }
}

/// Integers that are ordered as the floats `x` are in IEEE 754's total order.
pub(super) fn rank_in_total_order(b: &mut Builder, x: Value) -> Result<Value, Diagnostic> {
    let format = Format::of(b.ty(x).dtype);
    let bits = b.push(Op::Bitcast(format.bits), &[x])?;
    let negative = b.binary(Shr, bits, i64::from(format.sign()))?;
    let flips = b.binary(And, negative, !format.sign_mask())?;
    b.binary(Xor, bits, flips)
}

pub(super) fn next_after(
    im: &mut Importer,
    _: &Operation,
    args: &[Value],
) -> Result<Value, Diagnostic> {
    let args = operands(args)?;
    common_dtype(im.builder(), &args, &[Kind::Float])?;
    im.with_derivative(args, neighbour, |_, _, _, [dx, _]| Ok(dx))
}

/// The neighbour of `x` on the side of `goal`.
fn neighbour(b: &mut Builder, [x, goal]: [Value; 2]) -> Result<Value, Diagnostic> {
    let dtype = b.ty(x).dtype;
    let format = Format::of(dtype);
    let bits = b.push(Op::Bitcast(format.bits), &[x])?;
    let (rises, positive) = (b.compare(Lt, x, goal)?, b.compare(Gt, x, 0)?);
    let grows = b.compare(Eq, rises, positive)?;
    let (smaller, larger) = (b.binary(Sub, bits, 1)?, b.binary(Add, bits, 1)?);
    let next = b.replace(smaller, grows, larger)?;

    let goal_bits = b.push(Op::Bitcast(format.bits), &[goal])?;
    let goal_sign = b.binary(And, goal_bits, format.sign_mask())?;
    let (is_zero, least) = (b.compare(Eq, x, 0)?, b.binary(Or, goal_sign, 1)?);
    let next = b.replace(next, is_zero, least)?;
    let next = b.push(Op::Bitcast(dtype), &[next])?;

    let arrived = b.compare(Eq, x, goal)?;
    let next = b.replace(next, arrived, goal)?;
    let next = keep_nans(b, next, goal)?;
    keep_nans(b, next, x)
}

/// Rounds to a float with fewer bits, and no subnormal numbers if its exponent is shorter.
pub(super) fn reduce_precision(
    im: &mut Importer,
    op: &Operation,
    args: &[Value],
) -> Result<Value, Diagnostic> {
    let ([x], b) = (operands(args)?, im.builder());
    let dtype = common_dtype(b, &[x], &[Kind::Float])?;
    let format = Format::of(dtype);
    let field = |name, own: u32| op.attributes.natural(name).map(|n| n.min(own as usize) as u32);
    let dropped = format.mantissa_bits - field("mantissa_bits", format.mantissa_bits)?;
    let exponent_bits = field("exponent_bits", format.exponent_bits)?;
    if exponent_bits == 0 {
        return Err(malformed("the exponent needs at least one bit"));
    }
    let value = |b: &mut Builder, [x]: [Value; 1]| shortened(b, x, dropped, exponent_bits);
    im.with_derivative([x], value, |_, _, _, [dx]| Ok(dx))
}

/// `x` without the last `dropped` bits of its mantissa, and in the range of `exponent_bits`.
fn shortened(
    b: &mut Builder,
    x: Value,
    dropped: u32,
    exponent_bits: u32,
) -> Result<Value, Diagnostic> {
    let dtype = b.ty(x).dtype;
    let format = Format::of(dtype);
    let mut bits = b.push(Op::Bitcast(format.bits), &[x])?;
    if dropped > 0 {
        // Just under half a unit rounds ties down, and the last kept bit makes that "to even".
        let kept = b.binary(Shr, bits, i64::from(dropped))?;
        let odd = b.binary(And, kept, 1)?;
        let half = b.binary(Add, odd, (1_i64 << (dropped - 1)) - 1)?;
        let raised = b.binary(Add, bits, half)?;
        bits = b.binary(And, raised, -1_i64 << dropped)?;
    }
    if exponent_bits < format.exponent_bits {
        let bias = |exponent_bits: u32| (1_i64 << (exponent_bits - 1)) - 1;
        let (own_bias, reach) = (bias(format.exponent_bits), bias(exponent_bits));
        let magnitude = b.binary(And, bits, !format.sign_mask())?;
        let exponent = b.binary(Shr, magnitude, i64::from(format.mantissa_bits))?;
        let zero = b.binary(And, bits, format.sign_mask())?;
        let infinity = b.binary(Or, zero, (2 * own_bias + 1) << format.mantissa_bits)?;
        let overflows = b.compare(Gt, exponent, own_bias + reach)?;
        let underflows = b.compare(Lt, exponent, own_bias - reach + 1)?;
        bits = b.replace(bits, overflows, infinity)?;
        bits = b.replace(bits, underflows, zero)?;
    }
    let rounded = b.push(Op::Bitcast(dtype), &[bits])?;
    keep_nans(b, rounded, x)
}

/// `result`, but `x` where that is a NaN.
fn keep_nans(b: &mut Builder, result: Value, x: Value) -> Result<Value, Diagnostic> {
    let is_nan = b.compare(Ne, x, x)?;
    b.replace(result, is_nan, x)
}
