//! How far an approximated function may be from the interpreter's value. The bound of each op is
//! the one that the accuracy tests hold it to.

use std::f64::consts::PI;

use tfc_ir::{BinaryOp, Op, accumulator};
use tfc_runtime::DType;

use crate::judge::Tolerance;
use crate::judge::compare::epsilon;

/// The tolerance of `op` on operands of `dtype` that are whole numbers up to `bound`, if there is
/// one; or `None` if such operands can make its error unbounded.
pub fn elementwise(op: &Op, dtype: DType, bound: Option<f64>) -> Option<Tolerance> {
    let mut ulps = crate::bound::bound(op, dtype).expect("the op is approximated");
    if dtype.is_complex() && *op == Op::Binary(BinaryOp::Pow) {
        // The error of `b log a` becomes a relative error of the result.
        let bound = bound.filter(|&bound| bound <= 4.0)?;
        ulps += 2.0 * bound * (bound.ln() + PI);
    }
    if dtype.is_complex() && *op == Op::Binary(BinaryOp::Div) {
        // A quotient with an infinity in it may be a NaN.
        bound?;
    }
    // The two terms of a `log_add_exp` may cancel.
    let cancels = *op == Op::Binary(BinaryOp::LogAddExp);
    let absolute = if cancels { ulps * epsilon(dtype) } else { 0.0 };
    // The interpreter's result is rounded too.
    Some(Tolerance::Near { epsilons: ulps + 0.5, absolute })
}

/// The tolerance of a log-sum-exp of terms up to `bound`, in any order that takes at most `steps`.
///
/// A step does not magnify the errors of its operands, and adds that of one rounding and one
/// logarithm. The result is rounded to `dtype` once.
pub fn log_sum_exp(dtype: DType, bound: f64, steps: f64) -> Tolerance {
    let absolute = steps * epsilon(accumulator(dtype)) * (bound + steps.ln() + 2.0);
    Tolerance::Near { epsilons: 1.0, absolute }
}

impl Tolerance {
    /// The least tolerance that allows all that either does.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Near { epsilons: a, absolute: x }, Self::Near { epsilons: b, absolute: y }) => {
                Self::Near { epsilons: a.max(b), absolute: x.max(y) }
            }
            (Self::Near { .. }, _) | (_, Self::Bits) => self,
            _ => other,
        }
    }
}
