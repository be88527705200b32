//! The elementary functions of a complex number, from those of its parts.

use std::f64::consts::{FRAC_PI_2, LN_2};

use tfc_ir::UnaryOp;

use super::{Format, Math, Parts};
use super::{abs, aspect, divide, is_zero, moderated, multiply, nan_where, select, size};
use crate::loops::{Cast, Lane, V};

pub(super) fn unary<'a>(math: Math<'_, 'a>, op: UnaryOp, z: Parts<'a>) -> Parts<'a> {
    // An odd function becomes its circular or hyperbolic twin when the two axes change places.
    let swap = |(x, y)| (y, x);
    match op {
        UnaryOp::Sqrt => sqrt(math, z),
        UnaryOp::Rsqrt => rsqrt(math, z),
        UnaryOp::Exp => exp(math, z),
        UnaryOp::Expm1 => expm1(math, z),
        UnaryOp::Log => log(math, z),
        UnaryOp::Log1p => log1p(math, z),
        UnaryOp::Sin => swap(sinh_cosh(math, swap(z)).0),
        UnaryOp::Cos => sinh_cosh(math, (-z.1, z.0)).1,
        UnaryOp::Tan => swap(tanh(math, swap(z))),
        UnaryOp::Asin => asin_acos(math, z).0,
        UnaryOp::Acos => asin_acos(math, z).1,
        UnaryOp::Atan => swap(atanh(math, swap(z))),
        UnaryOp::Sinh => sinh_cosh(math, z).0,
        UnaryOp::Cosh => sinh_cosh(math, z).1,
        UnaryOp::Tanh => tanh(math, z),
        UnaryOp::Asinh => swap(asin_acos(math, swap(z)).0),
        UnaryOp::Acosh => {
            let (re, im) = asin_acos(math, z).1;
            (im.abs(), re.copy_sign(z.1))
        }
        UnaryOp::Atanh => atanh(math, z),
        _ => unreachable!("the type rule of {} refuses complex numbers", op.name()),
    }
}

/// Beside a number as large as this, 1 counts for nothing.
fn large(x: V) -> f64 {
    Format::of(x).epsilon().recip()
}

/// `a * b`, in which a zero outweighs even an infinity or a NaN, whose sign counts for nothing.
fn times<'a>(a: V<'a>, b: V<'a>) -> V<'a> {
    let sign = |x: V<'a>| x.only_where(x.eq(x));
    (a.eq(0.0) | b.eq(0.0)).select(a.like(0.0).flip_sign(sign(a)).flip_sign(sign(b)), a * b)
}

fn sqrt<'a>(math: Math<'_, 'a>, z @ (x, y): Parts<'a>) -> Parts<'a> {
    let (scale, moderate) = moderated(z);
    let large = ((moderate.0.abs() + abs(math, moderate)) * 0.5).sqrt() / scale.sqrt();
    let small = y / (large + large);
    let root = select(x.lt(0.0), (small.abs(), large.flip_sign(y)), (large, small));
    select(y.is_infinite() | is_zero(z), (y.abs(), y), root)
}

fn rsqrt<'a>(math: Math<'_, 'a>, z: Parts<'a>) -> Parts<'a> {
    let ((x, y), (scale, moderate)) = (sqrt(math, z), moderated(z));
    let length = abs(math, moderate);
    let at_the_ends = (x.like(1.0) / length, y.like(-0.0).flip_sign(y));
    let inverse = (x / length * scale, -y / length * scale);
    select(is_zero(z) | length.is_infinite(), at_the_ends, inverse)
}

/// `a cos y + b sin y i`, times `factors`. Where `y` has no sine, an infinite `a` is kept.
fn polar<'a>((a, b): Parts<'a>, (cos, sin): Parts<'a>, factors: [V<'a>; 2]) -> Parts<'a> {
    let scaled = |part: V<'a>| part * factors[0] * factors[1];
    ((a.is_infinite() & cos.is_nan()).select(a, scaled(times(a, cos))), scaled(times(b, sin)))
}

/// Where `e^x` is about to overflow, a smaller `x` that is still large, and the factors by which its
/// exponential falls short.
fn lowered(mut x: V<'_>) -> (V<'_>, [V<'_>; 2]) {
    let huge = Format::of(x).max().ln().floor() - 1.0;
    let step = huge - large(x).ln().ceil() - 2.0;
    let factors = [(); 2].map(|()| {
        let is_huge = x.gt(huge);
        x = is_huge.select(x - step, x);
        is_huge.select(x.like(step.exp()), 1.0)
    });
    (x, factors)
}

fn exp<'a>(math: Math<'_, 'a>, (x, y): Parts<'a>) -> Parts<'a> {
    let (lower, factors) = lowered(x);
    let length = math.exp(lower);
    let power = polar((length, length), (math.cos(y), math.sin(y)), factors);
    nan_where(power, x.is_finite() & !y.is_finite())
}

fn expm1<'a>(math: Math<'_, 'a>, z @ (x, y): Parts<'a>) -> Parts<'a> {
    let ((re, im), half_chord) = (exp(math, z), math.sin(y * 0.5));
    let near = math.expm1(x) * math.cos(y) - half_chord * half_chord * 2.0;
    (x.abs().lt(1.0).select(near, re - 1.0), im)
}

