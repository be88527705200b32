//! The functions of complex numbers, as private functions of the module on `complex<f64>`.
//!
//! The `complex` dialect lacks half of them, and defines none at infinity or near overflow. The
//! formulas are the interpreter's, with selects for its branches.

use std::f64::consts::{FRAC_PI_2, LN_2};

use tfc_ir::{BinaryOp, CompareOp, UnaryOp};
use tfc_runtime::DType;

use super::code::{Code, list};
use super::elementwise::{compare, convert};
use super::scalar::{Scalar, Type};

/// Beside a number as large as this, 1 counts for nothing.
const LARGE: f64 = 1.0 / f64::EPSILON;

const WIDE: Type = Type::Of(DType::C128);

/// The real and imaginary parts of a number.
type Parts<'a> = (Scalar<'a>, Scalar<'a>);

/// A function that a module defines if it calls it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Helper {
    Unary(UnaryOp),
    Binary(BinaryOp),
}

impl Helper {
    /// The name, the number of parameters, and the type of the result.
    fn signature(self) -> (&'static str, usize, Type) {
        match self {
            Self::Unary(op) => (op.name(), 1, Type::Of(op.result(DType::C128))),
            Self::Binary(op) => (op.name(), 2, WIDE),
        }
    }

    /// Calls the function, with `args` widened.
    pub fn call<'a>(self, args: &[Scalar<'a>]) -> Scalar<'a> {
        let (code, (name, arity, result)) = (args[0].code, self.signature());
        code.helpers.borrow_mut().insert(self);
        let args = list(args.iter().map(|&arg| convert(arg, DType::C128)));
        let types = list(vec![WIDE; arity]);
        code.scalar(
            result,
            format_args!("func.call @complex_{name}({args}) : ({types}) -> {result}"),
        )
    }

    /// Writes the function into the empty `code`, and gives its text.
    pub fn define(self, code: &Code) -> String {
        let (name, arity, ty) = self.signature();
        let params =
            ["z", "w"].map(|name| Scalar { code, name: code.fresh(), ty: WIDE }.named(name));
        let result = match self {
            Self::Unary(UnaryOp::Abs) => hypot(params[0].parts()),
            Self::Unary(op) => Scalar::complex(unary(op, params[0].parts())),
            Self::Binary(op) => Scalar::complex(binary(op, params[0], params[1])),
        };
        code.line(format_args!("return {result} : {ty}"));
        let params = list(params[..arity].iter().map(|param| format!("{param}: {WIDE}")));
        code.finish(&format!("func.func private @complex_{name}({params}) -> {ty}"))
    }
}

fn unary<'a>(op: UnaryOp, z @ (x, y): Parts<'a>) -> Parts<'a> {
    // An odd function becomes its circular or hyperbolic twin when the two axes change places.
    let twin = |op| {
        let (re, im) = call(op, (y, x));
        (im, re)
    };
    match op {
        UnaryOp::Sign => sign(z),
        UnaryOp::Sqrt => sqrt(z),
        UnaryOp::Rsqrt => rsqrt(z),
        UnaryOp::Exp => exp(z),
        UnaryOp::Expm1 => {
            let ((re, im), half_chord) = (call(UnaryOp::Exp, z), (y * 0.5).map("math.sin"));
            let near = x.map("math.expm1") * y.map("math.cos") - half_chord * half_chord * 2.0;
            (x.abs().lt(1.0).select(near, re - 1.0), im)
        }
        UnaryOp::Log => log(z),
        UnaryOp::Log1p => {
            let (re, im) = call(UnaryOp::Log, (x + 1.0, y));
            let near = (x * (x + 2.0) + y * y).map("math.log1p") * 0.5;
            (size(z).lt(0.5).select(near, re), im)
        }
        UnaryOp::Sin => twin(UnaryOp::Sinh),
        UnaryOp::Cos => call(UnaryOp::Cosh, (-y, x)),
        UnaryOp::Tan => twin(UnaryOp::Tanh),
        UnaryOp::Asin | UnaryOp::Acos => asin_or_acos(op, z),
        UnaryOp::Atan => twin(UnaryOp::Atanh),
        UnaryOp::Sinh | UnaryOp::Cosh => sinh_or_cosh(op, z),
        UnaryOp::Tanh => tanh(z),
        UnaryOp::Asinh => twin(UnaryOp::Asin),
        UnaryOp::Acosh => {
            let (re, im) = call(UnaryOp::Acos, z);
            (im.abs(), flip_sign(re.abs(), y))
        }
        UnaryOp::Atanh => atanh(z),
        _ => unreachable!("{} needs no function", op.name()),
    }
}

