//! Dead code elimination. Parameters stay, and so do the guards that dead instructions stated.

use cranelift_entity::EntitySet;
use tfc_ir::{Diagnostic, Function, InstData, Value};

use crate::rewrite::{emit, rewrite};

/// Drops each instruction that no result of the function depends on.
pub(crate) fn dce(function: &Function) -> Result<Function, Diagnostic> {
    let mut live = EntitySet::new();
    live.extend(function.results().iter().copied());
    for (_, inst) in function.insts().rev() {
        if is_needed(inst, &live) {
            live.extend(inst.args.iter().copied());
        }
    }
    rewrite(function, |out, inst, args| match is_needed(inst, &live) {
        true => emit(out, inst.op.clone(), args),
        false => Ok(Vec::new()),
    })
}

fn is_needed(inst: &InstData, live: &EntitySet<Value>) -> bool {
    inst.results.iter().any(|&result| live.contains(result))
}