fn log_abs<'a>(math: Math<'_, 'a>, z: Parts<'a>) -> V<'a> {
    let (large, ratio) = (size(z), aspect(z));
    large.is_infinite().select(large, math.mul_add(math.log1p(ratio * ratio), 0.5, math.log(large)))
}

fn log<'a>(math: Math<'_, 'a>, z: Parts<'a>) -> Parts<'a> {
    (log_abs(math, z), math.atan2(z.1, z.0))
}

fn log1p<'a>(math: Math<'_, 'a>, z @ (x, y): Parts<'a>) -> Parts<'a> {
    let (re, im) = log(math, (x + 1.0, y));
    (size(z).lt(0.5).select(math.log1p(x * (x + 2.0) + y * y) * 0.5, re), im)
}

/// The exponential magnifies the error of its argument, so parts of `f32` go through `f64`.
pub(super) fn pow<'a>(math: Math<'_, 'a>, z: Parts<'a>, w: Parts<'a>) -> Parts<'a> {
    let x = z.0;
    if x.ty.lane == Lane::F64 {
        let of_zero = nan_where((x.like(0.0), x.like(0.0)), !w.0.gt(0.0));
        let power = select(is_zero(z), of_zero, exp(math, multiply(w, log(math, z))));
        return select(is_zero(w), (x.like(1.0), x.like(0.0)), power);
    }
    let lanes = x.ty.lanes.div_ceil(2);
    let (mut re, mut im) = (Vec::new(), Vec::new());
    for first in (0..x.ty.lanes).step_by(lanes) {
        let widen = |part: V<'a>| {
            let half: Vec<V> = (first..first + lanes).map(|lane| part.lane(lane)).collect();
            x.code.vector(&half).cast(Cast::Signed, Lane::F64)
        };
        let power = pow(math, (widen(z.0), widen(z.1)), (widen(w.0), widen(w.1)));
        re.extend(power.0.cast(Cast::Signed, Lane::F32).scalars());
        im.extend(power.1.cast(Cast::Signed, Lane::F32).scalars());
    }
    (x.code.vector(&re), x.code.vector(&im))
}

fn sinh_cosh<'a>(math: Math<'_, 'a>, (x, y): Parts<'a>) -> (Parts<'a>, Parts<'a>) {
    let (lower, factors) = lowered(x.abs());
    let (sinh, cosh) = (math.sinh(lower).flip_sign(x), math.cosh(lower));
    let turn = (math.cos(y), math.sin(y));
    let undefined = x.is_finite() & x.ne(0.0) & !y.is_finite();
    let turned = |lengths| nan_where(polar(lengths, turn, factors), undefined);
    (turned((sinh, cosh)), turned((cosh, sinh)))
}

fn tanh<'a>(math: Math<'_, 'a>, (x, y): Parts<'a>) -> Parts<'a> {
    let (sinh, cosh, sin, cos) = (math.sinh(x), math.cosh(x), math.sin(y), math.cos(y));
    let divisor = math.mul_add(sinh, sinh, cos * cos);
    let divided = |part: V<'a>| part.eq(0.0).select(part, part / divisor);
    let is_far = x.is_infinite() | x.abs().gt(large(x).ln()) & y.is_finite();
    let far = (x.signum(), times(sin * cos, x.like(1.0) / cosh / cosh));
    select(is_far, far, (divided(sinh * cosh), divided(sin * cos)))
}

fn asin_acos<'a>(math: Math<'_, 'a>, z @ (x, y): Parts<'a>) -> (Parts<'a>, Parts<'a>) {
    let (is_far, is_imaginary) = (size(z).gt(large(x)), x.eq(0.0));
    let ((a, b), (c, d)) = (sqrt(math, (x.like(1.0) - x, -y)), sqrt(math, (x + 1.0, y)));
    let asin = math.atan2(x, is_far.select(y.abs(), a * c - b * d));
    let (rise, run) = select(is_far, (y.abs(), x), (a, c));
    let acos = math.atan2(rise, run) * is_far.select(x.like(1.0), 2.0);
    let (asin, acos) = select(is_imaginary, (x, x.like(FRAC_PI_2)), (asin, acos));
    let near = math.asinh(is_imaginary.select(y, a * d - b * c));
    let im = is_far.select((log_abs(math, z) + LN_2).flip_sign(y), near);
    ((asin, im), (acos, -im))
}

fn atanh<'a>(math: Math<'_, 'a>, z: Parts<'a>) -> Parts<'a> {
    let (x, y, one) = (z.0.abs(), z.1.abs(), z.0.like(1.0));
    let gap = one - x;
    let re = (math.log1p(x * 4.0 / (gap * gap + y * y)) * 0.25).only_where(x.ne(0.0));
    // Beside a branch point, the square of `y` could underflow.
    let is_beside = x.eq(1.0) & y.lt(Format::of(x).epsilon());
    let re = is_beside.select((x.like(LN_2) - math.log(y)) * 0.5, re);
    let im = math.atan2(y + y, gap * (x + 1.0) - y * y) * 0.5;

    let inverse = divide((one, x.like(0.0)), z).0.only_where(!size(z).is_infinite());
    let far = (inverse, x.like(FRAC_PI_2).nan_where(inverse.is_nan() | y.is_nan()));
    let (re, im) = select(size(z).gt(large(x)), far, (re, im));
    (re.copy_sign(z.0), im.copy_sign(z.1))
}
