//! Local rewrites that are exact in every dtype.
//!
//! They move no arithmetic out of a sum and use no identity of the real numbers: in floats `x * 0`,
//! `x + 0` and `x - x` must all be computed. Operands are simplified before their users, so one
//! sweep is enough. What a rule leaves unused is left for `dce`.

mod einsum;

use cranelift_entity::{EntitySet, SecondaryMap};
use tfc_ir::{Combiner, Diagnostic, Function, Op, Value};

use crate::rewrite::{emit, rewrite};
use crate::views;

/// Applies the rules of this module and of [`views`] to every instruction.
pub(crate) fn simplify(function: &Function) -> Result<Function, Diagnostic> {
    let uses = count_uses(function);
    // The values of the new function that stand for one with several users.
    let mut shared = EntitySet::new();
    rewrite(function, |out, inst, args| {
        let value = match &inst.op {
            // convert(x, dtype of x) = x
            Op::Convert(dtype) if *dtype == out.ty(args[0]).dtype => args[0],
            Op::Reshape(shape) => views::reshape(out, args[0], shape)?,
            Op::Broadcast { shape, axes } => views::broadcast(out, args[0], shape, axes)?,
            // Merging this into a shared einsum would compute that twice.
            Op::Transpose(axes) if shared.contains(args[0]) => {
                views::transpose(out, args[0], axes)?
            }
            Op::Transpose(axes) => einsum::transpose(out, args[0], axes)?,
            Op::Reduce { combiner: Combiner::Sum, axes } => einsum::sum(out, args[0], axes)?,
            Op::Einsum { spec, order } => einsum::einsum(out, spec, order, args)?,
            op => return emit(out, op.clone(), args),
        };
        if uses[inst.result()] > 1 {
            shared.insert(value);
        }
        Ok(vec![value])
    })
}

fn count_uses(function: &Function) -> SecondaryMap<Value, usize> {
    let mut uses = SecondaryMap::new();
    for &value in function.insts().flat_map(|(_, inst)| &inst.args).chain(function.results()) {
        uses[value] += 1;
    }
    uses
}
