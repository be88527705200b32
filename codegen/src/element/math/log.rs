//! Logarithms, from `x = 2^e (1 + f)` and `log(1 + f) = 2 atanh s`, where `s = f / (2 + f)`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::coefficients::{LOG, LOG_FINE, LOG_WIDE};
use super::{Format, Math, Pair, exp, ln_2, pieces, sum};
use crate::loops::{Compare, V};

impl<'a> Math<'_, 'a> {
    pub fn log(self, x: V<'a>) -> V<'a> {
        let (e, f) = split(x);
        at_the_ends(x, self.log_of_parts(e, f, e * -ln_2(Format::of(x)).1))
    }

    pub fn log1p(self, x: V<'a>) -> V<'a> {
        let rounded = x + 1.0;
        let (e, f) = split(rounded);
        // To first order, this is what rounding has added to the logarithm.
        let excess = (rounded - 1.0 - x) / rounded;
        let log = self.log_of_parts(e, f, self.mul_add(e, -ln_2(Format::of(x)).1, excess));
        x.eq(0.0).select(x, at_the_ends(rounded, log))
    }

    /// `log(1 + f)`, plus `e` times the first piece of `ln 2`, less a small `excess`.
    fn log_of_parts(self, e: V<'a>, f: V<'a>, excess: V<'a>) -> V<'a> {
        // As `2s = f - s f`, the error in `s` only reaches the second order.
        let s = f / (f + 2.0);
        let bend = self.mul_add(s * s, self.polynomial(&LOG, s * s), -f);
        self.mul_add(e, ln_2(Format::of(f)).0, f + self.mul_add(s, bend, -excess))
    }

    /// The logarithm with about a dozen extra bits. The low part of one that is not finite means
    /// nothing.
    pub(super) fn log_as_pair(self, x: V<'a>) -> Pair<'a> {
        const TWO_THIRDS: [f64; 3] = [2.0 / 3.0, f64::EPSILON / 6.0, 0.0];
        let (format, (e, f)) = (Format::of(x), split(x));
        let (divisor, divisor_low) = sum(x.like(2.0), f);
        let s = f / divisor;
        let (back, back_low) = self.product(s, divisor);
        let s_low = (f - back - back_low - s * divisor_low) / divisor;

        let (square, square_low) = self.product(s, s);
        let (cube, cube_low) = self.product(square, s);
        let factor = pieces(TWO_THIRDS, format.fraction + 1, 2);
        let (cubic, cubic_low) = self.product(cube, x.like(factor[0]));
        let beyond = self.mul_add(square, self.polynomial(&LOG_FINE, square), factor[1]);

        let (ln_2_high, ln_2_low) = ln_2(format);
        let (linear, linear_lost) = sum(e * ln_2_high, s + s);
        let (high, cubic_lost) = sum(linear, cubic);
        let corrections = [
            (self.mul_add(square_low, s, cube_low), x.like(factor[0])),
            (s_low + s_low, self.mul_add(square, square + 1.0, 1.0)),
            (e, x.like(ln_2_low)),
            (cube, beyond),
        ];
        let lost = linear_lost + cubic_lost + cubic_low;
        let low = corrections.into_iter().fold(lost, |low, (a, b)| self.mul_add(a, b, low));
        let (high, low) = sum(high, low);
        (at_the_ends(x, high), low)
    }

    /// The smaller operand is ignored where its share is subnormal.
    pub fn log_add_exp(self, a: V<'a>, b: V<'a>) -> V<'a> {
        // The difference of equal infinities would be NaN.
        let gap = (a - b).abs().only_where(a.ne(b));
        let format = Format::of(a);
        let excess = exp::unless_below(-gap, format.least_normal().ln(), |x| {
            let ratio = self.scaled_exp(x, 0);
            let s = ratio / self.mul_add(ratio, 0.5, 1.0);
            // The square must not underflow, which is slow.
            let square = s.at_least(format.epsilon()) * s.at_least(format.epsilon());
            s * self.mul_add(square, self.polynomial(&LOG_WIDE, square), 1.0)
        });
        a.at_least(b) + excess
    }
}

/// `e` and `f` for a positive, finite `x`, with `1 + f` between the square roots of 1/2 and 2.
fn split(x: V<'_>) -> (V<'_>, V<'_>) {
    let format = Format::of(x);
    let subnormal = x.lt(format.least_normal());
    let normal = subnormal.select(x * format.epsilon().recip(), x);
    let least = x.like(FRAC_1_SQRT_2).bits();
    let bits = normal.bits() + (x.like(1.0).bits() - least);
    let biased = (bits >> format.fraction) - (subnormal & format.fraction as i32);
    let e = x.with_bits(x.like(format.rounder()).bits() + biased);
    let f = x.with_bits((bits & format.fraction_mask()) + least) - 1.0;
    (e - (format.rounder() + f64::from(format.bias)), f)
}

/// `log` where `x` is positive and finite, and the logarithm of `x` elsewhere.
fn at_the_ends<'a>(x: V<'a>, log: V<'a>) -> V<'a> {
    // Only an infinity or a NaN gets past `log` here.
    let log = (x - Format::of(x).max()).at_least(log);
    x.compare(Compare::Le, 0.0).select(x.like(f64::NEG_INFINITY).nan_where(x.ne(0.0)), log)
}
