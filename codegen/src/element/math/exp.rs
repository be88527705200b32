//! The exponential, from `e^x = 2^n e^r` with `r = x - n ln 2` as small as an integer `n` makes it.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::EXP;
use super::{Format, Math, Pair, ln_2, sum};
use crate::loops::V;

impl<'a> Math<'_, 'a> {
    pub fn exp(self, x: V<'a>) -> V<'a> {
        unless_below(x.at_most(limit(x)), underflow(x), |x| self.scaled_exp(x, 0))
    }

    /// `2^power e^x`, for `|x|` up to the [`limit`].
    pub(super) fn scaled_exp(self, x: V<'a>, power: i32) -> V<'a> {
        let (n, exponent) = self.nearest(x, LOG2_E, 2 * Format::of(x).bias + power);
        let r = self.less_ln_2(x, n);
        let slope = self.mul_add(self.polynomial(&EXP, r), r, 1.0);
        scale(self.mul_add(slope, r, 1.0), exponent)
    }

    /// The exponential of a pair, with an error of little more than its one last rounding.
    pub(super) fn exp_of_pair(self, (high, low): Pair<'a>) -> V<'a> {
        let (format, limit) = (Format::of(high), limit(high));
        let (ln_2_high, ln_2_low) = ln_2(format);
        let low = low.only_where(high.abs().lt(limit));
        unless_below(high.at_most(limit), underflow(high), |x| {
            let (n, exponent) = self.nearest(x, LOG2_E, 2 * format.bias);
            let (r, r_low) = sum(self.mul_add(n, -ln_2_high, x), self.mul_add(n, -ln_2_low, low));
            let (linear, lost) = sum(x.like(1.0), r);
            let lost = self.mul_add(r_low, linear, lost);
            scale(linear + self.mul_add(r * r, self.polynomial(&EXP, r), lost), exponent)
        })
    }

    pub fn expm1(self, x: V<'a>) -> V<'a> {
        let format = Format::of(x);
        let clamped = x.at_most(format.max().ln() + 0.25).at_least(format.epsilon().ln() - 2.0);
        // Half of `2^n` is finite wherever the result is.
        let (n, exponent) = self.nearest(clamped, LOG2_E, format.bias - 1);
        let (r, half) = (self.less_ln_2(clamped, n), x.with_bits(exponent << format.fraction));
        let small = self.mul_add(r * r, self.polynomial(&EXP, r), r);
        x.abs().lt(format.epsilon() / 2.0).select(x, self.mul_add(half, small, half - 0.5) * 2.0)
    }

    /// `x - n ln 2`
    fn less_ln_2(self, x: V<'a>, n: V<'a>) -> V<'a> {
        let (high, low) = ln_2(Format::of(x));
        self.mul_add(n, -low, self.mul_add(n, -high, x))
    }
}

/// The magnitude beyond which `e^x` is far past infinity or zero.
pub(super) fn limit(x: V) -> f64 {
    let Format { fraction, bias } = Format::of(x);
    f64::from(bias + fraction as i32 + 4) * LN_2
}

/// The number below which `e^x` rounds to zero.
fn underflow(x: V) -> f64 {
    let Format { fraction, bias } = Format::of(x);
    -f64::from(bias + fraction as i32) * LN_2
}

/// `function(x)`, or zero where `x` is below `floor`. Those lanes compute something harmless, because
/// a product that underflows takes an x86 a hundred cycles, and a masked softmax is full of them.
pub(super) fn unless_below<'a>(
    x: V<'a>,
    floor: f64,
    function: impl FnOnce(V<'a>) -> V<'a>,
) -> V<'a> {
    let counts = !x.lt(floor);
    function(x.only_where(counts)).only_where(counts)
}

/// `x * 2^n`, given `n` plus twice the bias. Two steps reach the subnormals and infinity.
fn scale<'a>(x: V<'a>, exponent: V<'a>) -> V<'a> {
    let power = |biased: V<'a>| x.with_bits(biased << Format::of(x).fraction);
    let half = exponent >> 1;
    x * power(half) * power(exponent - half)
}
