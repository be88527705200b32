//! Reductions with NumPy's result dtypes. The IR gives every reduction of no elements a value;
//! where NumPy has none, a guard here refuses it.

use tfc_ir::{Combiner, Diagnostic, Dim, DimComparison, Guard, Op, Relation, accumulator};
use tfc_runtime::DType;

use super::{Axes, Value};
use crate::promote;
use crate::trace::{self, Node, Trace};

/// Reductions. [`Axes::keep`] leaves the reduced axes in place, with extent 1.
impl Value {
    /// The sum. Bool and narrow integers widen to 64 bits first.
    #[track_caller]
    pub fn sum(self, axes: impl Into<Axes>) -> Self {
        self.cast(promote::widened(self.dtype())).reduce("sum", Combiner::Sum, &axes.into())
    }

    /// The sum of all the elements.
    #[track_caller]
    pub fn sum_all(self) -> Self {
        self.sum(..)
    }

    /// The product. Bool and narrow integers widen to 64 bits first.
    #[track_caller]
    pub fn prod(self, axes: impl Into<Axes>) -> Self {
        self.cast(promote::widened(self.dtype())).reduce("prod", Combiner::Product, &axes.into())
    }

    /// The largest element. A NaN wins, and an empty axis is refused.
    #[track_caller]
    pub fn max(self, axes: impl Into<Axes>) -> Self {
        self.extreme(Combiner::Max, &axes.into())
    }

    /// The smallest element. A NaN wins, and an empty axis is refused.
    #[track_caller]
    pub fn min(self, axes: impl Into<Axes>) -> Self {
        self.extreme(Combiner::Min, &axes.into())
    }

    /// The arithmetic mean, which is `f64` for integers and NaN over an empty axis.
    #[track_caller]
    pub fn mean(self, axes: impl Into<Axes>) -> Self {
        let (axes, dtype) = (axes.into(), promote::fractional(self.dtype()));
        let count = trace::with(|trace| {
            let shape = trace.shape(self)?;
            Ok(axes.resolve("mean", shape.len())?.into_iter().map(|axis| shape[axis]).product())
        });
        let sum = self.cast(accumulator(dtype)).reduce("mean", Combiner::Sum, &axes);
        (sum / count.unwrap_or(Dim::ONE)).cast(dtype)
    }

    /// Whether some element is not zero.
    #[track_caller]
    pub fn any(self, axes: impl Into<Axes>) -> Self {
        self.cast(DType::Bool).reduce("any", Combiner::Max, &axes.into())
    }

    /// Whether no element is zero.
    #[track_caller]
    pub fn all(self, axes: impl Into<Axes>) -> Self {
        self.cast(DType::Bool).reduce("all", Combiner::Min, &axes.into())
    }

    #[track_caller]
    fn extreme(self, combiner: Combiner, axes: &Axes) -> Self {
        trace::with(|trace| require_elements(trace, combiner.name(), self, axes));
        self.reduce(combiner.name(), combiner, axes)
    }

    #[track_caller]
    fn reduce(self, op: &str, combiner: Combiner, axes: &Axes) -> Self {
        trace::record(|trace| {
            let (operand, mut shape) = (trace.node(self)?.value, trace.shape(self)?);
            let positions = axes.resolve(op, shape.len())?;
            positions.iter().for_each(|&axis| shape[axis] = Dim::ONE);
            let reduced =
                trace.builder.push(Op::Reduce { combiner, axes: positions }, &[operand])?;
            match axes.kept {
                true => trace.builder.push(Op::Reshape(shape), &[reduced]).map(Node::strong),
                false => Ok(Node::strong(reduced)),
            }
        })
    }
}

fn require_elements(trace: &mut Trace, op: &str, of: Value, axes: &Axes) -> Result<(), Diagnostic> {
    let shape = trace.shape(of)?;
    axes.resolve(op, shape.len())?.into_iter().try_for_each(|axis| {
        let relation = Relation { lhs: Dim::ZERO, comparison: DimComparison::Lt, rhs: shape[axis] };
        let message = format!("{op} needs an element, but axis {axis} has extent {{rhs}}");
        trace.builder.guard(Guard::new(relation, message))
    })
}
