//! The elementwise ops on every dtype. The interpreter defines what each must give.

use tfc_ir::{BinaryOp, Combiner, CompareOp, UnaryOp};
use tfc_runtime::{DType, Kind};

use super::complex::{self, Parts};
use super::math::Math;
use super::{Elements, integer};
use crate::frame::Frame;
use crate::loops::{Cast, Compare};

impl<'a> Elements<'a> {
    fn parts(self) -> Option<Parts<'a>> {
        Some((self.re, self.im?))
    }

    pub fn unary(self, frame: &Frame<'a>, op: UnaryOp) -> Self {
        let (math, dtype, x) = (Math(frame), op.result(self.dtype), self.re);
        let real = |value| Self::real(dtype, value);
        match (op, self.parts()) {
            (UnaryOp::Neg, _) => self.map(|part| -part),
            (UnaryOp::Real, _) | (UnaryOp::Conj, None) => real(x),
            (UnaryOp::Imag, _) => real(self.im.unwrap_or_else(|| x.code.constant(x.ty, 0))),
            (UnaryOp::Abs, Some(z)) => real(complex::abs(math, z)),
            (_, Some(z)) => Self::complex(dtype, complex::unary(math, op, z)),
            (UnaryOp::Abs, None) if dtype.is_float() => real(x.abs()),
            (_, None) if dtype.is_float() => real(math.unary(op, x)).rounded(),
            (_, None) => real(integer::unary(op, dtype.kind(), x)),
        }
    }

    pub fn binary(self, frame: &Frame<'a>, op: BinaryOp, other: Self) -> Self {
        let (math, dtype) = (Math(frame), op.result(self.dtype));
        // Masks may differ in width.
        let (a, b) = (self.re, other.re.cast(Cast::Signed, self.re.ty.lane));
        let real = |value| Self::real(dtype, value);
        match (op, self.parts().zip(other.parts())) {
            (BinaryOp::Complex, _) => Self::complex(dtype, (a, b)),
            (_, Some((z, w))) => Self::complex(dtype, complex::binary(math, op, z, w)),
            (BinaryOp::Max | BinaryOp::Min, _) if dtype.is_float() => real(math.binary(op, a, b)),
            _ if dtype.is_float() => real(math.binary(op, a, b)).rounded(),
            _ => real(integer::binary(op, dtype.kind(), a, b)),
        }
    }

    pub fn compare(self, op: CompareOp, other: Self) -> Self {
        // As an unsigned number, a set mask is above a clear one.
        let unsigned = matches!(self.dtype.kind(), Kind::Unsigned | Kind::Bool);
        let (relation, a, b) = match op {
            CompareOp::Eq => (Compare::Eq, self, other),
            CompareOp::Ne => (Compare::Ne, self, other),
            CompareOp::Lt => (Compare::Lt, self, other),
            CompareOp::Le => (Compare::Le, self, other),
            CompareOp::Gt => (Compare::Lt, other, self),
            CompareOp::Ge => (Compare::Le, other, self),
        };
        let relation = match relation {
            Compare::Lt if unsigned => Compare::ULt,
            Compare::Le if unsigned => Compare::ULe,
            _ => relation,
        };
        let mask = match a.parts().zip(b.parts()) {
            Some((z, w)) => complex::compare(relation, z, w),
            None => a.re.compare(relation, b.re.cast(Cast::Signed, a.re.ty.lane)),
        };
        Self::real(DType::Bool, mask)
    }

    /// `set` where these bools are true, and `clear` elsewhere.
    pub fn select(self, set: Self, clear: Self) -> Self {
        set.zip(clear, |set, clear| self.re.select(set, clear.cast(Cast::Signed, set.ty.lane)))
    }

    /// `self + other * i`, for real elements whose pairs of lanes are complex numbers.
    pub fn add_times_i(self, frame: &Frame<'a>, other: Self) -> Self {
        let (code, ty) = (frame.code, self.re.ty);
        let signs = [-1.0, 1.0].map(|sign| code.float(ty.lane.times(1), sign)).repeat(ty.lanes / 2);
        let swapped = other.re.shuffle(other.re, |lane| lane ^ 1);
        Self { re: frame.mul_add(swapped, code.vector(&signs), self.re), ..self }
    }

    /// Combines this partial result of a reduction with the product of `factors`, which are of its
    /// dtype or of one that it accumulates.
    pub fn accumulate(
        self,
        frame: &Frame<'a>,
        sum: Combiner,
        product: BinaryOp,
        factors: &[Self],
    ) -> Self {
        let widened = |factor: &Self| Self { dtype: self.dtype, ..*factor };
        match (sum, product, factors) {
            (Combiner::Sum, BinaryOp::Mul, [x, y]) if self.dtype != DType::Bool => {
                let re = frame.mul_add(x.re, y.re, self.re);
                let (Some(im), Some(x_im), Some(y_im)) = (self.im, x.im, y.im) else {
                    return Self { re, ..self }.rounded();
                };
                let im = frame.mul_add(x_im, y.re, frame.mul_add(x.re, y_im, im));
                Self::complex(self.dtype, (frame.mul_add(-x_im, y_im, re), im))
            }
            _ => {
                let term = factors.iter().map(widened).reduce(|a, b| a.binary(frame, product, b));
                self.binary(frame, sum.op(), term.expect("a reduction has a factor"))
            }
        }
    }
}
