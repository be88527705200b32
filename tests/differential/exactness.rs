//! Which programs have one right answer, so that comparisons can be sound without being loose.
//!
//! Integer arithmetic and IEEE's basic ops are defined to the bit. Two things are not:
//!
//! - Sums of products may be regrouped, also across ops. So floats enter one, and arithmetic on its
//!   result, only as whole numbers too small for any grouping to round.
//! - Functions such as `exp` are approximated. So their results are only moved about and returned.

use tfc_ir::{BinaryOp, Combiner, Op, UnaryOp, accumulator};
use tfc_runtime::DType;

use crate::judge::Tolerance;

/// The magnitude up to which a complex exponential neither overflows nor underflows in `c64`.
const TAME_EXPONENT: f64 = 64.0;

/// What is known of a value, whatever the inputs.
#[derive(Clone, Copy)]
pub struct Facts {
    /// If present, every element is whole, and neither it nor any partial result of a regrouping
    /// exceeds this. It is at least 1. For a complex number it bounds `|re| + |im|`.
    pub bound: Option<f64>,
    pub origin: Origin,
}

/// The least predictable kind of float op that a value depends on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Nothing that a contraction could absorb.
    Plain,
    /// A sum or a product of two values.
    Arithmetic,
    /// A sum or a product in any order, which leaves the sign of a zero open.
    Regrouped,
    /// An approximated function.
    Approximated,
}

/// An operand, or all that matters of it here.
pub struct Operand {
    pub dtype: DType,
    /// The largest extent that each axis can have.
    pub largest: Vec<usize>,
    pub may_be_empty: bool,
    pub facts: Facts,
}

impl Facts {
    /// Those of an input or a constant, whose elements are whole if they have a `bound`.
    pub fn given(dtype: DType, bound: Option<f64>) -> Self {
        let range = (!is_inexact(dtype)).then(|| limit(dtype));
        Self { bound: bound.or(range).map(|bound| bound.max(1.0)), origin: Origin::Plain }
    }

    /// Those of the result of `op`, which has operands, or `None` if it has no one right answer.
    pub fn after(op: &Op, operands: &[Operand]) -> Option<Self> {
        // A select's condition has no bearing on the kind of its result.
        let operands = if *op == Op::Select { &operands[1..] } else { operands };
        let dtype = operands[0].dtype;
        let result = match op {
            Op::Convert(dtype) => *dtype,
            Op::Compare(_) => DType::Bool,
            _ => dtype,
        };
        let origin = operands.iter().map(|operand| operand.facts.origin).max()?;
        let bounds: Option<Vec<f64>> = operands.iter().map(|operand| operand.facts.bound).collect();
        let largest = bounds.as_ref().map(|bounds| bounds.iter().copied().fold(1.0, f64::max));
        if only_moves(op, dtype) {
            let bound = largest.filter(|_| is_inexact(dtype) || !matches!(op, Op::Unary(_)));
            return Some(Self { origin, ..Self::given(dtype, bound) });
        }
        if origin == Origin::Approximated {
            return None;
        }
        if !is_inexact(result) {
            return Some(Self::given(result, None));
        }

        let fit = |bound: Option<f64>| bound.filter(|&bound| bound <= limit(result));
        let product = bounds.as_ref().map(|bounds| bounds.iter().product::<f64>());
        let approximated = Some(Self { bound: None, origin: Origin::Approximated });
        match op {
            Op::Unary(UnaryOp::Exp) if dtype.is_complex() => {
                approximated.filter(|_| largest.is_some_and(|bound| bound <= TAME_EXPONENT))
            }
            Op::Unary(UnaryOp::Sqrt) => Some(Self { bound: None, origin }),
            Op::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Real | UnaryOp::Imag)
            | Op::Binary(BinaryOp::Max | BinaryOp::Min)
            | Op::Convert(_) => Some(Self { bound: fit(largest), origin }),
            Op::Unary(_) => approximated,
            Op::Binary(BinaryOp::Div) if dtype.is_complex() => bounds.and(approximated),
            Op::Binary(BinaryOp::Div) => (operands[1].facts.origin < Origin::Regrouped)
                .then_some(Self { bound: None, origin }),
            Op::Binary(op) => {
                let sum = bounds.map(|bounds| bounds.iter().sum());
                let bound = fit(if *op == BinaryOp::Mul { product } else { sum });
                let exact = bound.is_some() || origin < Origin::Regrouped;
                exact.then_some(Self { bound, origin: origin.max(Origin::Arithmetic) })
            }
            Op::Reduce { combiner: Combiner::Max | Combiner::Min, .. } => {
                Some(Self { bound: largest.filter(|_| !operands[0].may_be_empty), origin })
            }
            Op::Reduce { combiner: Combiner::Product, .. } => {
                regrouped(product?.powf(terms(op, operands)), dtype, origin)
            }
            _ => regrouped(product? * terms(op, operands), dtype, origin),
        }
    }

    /// How closely a correct compiler must match the interpreter on this value.
    pub fn tolerance(self) -> Tolerance {
        match self.origin {
            Origin::Plain | Origin::Arithmetic => Tolerance::Bits,
            Origin::Regrouped => Tolerance::Value,
            Origin::Approximated => Tolerance::Rounding,
        }
    }
}

/// The facts of a sum or product whose partial results are at most `bound`. A lone one may outgrow
/// its dtype, since it rounds only when it leaves its accumulator.
fn regrouped(bound: f64, dtype: DType, operands: Origin) -> Option<Facts> {
    let held_in = if operands == Origin::Plain { accumulator(dtype) } else { dtype };
    let whole = (bound <= limit(dtype)).then_some(bound);
    (bound <= limit(held_in)).then_some(Facts { bound: whole, origin: Origin::Regrouped })
}

/// The most terms that a reduction or an einsum combines into one element, and at least 1.
fn terms(op: &Op, operands: &[Operand]) -> f64 {
    let extents: Vec<usize> = match op {
        Op::Reduce { axes, .. } => axes.iter().map(|&axis| operands[0].largest[axis]).collect(),
        Op::Einsum { spec, .. } => {
            let axes =
                || spec.inputs().iter().flatten().zip(operands.iter().flat_map(|o| &o.largest));
            let extent = |label| axes().filter(|axis| *axis.0 == label).map(|axis| *axis.1).max();
            spec.labels()
                .filter(|label| !spec.output().contains(label))
                .filter_map(extent)
                .collect()
        }
        _ => unreachable!("{} combines no terms", op.name()),
    };
    extents.iter().map(|&extent| extent.max(1) as f64).product()
}

/// Whether `op` changes at most the places and the signs of elements.
fn only_moves(op: &Op, dtype: DType) -> bool {
    match op {
        Op::Reshape(_) | Op::Transpose(_) | Op::Broadcast { .. } | Op::Select => true,
        Op::Unary(UnaryOp::Neg | UnaryOp::Conj) => true,
        Op::Unary(UnaryOp::Abs) => !dtype.is_complex(),
        _ => false,
    }
}

/// Whether arithmetic on `dtype` may round.
pub fn is_inexact(dtype: DType) -> bool {
    dtype.real().is_float()
}

/// A magnitude beyond which `dtype` lacks some whole numbers, and within which a float has all.
fn limit(dtype: DType) -> f64 {
    2f64.powi(match dtype.real() {
        DType::Bool => 0,
        DType::F16 => 11,
        DType::BF16 => 8,
        DType::F32 => 24,
        DType::F64 => 53,
        integer => 8 * integer.size() as i32,
    })
}
