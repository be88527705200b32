//! Elementwise ops with NumPy's meaning. Each settles the dtype it works in; the trace then
//! converts and broadcasts the operands.

use tfc_ir::{BinaryOp, CompareOp, Diagnostic, Op, UnaryOp};
use tfc_runtime::{DType, ErrorKind, Kind};

use super::Value;
use crate::promote;
use crate::trace::{self, Node, Operand};

/// Declares methods with one operand, each with its op and the rule for the dtype it works in.
macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident: $op:ident in $working:expr,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Self {
            apply(Op::Unary(UnaryOp::$op), &[self], $working)
        }
    )*};
}

/// Declares comparisons.
macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident: $op:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, other: impl Into<Self>) -> Self {
            compare(CompareOp::$op, self, other.into())
        }
    )*};
}

/// Elementwise ops. The operators `+ - * / % & | ^ !` and unary `-` are defined too: `/` is true
/// division, and `%` is the remainder of [`floor_div`](Self::floor_div).
impl Value {
    unary! {
        /// The square root of real numbers; NaN below zero. Like the other functions of analysis,
        /// it turns integers into the narrowest float that holds them.
        sqrt: Sqrt in promote::inexact,
        /// `e^x`, of real or complex numbers.
        exp: Exp in promote::inexact,
        /// The natural logarithm of real numbers; NaN below zero.
        log: Log in promote::inexact,
        /// The sine of real numbers.
        sin: Sin in promote::inexact,
        /// The cosine of real numbers.
        cos: Cos in promote::inexact,
        /// The hyperbolic tangent of real numbers.
        tanh: Tanh in promote::inexact,
        /// The complex conjugate; a real number stays as it is.
        conj: Conj in numeric,
    }

    comparisons! {
        /// `==`. Like all comparisons it gives bool, and is exact for any two integers.
        equal: Eq,
        /// `!=`, the only comparison that holds for a NaN.
        not_equal: Ne,
        /// `<`
        less: Lt,
        /// `<=`
        less_equal: Le,
        /// `>`
        greater: Gt,
        /// `>=`
        greater_equal: Ge,
    }

    /// The absolute value, which is real for a complex operand.
    #[track_caller]
    pub fn abs(self) -> Self {
        self.unary_if(UnaryOp::Abs, self.dtype() != DType::Bool)
    }

    /// The real part.
    #[track_caller]
    pub fn real(self) -> Self {
        self.unary_if(UnaryOp::Real, self.dtype().is_complex())
    }

    /// The imaginary part; zero for a real number.
    #[track_caller]
    pub fn imag(self) -> Self {
        if self.dtype() == DType::Bool { self & false } else { self.unary(UnaryOp::Imag) }
    }

    /// Rounds down. Integers stay as they are.
    #[track_caller]
    pub fn floor(self) -> Self {
        self.unary_if(UnaryOp::Floor, !promote::is_exact(self.dtype()))
    }

    /// Rounds up. Integers stay as they are.
    #[track_caller]
    pub fn ceil(self) -> Self {
        self.unary_if(UnaryOp::Ceil, !promote::is_exact(self.dtype()))
    }

    /// The larger of two elements. A NaN wins.
    #[track_caller]
    pub fn maximum(self, other: impl Into<Self>) -> Self {
        self.binary(BinaryOp::Max, other.into())
    }

    /// The smaller of two elements. A NaN wins.
    #[track_caller]
    pub fn minimum(self, other: impl Into<Self>) -> Self {
        self.binary(BinaryOp::Min, other.into())
    }

    /// Integer division that rounds towards zero, as Rust's does. `x / 0` has all bits set.
    #[track_caller]
    pub fn trunc_div(self, divisor: impl Into<Self>) -> Self {
        integer_division(BinaryOp::Div, self, divisor.into())
    }

    /// The remainder of [`trunc_div`](Self::trunc_div), with the sign of `self`. `x % 0` is `x`.
    #[track_caller]
    pub fn trunc_rem(self, divisor: impl Into<Self>) -> Self {
        integer_division(BinaryOp::Rem, self, divisor.into())
    }

    /// Integer division that rounds down, as NumPy's `//` does. `x / 0` has all bits set.
    #[track_caller]
    pub fn floor_div(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        let (quotient, remainder) = (self.trunc_div(divisor), self.trunc_rem(divisor));
        was_rounded_up(remainder, divisor).select(quotient - 1, quotient)
    }

