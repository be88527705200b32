//! The rules of `det` and `slogdet`.
//!
//! The gradient of a determinant is the adjugate, transposed. Neither that nor its own derivative
//! divides by anything, so both are finite at a singular matrix.

use tfc_ir::Dim;
use tfc_runtime::Result;
use tfc_runtime::linalg::{Adjugate, Det, Slogdet};

use super::algebra::{diagonal, on_diagonal, trace_of_product};
use super::stack::{self, Stack, tangents_of};
use super::{det, solve, svd};
use crate::extension::{ExtensionOp, Guards};
use crate::{Axes, Spec, Value};

impl ExtensionOp for Det {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?.square(guards);
        Ok(vec![a.each(a.dtype, [])])
    }

    fn jvp(
        &self,
        operands: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let [adjugate] = Adjugate {}.apply([operands[0]]);
        tangents_of(results, [trace_of_product(tangents[0]?, adjugate)])
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

impl ExtensionOp for Slogdet {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?.square(guards);
        Ok(vec![a.each(a.dtype, []), a.each(a.dtype.real(), [])])
    }

    fn jvp(
        &self,
        operands: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let (a, sign) = (operands[0], results[0]);
        let change = trace_of_product(tangents[0]?, solve(a, Value::eye(a.dtype(), a.dim(-2))));
        let turn = a.dtype().is_complex().then(|| (change - change.real()) * sign);
        Some(vec![turn, Some(change.real())])
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}

impl ExtensionOp for Adjugate {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        let a = Stack::only(operands)?.square(guards);
        Ok(vec![a.matrices(a.rows, a.rows)])
    }

    /// `adj(U S Vᴴ) = det(U) det(Vᴴ) V adj(S) Uᴴ` holds for any `S`, so `U` and `V` can stay fixed
    /// while `S` takes the change.
    fn jvp(
        &self,
        operands: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        let (u, s, vh) = svd(operands[0]);
        let change = u.adjoint().matmul(tangents[0]?).matmul(vh.adjoint());

        // Off the diagonal, the product of all singular values but those of the row and the column.
        let [i, j, l] = [0, 1, 2].map(|axis| Value::iota([s.dim(-1); 3], axis));
        let factors = (l.equal(i) | l.equal(j)).select(true, s.expand_dims(-2).expand_dims(-2));
        let is_diagonal = on_diagonal(change);
        let others = is_diagonal.select(false, factors.prod(-1));

        let sums = (diagonal(change).expand_dims(-2) * others).sum(Axes::keep(-1));
        let inner = is_diagonal.select(sums, -change * others);
        let phase = (det(u) * det(vh)).expand_dims(-1).expand_dims(-1);
        tangents_of(results, [vh.adjoint().matmul(inner).matmul(u.adjoint()) * phase])
    }

    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        stack::batch(self, operands, batched, size)
    }
}
