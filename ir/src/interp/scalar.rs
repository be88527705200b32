//! The meaning of each elementwise op, on operands of a dtype that it accepts.
//!
//! Results are 64 bits wide and the caller casts them to their dtype. That wraps integers, and for
//! `+ - * /` and `sqrt` it gives the correctly rounded float, because an `f64` has more than twice
//! the digits of every narrower type.

mod complex;

use std::cmp::Ordering;
use std::f64::consts::LN_2;

use num_complex::Complex64;
use tfc_runtime::Scalar::{Bool, Complex, Float, Int, UInt};
use tfc_runtime::{DType, Scalar};

use crate::{BinaryOp, CompareOp, UnaryOp};

/// `op` on an operand of `dtype`.
pub(super) fn unary(op: UnaryOp, dtype: DType, x: Scalar) -> Scalar {
    match x {
        Bool(x) => Bool(!x),
        Int(x) => Int(integer_unary(op, dtype, x.into()) as i64),
        UInt(x) => UInt(integer_unary(op, dtype, x.into()) as u64),
        Float(x) => Float(float_unary(op, x)),
        Complex(z) => Complex(complex::unary(op, z)),
    }
}

/// `op` on operands of `dtype`.
pub(super) fn binary(op: BinaryOp, dtype: DType, a: Scalar, b: Scalar) -> Scalar {
    match (op, a, b) {
        (BinaryOp::Add | BinaryOp::Max | BinaryOp::Or, Bool(a), Bool(b)) => Bool(a | b),
        (BinaryOp::Mul | BinaryOp::Min | BinaryOp::And, Bool(a), Bool(b)) => Bool(a & b),
        (BinaryOp::Xor, Bool(a), Bool(b)) => Bool(a ^ b),
        (BinaryOp::Complex, Float(a), Float(b)) => Complex(Complex64::new(a, b)),
        (_, Int(a), Int(b)) => Int(integer_binary(op, a.into(), b.into()) as i64),
        (_, UInt(a), UInt(b)) => UInt(integer_binary(op, a.into(), b.into()) as u64),
        (_, Float(a), Float(b)) => Float(float_binary(op, a, b)),
        (_, Complex(a), Complex(b)) => Complex(complex::binary(op, dtype.real(), a, b)),
        _ => unreachable!("the type rule of {} refuses {a:?} and {b:?}", op.name()),
    }
}

pub(super) fn compare(op: CompareOp, a: Scalar, b: Scalar) -> bool {
    let ordering = match (a, b) {
        (Bool(a), Bool(b)) => a.partial_cmp(&b),
        (Int(a), Int(b)) => a.partial_cmp(&b),
        (UInt(a), UInt(b)) => a.partial_cmp(&b),
        (Float(a), Float(b)) => a.partial_cmp(&b),
        (Complex(a), Complex(b)) => complex::ordering(a, b),
        _ => unreachable!("the type rule of {} refuses {a:?} and {b:?}", op.name()),
    };
    match op {
        CompareOp::Eq => ordering.is_some_and(Ordering::is_eq),
        CompareOp::Ne => ordering.is_none_or(Ordering::is_ne),
        CompareOp::Lt => ordering.is_some_and(Ordering::is_lt),
        CompareOp::Le => ordering.is_some_and(Ordering::is_le),
        CompareOp::Gt => ordering.is_some_and(Ordering::is_gt),
        CompareOp::Ge => ordering.is_some_and(Ordering::is_ge),
    }
}

/// An `i128` holds integers of both signs, and its low bits are the wrapped result.
fn integer_unary(op: UnaryOp, dtype: DType, x: i128) -> i128 {
    let width = 8 * dtype.size() as u32;
    let at_the_top = x << (i128::BITS - width);
    match op {
        UnaryOp::Neg => -x,
        UnaryOp::Abs => x.abs(),
        UnaryOp::Not => !x,
        UnaryOp::Conj | UnaryOp::Real => x,
        UnaryOp::Imag => 0,
        UnaryOp::Sign => x.signum(),
        UnaryOp::Popcount => at_the_top.count_ones().into(),
        UnaryOp::LeadingZeros => at_the_top.leading_zeros().min(width).into(),
        _ => unreachable!("the type rule of {} refuses integers", op.name()),
    }
}

