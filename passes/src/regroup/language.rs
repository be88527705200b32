//! The terms of the e-graph.
//!
//! A term has no label names. Its labels are positions: the axes of its result come first, then the
//! summed labels in order of first use. So the same step of two einsums is one term.
//!
//! No term merely moves data. Classes have no axis of extent 1, and whoever uses a class says which
//! label each axis has, so transposes and broadcasts never stand between two steps.

use std::cmp::Ordering;

use cranelift_entity::EntityRef;
use egg::{Id, Language};
use itertools::Itertools;
use tfc_ir::{Label, Semiring, Value};
use tfc_runtime::DType;

/// The numbers of a product, and what its sum and product mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Algebra {
    pub dtype: DType,
    pub semiring: Semiring,
}

/// What a term does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Operator {
    /// A value of the function that the e-graph does not look into.
    Given(Value),
    /// The scalar that negates.
    MinusOne(Algebra),
    /// One over a scalar.
    Reciprocal,
    /// The sum of two tensors that have the same labels.
    Add,
    /// Their difference.
    Sub,
    /// An einsum. With one operand, its result has a lower rank than that.
    Product(Algebra),
}

/// A class with a label for each of its axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub class: Id,
    pub labels: Vec<Label>,
}

/// One step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Term {
    pub operator: Operator,
    /// The labels below this are the axes of the result.
    pub rank: usize,
    pub inputs: Vec<Vec<Label>>,
    pub classes: Vec<Id>,
}

/// The labels of a result of this rank.
pub(super) fn axes(rank: usize) -> Vec<Label> {
    (0..rank).map(Label::new).collect()
}

/// Each label of `operands` once, in order of first use.
pub(super) fn labels_of(operands: &[Operand]) -> Vec<Label> {
    operands.iter().flat_map(|operand| &operand.labels).copied().unique().collect()
}

impl Term {
    /// The step on `operands` whose result has the distinct labels `output`.
    pub fn new(operator: Operator, operands: &[Operand], output: &[Label]) -> Self {
        let mut known = output.to_vec();
        let mut position = |label: &Label| {
            Label::new(known.iter().position(|known| known == label).unwrap_or_else(|| {
                known.push(*label);
                known.len() - 1
            }))
        };
        let inputs =
            operands.iter().map(|operand| operand.labels.iter().map(&mut position).collect());
        let classes = operands.iter().map(|operand| operand.class).collect();
        Self { operator, rank: output.len(), inputs: inputs.collect(), classes }
    }

    /// The operands under the term's own labels.
    pub fn operands(&self) -> Vec<Operand> {
        self.unfold(&axes(self.rank), &mut self.rank.clone())
    }

    /// The operands, if the result is labelled `output`. Summed labels are numbered from `fresh`,
    /// which moves past them.
    pub fn unfold(&self, output: &[Label], fresh: &mut usize) -> Vec<Operand> {
        let first = *fresh;
        *fresh += self.labels() - self.rank;
        let rename = |label: &Label| match output.get(label.index()) {
            Some(&outer) => outer,
            None => Label::new(first + label.index() - self.rank),
        };
        let operand = |(&class, labels): (&Id, &Vec<Label>)| Operand {
            class,
            labels: labels.iter().map(rename).collect(),
        };
        self.classes.iter().zip(&self.inputs).map(operand).collect()
    }

    /// The number of labels.
    pub fn labels(&self) -> usize {
        self.inputs.iter().flatten().map(|label| label.index() + 1).fold(self.rank, usize::max)
    }

    /// What it multiplies in, if it is a product.
    pub fn algebra(&self) -> Option<Algebra> {
        match self.operator {
            Operator::Product(algebra) => Some(algebra),
            _ => None,
        }
    }

    /// Whether it sums over a label.
    pub fn sums(&self) -> bool {
        self.labels() > self.rank
    }

    /// Whether it is a sum of products.
    pub fn contracts(&self) -> bool {
        self.classes.len() > 1 && self.sums()
    }
}

impl Language for Term {
    type Discriminant = Operator;

    fn discriminant(&self) -> Operator {
        self.operator
    }

    fn matches(&self, other: &Self) -> bool {
        (self.operator, self.rank, &self.inputs) == (other.operator, other.rank, &other.inputs)
    }

    fn children(&self) -> &[Id] {
        &self.classes
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.classes
    }
}

/// Any order will do: egg sorts the terms of a class.
impl Ord for Algebra {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.dtype as u8, self.semiring as u8).cmp(&(other.dtype as u8, other.semiring as u8))
    }
}

impl PartialOrd for Algebra {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
