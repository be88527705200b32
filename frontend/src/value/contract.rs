//! Contractions. Each becomes one einsum op, so that ordering sees it, and its operands are all
//! promoted together before any order is chosen.

use itertools::Itertools;
use tfc_ir::einsum::Notation;
use tfc_ir::{Diagnostic, EinsumSpec, Op, Order, Semiring};

use super::{Value, axes};
use crate::promote;
use crate::trace::{self, Node};

/// A sum of products in NumPy's notation, such as `"ij,jk->ik"`, in an order that the compiler
/// chooses. [`Einsum`] describes the notation, and takes integer labels and orders.
#[track_caller]
pub fn einsum(expression: &str, operands: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    Einsum::new(expression).apply(operands)
}

/// An einsum that is yet to be given its operands.
///
/// - Without `->`, the output has the axes of `...`, then the labels used once, in sorted order.
/// - A label repeated in an operand reads a diagonal; one repeated in the output writes it.
/// - An axis known to have extent 1 stretches, and an empty term is a scalar.
/// - Parentheses, as in `ij,(jk,k)`, fix which operands are joined first.
/// - The result has the operands' promoted dtype: integers do not widen, and they wrap.
#[derive(Clone, Debug)]
pub struct Einsum {
    notation: Result<Notation, Diagnostic>,
    order: Option<Order>,
    semiring: Semiring,
}

impl Einsum {
    /// From an expression, in which any letter is a label. If it is malformed, that is an error of
    /// the trace that applies it.
    pub fn new(expression: &str) -> Self {
        Self { notation: Notation::parse(expression), order: None, semiring: Semiring::Arithmetic }
    }

    /// From the integer labels of each operand and of the output.
    pub fn from_labels(
        inputs: impl IntoIterator<Item = impl AsRef<[usize]>>,
        output: impl AsRef<[usize]>,
    ) -> Self {
        Self::labelled(inputs, Some(output.as_ref().to_vec()))
    }

    /// From the integer labels of each operand. The output has those used once, ascending.
    pub fn from_input_labels(inputs: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Self {
        Self::labelled(inputs, None)
    }

    /// Sets how the operands are joined, in place of what any parentheses say.
    #[must_use]
    pub fn order(self, order: Order) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Sets what stands for the sum and the product. Outside [`Semiring::Arithmetic`], bool and
    /// integers become `f64`, and complex numbers are refused.
    #[must_use]
    pub fn semiring(self, semiring: Semiring) -> Self {
        Self { semiring, ..self }
    }

    /// Contracts `operands`.
    #[track_caller]
    pub fn apply(&self, operands: impl IntoIterator<Item = impl Into<Value>>) -> Value {
        let values = Value::list(operands);
        trace::record(|trace| {
            let ranks: Vec<_> =
                values.iter().map(|&v| trace.shape(v).map(|s| s.len())).try_collect()?;
            let (spec, order, semiring) = self.resolve(&ranks)?;
            let dtype = promote::in_semiring(trace.common_dtype(&values)?.0, semiring);
            let args: Vec<_> = values.iter().map(|&v| trace.converted(v, dtype)).try_collect()?;
            trace.builder.push(Op::Einsum { spec, order, semiring }, &args).map(Node::strong)
        })
    }

    /// The parts of the op, for operands of these ranks.
    pub(crate) fn resolve(
        &self,
        ranks: &[usize],
    ) -> Result<(EinsumSpec, Order, Semiring), Diagnostic> {
        let (spec, order) = self.notation.as_ref().map_err(Diagnostic::clone)?.resolve(ranks)?;
        Ok((spec, self.order.clone().unwrap_or(order), self.semiring))
    }

    fn labelled(
        inputs: impl IntoIterator<Item = impl AsRef<[usize]>>,
        output: Option<Vec<usize>>,
    ) -> Self {
        let inputs = inputs.into_iter().map(|term| term.as_ref().to_vec()).collect();
        Self {
            notation: Ok(Notation::from_labels(inputs, output)),
            order: None,
            semiring: Semiring::Arithmetic,
        }
    }
}

impl<S: AsRef<str> + ?Sized> From<&S> for Einsum {
    fn from(expression: &S) -> Self {
        Self::new(expression.as_ref())
    }
}

/// Contractions. Unlike in an [`einsum`], an axis that is summed over never stretches.
impl Value {
    /// NumPy's `matmul`: leading axes broadcast, and an operand of rank 1 is a vector.
    #[track_caller]
    pub fn matmul(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        trace::record(|trace| {
            let args = trace.promoted(&[self, other])?;
            let [left, right] = [0, 1].map(|position| trace.builder.ty(args[position]));
            let (left_rank, right_rank) = (left.rank(), right.rank());
            let expression = match (left_rank, right_rank) {
                (0, _) | (_, 0) => {
                    let message = format!("matmul takes no scalar, but has {left} and {right}");
                    return Err(Diagnostic::shape(message));
                }
                (1, 1) => "k,k->",
                (1, _) => "k,...kj->...j",
                (_, 1) => "...ik,k->...i",
                (_, _) => "...ik,...kj->...ij",
            };
            let summed = [(0, left_rank - 1), (1, right_rank.saturating_sub(2))];
            trace.require_equal("matmul", &args, summed)?;
            let (spec, order, semiring) =
                Einsum::new(expression).resolve(&[left_rank, right_rank])?;
            trace.builder.push(Op::Einsum { spec, order, semiring }, &args).map(Node::strong)
        })
    }

    /// Sums over each pair of an axis of this value and an axis of `other`. The result has the
    /// remaining axes of this value, then those of `other`.
    #[track_caller]
    pub fn tensordot(
        self,
        other: impl Into<Self>,
        pairs: impl IntoIterator<Item = (isize, isize)>,
    ) -> Self {
        let other = other.into();
        let (ours, theirs): (Vec<isize>, Vec<isize>) = pairs.into_iter().unzip();
        trace::record(|trace| {
            let args = trace.promoted(&[self, other])?;
            let [left_rank, right_rank] = [0, 1].map(|i| trace.builder.ty(args[i]).rank());
            let ours = axes::resolve_all("tensordot", &ours, left_rank)?;
            let theirs = axes::resolve_all("tensordot", &theirs, right_rank)?;
            let left = (0..left_rank).collect_vec();
            let mut right = (left_rank..left_rank + right_rank).collect_vec();
            for (&our, &their) in ours.iter().zip(&theirs) {
                trace.require_equal("tensordot", &args, [(0, our), (1, their)])?;
                right[their] = our;
            }
            let output = left.iter().chain(&right).filter(|label| !ours.contains(label));
            let spec = EinsumSpec::new([&left, &right], output)?;
            let op = Op::Einsum { spec, order: Order::Auto, semiring: Semiring::Arithmetic };
            trace.builder.push(op, &args).map(Node::strong)
        })
    }

    /// The sum along the diagonal of two axes, whose extents may differ. Bool and narrow integers
    /// widen to 64 bits first.
    #[track_caller]
    pub fn trace(self, first: isize, second: isize) -> Self {
        let (wide, shape) = (self.cast(promote::widened(self.dtype())), self.shape());
        let axes = trace::with(|_| axes::resolve_all("trace", &[first, second], shape.len()));
        let Some(axes) = axes else { return Self::invalid() };
        if shape[axes[0]] != shape[axes[1]] {
            return wide.diagonal(0, first, second).sum(-1);
        }
        let mut labels = (0..shape.len()).collect_vec();
        labels[axes[1]] = axes[0];
        Einsum::from_input_labels([labels]).apply([wide])
    }
}
