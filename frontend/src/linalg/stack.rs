//! Stacks of matrices: their types, and what the rules of all the ops have in common.

use std::iter;

use itertools::{Itertools, izip};
use tfc_ir::{Dim, Guard, Relation};
use tfc_runtime::{DType, Error, ErrorKind, Result};

use super::working_dtype;
use crate::extension::{ExtensionOp, Guards};
use crate::{Spec, Value, trace};

/// The type of an operand.
#[derive(Clone, Copy)]
pub(super) struct Stack<'a> {
    pub dtype: DType,
    pub batch: &'a [Dim],
    pub rows: Dim,
    pub columns: Dim,
}

impl<'a> Stack<'a> {
    pub fn of(spec: &'a Spec) -> Result<Self> {
        let dtype = spec.dtype();
        if dtype != working_dtype(dtype) {
            let message = format!("a matrix must be of f32, f64, c64 or c128, but is {spec}");
            return Err(Error::new(ErrorKind::Type, message));
        }
        match *spec.shape() {
            [ref batch @ .., rows, columns] => Ok(Self { dtype, batch, rows, columns }),
            _ => Err(Error::new(
                ErrorKind::Shape,
                format!("a matrix has two axes, but this is {spec}"),
            )),
        }
    }

    /// The type of the only operand.
    pub fn only(operands: &'a [Spec]) -> Result<Self> {
        exactly(operands).and_then(|[a]| Self::of(a))
    }

    pub fn square(self, guards: &mut Guards) -> Self {
        guards.equal(self.rows, self.columns, NOT_SQUARE);
        self
    }

    /// The number of elements on the diagonal.
    pub fn steps(self) -> Dim {
        self.rows.minimum(self.columns)
    }

    /// A tensor of `dtype` and `shape` for each matrix.
    pub fn each<const N: usize>(self, dtype: DType, shape: [Dim; N]) -> Spec {
        Spec::new(dtype, [self.batch, &shape].concat())
    }

    pub fn matrices(self, rows: Dim, columns: Dim) -> Spec {
        self.each(self.dtype, [rows, columns])
    }

    /// The result in which a lenient op reports.
    pub fn info(self, lenient: bool) -> Option<Spec> {
        lenient.then(|| self.each(DType::I32, []))
    }
}

const NOT_SQUARE: &str = "the matrix must be square, but has {lhs} rows and {rhs} columns";

pub(super) fn exactly<const N: usize>(operands: &[Spec]) -> Result<&[Spec; N]> {
    let message = format!("the number of operands is {}, not {N}", operands.len());
    operands.try_into().map_err(|_| Error::new(ErrorKind::Shape, message))
}

/// Demands that the operand called `name` has the type `wanted`.
pub(super) fn expect(name: &str, given: &Spec, wanted: &Spec, guards: &mut Guards) -> Result<()> {
    let message = format!("{name} is {given}, but must be {wanted}");
    if given.dtype() != wanted.dtype() {
        return Err(Error::new(ErrorKind::Type, message));
    }
    if given.shape().len() != wanted.shape().len() {
        return Err(Error::new(ErrorKind::Shape, message));
    }
    izip!(given.shape(), wanted.shape()).for_each(|(&lhs, &rhs)| guards.equal(lhs, rhs, &message));
    Ok(())
}

/// `a`, which the function `op` needs to be square, with one size for its rows and its columns.
#[track_caller]
pub(super) fn squared(op: &str, a: Value) -> Value {
    let [ref batch @ .., rows, columns] = a.shape()[..] else {
        trace::refuse(format!("{op} needs two axes, but has rank {}", a.rank()));
        return Value::invalid();
    };
    let guard = Guard::new(Relation::equal(rows, columns), format!("{op}: {NOT_SQUARE}"));
    trace::with(|trace| trace.builder.guard(guard));
    a.broadcast_to([batch, &[rows, rows]].concat())
}

/// The batching rule of an op that takes stacks anyway.
pub(super) fn batch(
    op: &impl ExtensionOp,
    operands: &[Value],
    batched: &[bool],
    size: Dim,
) -> Option<Vec<Value>> {
    let stacked = |(&x, &batched): (&Value, &bool)| match batched {
        true => x,
        false => x.broadcast_to(iter::once(size).chain(x.shape()).collect_vec()),
    };
    Some(op.apply_all(izip!(operands, batched).map(stacked).collect_vec()))
}

/// What is left of an op's `count` results without those that are `dropped`, if there are any.
pub(super) fn without(dropped: &[Option<usize>], count: usize) -> Option<Vec<usize>> {
    let kept = (0..count).filter(|&result| !dropped.contains(&Some(result))).collect_vec();
    (kept.len() < count).then_some(kept)
}

/// The tangents of `results`, of which the last ones, which hold integers, have none.
pub(super) fn tangents_of(
    results: &[Value],
    tangents: impl IntoIterator<Item = Value>,
) -> Option<Vec<Option<Value>>> {
    Some(tangents.into_iter().map(Some).pad_using(results.len(), |_| None).collect())
}
