//! The elementwise ops on every dtype. The interpreter defines what each must give.

use tfc_ir::{BinaryOp, Combiner, CompareOp, UnaryOp};
use tfc_runtime::{DType, Kind};

use super::Elements;
use super::math::Math;
use crate::frame::Frame;
use crate::loops::{Binary, Cast, Compare, Unary, V};

/// The real and imaginary parts of a complex number.
type Parts<'a> = (V<'a>, V<'a>);

impl<'a> Elements<'a> {
    fn parts(self) -> Option<Parts<'a>> {
        Some((self.re, self.im?))
    }

    /// The result of reducing no elements.
    pub fn identity(frame: &Frame<'a>, combiner: Combiner, dtype: DType, lanes: usize) -> Self {
        Self::constant(frame.code, dtype, combiner.identity(dtype).to_bits(dtype), lanes)
    }

    pub fn unary(self, frame: &Frame<'a>, op: UnaryOp) -> Self {
        let (math, x) = (Math(frame), self.re);
        let result = |value| Self::real(op.result(self.dtype), value);
        match (op, self.im) {
            (UnaryOp::Neg, _) => self.map(|part| -part),
            (UnaryOp::Not, _) => result(!x),
            (UnaryOp::Real, _) | (UnaryOp::Conj, None) => result(x),
            (UnaryOp::Conj, Some(im)) => Self::complex(self.dtype, (x, -im)),
            (UnaryOp::Imag, im) => result(im.unwrap_or_else(|| x.code.constant(x.ty, 0))),
            (UnaryOp::Abs, Some(im)) => result(math.hypot(x, im)),
            (UnaryOp::Abs, None) => result(match self.dtype.kind() {
                Kind::Float => x.abs(),
                Kind::Signed => x.max(-x),
                _ => x,
            }),
            (UnaryOp::Floor, _) => result(x.unary(Unary::Floor)),
            (UnaryOp::Ceil, _) => result(x.unary(Unary::Ceil)),
            (UnaryOp::Sqrt, _) => result(x.unary(Unary::Sqrt)).rounded(),
            (UnaryOp::Exp, Some(im)) => {
                let length = math.exp(x);
                let parts = (length * math.cos(im), im.eq(0.0).select(im, length * math.sin(im)));
                Self::complex(self.dtype, parts)
            }
            (UnaryOp::Exp, None) => result(math.exp(x)).rounded(),
            (UnaryOp::Log, _) => result(math.log(x)).rounded(),
            (UnaryOp::Sin, _) => result(math.sin(x)).rounded(),
            (UnaryOp::Cos, _) => result(math.cos(x)).rounded(),
            (UnaryOp::Tanh, _) => result(math.tanh(x)).rounded(),
        }
    }

    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        let kind = self.dtype.kind();
        let unsigned = kind == Kind::Unsigned;
        let lanewise = |op| self.zip(other, |a, b| a.binary(op, b.cast(Cast::Signed, a.ty.lane)));
        match (op, self.parts().zip(other.parts())) {
            (BinaryOp::Add | BinaryOp::Max, _) if kind == Kind::Bool => lanewise(Binary::Or),
            (BinaryOp::Mul | BinaryOp::Min, _) if kind == Kind::Bool => lanewise(Binary::And),
            (BinaryOp::Mul, Some(((a, b), (c, d)))) => {
                Self::complex(self.dtype, (a * c - b * d, a * d + b * c))
            }
            (BinaryOp::Div, Some((x, y))) => Self::complex(self.dtype, divide_complex(x, y)),
            (BinaryOp::Add, _) => lanewise(Binary::Add).rounded(),
            (BinaryOp::Sub, _) => lanewise(Binary::Sub).rounded(),
            (BinaryOp::Mul, _) => lanewise(Binary::Mul).rounded(),
            (BinaryOp::Div, _) if kind == Kind::Float => lanewise(Binary::Div).rounded(),
            (BinaryOp::Div | BinaryOp::Rem, _) => {
                self.zip(other, |a, b| divide_integers(op, unsigned, a, b))
            }
            (BinaryOp::Max, _) => lanewise(if unsigned { Binary::UMax } else { Binary::Max }),
            (BinaryOp::Min, _) => lanewise(if unsigned { Binary::UMin } else { Binary::Min }),
            (BinaryOp::And, _) => lanewise(Binary::And),
            (BinaryOp::Or, _) => lanewise(Binary::Or),
            (BinaryOp::Xor, _) => lanewise(Binary::Xor),
        }
    }

    pub fn compare(self, op: CompareOp, other: Self) -> Self {
        // As an unsigned number, a set mask is above a clear one.
        let unsigned = matches!(self.dtype.kind(), Kind::Unsigned | Kind::Bool);
        let (lt, le) =
            if unsigned { (Compare::ULt, Compare::ULe) } else { (Compare::Lt, Compare::Le) };
        let (a, b) = (self.re, other.re.cast(Cast::Signed, self.re.ty.lane));
        let mask = match (op, self.im.zip(other.im)) {
            (CompareOp::Eq, Some((c, d))) => a.eq(b) & c.eq(d),
            (CompareOp::Ne, Some((c, d))) => a.ne(b) | c.ne(d),
            (CompareOp::Eq, None) => a.eq(b),
            (CompareOp::Ne, None) => a.ne(b),
            (CompareOp::Lt, _) => a.compare(lt, b),
            (CompareOp::Le, _) => a.compare(le, b),
            (CompareOp::Gt, _) => b.compare(lt, a),
            (CompareOp::Ge, _) => b.compare(le, a),
        };
        Self::real(DType::Bool, mask)
    }

    /// `set` where these bools are true, and `clear` elsewhere.
    pub fn select(self, set: Self, clear: Self) -> Self {
        set.zip(clear, |set, clear| self.re.select(set, clear.cast(Cast::Signed, set.ty.lane)))
    }

    /// Combines this partial result of a reduction with the product of `factors`, which are of its
    /// dtype or of one that it accumulates.
    pub fn accumulate(self, frame: &Frame<'a>, combiner: Combiner, factors: &[Self]) -> Self {
        let widened = |factor: &Self| Self { dtype: self.dtype, ..*factor };
        match factors {
            [x, y] if combiner == Combiner::Sum && self.dtype != DType::Bool => {
                let re = frame.mul_add(x.re, y.re, self.re);
                let (Some(im), Some(x_im), Some(y_im)) = (self.im, x.im, y.im) else {
                    return Self { re, ..self };
                };
                let im = frame.mul_add(x_im, y.re, frame.mul_add(x.re, y_im, im));
                Self::complex(self.dtype, (frame.mul_add(-x_im, y_im, re), im))
            }
            _ => {
                let product = factors.iter().map(widened).reduce(|a, b| a.binary(BinaryOp::Mul, b));
                self.binary(combiner.op(), product.expect("a reduction has a factor"))
            }
        }
    }
}

