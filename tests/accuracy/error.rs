//! The distance of a result from its reference, in units in the last place of the result's dtype.

use tfc_ir::{BinaryOp, Op};
use tfc_runtime::{Complex, DType, Element, Scalar};

/// The bits after the point, and the largest exponent, of the parts of `dtype`.
pub fn format(dtype: DType) -> (i32, i32) {
    match dtype.real() {
        DType::F16 => (10, 15),
        DType::BF16 => (7, 127),
        DType::F32 => (23, 127),
        _ => (52, 1023),
    }
}

fn complex(scalar: Scalar) -> Complex<f64> {
    Complex::from_scalar(scalar)
}

/// Whether two scalars have the same bits, but for those of a NaN.
pub fn identical(a: Scalar, b: Scalar) -> bool {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    match a {
        Scalar::Float(_) | Scalar::Complex(_) => {
            let (a, b) = (complex(a), complex(b));
            same(a.re, b.re) && same(a.im, b.im)
        }
        _ => a == b,
    }
}

/// The error in `result`. For a complex number the unit is that of the larger part.
pub fn ulps(op: &Op, dtype: DType, args: &[Scalar], result: Scalar, expected: Scalar) -> f64 {
    // In a complex quotient a zero may come from cancellation, and then its sign is chance.
    let settled = |z: Complex<f64>| match op {
        Op::Binary(BinaryOp::Div) => z + Complex::ZERO,
        _ => z,
    };
    let (result, expected) = (settled(complex(result)), settled(complex(expected)));
    let finite = [expected.re, expected.im].into_iter().filter(|part| part.is_finite());
    let size = finite.map(f64::abs).fold(0.0, f64::max);
    let size = match op {
        // The sum cancels where it is near zero.
        Op::Binary(BinaryOp::LogAddExp) => size.max(1.0),
        _ => size,
    };
    let error =
        part(dtype, size, result.re, expected.re).max(part(dtype, size, result.im, expected.im));
    if *op == Op::Binary(BinaryOp::Pow) && dtype.is_complex() {
        // The exponent is an angle that is known only to the precision of `f64`.
        let angle = complex(args[1]).norm() * complex(args[0]).ln().norm();
        let doubt = angle * 0.5f64.powi(format(DType::F64).0 - format(dtype).0);
        let is_lost = doubt.is_nan() || angle * f64::EPSILON > 1e-3;
        return if is_lost { 0.0 } else { error / doubt.max(1.0) };
    }
    error
}

/// The error in one part of a number of magnitude `size`. A NaN or a sign that is wrong counts as
/// infinite, and an infinity counts as the next number after the largest one.
fn part(dtype: DType, size: f64, result: f64, expected: f64) -> f64 {
    let wrong_sign = result.is_sign_negative() != expected.is_sign_negative();
    let (fraction, top) = format(dtype);
    match (result.is_nan(), expected.is_nan()) {
        (true, true) => 0.0,
        (false, false) if !(wrong_sign && result == 0.0 && expected == 0.0) => {
            let exponent = ((size.to_bits() >> 52) as i32 - 1023).clamp(1 - top, top);
            // Halving first keeps the limit of `f64` finite.
            let (scale, limit) = (if exponent > 0 { 0.5 } else { 1.0 }, 2f64.powi(top));
            let limited = |x: f64| (x * scale).clamp(-limit, limit);
            let distance = (limited(result) - limited(expected)).abs();
            distance / scale / 2f64.powi(exponent) * 2f64.powi(fraction)
        }
        _ => f64::INFINITY,
    }
}
