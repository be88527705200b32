//! Division with a remainder. The IR's truncates; the kind that rounds down is composed from it.

use tfc_ir::{BinaryOp, Op};
use tfc_runtime::DType;

use super::Value;
use super::elementwise::{apply, numeric};

/// Division of real numbers to a whole quotient and a remainder. For integers, `x / 0` has all bits
/// set and `x % 0` is `x`. For floats, they are the true quotient and NaN.
impl Value {
    /// The quotient rounded towards zero, as that of Rust's integers is.
    #[track_caller]
    pub fn trunc_div(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        let remainder = self.trunc_rem(divisor);
        let dtype = remainder.dtype();
        if matches!(dtype, DType::F16 | DType::BF16) {
            return widened(self, dtype).trunc_div(widened(divisor, dtype)).cast(dtype);
        }
        let quotient = apply(Op::Binary(BinaryOp::Div), &[self, divisor], numeric);
        if !dtype.is_float() {
            return quotient;
        }
        // The rounded quotient may reach an integer that the exact one falls short of.
        let whole = ((self - remainder) / divisor).round();
        (whole.equal(0) | divisor.equal(0)).select(quotient.trunc(), whole)
    }

    /// The remainder of [`trunc_div`](Self::trunc_div), with the sign of `self`: NumPy's `fmod`.
    #[track_caller]
    pub fn trunc_rem(self, divisor: impl Into<Self>) -> Self {
        apply(Op::Binary(BinaryOp::Rem), &[self, divisor.into()], numeric)
    }

    /// The quotient rounded down, as that of NumPy's `//` is.
    #[track_caller]
    pub fn floor_div(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        let remainder = self.trunc_rem(divisor);
        let dtype = remainder.dtype();
        if matches!(dtype, DType::F16 | DType::BF16) {
            return widened(self, dtype).floor_div(widened(divisor, dtype)).cast(dtype);
        }
        let quotient = self.trunc_div(divisor);
        was_rounded_up(remainder, divisor).select(quotient - 1, quotient)
    }

    #[track_caller]
    pub(super) fn floor_rem(self, divisor: Self) -> Self {
        let remainder = self.trunc_rem(divisor);
        let floored = was_rounded_up(remainder, divisor).select(remainder + divisor, remainder);
        if !remainder.dtype().is_float() {
            return floored;
        }
        // Even a zero takes the sign of the divisor.
        remainder.equal(0).select(divisor.less(0).select(-0.0, 0.0), floored)
    }
}

/// An operand of a 16-bit float op as `f32`, so that only the result of several steps is rounded.
#[track_caller]
fn widened(operand: Value, dtype: DType) -> Value {
    operand.cast(dtype).cast(DType::F32)
}

/// Where truncation rounded a quotient up: the remainder and the divisor have opposite signs.
#[track_caller]
fn was_rounded_up(remainder: Value, divisor: Value) -> Value {
    (remainder.less(0) & divisor.greater(0)) | (remainder.greater(0) & divisor.less(0))
}
