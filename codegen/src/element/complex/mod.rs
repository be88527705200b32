//! The elementwise ops on complex numbers: arithmetic and order here, and the rest in `functions`.
//!
//! The formulas are the interpreter's, with selects for its branches. None overflows, underflows or
//! cancels unless the result does.

mod functions;

use tfc_ir::{BinaryOp, UnaryOp};

use super::float::Format;
use super::math::Math;
use crate::loops::{Compare, V};

/// The real and imaginary parts of a complex number.
pub(super) type Parts<'a> = (V<'a>, V<'a>);

pub(super) fn unary<'a>(math: Math<'_, 'a>, op: UnaryOp, z: Parts<'a>) -> Parts<'a> {
    match op {
        UnaryOp::Conj => (z.0, -z.1),
        UnaryOp::Sign => sign(math, z),
        _ => functions::unary(math, op, z),
    }
}

pub(super) fn binary<'a>(
    math: Math<'_, 'a>,
    op: BinaryOp,
    z: Parts<'a>,
    w: Parts<'a>,
) -> Parts<'a> {
    let partwise = || (math.binary(op, z.0, w.0), math.binary(op, z.1, w.1));
    match op {
        BinaryOp::Add | BinaryOp::Sub => partwise(),
        BinaryOp::Mul => multiply(z, w),
        BinaryOp::Div => divide(z, w),
        BinaryOp::Pow => functions::pow(math, z, w),
        BinaryOp::Max | BinaryOp::Min => {
            let (if_less, if_greater) = if op == BinaryOp::Max { (w, z) } else { (z, w) };
            let unequal = select(compare(Compare::Lt, z, w), if_less, if_greater);
            // Equal operands may still differ in the signs of zeros.
            nan_where(
                select(compare(Compare::Eq, z, w), partwise(), unequal),
                is_nan(z) | is_nan(w),
            )
        }
        _ => unreachable!("the type rule of {} refuses complex numbers", op.name()),
    }
}

/// Orders by the real parts, and then by the imaginary ones.
pub(super) fn compare<'a>(relation: Compare, (a, b): Parts<'a>, (c, d): Parts<'a>) -> V<'a> {
    match relation {
        Compare::Eq => a.eq(c) & b.eq(d),
        Compare::Ne => a.ne(c) | b.ne(d),
        _ => a.lt(c) & !(b.is_nan() | d.is_nan()) | a.eq(c) & b.compare(relation, d),
    }
}

pub(super) fn abs<'a>(math: Math<'_, 'a>, z: Parts<'a>) -> V<'a> {
    let (large, ratio) = (size(z), aspect(z));
    let length = large * math.mul_add(ratio, ratio, 1.0).sqrt();
    large.eq(f64::INFINITY).select(large, length)
}

fn select<'a>(mask: V<'a>, set: Parts<'a>, clear: Parts<'a>) -> Parts<'a> {
    (mask.select(set.0, clear.0), mask.select(set.1, clear.1))
}

fn nan_where<'a>((x, y): Parts<'a>, mask: V<'a>) -> Parts<'a> {
    (x.nan_where(mask), y.nan_where(mask))
}

fn is_nan<'a>((x, y): Parts<'a>) -> V<'a> {
    x.is_nan() | y.is_nan()
}

fn is_zero<'a>((x, y): Parts<'a>) -> V<'a> {
    x.eq(0.0) & y.eq(0.0)
}

/// The larger magnitude of the two parts, ignoring a NaN.
fn size<'a>((x, y): Parts<'a>) -> V<'a> {
    x.is_nan().select(y.abs(), x.abs().at_least(y.abs()))
}

/// The smaller magnitude over the larger one, or 0 for a zero.
fn aspect<'a>(z: Parts<'a>) -> V<'a> {
    (z.0.abs().min(z.1.abs()) / size(z)).only_where(!is_zero(z))
}

/// A power of 4 that moves `z` away from overflow and from the subnormals, and `z` times that.
fn moderated<'a>(z: Parts<'a>) -> (V<'a>, Parts<'a>) {
    let (size, format) = (size(z), Format::of(z.0));
    let boost = 4f64.powi(format.fraction.div_ceil(2) as i32);
    let raise = size.lt(format.least_normal() * boost).select(size.like(boost), 1.0);
    let scale = size.gt(format.max() / 4.0).select(size.like(0.25), raise);
    (scale, (z.0 * scale, z.1 * scale))
}

fn multiply<'a>((a, b): Parts<'a>, (c, d): Parts<'a>) -> Parts<'a> {
    (a * c - b * d, a * d + b * c)
}

/// Smith's method, which divides through by the larger part of the divisor so that nothing is squared.
fn divide<'a>(z: Parts<'a>, w: Parts<'a>) -> Parts<'a> {
    let ((z_scale, (a, b)), (w_scale, (c, d))) = (moderated(z), moderated(w));
    let real_leads = d.abs().compare(Compare::Le, c.abs());
    let (large, small) = select(real_leads, (c, d), (d, c));
    let ratio = small / large;
    let turned = select(real_leads, (a + b * ratio, b - a * ratio), (a * ratio + b, b * ratio - a));
    let (re, im) = select(is_zero(w), (a, b), turned);
    let (length, scale) = ((large + small * ratio).only_where(!is_zero(w)), w_scale / z_scale);
    (re / length * scale, im / length * scale)
}

fn sign<'a>(math: Math<'_, 'a>, z: Parts<'a>) -> Parts<'a> {
    let direction = |part: V<'a>| part.like(1.0).only_where(part.is_infinite()).flip_sign(part);
    let (x, y) = select(size(z).is_infinite(), (direction(z.0), direction(z.1)), moderated(z).1);
    let length = abs(math, (x, y));
    select(is_zero(z), z, (x / length, y / length))
}
