//! `x * y + z` with one rounding, from ops that round at every step.
//!
//! A sum that is rounded to odd keeps, in its last bit, whether anything was lost. Rounding it again
//! to fewer bits therefore gives what rounding the exact sum would (Boldo and Melquiond).

use tfc_ir::BinaryOp::{Add, And, Mul, Or, Sub};
use tfc_ir::CompareOp::{Gt, Lt, Ne};
use tfc_ir::{Builder, Diagnostic, Op, UnaryOp, Value};
use tfc_runtime::{DType, Kind};

use super::arithmetic::{Arithmetic, common_dtype};
use super::floats::is_finite;
use super::importer::{Importer, operands};
use super::syntax::Operation;
use crate::compose;

/// A rounded result, and what it lacks of the exact one.
type Pair = (Value, Value);

pub(super) fn fma(im: &mut Importer, _: &Operation, args: &[Value]) -> Result<Value, Diagnostic> {
    let args = operands(args)?;
    common_dtype(im.builder(), &args, &[Kind::Float])?;
    im.with_derivative(args, rounded_once, |b, [x, y, _], _, [dx, dy, dz]| {
        let (by_x, by_y) = (b.binary(Mul, dx, y)?, b.binary(Mul, x, dy)?);
        let by_product = b.binary(Add, by_x, by_y)?;
        b.binary(Add, by_product, dz)
    })
}

/// For `f64` the result is exact only while the parts of the product neither overflow nor underflow.
fn rounded_once(b: &mut Builder, [x, y, z]: [Value; 3]) -> Result<Value, Diagnostic> {
    let dtype = b.ty(x).dtype;
    if dtype != DType::F64 {
        // The product of two narrower floats is exact.
        let [x, y, z] = [x, y, z].map(|narrow| compose::convert(b, narrow, DType::F64));
        let product = b.binary(Mul, x?, y?)?;
        let sum = sum_rounded_to_odd(b, product, z?)?;
        return compose::convert(b, sum, dtype);
    }
    let (product, product_error) = exact_product(b, x, y)?;
    let (sum, sum_error) = exact_sum(b, product, z)?;
    let correction = sum_rounded_to_odd(b, sum_error, product_error)?;
    let corrected = b.binary(Add, sum, correction)?;
    // Adding a zero could lose the sign of one.
    let (is_sound, is_needed) = (is_finite(b, correction)?, b.compare(Ne, correction, 0)?);
    let applies = b.binary(And, is_sound, is_needed)?;
    b.replace(sum, applies, corrected)
}

/// The sum of two `f64`, or its neighbour with an odd significand if it is inexact.
fn sum_rounded_to_odd(b: &mut Builder, x: Value, y: Value) -> Result<Value, Diagnostic> {
    let (sum, error) = exact_sum(b, x, y)?;
    let (sum_is_negative, error_is_negative) = (b.compare(Lt, sum, 0)?, b.compare(Lt, error, 0)?);
    let overshoots = b.compare(Ne, sum_is_negative, error_is_negative)?;
    let bits = b.push(Op::Bitcast(DType::I64), &[sum])?;
    let smaller = b.binary(Sub, bits, 1)?;
    let truncated = b.replace(bits, overshoots, smaller)?;
    let odd = b.binary(Or, truncated, 1)?;
    let odd = b.push(Op::Bitcast(DType::F64), &[odd])?;
    // The error of a sum that is not finite is a NaN.
    let lost = b.unary(UnaryOp::Abs, error)?;
    let is_inexact = b.compare(Gt, lost, 0)?;
    b.replace(sum, is_inexact, odd)
}

/// Knuth's sum.
fn exact_sum(b: &mut Builder, x: Value, y: Value) -> Result<Pair, Diagnostic> {
    let sum = b.binary(Add, x, y)?;
    let y_share = b.binary(Sub, sum, x)?;
    let x_share = b.binary(Sub, sum, y_share)?;
    let (x_error, y_error) = (b.binary(Sub, x, x_share)?, b.binary(Sub, y, y_share)?);
    Ok((sum, b.binary(Add, x_error, y_error)?))
}

/// Dekker's product of two `f64`.
fn exact_product(b: &mut Builder, x: Value, y: Value) -> Result<Pair, Diagnostic> {
    let ((x_high, x_low), (y_high, y_low)) = (halves(b, x)?, halves(b, y)?);
    let product = b.binary(Mul, x, y)?;
    let mut error = b.unary(UnaryOp::Neg, product)?;
    for (x, y) in [(x_high, y_high), (x_high, y_low), (x_low, y_high), (x_low, y_low)] {
        let part = b.binary(Mul, x, y)?;
        error = b.binary(Add, error, part)?;
    }
    Ok((product, error))
}

/// Veltkamp's split of an `f64` into two of 26 bits.
fn halves(b: &mut Builder, x: Value) -> Result<Pair, Diagnostic> {
    let scaled = b.binary(Mul, x, (1_i64 << 27) + 1)?;
    let excess = b.binary(Sub, scaled, x)?;
    let high = b.binary(Sub, scaled, excess)?;
    Ok((high, b.binary(Sub, x, high)?))
}