fn binary<'a>(op: BinaryOp, left: Scalar<'a>, right: Scalar<'a>) -> Parts<'a> {
    let (z, w) = (left.parts(), right.parts());
    match op {
        BinaryOp::Div => divide(z, w),
        BinaryOp::Pow => {
            let exponent = right.zip("complex.mul", Helper::Unary(UnaryOp::Log).call(&[left]));
            let power = Helper::Unary(UnaryOp::Exp).call(&[exponent]).parts();
            let (zero, one) = (z.0.like(0), z.0.like(1));
            let of_zero = w.0.gt(0).select(zero, f64::NAN);
            select(is_zero(w), (one, zero), select(is_zero(z), (of_zero, of_zero), power))
        }
        BinaryOp::Max | BinaryOp::Min => {
            // Equal operands may still differ in the signs of zeros.
            let (order, if_equal) = match op {
                BinaryOp::Max => (CompareOp::Gt, (z.0.max(w.0), z.1.max(w.1))),
                _ => (CompareOp::Lt, (z.0.min(w.0), z.1.min(w.1))),
            };
            let unequal = select(compare(order, left, right), z, w);
            let extreme = select(z.0.eq(w.0) & z.1.eq(w.1), if_equal, unequal);
            nan_if(if_equal.0.is_nan() | if_equal.1.is_nan(), extreme)
        }
        _ => unreachable!("{} needs no function", op.name()),
    }
}

fn call(op: UnaryOp, z: Parts<'_>) -> Parts<'_> {
    Helper::Unary(op).call(&[Scalar::complex(z)]).parts()
}

fn length(z: Parts<'_>) -> Scalar<'_> {
    Helper::Unary(UnaryOp::Abs).call(&[Scalar::complex(z)])
}

fn select<'a>(condition: Scalar<'a>, set: Parts<'a>, clear: Parts<'a>) -> Parts<'a> {
    (condition.select(set.0, clear.0), condition.select(set.1, clear.1))
}

fn nan_if<'a>(condition: Scalar<'a>, z: Parts<'a>) -> Parts<'a> {
    select(condition, (z.0.like(f64::NAN), z.0.like(f64::NAN)), z)
}

fn is_zero<'a>((x, y): Parts<'a>) -> Scalar<'a> {
    x.eq(0) & y.eq(0)
}

fn is_infinite(x: Scalar<'_>) -> Scalar<'_> {
    x.abs().eq(f64::INFINITY)
}

fn is_finite(x: Scalar<'_>) -> Scalar<'_> {
    x.abs().lt(f64::INFINITY)
}

/// `x`, negated if `other` has its sign bit set.
fn flip_sign<'a>(x: Scalar<'a>, other: Scalar<'a>) -> Scalar<'a> {
    other.cast("bitcast", Type::Of(DType::I64)).lt(0).select(-x, x)
}

/// `a * b`, in which a zero outweighs even an infinity or a NaN, whose sign counts for nothing.
fn times<'a>(a: Scalar<'a>, b: Scalar<'a>) -> Scalar<'a> {
    let flipped = |x, by: Scalar<'a>| by.is_nan().select(x, flip_sign(x, by));
    (a.eq(0) | b.eq(0)).select(flipped(flipped(a.like(0), a), b), a * b)
}

/// The larger magnitude of the two parts, ignoring a NaN.
fn size<'a>((x, y): Parts<'a>) -> Scalar<'a> {
    (x.is_nan() | x.abs().lt(y.abs())).select(y.abs(), x.abs())
}

