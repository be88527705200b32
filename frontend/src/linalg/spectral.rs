//! The rules of `svd` and `eigh`.
//!
//! The tangents of the values need no gap between them. Those of the vectors divide by the gaps; two
//! vectors whose values are equal to within rounding are taken not to turn into each other.

use itertools::chain;
use tfc_ir::Dim;
use tfc_runtime::linalg::{Eigh, Svd};
use tfc_runtime::{DType, Result};

use super::algebra::{diagonal, mirrored};
use super::stack::{self, Stack, tangents_of, without};
use crate::extension::{ExtensionOp, Guards};
use crate::{Axes, Spec, Value};

/// Values that differ by at most this many ε of the largest count as equal.
const ROUNDING: f64 = 16.0;

impl ExtensionOp for Svd {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?;
        let (left, right) = if self.full { (a.rows, a.columns) } else { (a.steps(), a.steps()) };
        let u = self.u.then(|| a.matrices(a.rows, left));
        let vh = self.vh.then(|| a.matrices(right, a.columns));
        Ok(chain!(u, [a.each(a.dtype.real(), [a.steps()])], vh, a.info(self.lenient)).collect())
    }

    fn narrow(&self, used: &[bool]) -> Option<(Self, Vec<usize>)> {
        let unused = |present: bool, at: usize| (present && !used[at]).then_some(at);
        let (u, vh) = (unused(self.u, 0), unused(self.vh, 1 + usize::from(self.u)));
        let narrowed = Self { u: self.u && u.is_none(), vh: self.vh && vh.is_none(), ..*self };
        Some((narrowed, without(&[u, vh], used.len())?))
    }

    fn jvp(
        &self,
        operands: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let (a, da) = (operands[0], tangents[0]?);
        let (m, n) = (a.dim(-2), a.dim(-1));
        if self.full && (self.u || self.vh) && m != n {
            return None;
        }
        let all = match self.u && self.vh {
            true => results.to_vec(),
            false => Self { u: true, vh: true, full: false, ..*self }.apply_all([a]),
        };
        let &[u, s, vh, ..] = &all[..] else { return None };

        // In the bases of the singular vectors, the Hermitian part of the change turns both sets
        // the same way, and the rest turns them in opposite ways.
        let (along_v, along_u) = (da.matmul(vh.adjoint()), u.adjoint().matmul(da));
        let change = u.adjoint().matmul(along_v);
        let (in_rows, in_columns) = (s.expand_dims(-1), s.expand_dims(-2));
        let together = (change + change.adjoint()) * (inverse(in_columns - in_rows, s) * 0.5);
        let apart = (change - change.adjoint()) * (inverse(in_columns + in_rows, s) * 0.5);
        let mut du = u.matmul(together + apart);
        let mut dvh = (apart - together).matmul(vh);

        // The longer vectors also turn out of the space that they span.
        if m != s.dim(-1) {
            du += (along_v - u.matmul(change)) * inverse(in_columns, s);
        }
        if n != s.dim(-1) {
            dvh += (along_u - change.matmul(vh)) * inverse(in_rows, s);
        }
        let ds = diagonal(change).real();
        tangents_of(results, chain!(self.u.then_some(du), [ds], self.vh.then_some(dvh)))
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

impl ExtensionOp for Eigh {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?.square(guards);
        let v = self.v.then(|| a.matrices(a.rows, a.rows));
        Ok(chain!([a.each(a.dtype.real(), [a.rows])], v, a.info(self.lenient)).collect())
    }

    fn narrow(&self, used: &[bool]) -> Option<(Self, Vec<usize>)> {
        let v = (self.v && !used[1]).then_some(1);
        Some((Self { v: false, ..*self }, without(&[v], used.len())?))
    }

    fn jvp(
        &self,
        operands: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let all = match self.v {
            true => results.to_vec(),
            false => Self { v: true, ..*self }.apply_all([operands[0]]),
        };
        let &[w, v, ..] = &all[..] else { return None };
        let change = v.adjoint().matmul(mirrored(tangents[0]?).matmul(v));
        let dv = v.matmul(change * inverse(w.expand_dims(-2) - w.expand_dims(-1), w));
        tangents_of(results, chain!([diagonal(change).real()], self.v.then_some(dv)))
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

/// The reciprocals of the matrices `x`, but 0 for what is mere rounding beside the `values`.
fn inverse(x: Value, values: Value) -> Value {
    let epsilon = if x.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    // The zero gives an empty matrix a largest value.
    let widths = (0..values.rank()).rev().map(|from_last| (0, usize::from(from_last == 0)));
    let largest = values.abs().pad(widths, false).max(Axes::keep(-1)).expand_dims(-1);
    let is_noise = x.abs().less_equal(largest * (ROUNDING * epsilon));
    is_noise.select(false, 1.0 / is_noise.select(true, x))
}
