//! Rust's operators on values.
//!
//! On the left of an operator stands only one Rust type of each kind of number. With both `f32` and
//! `f64` there, the compiler could not infer the type of `(2.0 * x).tanh()`.

use std::ops;

use tfc_ir::{BinaryOp, UnaryOp};
use tfc_runtime::Complex;

use super::Value;

macro_rules! binary {
    ($Op:ident $op:ident, $Assign:ident $assign:ident, |$lhs:ident, $rhs:ident| $body:expr) => {
        impl<R: Into<Value>> ops::$Op<R> for Value {
            type Output = Value;

            #[track_caller]
            fn $op(self, rhs: R) -> Value {
                let ($lhs, $rhs): (Value, Value) = (self, rhs.into());
                $body
            }
        }

        impl<R: Into<Value>> ops::$Assign<R> for Value {
            #[track_caller]
            fn $assign(&mut self, rhs: R) {
                *self = ops::$Op::$op(*self, rhs);
            }
        }

        binary!($Op $op with bool, i64, f64, Complex<f64> where left);
    };
    ($Op:ident $op:ident with $($number:ty),* where left) => {$(
        impl ops::$Op<Value> for $number {
            type Output = Value;

            #[track_caller]
            fn $op(self, rhs: Value) -> Value {
                ops::$Op::$op(Value::from(self), rhs)
            }
        }
    )*};
}

binary!(Add add, AddAssign add_assign, |a, b| a.binary(BinaryOp::Add, b));
binary!(Sub sub, SubAssign sub_assign, |a, b| a.binary(BinaryOp::Sub, b));
binary!(Mul mul, MulAssign mul_assign, |a, b| a.binary(BinaryOp::Mul, b));
binary!(Div div, DivAssign div_assign, |a, b| a.true_div(b));
binary!(Rem rem, RemAssign rem_assign, |a, b| a.floor_rem(b));
binary!(BitAnd bitand, BitAndAssign bitand_assign, |a, b| a.binary(BinaryOp::And, b));
binary!(BitOr bitor, BitOrAssign bitor_assign, |a, b| a.binary(BinaryOp::Or, b));
binary!(BitXor bitxor, BitXorAssign bitxor_assign, |a, b| a.binary(BinaryOp::Xor, b));
binary!(Shl shl, ShlAssign shl_assign, |a, b| a.shift(BinaryOp::Shl, b));
binary!(Shr shr, ShrAssign shr_assign, |a, b| a.shift(BinaryOp::Shr, b));

impl ops::Neg for Value {
    type Output = Value;

    #[track_caller]
    fn neg(self) -> Value {
        self.unary(UnaryOp::Neg)
    }
}

impl ops::Not for Value {
    type Output = Value;

    #[track_caller]
    fn not(self) -> Value {
        self.unary(UnaryOp::Not)
    }
}