    /// NumPy's `where`: `on_true` where this is not zero, and `on_false` elsewhere. The result is
    /// weak if both choices are.
    #[track_caller]
    pub fn select(self, on_true: impl Into<Self>, on_false: impl Into<Self>) -> Self {
        let (on_true, on_false) = (on_true.into(), on_false.into());
        trace::record(|trace| {
            let (dtype, strength) = trace.common_dtype(&[on_true, on_false])?;
            let condition = trace.converted(self, DType::Bool)?;
            let args =
                [condition, trace.converted(on_true, dtype)?, trace.converted(on_false, dtype)?];
            Ok(Node { value: trace.elementwise(Op::Select, &args)?, strength })
        })
    }

    /// Converts each element. Integers wrap, floats truncate and saturate, and NaN gives 0. The
    /// result is never weak.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Self {
        trace::record(|trace| {
            let value = trace.node(self)?.value;
            trace.convert(value, dtype).map(Node::strong)
        })
    }

    #[track_caller]
    pub(super) fn unary(self, op: UnaryOp) -> Self {
        apply(Op::Unary(op), &[self], |dtype| dtype)
    }

    #[track_caller]
    pub(super) fn binary(self, op: BinaryOp, other: Self) -> Self {
        apply(Op::Binary(op), &[self, other], |dtype| dtype)
    }

    #[track_caller]
    pub(super) fn true_div(self, divisor: Self) -> Self {
        apply(Op::Binary(BinaryOp::Div), &[self, divisor], promote::fractional)
    }

    #[track_caller]
    pub(super) fn floor_rem(self, divisor: Self) -> Self {
        let remainder = self.trunc_rem(divisor);
        was_rounded_up(remainder, divisor).select(remainder + divisor, remainder)
    }

    #[track_caller]
    fn unary_if(self, op: UnaryOp, changes_something: bool) -> Self {
        if changes_something { self.unary(op) } else { self }
    }
}

/// Records `op` in the dtype that `working` makes of the operands' common one.
#[track_caller]
fn apply(op: Op, operands: &[Value], working: fn(DType) -> DType) -> Value {
    trace::record(|trace| {
        let (dtype, strength) = trace.common_dtype(operands)?;
        let args = operands.iter().map(|&operand| trace.converted(operand, working(dtype)));
        let args = args.collect::<Result<Vec<_>, _>>()?;
        Ok(Node { value: trace.elementwise(op, &args)?, strength })
    })
}

/// NumPy does on `i8` the arithmetic that bool lacks.
fn numeric(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I8 } else { dtype }
}

#[track_caller]
fn integer_division(op: BinaryOp, dividend: Value, divisor: Value) -> Value {
    trace::with(|trace| match trace.common_dtype(&[dividend, divisor])?.0 {
        dtype if promote::is_exact(dtype) => Ok(()),
        dtype => Err(Diagnostic::new(
            ErrorKind::Type,
            format!("division with a remainder needs integers, but the operands meet in {dtype}"),
        )),
    });
    apply(Op::Binary(op), &[dividend, divisor], numeric)
}

/// Where truncation rounded a quotient up: the remainder and the divisor have opposite signs.
#[track_caller]
fn was_rounded_up(remainder: Value, divisor: Value) -> Value {
    (remainder.less(0) & divisor.greater(0)) | (remainder.greater(0) & divisor.less(0))
}

/// Compares without letting promotion wrap or round an integer.
#[track_caller]
fn compare(op: CompareOp, lhs: Value, rhs: Value) -> Value {
    if !lhs.dtype().is_integer() || !rhs.dtype().is_integer() {
        return apply(Op::Compare(op), &[lhs, rhs], |dtype| dtype);
    }
    let (lhs, rhs) = (keep_range(lhs, rhs.dtype()), keep_range(rhs, lhs.dtype()));
    if trace::with(|trace| Ok(trace.common_dtype(&[lhs, rhs])?.0)) != Some(DType::F64) {
        return apply(Op::Compare(op), &[lhs, rhs], |dtype| dtype);
    }
    // No integer dtype holds both `u64` and a signed one. Where the signed side is negative, any
    // two numbers in that order give the answer; elsewhere `u64` holds both.
    let (signed, in_order) = match lhs.dtype().kind() {
        Kind::Signed => (lhs, [Value::from(0), Value::from(1)]),
        _ => (rhs, [Value::from(1), Value::from(0)]),
    };
    let if_negative = apply(Op::Compare(op), &in_order, |dtype| dtype);
    let otherwise = compare(op, lhs.cast(DType::U64), rhs.cast(DType::U64));
    signed.less(0).select(if_negative, otherwise)
}

/// Makes the integer `value` strong, unless it is a literal that is known to fit in `partner`.
#[track_caller]
fn keep_range(value: Value, partner: DType) -> Value {
    let fits = trace::with(|trace| match trace.operand(value)? {
        Operand::Literal(scalar) => Ok(!promote::overflows(scalar, partner)),
        Operand::Node(_) => Ok(false),
    });
    if fits == Some(true) { value } else { value.cast(value.dtype()) }
}
