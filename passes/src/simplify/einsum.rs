//! The normal form of sums: every one is an einsum that does arithmetic or reads a diagonal, with
//! no transposed operand, no stretched axis and no label twice in its output.

use itertools::Itertools;
use tfc_ir::{
    Builder, CompareOp, Diagnostic, Dim, EinsumSpec, InstData, Label, Op, Order, Permutation, Value,
};
use tfc_runtime::Tensor;

use crate::factor::{Factor, contract, extents, factors};
use crate::rewrite::failed;
use crate::views::{self, unary_producer};

/// reduce sum [1] x = einsum "abc->ac" x
pub(super) fn sum(out: &mut Builder, value: Value, axes: &[usize]) -> Result<Value, Diagnostic> {
    let rank = out.ty(value).rank();
    let name = |axis: usize| match ('a'..='z').nth(axis) {
        Some(letter) => letter.to_string(),
        None => axis.to_string(),
    };
    let kept = (0..rank).filter(|axis| !axes.contains(axis));
    let spec = EinsumSpec::new([(0..rank).map(name)], kept.map(name))?;
    einsum(out, &spec, &Order::Auto, &[value])
}

/// transpose(einsum "…->ij") = einsum "…->ji", for a `value` that has no other user.
pub(super) fn transpose(
    out: &mut Builder,
    value: Value,
    axes: &Permutation,
) -> Result<Value, Diagnostic> {
    match out.function().producer(value).cloned() {
        Some(InstData { op: Op::Einsum { spec, order }, args, span, .. })
            if !axes.is_identity() =>
        {
            out.set_span(span);
            contract(out, &spec, &factors(&spec, &args), &axes.apply(spec.output()), order)
        }
        _ => views::transpose(out, value, axes),
    }
}

/// The einsum with `spec` over `args`, in normal form.
pub(super) fn einsum(
    out: &mut Builder,
    spec: &EinsumSpec,
    order: &Order,
    args: &[Value],
) -> Result<Value, Diagnostic> {
    let extents = extents(out, spec, args);
    let normalise = |factor| {
        // einsum "ij,jk" x[m, 1] y = einsum "i,jk" reshape(x, [m]) y
        let factor = untransposed(out, factor).unstretched(out, &extents)?;
        // That reshape may have undone another, and uncovered a transpose.
        Ok(untransposed(out, factor))
    };
    let factors: Vec<Factor> = factors(spec, args).into_iter().map(normalise).try_collect()?;

    let distinct: Vec<Label> = spec.output().iter().copied().unique().collect();
    let value = match &factors[..] {
        // einsum "ij->ji" x = transpose(x)
        [only] if let Some(axes) = permutation(&only.labels, &distinct) => {
            views::transpose(out, only.value, &axes)?
        }
        _ => contract(out, spec, &factors, &distinct, order.clone())?,
    };
    if distinct.len() == spec.output().len() {
        return Ok(value);
    }
    let shape: Vec<Dim> = spec.output().iter().map(|&label| extents[label]).collect();
    embed_diagonal(out, value, spec.output(), &shape)
}

/// einsum "ij,…" transpose(x) … = einsum "ji,…" x …
fn untransposed(out: &Builder, factor: Factor) -> Factor {
    match unary_producer(out, factor.value) {
        Some((Op::Transpose(axes), value)) => {
            Factor { value, labels: axes.inverse().apply(&factor.labels) }
        }
        _ => factor,
    }
}

/// The transpose that turns the labels `from` into `to`, if there is one.
fn permutation(from: &[Label], to: &[Label]) -> Option<Permutation> {
    let axes = to.iter().map(|label| from.iter().position(|other| other == label));
    Permutation::new(axes.collect::<Option<_>>()?).filter(|_| from.len() == to.len())
}

/// einsum "…->ii" = select(iota 0 == iota 1, broadcast(einsum "…->i"), 0)
///
/// `value` has one axis for each distinct label of `output`. Multiplying by a mask instead would
/// spread an infinity off the diagonal as NaN.
fn embed_diagonal(
    out: &mut Builder,
    value: Value,
    output: &[Label],
    shape: &[Dim],
) -> Result<Value, Diagnostic> {
    let first_axis = |axis: usize| (0..axis).find(|&a| output[a] == output[axis]).unwrap_or(axis);
    let (firsts, repeats): (Vec<usize>, Vec<usize>) =
        (0..output.len()).partition(|&axis| first_axis(axis) == axis);

    let zero = Tensor::zeros(out.ty(value).dtype, []).map_err(failed)?;
    let zeros = views::splat(out, zero, shape)?;
    let mut result = views::broadcast(out, value, shape, &firsts)?;
    for axis in repeats {
        let mut iota = |axis| out.push(Op::Iota { shape: shape.to_vec(), axis }, &[]);
        let indices = [iota(first_axis(axis))?, iota(axis)?];
        let on_diagonal = out.push(Op::Compare(CompareOp::Eq), &indices)?;
        result = out.push(Op::Select, &[on_diagonal, result, zeros])?;
    }
    Ok(result)
}
