//! Which elementwise ops are exact, and how far from the true value the others may be.

use tfc_ir::{BinaryOp, Op, UnaryOp};
use tfc_runtime::DType;

/// The dtypes on which an op may be approximate.
pub const INEXACT: [DType; 6] =
    [DType::F16, DType::BF16, DType::F32, DType::F64, DType::C64, DType::C128];

/// The error allowed in `op` on `dtype`, in ulps, unless it must give the interpreter's bits.
pub fn bound(op: &Op, dtype: DType) -> Option<f64> {
    use {BinaryOp::*, UnaryOp::*};
    let real = match op {
        _ if !INEXACT.contains(&dtype) => return None,
        Op::Unary(Abs | Sign | Sqrt) | Op::Binary(Div) if !dtype.is_complex() => return None,
        Op::Unary(Abs | Sign | Sqrt) | Op::Binary(Div) => 0.0,
        Op::Unary(Rsqrt | Cbrt | Exp | Log | Log1p) | Op::Binary(Pow) => 2.0,
        Op::Unary(Expm1 | Sin | Cos | Sinh | Cosh | Asinh | Acosh | Atanh) => 3.0,
        Op::Binary(LogAddExp) => 3.0,
        Op::Unary(Tan | Asin | Acos | Atan | Tanh | Erf) | Op::Binary(Atan2) => 4.0,
        Op::Unary(Erfc) => 7.0,
        _ => return None,
    };
    Some(match dtype {
        DType::F16 | DType::BF16 => 0.501,
        DType::F32 | DType::F64 => real,
        _ => 8.0,
    })
}
