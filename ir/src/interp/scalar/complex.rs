//! The elementwise ops on complex numbers.
//!
//! No formula overflows, underflows or cancels unless the result does, which `num-complex` does not
//! promise. Those for the inverse functions follow Kahan, "Branch Cuts for Complex Elementary
//! Functions" (1987), and the values at infinity are those of C99's Annex G.

use std::cmp::Ordering;
use std::f64::consts::{FRAC_PI_2, LN_2};

use num_complex::{Complex64, c64};
use tfc_runtime::{DType, Element, Scalar};

use super::float_binary;
use crate::{BinaryOp, UnaryOp};

/// Beside a number as large as this, 1 counts for nothing.
const LARGE: f64 = 1.0 / f64::EPSILON;

const NAN: Complex64 = Complex64::new(f64::NAN, f64::NAN);

/// An op whose result is real gives it as the real part.
pub(super) fn unary(op: UnaryOp, z: Complex64) -> Complex64 {
    // An odd function becomes its circular or hyperbolic twin when the two axes change places.
    let swap = |z: Complex64| c64(z.im, z.re);
    match op {
        UnaryOp::Neg => -z,
        UnaryOp::Abs => z.norm().into(),
        UnaryOp::Conj => z.conj(),
        UnaryOp::Real => z.re.into(),
        UnaryOp::Imag => z.im.into(),
        UnaryOp::Sign => sign(z),
        UnaryOp::Sqrt => sqrt(z),
        UnaryOp::Rsqrt => rsqrt(z),
        UnaryOp::Exp => exp(z),
        UnaryOp::Expm1 => expm1(z),
        UnaryOp::Log => log(z),
        UnaryOp::Log1p => log1p(z),
        UnaryOp::Sin => swap(sinh_cosh(swap(z)).0),
        UnaryOp::Cos => sinh_cosh(c64(-z.im, z.re)).1,
        UnaryOp::Tan => swap(tanh(swap(z))),
        UnaryOp::Asin => asin_acos(z).0,
        UnaryOp::Acos => asin_acos(z).1,
        UnaryOp::Atan => swap(atanh(swap(z))),
        UnaryOp::Sinh => sinh_cosh(z).0,
        UnaryOp::Cosh => sinh_cosh(z).1,
        UnaryOp::Tanh => tanh(z),
        UnaryOp::Asinh => swap(asin_acos(swap(z)).0),
        UnaryOp::Acosh => {
            let acos = asin_acos(z).1;
            c64(acos.im.abs(), acos.re.copysign(z.im))
        }
        UnaryOp::Atanh => atanh(z),
        _ => unreachable!("the type rule of {} refuses complex numbers", op.name()),
    }
}

/// `op` on numbers whose parts have the dtype `part`.
pub(super) fn binary(op: BinaryOp, part: DType, a: Complex64, b: Complex64) -> Complex64 {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => mul(a, b, part),
        BinaryOp::Div => div(a, b),
        BinaryOp::Pow => pow(a, b),
        BinaryOp::Max | BinaryOp::Min => match ordering(a, b) {
            None => NAN,
            // The operands may still differ in the signs of zeros.
            Some(Ordering::Equal) => {
                c64(float_binary(op, a.re, b.re), float_binary(op, a.im, b.im))
            }
            Some(ordering) if ordering.is_gt() == (op == BinaryOp::Max) => a,
            Some(_) => b,
        },
        _ => unreachable!("the type rule of {} refuses complex numbers", op.name()),
    }
}

/// A number with a NaN in either part is unordered.
pub(super) fn ordering(a: Complex64, b: Complex64) -> Option<Ordering> {
    Some(a.re.partial_cmp(&b.re)?.then(a.im.partial_cmp(&b.im)?))
}

/// The textbook formula, in which each of the four products rounds to the dtype of the parts.
fn mul(a: Complex64, b: Complex64, part: DType) -> Complex64 {
    let mul = |x: f64, y: f64| f64::from_scalar(Scalar::Float(x * y).cast(part));
    c64(mul(a.re, b.re) - mul(a.im, b.im), mul(a.re, b.im) + mul(a.im, b.re))
}

/// Smith's algorithm, which scales by the divisor's larger part so that nothing is squared.
fn div(a: Complex64, b: Complex64) -> Complex64 {
    let (a_scale, b_scale) = (moderator(a), moderator(b));
    let (a, b) = (a * a_scale, b * b_scale);
    let quotient = if b == Complex64::ZERO {
        a / 0.0
    } else if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        c64(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        c64(a.re * ratio + a.im, a.im * ratio - a.re) / (b.im + b.re * ratio)
    };
    quotient * (b_scale / a_scale)
}

/// The larger magnitude of the two parts, ignoring a NaN.
fn size(z: Complex64) -> f64 {
    z.re.abs().max(z.im.abs())
}

/// A power of 4 that moves `z` away from overflow and from the subnormals.
fn moderator(z: Complex64) -> f64 {
    match size(z) {
        size if size > f64::MAX / 4.0 => 0.25,
        size if size < f64::MIN_POSITIVE * LARGE => LARGE,
        _ => 1.0,
    }
}

/// `a * b`, in which a zero outweighs even an infinity or a NaN, whose sign counts for nothing.
fn times(a: f64, b: f64) -> f64 {
    let sign = |x: f64| if x.is_nan() { 1.0 } else { x.signum() };
    if a == 0.0 || b == 0.0 { 0.0 * sign(a) * sign(b) } else { a * b }
}

fn sign(z: Complex64) -> Complex64 {
    let direction = |part: f64| f64::from(part.is_infinite()).copysign(part);
    let z = if size(z).is_infinite() { c64(direction(z.re), direction(z.im)) } else { z };
    let z = z * moderator(z);
    if z == Complex64::ZERO { z } else { z / z.norm() }
}

