//! Functions that are one einsum of their parameters and have no source text, so that their
//! diagnostics point at no line. The parameters are `operand0`, `operand1` and so on.

use itertools::Itertools;
use tfc_ir::einsum::Notation;
use tfc_ir::{Builder, Diagnostic, EinsumSpec, Function, Op, Order};
use tfc_runtime::DType;

use crate::Spec;

/// The function that applies the einsum `expression` to its parameters.
pub fn from_expression(expression: &str, operands: &[Spec]) -> Result<Function, Diagnostic> {
    let ranks = operands.iter().map(|operand| operand.shape().len()).collect_vec();
    let (spec, order) = Notation::parse(expression)?.resolve(&ranks)?;
    build(spec, order, operands)
}

/// The function that promotes its parameters to one dtype and contracts them.
pub(crate) fn build(
    spec: EinsumSpec,
    order: Order,
    operands: &[Spec],
) -> Result<Function, Diagnostic> {
    let common = DType::promote_all(operands.iter().map(Spec::dtype));
    let mut builder = Builder::new("main");
    let mut args = Vec::new();
    for (position, operand) in operands.iter().enumerate() {
        let name = operand_name(position);
        let mut arg = operand.declare(&mut builder, &name)?;
        if let Some(dtype) = common.filter(|&dtype| dtype != operand.dtype()) {
            arg = builder.push(Op::Convert(dtype), &[arg])?;
            builder.suggest_name(arg, &name);
        }
        args.push(arg);
    }
    let result = builder.push(Op::Einsum { spec, order }, &args)?;
    builder.finish(vec![result])
}

pub(crate) fn operand_name(position: usize) -> String {
    format!("operand{position}")
}
