//! Shorthand for compositions of elementwise ops, in which a Rust number may be the second operand.

use tfc_ir::{BinaryOp, Builder, CompareOp, Diagnostic, Op, UnaryOp, Value};
use tfc_runtime::{DType, ErrorKind, Kind, Scalar};

use crate::compose;

/// A value, or a number that takes the dtype and shape of its partner.
pub(super) trait Operand {
    fn beside(self, b: &mut Builder, partner: Value) -> Result<Value, Diagnostic>;
}

impl Operand for Value {
    fn beside(self, _: &mut Builder, _: Value) -> Result<Value, Diagnostic> {
        Ok(self)
    }
}

impl Operand for Scalar {
    fn beside(self, b: &mut Builder, partner: Value) -> Result<Value, Diagnostic> {
        let ty = b.ty(partner).clone();
        compose::splat(b, self, ty.dtype, &ty.shape)
    }
}

impl Operand for i64 {
    fn beside(self, b: &mut Builder, partner: Value) -> Result<Value, Diagnostic> {
        Scalar::Int(self).beside(b, partner)
    }
}

impl Operand for f64 {
    fn beside(self, b: &mut Builder, partner: Value) -> Result<Value, Diagnostic> {
        Scalar::Float(self).beside(b, partner)
    }
}

pub(super) trait Arithmetic {
    fn unary(&mut self, op: UnaryOp, x: Value) -> Result<Value, Diagnostic>;
    fn binary(&mut self, op: BinaryOp, x: Value, y: impl Operand) -> Result<Value, Diagnostic>;
    fn compare(&mut self, op: CompareOp, x: Value, y: impl Operand) -> Result<Value, Diagnostic>;
    /// `x`, but `y` where `condition` holds.
    fn replace(&mut self, x: Value, condition: Value, y: impl Operand)
    -> Result<Value, Diagnostic>;
}

impl Arithmetic for Builder {
    fn unary(&mut self, op: UnaryOp, x: Value) -> Result<Value, Diagnostic> {
        self.push(Op::Unary(op), &[x])
    }

    fn binary(&mut self, op: BinaryOp, x: Value, y: impl Operand) -> Result<Value, Diagnostic> {
        let y = y.beside(self, x)?;
        self.push(Op::Binary(op), &[x, y])
    }

    fn compare(&mut self, op: CompareOp, x: Value, y: impl Operand) -> Result<Value, Diagnostic> {
        let y = y.beside(self, x)?;
        self.push(Op::Compare(op), &[x, y])
    }

    fn replace(
        &mut self,
        x: Value,
        condition: Value,
        y: impl Operand,
    ) -> Result<Value, Diagnostic> {
        let y = y.beside(self, x)?;
        self.push(Op::Select, &[condition, y, x])
    }
}

/// The one dtype of `operands`, which must be of one of these `kinds`.
pub(super) fn common_dtype(
    b: &Builder,
    operands: &[Value],
    kinds: &[Kind],
) -> Result<DType, Diagnostic> {
    let first = b.ty(operands[0]);
    let message = match operands.iter().find(|&&other| b.ty(other).dtype != first.dtype) {
        Some(&other) => format!("the operands differ in dtype: {first} and {}", b.ty(other)),
        None if kinds.contains(&first.dtype.kind()) => return Ok(first.dtype),
        None => format!("this op is not defined on {}", first.dtype),
    };
    Err(Diagnostic::new(ErrorKind::Type, message))
}

/// The integer dtype of this `kind` that is as wide as `dtype`, which must be real.
pub(super) fn integer_like(dtype: DType, kind: Kind) -> DType {
    let fits = |integer: &DType| integer.kind() == kind && integer.size() == dtype.size();
    DType::ALL.into_iter().find(fits).expect("there are integers of every real dtype's size")
}
