//! Recognises the fixed runs of ops that JAX prints for what is one op or size to tfc.

use tfc_ir::{BinaryOp, CompareOp, Function, Op, UnaryOp, Value};
use tfc_runtime::Scalar;

/// An expression over two unknown values.
pub(super) enum Pattern {
    /// The first unknown.
    X,
    /// The second.
    Y,
    /// A signed constant of rank 0.
    Integer(i64),
    Unary(UnaryOp, &'static Pattern),
    Binary(BinaryOp, [&'static Pattern; 2]),
    Compare(CompareOp, [&'static Pattern; 2]),
    Select([&'static Pattern; 3]),
}

impl Pattern {
    /// The unknowns for which `function` computes `value` by this expression.
    pub fn find(&self, function: &Function, value: Value) -> Option<[Value; 2]> {
        let mut unknowns = [None; 2];
        self.bind(function, value, &mut unknowns)?;
        Some([unknowns[0]?, unknowns[1]?])
    }

    fn bind(
        &self,
        function: &Function,
        value: Value,
        unknowns: &mut [Option<Value>; 2],
    ) -> Option<()> {
        let unknown =
            |slot: &mut Option<Value>| (*slot.get_or_insert(value) == value).then_some(());
        let inst = function.producer(value);
        let (op, operands) = match self {
            Self::X => return unknown(&mut unknowns[0]),
            Self::Y => return unknown(&mut unknowns[1]),
            Self::Integer(n) => return (scalar(function, value)? == Scalar::Int(*n)).then_some(()),
            Self::Unary(op, operand) => (Op::Unary(*op), std::slice::from_ref(operand)),
            Self::Binary(op, operands) => (Op::Binary(*op), &operands[..]),
            Self::Compare(op, operands) => (Op::Compare(*op), &operands[..]),
            Self::Select(operands) => (Op::Select, &operands[..]),
        };
        let args = &inst.filter(|inst| inst.op == op)?.args;
        operands
            .iter()
            .zip(args)
            .try_for_each(|(operand, &arg)| operand.bind(function, arg, unknowns))
    }
}

/// The element of `value`, if it is a constant of rank 0.
pub(super) fn scalar(function: &Function, value: Value) -> Option<Scalar> {
    match &function.producer(value)?.op {
        Op::Constant(literal) => literal.0.get(&[]).ok(),
        _ => None,
    }
}