/// The square of the smaller magnitude over the `larger` one, or 0 if that is 0 or infinite.
fn squared_aspect<'a>(z: Parts<'a>, larger: Scalar<'a>) -> Scalar<'a> {
    let ratio = z.0.abs().min(z.1.abs()) / larger;
    (is_zero(z) | is_infinite(larger)).select(ratio.like(0), ratio * ratio)
}

/// A power of 4 that moves `z` away from overflow and from the subnormals, and `z` times that.
fn moderated<'a>(z: Parts<'a>) -> (Scalar<'a>, Parts<'a>) {
    let size = size(z);
    let raise = size.lt(f64::MIN_POSITIVE * LARGE).select(size.like(LARGE), 1);
    let scale = size.gt(f64::MAX / 4.0).select(size.like(0.25), raise);
    (scale, (z.0 * scale, z.1 * scale))
}

fn hypot(z: Parts<'_>) -> Scalar<'_> {
    let larger = size(z);
    larger * (squared_aspect(z, larger) + 1.0).map("math.sqrt")
}

/// Smith's method, which divides through by the larger part of the divisor so that nothing is squared.
fn divide<'a>(z: Parts<'a>, w: Parts<'a>) -> Parts<'a> {
    let ((z_scale, (a, b)), (w_scale, (c, d))) = (moderated(z), moderated(w));
    let (real_leads, by_zero) = (d.abs().compare(CompareOp::Le, c.abs()), is_zero(w));
    let (large, small) = select(real_leads, (c, d), (d, c));
    let ratio = small / large;
    let turned = select(real_leads, (a + b * ratio, b - a * ratio), (a * ratio + b, b * ratio - a));
    let (re, im) = select(by_zero, (a, b), turned);
    let (length, scale) = (by_zero.select(a.like(0), large + small * ratio), w_scale / z_scale);
    (re / length * scale, im / length * scale)
}

fn sign<'a>(z: Parts<'a>) -> Parts<'a> {
    let direction = |part| flip_sign(convert(is_infinite(part), DType::F64), part);
    let (x, y) = select(is_infinite(size(z)), (direction(z.0), direction(z.1)), moderated(z).1);
    let length = length((x, y));
    select(is_zero(z), z, (x / length, y / length))
}

fn sqrt<'a>(z @ (x, y): Parts<'a>) -> Parts<'a> {
    let (scale, moderate) = moderated(z);
    let mean = (moderate.0.abs() + length(moderate)) * 0.5;
    let large = mean.map("math.sqrt") / scale.map("math.sqrt");
    let small = y / (large + large);
    let root = select(x.lt(0), (small.abs(), flip_sign(large, y)), (large, small));
    select(is_infinite(y) | is_zero(z), (y.abs(), y), root)
}

fn rsqrt(z: Parts<'_>) -> Parts<'_> {
    let ((x, y), (scale, moderate)) = (call(UnaryOp::Sqrt, z), moderated(z));
    let length = length(moderate);
    let at_the_ends = (x.like(1) / length, flip_sign(y.like(-0.0), y));
    select(is_zero(z) | is_infinite(length), at_the_ends, (x / length * scale, -y / length * scale))
}

/// `a(x) cos y + b(x) sin y i`, for `lengths` whose magnitudes grow as `e^x` does.
fn polar<'a>((mut x, y): Parts<'a>, lengths: impl Fn(Scalar<'a>) -> Parts<'a>) -> Parts<'a> {
    /// Taking this from an `x` whose exponential is about to overflow leaves one that is large.
    const STEP: f64 = 670.0;
    const HUGE: f64 = 708.0;
    let factors = [(); 2].map(|()| {
        let is_huge = x.gt(HUGE);
        x = is_huge.select(x - STEP, x);
        is_huge.select(x.like(STEP.exp()), 1)
    });
    let scaled = |a, turn| times(a, y.map(turn)) * factors[0] * factors[1];
    let (a, b) = lengths(x);
    ((is_infinite(a) & !is_finite(y)).select(a, scaled(a, "math.cos")), scaled(b, "math.sin"))
}