/// `div` or `rem`, made total: the two divisions that would trap are by 1 instead.
fn divide_integers<'a>(op: BinaryOp, unsigned: bool, a: V<'a>, b: V<'a>) -> V<'a> {
    let least = 1_i64 << (8 * a.ty.lane.bytes() - 1);
    let traps = if unsigned { b.eq(0) } else { b.eq(0) | a.eq(least) & b.eq(-1) };
    let divisor = traps.select(b.like(1), b);
    match (op, unsigned) {
        (BinaryOp::Div, false) => a.binary(Binary::Div, divisor) | b.eq(0),
        (BinaryOp::Div, true) => a.binary(Binary::UDiv, divisor) | b.eq(0),
        (_, false) => b.eq(0).select(a, a.binary(Binary::Rem, divisor)),
        (_, true) => b.eq(0).select(a, a.binary(Binary::URem, divisor)),
    }
}

/// Smith's method, which divides through by the larger part of the divisor so that nothing is squared.
fn divide_complex<'a>((a, b): Parts<'a>, (c, d): Parts<'a>) -> Parts<'a> {
    let real_leads = d.abs().compare(Compare::Le, c.abs());
    let (large, small) = (real_leads.select(c, d), real_leads.select(d, c));
    let ratio = small / large;
    let scale = large + small * ratio;
    let re = real_leads.select(a + b * ratio, a * ratio + b);
    let im = real_leads.select(b - a * ratio, b * ratio - a);
    let by_zero = c.eq(0.0) & d.eq(0.0);
    let scale = by_zero.select(c.like(0.0), scale);
    (by_zero.select(a, re) / scale, by_zero.select(b, im) / scale)
}
