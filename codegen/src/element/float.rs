//! The float types, and the exact operations on them that take a few instructions.

use crate::loops::{Cast, Lane, Partner, Unary, V};

/// The layout of `f32` or `f64`.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The bits after the point.
    pub fraction: u32,
    pub bias: i32,
}

impl Format {
    pub fn of(x: V) -> Self {
        match x.ty.lane {
            Lane::F32 => Self { fraction: 23, bias: 127 },
            _ => Self { fraction: 52, bias: 1023 },
        }
    }

    /// The distance from 1 to the next float.
    pub fn epsilon(self) -> f64 {
        0.5f64.powi(self.fraction as i32)
    }

    pub fn least_normal(self) -> f64 {
        0.5f64.powi(self.bias - 1)
    }

    pub fn max(self) -> f64 {
        2f64.powi(self.bias) * (2.0 - self.epsilon())
    }

    /// A number beside which the last bit of a float is worth 1, so that adding it rounds to an
    /// integer and leaves that integer in the low bits.
    pub fn rounder(self) -> f64 {
        1.5 / self.epsilon()
    }

    pub fn fraction_mask(self) -> i64 {
        (1 << self.fraction) - 1
    }
}

impl<'a> V<'a> {
    /// The float of this type that has `bits`.
    pub(super) fn with_bits(self, bits: Self) -> Self {
        bits.cast(Cast::Bits, self.ty.lane)
    }

    pub(super) fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub(super) fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    pub(super) fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    /// This number where `mask` is set, and +0 elsewhere.
    pub(super) fn only_where(self, mask: Self) -> Self {
        self.with_bits(self.bits() & mask)
    }

    /// A NaN where `mask` is set, and this number elsewhere.
    pub(super) fn nan_where(self, mask: Self) -> Self {
        self.with_bits(self.bits() | mask)
    }

    /// Negates this number where `other` has its sign bit set.
    pub(super) fn flip_sign(self, other: Self) -> Self {
        self.with_bits(self.bits() ^ other.bits() & other.like(-0.0).bits())
    }

    pub(super) fn copy_sign(self, other: Self) -> Self {
        self.abs().flip_sign(other)
    }

    /// A cheaper minimum, which is `self` if either is a NaN.
    pub(super) fn at_most(self, limit: impl Partner<'a>) -> Self {
        let limit = self.like(limit);
        limit.lt(self).select(limit, self)
    }

    /// A cheaper maximum, likewise.
    pub(super) fn at_least(self, limit: impl Partner<'a>) -> Self {
        let limit = self.like(limit);
        self.lt(limit).select(limit, self)
    }

    /// The largest power of two that the magnitude reaches, or 0 for a subnormal.
    pub(super) fn binade(self) -> Self {
        self.only_where(self.like(f64::INFINITY).bits())
    }

    /// The upper half of the digits, and the rest.
    pub(super) fn halves(self) -> (Self, Self) {
        let high = self.with_bits(self.bits() & -1_i64 << (Format::of(self).fraction / 2 + 1));
        (high, self - high)
    }

    pub(super) fn signum(self) -> Self {
        self.abs().gt(0.0).select(self.like(1.0).flip_sign(self), self)
    }

    /// Adding a full half would carry the largest float below a half up to 1.
    pub(super) fn round_away(self) -> Self {
        let almost_half = self.like(0.5 - Format::of(self).epsilon() / 4.0);
        (self + almost_half.flip_sign(self)).unary(Unary::Trunc)
    }

    /// C's `fmod`, by long division with almost half a float of quotient bits in each step.
    pub(super) fn remainder(self, divisor: Self) -> Self {
        let (code, format) = (self.code, Format::of(self));
        let undefined = !(self.is_finite() & divisor.abs().gt(0.0));
        let divisor = divisor.abs();
        let normal = divisor.lt(format.least_normal()).select(divisor / format.epsilon(), divisor);
        let digits = self.with_bits(normal.bits() & format.fraction_mask() | self.like(1.0).bits());
        let step_bits = format.fraction as i32 / 2 - 2;

        let rest = code.variable(self.abs());
        let unfinished = || !(undefined | rest.get().lt(divisor));
        let step = || {
            // The divisor times a power of two. The quotient is so short that both products are
            // exact, and rounding makes it at most 1 too large.
            let scale = rest.get().binade() * 0.5f64.powi(step_bits);
            let scaled = (digits * scale).at_least(divisor);
            let (quotient, (high, low)) =
                ((rest.get() / scaled).unary(Unary::Trunc), scaled.halves());
            let left = rest.get() - quotient * high - quotient * low;
            rest.set(unfinished().select(left + scaled.only_where(left.lt(0.0)), rest.get()));
        };
        code.repeat_while(|| unfinished().any(), step);
        rest.get().flip_sign(self).nan_where(undefined)
    }
}
