//! Running reductions, with the dtypes of the plain ones. The IR runs only upwards, so a reversed
//! one lies between two flips.

use tfc_ir::{Combiner, Op};

use super::Value;
use crate::promote;
use crate::trace::{self, Node};

/// The axis and the direction of a running reduction. A plain number is that axis, upwards.
#[derive(Clone, Copy, Debug)]
pub struct Along {
    axis: isize,
    reversed: bool,
}

impl Along {
    /// From the last index of `axis` down to the first.
    pub fn reversed(axis: isize) -> Self {
        Self { axis, reversed: true }
    }
}

impl From<isize> for Along {
    fn from(axis: isize) -> Self {
        Self { axis, reversed: false }
    }
}

/// Running reductions: each element is combined with all before it, in order.
impl Value {
    /// The running sum. Bool and narrow integers widen to 64 bits first.
    #[track_caller]
    pub fn cumsum(self, along: impl Into<Along>) -> Self {
        self.cast(promote::widened(self.dtype())).running("cumsum", Combiner::Sum, along.into())
    }

    /// The running product. Bool and narrow integers widen to 64 bits first.
    #[track_caller]
    pub fn cumprod(self, along: impl Into<Along>) -> Self {
        let wide = self.cast(promote::widened(self.dtype()));
        wide.running("cumprod", Combiner::Product, along.into())
    }

    /// The largest element so far. A NaN wins.
    #[track_caller]
    pub fn cummax(self, along: impl Into<Along>) -> Self {
        self.running("cummax", Combiner::Max, along.into())
    }

    /// The smallest element so far. A NaN wins.
    #[track_caller]
    pub fn cummin(self, along: impl Into<Along>) -> Self {
        self.running("cummin", Combiner::Min, along.into())
    }

    /// The running [`logsumexp`](Self::logsumexp) of real numbers.
    #[track_caller]
    pub fn logcumsumexp(self, along: impl Into<Along>) -> Self {
        let floats = self.cast(promote::fractional(self.dtype()));
        floats.running("logcumsumexp", Combiner::LogSumExp, along.into())
    }

    #[track_caller]
    fn running(self, op: &str, combiner: Combiner, along: Along) -> Self {
        let Some(axis) = self.position(op, along.axis) else { return Self::invalid() };
        let flipped = Vec::from_iter(along.reversed.then_some(along.axis));
        let operand = self.flip(&flipped[..]);
        let running = trace::record(|trace| {
            let operand = trace.node(operand)?.value;
            trace.builder.push(Op::Cumulative { combiner, axis }, &[operand]).map(Node::strong)
        });
        running.flip(flipped)
    }
}
