//! The matrix algebra that derivatives are written in. All of it is linear in its first operand.

use tfc_ir::Dim;
use tfc_runtime::linalg::{Triangle, TriangularSolve};

use crate::Value;
use crate::extension::ExtensionOp;

/// The first `count` indices of `axis`, which has that many.
#[track_caller]
pub(super) fn first(x: Value, axis: isize, count: Dim) -> Value {
    let extent = x.dim(axis);
    if extent == count { x } else { x.split(axis, [count, extent - count])[0] }
}

/// `x` with zeros below and to the right of it, up to the size of `like`.
pub(super) fn filled_out(x: Value, like: Value) -> Value {
    let widths = x.shape().into_iter().zip(like.shape()).map(|(own, wanted)| (0, wanted - own));
    x.pad(widths, false)
}

/// Where the diagonal of `x` is.
#[track_caller]
pub(super) fn on_diagonal(x: Value) -> Value {
    let shape = [x.dim(-2), x.dim(-1)];
    Value::iota(shape, 0).equal(Value::iota(shape, 1))
}

/// `x` with zeros off its diagonal.
pub(super) fn diagonal_part(x: Value) -> Value {
    on_diagonal(x).select(x, false)
}

pub(super) fn diagonal(x: Value) -> Value {
    x.diagonal(0, -2, -1)
}

/// The Hermitian matrix that has the lower triangle of `x`.
pub(super) fn mirrored(x: Value) -> Value {
    let below = x.tril(-1);
    below + below.adjoint() + diagonal_part(x).real()
}

/// The trace of `y x`.
pub(super) fn trace_of_product(x: Value, y: Value) -> Value {
    crate::einsum("...ij,...ji->...", [x, y])
}

/// `a⁻¹ x`
pub(super) fn left_divide(x: Value, a: Value, op: TriangularSolve) -> Value {
    let [quotient] = op.apply([a, x]);
    quotient
}

/// `x a⁻¹`
pub(super) fn right_divide(x: Value, a: Value, op: TriangularSolve) -> Value {
    let op = TriangularSolve { lower: !op.lower, ..op };
    left_divide(x.matrix_transpose(), a.matrix_transpose(), op).matrix_transpose()
}

/// The solve with `triangle` in the derivative of an op that is `lenient` or not.
pub(super) fn with(triangle: Triangle, lenient: bool) -> TriangularSolve {
    TriangularSolve { lenient, ..triangle.into() }
}