fn sqrt(z: Complex64) -> Complex64 {
    if z.im.is_infinite() || z == Complex64::ZERO {
        return c64(z.im.abs(), z.im);
    }
    let scale = moderator(z);
    let large = (((z.re * scale).abs() + (z * scale).norm()) / 2.0).sqrt() / scale.sqrt();
    let small = z.im / (2.0 * large);
    if z.re >= 0.0 { c64(large, small) } else { c64(small.abs(), large.copysign(z.im)) }
}

fn rsqrt(z: Complex64) -> Complex64 {
    let (root, scale) = (sqrt(z).conj(), moderator(z));
    match (z * scale).norm() {
        0.0 => c64(f64::INFINITY, root.im),
        f64::INFINITY => c64(0.0, 0f64.copysign(root.im)),
        length => root / length * scale,
    }
}

/// `a(x) cos y + b(x) sin y i`, for functions whose magnitudes grow as `e^x` does.
fn polar(mut x: f64, y: f64, lengths: impl Fn(f64) -> (f64, f64)) -> Complex64 {
    /// Taking this from an `x` whose exponential is about to overflow leaves one that is large.
    const STEP: f64 = 670.0;
    let mut factors = [1.0; 2];
    for factor in &mut factors {
        if x > f64::MAX.ln() - 1.0 {
            (x, *factor) = (x - STEP, STEP.exp());
        }
    }
    let ((a, b), scaled) = (lengths(x), |part: f64| part * factors[0] * factors[1]);
    let re = if a.is_infinite() && !y.is_finite() { a } else { scaled(times(a, y.cos())) };
    c64(re, scaled(times(b, y.sin())))
}

fn exp(z: Complex64) -> Complex64 {
    if z.re.is_finite() && !z.im.is_finite() {
        return NAN;
    }
    polar(z.re, z.im, |x| (x.exp(), x.exp()))
}

fn expm1(z: Complex64) -> Complex64 {
    let power = exp(z);
    if z.re.abs() < 1.0 {
        c64(z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2), power.im)
    } else {
        c64(power.re - 1.0, power.im)
    }
}

fn log(z: Complex64) -> Complex64 {
    let (large, small) = (size(z), z.re.abs().min(z.im.abs()));
    let re = match large {
        f64::INFINITY => large,
        _ if z.is_nan() => f64::NAN,
        0.0 => f64::NEG_INFINITY,
        _ => large.ln() + (small / large).powi(2).ln_1p() / 2.0,
    };
    c64(re, z.arg())
}

fn log1p(z: Complex64) -> Complex64 {
    let log = log(c64(1.0 + z.re, z.im));
    if size(z) < 0.5 { c64((z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0, log.im) } else { log }
}

fn pow(a: Complex64, b: Complex64) -> Complex64 {
    if b == Complex64::ZERO {
        Complex64::ONE
    } else if a == Complex64::ZERO {
        if b.re > 0.0 { Complex64::ZERO } else { NAN }
    } else {
        exp(b * log(a))
    }
}

fn sinh_cosh(z: Complex64) -> (Complex64, Complex64) {
    if z.re.is_finite() && z.re != 0.0 && !z.im.is_finite() {
        return (NAN, NAN);
    }
    let sinh = |x: f64| x.sinh().copysign(z.re);
    let turned = |lengths: &dyn Fn(f64) -> (f64, f64)| polar(z.re.abs(), z.im, lengths);
    (turned(&|x| (sinh(x), x.cosh())), turned(&|x| (x.cosh(), sinh(x))))
}

fn tanh(z: Complex64) -> Complex64 {
    let (sin, cos) = z.im.sin_cos();
    if z.re.is_infinite() {
        return c64(z.re.signum(), times(0.0, sin * cos));
    }
    if z.re.abs() > LARGE.ln() && z.im.is_finite() {
        return c64(z.re.signum(), 4.0 * sin * cos * (-2.0 * z.re.abs()).exp());
    }
    let inverse = (z.re.sinh().powi(2) + cos * cos).recip();
    let scaled = |part: f64| if part == 0.0 { part } else { part * inverse };
    c64(scaled(z.re.sinh() * z.re.cosh()), scaled(sin * cos))
}

fn asin_acos(z: Complex64) -> (Complex64, Complex64) {
    let (asin, acos, im) = if size(z) > LARGE {
        (z.re.atan2(z.im.abs()), z.im.abs().atan2(z.re), (log(z).re + LN_2).copysign(z.im))
    } else if z.re == 0.0 {
        (z.re, FRAC_PI_2, libm::asinh(z.im))
    } else {
        let (a, b) = (sqrt(c64(1.0 - z.re, -z.im)), sqrt(c64(1.0 + z.re, z.im)));
        (z.re.atan2((a * b).re), 2.0 * a.re.atan2(b.re), libm::asinh((a.conj() * b).im))
    };
    (c64(asin, im), c64(acos, -im))
}

fn atanh(z: Complex64) -> Complex64 {
    let (x, y) = (z.re.abs(), z.im.abs());
    let (re, im) = if size(z) > LARGE {
        let re = if size(z).is_infinite() { 0.0 } else { div(Complex64::ONE, z).re };
        (re, if re.is_nan() || y.is_nan() { f64::NAN } else { FRAC_PI_2 })
    } else {
        let re = match x {
            0.0 => 0.0,
            1.0 if y < f64::EPSILON => (LN_2 - y.ln()) / 2.0,
            _ => (4.0 * x / ((1.0 - x).powi(2) + y * y)).ln_1p() / 4.0,
        };
        (re, (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y) / 2.0)
    };
    c64(re.copysign(z.re), im.copysign(z.im))
}
