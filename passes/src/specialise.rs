//! Applies a user's options to a function before it is optimised.

use std::collections::HashMap;

use itertools::Itertools;
use tfc_ir::{Diagnostic, Dim, Function, Op, Order, Symbol};

use crate::rewrite::{emit, rewrite, rewrite_resized};

/// The function for inputs in which each named size has the given value.
///
/// It accepts exactly those of them that `function` does: the guards carry over, so a size fixed to
/// 1 does not start to stretch, and a guard that can no longer hold is an error.
pub fn fix_dims(function: &Function, sizes: &[(Symbol, usize)]) -> Result<Function, Diagnostic> {
    let known = symbols(function);
    let mut fixed = HashMap::new();
    for &(symbol, size) in sizes {
        if !known.contains(&symbol) {
            let instead = match known.is_empty() {
                true => "all its sizes are fixed".to_owned(),
                false => format!("it has {}", known.iter().format(", ")),
            };
            let name = function.name();
            return Err(Diagnostic::shape(format!(
                "@{name} has no size named {symbol}: {instead}"
            )));
        }
        if let Some(earlier) = fixed.insert(symbol, size).filter(|&earlier| earlier != size) {
            let message = format!("size {symbol} is fixed to both {earlier} and {size}");
            return Err(Diagnostic::shape(message));
        }
    }
    let resize = |dim: Dim| dim.substitute(|symbol| fixed.get(&symbol).map(|&size| size.into()));
    rewrite_resized(function, resize, |out, inst, args| {
        emit(out, inst.op.clone().map_dims(resize), args)
    })
}

/// The function with `order` as the policy of every einsum. A path must fit them all.
pub fn with_order(function: &Function, order: &Order) -> Result<Function, Diagnostic> {
    rewrite(function, |out, inst, args| {
        let mut op = inst.op.clone();
        if let Op::Einsum { order: policy, .. } = &mut op {
            policy.clone_from(order);
        }
        emit(out, op, args)
    })
}

/// The named sizes of `function`, in the order in which its parameters bind them.
fn symbols(function: &Function) -> Vec<Symbol> {
    let extents = function.params().iter().flat_map(|param| &function.ty(param.value).shape);
    extents.filter_map(|extent| extent.as_symbol()).unique().collect()
}