fn integer_binary(op: BinaryOp, a: i128, b: i128) -> i128 {
    // A shift by 64 bits is oversized for every dtype.
    let count = (b as u128).min(64);
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div => a.checked_div(b).unwrap_or(!0),
        BinaryOp::Rem => a.checked_rem(b).unwrap_or(a),
        BinaryOp::Pow if b < 0 && a.abs() != 1 => 0,
        BinaryOp::Pow => (0..u64::BITS).rev().fold(1, |power: i128, bit| {
            power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
        }),
        BinaryOp::Max => a.max(b),
        BinaryOp::Min => a.min(b),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a << count,
        BinaryOp::Shr => a >> count,
        _ => unreachable!("the type rule of {} refuses integers", op.name()),
    }
}

/// The inverse hyperbolic functions come from `libm`, because those of `std` lose digits.
fn float_unary(op: UnaryOp, x: f64) -> f64 {
    match op {
        UnaryOp::Neg => -x,
        UnaryOp::Abs => x.abs(),
        UnaryOp::Conj | UnaryOp::Real => x,
        UnaryOp::Imag => 0.0,
        UnaryOp::Sign if x == 0.0 => x,
        UnaryOp::Sign => x.signum(),
        UnaryOp::Floor => x.floor(),
        UnaryOp::Ceil => x.ceil(),
        UnaryOp::Trunc => x.trunc(),
        UnaryOp::Round => x.round_ties_even(),
        UnaryOp::RoundAway => x.round(),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Rsqrt => x.sqrt().recip(),
        UnaryOp::Cbrt => libm::cbrt(x),
        UnaryOp::Exp => x.exp(),
        UnaryOp::Expm1 => x.exp_m1(),
        UnaryOp::Log => x.ln(),
        UnaryOp::Log1p => x.ln_1p(),
        UnaryOp::Sin => x.sin(),
        UnaryOp::Cos => x.cos(),
        UnaryOp::Tan => x.tan(),
        UnaryOp::Asin => x.asin(),
        UnaryOp::Acos => x.acos(),
        UnaryOp::Atan => x.atan(),
        UnaryOp::Sinh => x.sinh(),
        UnaryOp::Cosh => x.cosh(),
        UnaryOp::Tanh => x.tanh(),
        UnaryOp::Asinh => libm::asinh(x),
        UnaryOp::Acosh if x < 1.0 => f64::NAN,
        UnaryOp::Acosh => libm::acosh(x),
        UnaryOp::Atanh => libm::atanh(x),
        UnaryOp::Erf => libm::erf(x),
        UnaryOp::Erfc => libm::erfc(x),
        UnaryOp::Not | UnaryOp::Popcount | UnaryOp::LeadingZeros => {
            unreachable!("the type rule of {} refuses floats", op.name())
        }
    }
}

fn float_binary(op: BinaryOp, a: f64, b: f64) -> f64 {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Rem => a % b,
        BinaryOp::Pow => a.powf(b),
        BinaryOp::Atan2 => a.atan2(b),
        // The difference of equal infinities would be NaN.
        BinaryOp::LogAddExp if a == b => a + LN_2,
        BinaryOp::LogAddExp => a.max(b) + (-(a - b).abs()).exp().ln_1p(),
        BinaryOp::Max | BinaryOp::Min if a.is_nan() || b.is_nan() => f64::NAN,
        BinaryOp::Max => std::cmp::max_by(a, b, f64::total_cmp),
        BinaryOp::Min => std::cmp::min_by(a, b, f64::total_cmp),
        _ => unreachable!("the type rule of {} refuses floats", op.name()),
    }
}
