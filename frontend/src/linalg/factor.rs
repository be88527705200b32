//! The rules of the factorisations into triangles: `qr`, `lu` and `cholesky`.
//!
//! Each derivative divides the change by the factors. That leaves a sum of two matrices of known
//! forms, which triangles tell apart.

use itertools::chain;
use tfc_ir::Dim;
use tfc_runtime::linalg::Triangle::{Lower, UnitLower, Upper};
use tfc_runtime::linalg::{Cholesky, Lu, Qr, ReflectorProduct, Reflectors};
use tfc_runtime::{DType, Error, ErrorKind, Result};

use super::algebra::{
    diagonal_part, filled_out, first, left_divide, mirrored, on_diagonal, right_divide, with,
};
use super::stack::{self, Stack, exactly, expect, tangents_of, without};
use crate::extension::{ExtensionOp, Guards};
use crate::{Spec, Value};

impl ExtensionOp for Qr {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?;
        let q = self.q.then(|| a.matrices(a.rows, a.steps()));
        Ok(chain!(q, [a.matrices(a.steps(), a.columns)]).collect())
    }

    fn narrow(&self, used: &[bool]) -> Option<(Self, Vec<usize>)> {
        Some((Self { q: false }, without(&[(self.q && !used[0]).then_some(0)], used.len())?))
    }

    fn jvp(
        &self,
        operands: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let [q, r] = results.try_into().unwrap_or_else(|_| Self { q: true }.apply([operands[0]]));
        let (da, steps) = (tangents[0]?, r.dim(-2));
        let divided = right_divide(first(da, -1, steps), first(r, -1, steps), Upper.into());
        let change = q.adjoint().matmul(divided);
        // This is `qᴴ dq`. What remains of the change is upper triangular, with a real diagonal.
        let below = change.tril(-1) + diagonal_part(change) * 0.5;
        let turn = below - below.adjoint();
        let dq = divided + q.matmul(turn - change);
        let dr = (q.adjoint().matmul(da) - turn.matmul(r)).triu(0);
        tangents_of(results, chain!(self.q.then_some(dq), [dr]))
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

impl ExtensionOp for Reflectors {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?;
        Ok(vec![a.matrices(a.rows, a.columns), a.each(a.dtype, [a.steps()])])
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

impl ExtensionOp for ReflectorProduct {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        let [packed, taus] = exactly(operands)?;
        let a = Stack::of(packed)?;
        let unlisted = || Error::new(ErrorKind::Shape, "the factors must have an axis");
        let count = *taus.shape().last().ok_or_else(unlisted)?;
        expect("the list of factors", taus, &a.each(a.dtype, [count]), guards)?;
        guards.less_equal(count, a.columns, "there are {lhs} reflectors, but only {rhs} columns");
        guards.less_equal(a.columns, a.rows, "there are {lhs} columns, but only {rhs} rows");
        Ok(vec![a.matrices(a.rows, a.columns)])
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

impl ExtensionOp for Lu {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?;
        let (swaps, rows) = (a.each(DType::I32, [a.steps()]), a.each(DType::I64, [a.rows]));
        Ok(chain!([a.matrices(a.rows, a.columns), swaps, rows], a.info(self.lenient)).collect())
    }

    fn jvp(
        &self,
        _: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let (packed, rows) = (results[0], results[2]);
        let da = tangents[0]?.take_along_axis(-2, rows.expand_dims(-1));
        let (l, u) = unpack(packed);
        let steps = u.dim(-2);
        let corner = first(first(packed, -2, steps), -1, steps);
        let (lower, upper) = (with(UnitLower, self.lenient), with(Upper, self.lenient));

        let over_l = left_divide(first(da, -2, steps), corner, lower);
        let over_u = right_divide(first(da, -1, steps), corner, upper);
        let change = left_divide(first(over_u, -2, steps), corner, lower);
        let dl = (over_u - l.matmul(change.triu(0))).tril(-1);
        let du = (over_l - change.tril(-1).matmul(u)).triu(0);
        tangents_of(results, [filled_out(dl, packed) + filled_out(du, packed)])
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

/// L and U, from the one matrix that holds both.
#[track_caller]
pub(super) fn unpack(packed: Value) -> (Value, Value) {
    let steps = packed.dim(-2).minimum(packed.dim(-1));
    let left = first(packed, -1, steps);
    (on_diagonal(left).select(true, left.tril(-1)), first(packed, -2, steps).triu(0))
}

impl ExtensionOp for Cholesky {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?.square(guards);
        Ok(chain!([a.matrices(a.rows, a.rows)], a.info(self.lenient)).collect())
    }

    fn jvp(
        &self,
        _: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let (l, lower) = (results[0], with(Lower, self.lenient));
        let over_l = left_divide(mirrored(tangents[0]?), l, lower);
        let change = left_divide(over_l.adjoint(), l, lower);
        tangents_of(results, [l.matmul(change.tril(-1) + diagonal_part(change).real() * 0.5)])
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}
