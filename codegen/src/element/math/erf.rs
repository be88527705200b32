//! The error function and its complement.

use super::Math;
use super::coefficients::{ERF, ERFC};
use crate::loops::{Lane, V};

impl<'a> Math<'_, 'a> {
    pub fn erf(self, x: V<'a>) -> V<'a> {
        let saturated = if x.ty.lane == Lane::F32 { 4.5 } else { 6.5 };
        let x = x.at_most(saturated).at_least(-saturated);
        self.saturate(self.mul_add(x, self.polynomial(&ERF, x * x), x))
    }

    pub fn erfc(self, x: V<'a>) -> V<'a> {
        let vanished = if x.ty.lane == Lane::F32 { 10.5 } else { 27.5 };
        let a = x.abs().at_most(vanished);
        let gaussian = self.exp_of_pair(self.product(a, -a));
        let correction = self.polynomial(&ERFC, (a - 3.0) / (a + 3.0));
        let tail = self.mul_add(gaussian, correction, gaussian) / self.mul_add(a, 2.0, 1.0);
        x.lt(0.0).select(x.like(2.0) - tail, tail)
    }
}
