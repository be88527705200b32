//! The activation functions of neural networks, in forms that neither overflow nor cancel. They
//! work on `f16` and `bf16` in `f32`, so that those are rounded only once.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use tfc_ir::accumulator;
use tfc_runtime::DType;

use super::Value;
use crate::promote;

/// Activation functions. All but `relu` turn integers into the narrowest float that holds them.
impl Value {
    /// Zero in place of what is not positive. A NaN stays.
    #[track_caller]
    pub fn relu(self) -> Self {
        self.less_equal(false).select(false, self)
    }

    /// `1 / (1 + exp(-x))`
    #[track_caller]
    pub fn sigmoid(self) -> Self {
        let (x, dtype) = self.activation_input();
        let is_negative = x.real().less(0);
        let small = is_negative.select(x, -x).exp();
        (is_negative.select(small, 1) / (1 + small)).in_dtype(dtype)
    }

    /// `x * sigmoid(x)`, also known as swish.
    #[track_caller]
    pub fn silu(self) -> Self {
        let (x, dtype) = self.activation_input();
        (x * x.sigmoid()).in_dtype(dtype)
    }

    /// `x` times the standard normal distribution function at `x`.
    #[track_caller]
    pub fn gelu(self) -> Self {
        let (x, dtype) = self.activation_input();
        (0.5 * x * (x * -FRAC_1_SQRT_2).erfc()).in_dtype(dtype)
    }

    /// The approximation `x/2 * (1 + tanh(√(2/π) * (x + 0.044715 x³)))` of [`gelu`](Self::gelu).
    #[track_caller]
    pub fn gelu_tanh(self) -> Self {
        // (1 + tanh u) / 2 is sigmoid(2u), which does not cancel for negative u.
        let (x, dtype) = self.activation_input();
        (x * (SQRT_2 * FRAC_2_SQRT_PI * (x + 0.044715 * x * x * x)).sigmoid()).in_dtype(dtype)
    }

    /// This value in the dtype to work in, and the dtype of the result.
    #[track_caller]
    fn activation_input(self) -> (Self, DType) {
        let dtype = promote::inexact(self.dtype());
        (self.in_dtype(accumulator(dtype)), dtype)
    }
}
