//! Powers and roots, as exponentials of logarithms.

use super::{Format, Math};
use crate::loops::{Unary, V};

impl<'a> Math<'_, 'a> {
    /// `x^y`, with the special cases of IEEE 754.
    pub fn pow(self, x: V<'a>, y: V<'a>) -> V<'a> {
        if y.constant_bits() == Some(y.ty.lane.float_bits(2.0)) {
            return x * x;
        }
        // The exponential multiplies the relative error of its argument by that argument.
        let (log, log_low) = self.log_as_pair(x.abs());
        let (high, low) = self.product(y, log);
        let magnitude = self.exp_of_pair((high, self.mul_add(y, log_low, low)));
        let magnitude = (y.eq(0.0) | x.abs().eq(1.0)).select(x.like(1.0), magnitude);

        let is_whole = |y: V<'a>| y.unary(Unary::Trunc).eq(y);
        let is_odd = is_whole(y) & !is_whole(y * 0.5);
        magnitude
            .flip_sign(x.only_where(is_odd))
            .nan_where(x.lt(0.0) & x.is_finite() & !is_whole(y))
    }

    pub fn cbrt(self, x: V<'a>) -> V<'a> {
        let magnitude = x.abs();
        let guess = self.scaled_exp(self.log(magnitude) * (1.0 / 3.0), 0);
        // One step of Newton's method removes the error that the exponential has magnified.
        let root = self.mul_add(magnitude / (guess * guess) - guess, 1.0 / 3.0, guess);
        (x.eq(0.0) | magnitude.gt(Format::of(x).max())).select(x, root.flip_sign(x))
    }
}
