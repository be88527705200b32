//! The meaning of each elementwise op, on operands of a dtype that it accepts.
//!
//! Results are 64 bits wide and the caller casts them to their dtype. That wraps integers, and for
//! `+ - * /` and `sqrt` it gives the correctly rounded float, because an `f64` has more than twice
//! the digits of every narrower type.

use std::cmp::Ordering;

use num_complex::Complex64;
use tfc_runtime::Scalar::{Bool, Complex, Float, Int, UInt};
use tfc_runtime::{DType, Element, Scalar};

use crate::{BinaryOp, CompareOp, UnaryOp};

pub(super) fn unary(op: UnaryOp, x: Scalar) -> Scalar {
    use UnaryOp::*;
    match (op, x) {
        (Neg, Int(x)) => Int(x.wrapping_neg()),
        (Neg, UInt(x)) => UInt(x.wrapping_neg()),
        (Neg, Float(x)) => Float(-x),
        (Neg, Complex(z)) => Complex(-z),
        (Abs, Int(x)) => Int(x.wrapping_abs()),
        (Abs, UInt(x)) => UInt(x),
        (Abs, Float(x)) => Float(x.abs()),
        (Abs, Complex(z)) => Float(z.re.hypot(z.im)),
        (Not, Bool(x)) => Bool(!x),
        (Not, Int(x)) => Int(!x),
        (Not, UInt(x)) => UInt(!x),
        (Conj, Complex(z)) => Complex(z.conj()),
        (Real, Complex(z)) => Float(z.re),
        (Imag, Complex(z)) => Float(z.im),
        (Conj | Real, x) => x,
        (Imag, _) => Int(0),
        (Floor, Float(x)) => Float(x.floor()),
        (Ceil, Float(x)) => Float(x.ceil()),
        (Sqrt, Float(x)) => Float(x.sqrt()),
        (Exp, Float(x)) => Float(x.exp()),
        (Exp, Complex(z)) => Complex(complex_exp(z)),
        (Log, Float(x)) => Float(x.ln()),
        (Sin, Float(x)) => Float(x.sin()),
        (Cos, Float(x)) => Float(x.cos()),
        (Tanh, Float(x)) => Float(x.tanh()),
        _ => unreachable!("the type rule of {} refuses {x:?}", op.name()),
    }
}

pub(super) fn binary(op: BinaryOp, dtype: DType, a: Scalar, b: Scalar) -> Scalar {
    use BinaryOp::*;
    match (op, a, b) {
        (Add | Max | Or, Bool(a), Bool(b)) => Bool(a | b),
        (Mul | Min | And, Bool(a), Bool(b)) => Bool(a & b),
        (Xor, Bool(a), Bool(b)) => Bool(a ^ b),
        (_, Int(a), Int(b)) => Int(integer(op, a.into(), b.into()) as i64),
        (_, UInt(a), UInt(b)) => UInt(integer(op, a.into(), b.into()) as u64),
        (Add, Float(a), Float(b)) => Float(a + b),
        (Sub, Float(a), Float(b)) => Float(a - b),
        (Mul, Float(a), Float(b)) => Float(a * b),
        (Div, Float(a), Float(b)) => Float(a / b),
        (Max | Min, Float(a), Float(b)) if a.is_nan() || b.is_nan() => Float(f64::NAN),
        (Max, Float(a), Float(b)) => Float(std::cmp::max_by(a, b, f64::total_cmp)),
        (Min, Float(a), Float(b)) => Float(std::cmp::min_by(a, b, f64::total_cmp)),
        (Add, Complex(a), Complex(b)) => Complex(a + b),
        (Sub, Complex(a), Complex(b)) => Complex(a - b),
        (Mul, Complex(a), Complex(b)) => Complex(complex_mul(a, b, dtype.real())),
        (Div, Complex(a), Complex(b)) => Complex(complex_div(a, b)),
        _ => unreachable!("the type rule of {} refuses {a:?} and {b:?}", op.name()),
    }
}

pub(super) fn compare(op: CompareOp, a: Scalar, b: Scalar) -> bool {
    let ordering = match (a, b) {
        (Bool(a), Bool(b)) => a.partial_cmp(&b),
        (Int(a), Int(b)) => a.partial_cmp(&b),
        (UInt(a), UInt(b)) => a.partial_cmp(&b),
        (Float(a), Float(b)) => a.partial_cmp(&b),
        _ => (a == b).then_some(Ordering::Equal),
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
fn integer(op: BinaryOp, a: i128, b: i128) -> i128 {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div => a.checked_div(b).unwrap_or(!0),
        BinaryOp::Rem => a.checked_rem(b).unwrap_or(a),
        BinaryOp::Max => a.max(b),
        BinaryOp::Min => a.min(b),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
    }
}

/// The textbook formula, in which each of the four products rounds to the dtype of the parts.
fn complex_mul(a: Complex64, b: Complex64, part: DType) -> Complex64 {
    let mul = |x: f64, y: f64| f64::from_scalar(Float(x * y).cast(part));
    Complex64::new(mul(a.re, b.re) - mul(a.im, b.im), mul(a.re, b.im) + mul(a.im, b.re))
}

/// Smith's algorithm, which scales by the divisor's larger part so that nothing is squared.
fn complex_div(a: Complex64, b: Complex64) -> Complex64 {
    if b.re == 0.0 && b.im == 0.0 {
        a / 0.0
    } else if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        Complex64::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        Complex64::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.im + b.re * ratio)
    }
}

/// A zero imaginary part is kept, so that a real overflow does not give `inf * 0`.
fn complex_exp(z: Complex64) -> Complex64 {
    let scale = z.re.exp();
    Complex64::new(scale * z.im.cos(), if z.im == 0.0 { z.im } else { scale * z.im.sin() })
}
