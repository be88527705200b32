//! Adds reshapes, transposes and broadcasts to a function, in their simplest form.
//!
//! Each constructor returns a value of exactly the type that the plain op would have. It merges the
//! new view with the one under it, so a chain of views that were all made here stays short.

use tfc_ir::{Builder, Diagnostic, Dim, Literal, Op, Permutation, TensorType, Value};
use tfc_runtime::Tensor;

/// The op that defines `value` and its operand, if it has exactly one.
pub(crate) fn unary_producer(out: &Builder, value: Value) -> Option<(&Op, Value)> {
    let inst = out.function().producer(value)?;
    match inst.args[..] {
        [operand] => Some((&inst.op, operand)),
        _ => None,
    }
}

/// The elements of `value`, if it is a constant.
pub(crate) fn literal(out: &Builder, value: Value) -> Option<&Tensor> {
    match &out.function().producer(value)?.op {
        Op::Constant(Literal(tensor)) => Some(tensor),
        _ => None,
    }
}

/// The scalar of which `value` is a broadcast, or that it is.
pub(crate) fn uniform_element(out: &Builder, mut value: Value) -> Option<&Tensor> {
    while let Some((Op::Broadcast { .. }, source)) = unary_producer(out, value) {
        value = source;
    }
    literal(out, value).filter(|tensor| tensor.rank() == 0)
}

/// `value` under `shape`.
pub(crate) fn reshape(out: &mut Builder, value: Value, shape: &[Dim]) -> Result<Value, Diagnostic> {
    // reshape(x, shape of x) = x
    if out.ty(value).shape == shape {
        return Ok(value);
    }
    let source = match unary_producer(out, value) {
        // reshape(reshape(x, s), shape of x) = x
        Some((Op::Reshape(_), source)) if out.ty(source).shape == shape => return Ok(source),
        // reshape(reshape(x, s), t) = reshape(x, t)
        Some((Op::Reshape(_), source)) => source,
        _ => value,
    };
    out.push(Op::Reshape(shape.to_vec()), &[source])
}

/// `value` with its axes in the order `outer`.
pub(crate) fn transpose(
    out: &mut Builder,
    value: Value,
    outer: &Permutation,
) -> Result<Value, Diagnostic> {
    // transpose(x, identity) = x
    if outer.is_identity() {
        return Ok(value);
    }
    match unary_producer(out, value) {
        // transpose(transpose(x, p), q) = transpose(x, p then q)
        Some((Op::Transpose(inner), source)) => {
            let both = Permutation::new(outer.apply(inner.axes())).expect("permutations compose");
            transpose(out, source, &both)
        }
        _ => out.push(Op::Transpose(outer.clone()), &[value]),
    }
}

/// `value` repeated to fill `shape`, in which its own axes become `axes`.
pub(crate) fn broadcast(
    out: &mut Builder,
    value: Value,
    shape: &[Dim],
    axes: &[usize],
) -> Result<Value, Diagnostic> {
    // broadcast(x, shape of x) = x
    if out.ty(value).shape == shape {
        return Ok(value);
    }
    // broadcast(broadcast(x, s), t) = broadcast(x, t), unless it is only s that shows an axis of x
    // to be 1: [n] -> [1] -> [5] stretches, where [n] -> [5] would demand that n be 5.
    if let Some((Op::Broadcast { shape: middle, axes: inner }, source)) = unary_producer(out, value)
    {
        let mut steps = out.ty(source).shape.iter().zip(inner);
        if steps.all(|(&extent, &axis)| extent == Dim::ONE || middle[axis] != Dim::ONE) {
            let both: Vec<usize> = inner.iter().map(|&axis| axes[axis]).collect();
            return broadcast(out, source, shape, &both);
        }
    }
    out.push(Op::Broadcast { shape: shape.to_vec(), axes: axes.to_vec() }, &[value])
}

/// `tensor` as a constant. An axis along which it repeats, with a stride of 0, becomes a broadcast.
pub(crate) fn constant(out: &mut Builder, tensor: Tensor) -> Result<Value, Diagnostic> {
    let shape = TensorType::of(&tensor).shape;
    let repeats = |&axis: &usize| tensor.strides()[axis] == 0 && tensor.shape()[axis] > 1;
    let (repeated, stored): (Vec<usize>, Vec<usize>) = (0..tensor.rank()).partition(repeats);
    let distinct = repeated.iter().rev().try_fold(tensor, |tensor, &axis| tensor.index(axis, 0))?;
    let distinct = out.push(Op::Constant(Literal(distinct)), &[])?;
    broadcast(out, distinct, &shape, &stored)
}

/// A tensor of this shape in which every element is `scalar`, which has rank 0.
pub(crate) fn splat(out: &mut Builder, scalar: Tensor, shape: &[Dim]) -> Result<Value, Diagnostic> {
    let scalar = out.push(Op::Constant(Literal(scalar)), &[])?;
    broadcast(out, scalar, shape, &[])
}