fn exp<'a>(z @ (x, y): Parts<'a>) -> Parts<'a> {
    let power = polar(z, |x| [x.map("math.exp"); 2].into());
    nan_if(is_finite(x) & !is_finite(y), power)
}

fn log(z: Parts<'_>) -> Parts<'_> {
    let larger = size(z);
    let re = larger.map("math.log") + squared_aspect(z, larger).map("math.log1p") * 0.5;
    (re, z.1.zip("math.atan2", z.0))
}

fn sinh_or_cosh<'a>(op: UnaryOp, (x, y): Parts<'a>) -> Parts<'a> {
    let turned = polar((x.abs(), y), |lower| {
        let (sinh, cosh) = (flip_sign(lower.map("math.sinh"), x), lower.map("math.cosh"));
        if op == UnaryOp::Sinh { (sinh, cosh) } else { (cosh, sinh) }
    });
    nan_if(is_finite(x) & x.ne(0) & !is_finite(y), turned)
}

fn tanh<'a>((x, y): Parts<'a>) -> Parts<'a> {
    let (sinh, cosh) = (x.map("math.sinh"), x.map("math.cosh"));
    let (sin, cos) = (y.map("math.sin"), y.map("math.cos"));
    let divisor = sinh * sinh + cos * cos;
    let divided = |part: Scalar<'a>| part.eq(0).select(part, part / divisor);
    let is_far = is_infinite(x) | (x.abs().gt(LARGE.ln()) & is_finite(y));
    let far = (flip_sign(x.like(1), x), times(sin * cos, x.like(1) / cosh / cosh));
    select(is_far, far, (divided(sinh * cosh), divided(sin * cos)))
}

fn asin_or_acos<'a>(op: UnaryOp, z @ (x, y): Parts<'a>) -> Parts<'a> {
    let (is_far, is_imaginary) = (size(z).gt(LARGE), x.eq(0));
    let (a, b) = call(UnaryOp::Sqrt, (x.like(1) - x, -y));
    let (c, d) = call(UnaryOp::Sqrt, (x + 1.0, y));
    let near = is_imaginary.select(y, a * d - b * c).map("math.asinh");
    let im = is_far.select(flip_sign(call(UnaryOp::Log, z).0 + LN_2, y), near);
    if op == UnaryOp::Asin {
        let angle = x.zip("math.atan2", is_far.select(y.abs(), a * c - b * d));
        return (is_imaginary.select(x, angle), im);
    }
    let angle = is_far.select(y.abs().zip("math.atan2", x), a.zip("math.atan2", c) * 2.0);
    (is_imaginary.select(x.like(FRAC_PI_2), angle), -im)
}

fn atanh(z: Parts<'_>) -> Parts<'_> {
    let (x, y, zero, one) = (z.0.abs(), z.1.abs(), z.0.like(0), z.0.like(1));
    let gap = one - x;
    let re = x.eq(0).select(zero, (x * 4.0 / (gap * gap + y * y)).map("math.log1p") * 0.25);
    // Beside a branch point, the square of `y` could underflow.
    let re = (x.eq(1) & y.lt(f64::EPSILON)).select((x.like(LN_2) - y.map("math.log")) * 0.5, re);
    let im = (y + y).zip("math.atan2", gap * (x + 1.0) - y * y) * 0.5;

    let quotient = Helper::Binary(BinaryOp::Div).call(&[(one, zero), z].map(Scalar::complex));
    let (size, inverse) = (size(z), quotient.part("complex.re"));
    let inverse = is_infinite(size).select(zero, inverse);
    let far = (inverse, (inverse.is_nan() | y.is_nan()).select(x.like(f64::NAN), FRAC_PI_2));
    let (re, im) = select(size.gt(LARGE), far, (re, im));
    (flip_sign(re.abs(), z.0), flip_sign(im.abs(), z.1))
}
