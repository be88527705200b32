//! The hyperbolic functions and their inverses.

use std::f64::consts::LN_2;

use super::coefficients::{SINH, TANH};
use super::{Format, Math, exp};
use crate::loops::{Lane, V};

impl<'a> Math<'_, 'a> {
    pub fn sinh(self, x: V<'a>) -> V<'a> {
        let (rising, falling) = self.half_exponentials(x);
        x.abs().lt(1.0).select(self.odd(&SINH, x), (rising - falling).flip_sign(x))
    }

    pub fn cosh(self, x: V<'a>) -> V<'a> {
        let (rising, falling) = self.half_exponentials(x);
        rising + falling
    }

    /// Half of `e^|x|`, which outlasts the overflow of `e^|x|`, and half of `e^-|x|`.
    fn half_exponentials(self, x: V<'a>) -> (V<'a>, V<'a>) {
        let rising = self.scaled_exp(x.abs().at_most(exp::limit(x)), -1);
        (rising, x.like(0.25) / rising)
    }

    pub fn tanh(self, x: V<'a>) -> V<'a> {
        let saturated = if x.ty.lane == Lane::F32 { 10.0 } else { 21.0 };
        self.saturate(self.odd(&TANH, x.at_most(saturated).at_least(-saturated)))
    }

    pub fn asinh(self, x: V<'a>) -> V<'a> {
        let (a, square) = (x.abs(), x * x);
        self.area(a, square / ((square + 1.0).sqrt() + 1.0)).flip_sign(x)
    }

    pub fn acosh(self, x: V<'a>) -> V<'a> {
        let a = x - 1.0;
        self.area(a, self.mul_add(a, a, a + a).sqrt()).nan_where(x.lt(1.0))
    }

    /// `log(1 + a + b)`, for a `b` that approaches `a` as that grows, but may overflow on the way.
    fn area(self, a: V<'a>, b: V<'a>) -> V<'a> {
        let is_large = a.gt(Format::of(a).epsilon().recip());
        self.log1p(is_large.select(a, a + b)) + a.like(LN_2).only_where(is_large)
    }

    pub fn atanh(self, x: V<'a>) -> V<'a> {
        let a = x.abs();
        (self.log1p((a + a) / (x.like(1.0) - a)) * 0.5).flip_sign(x).nan_where(a.gt(1.0))
    }
}
