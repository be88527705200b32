//! Inlines what only derivatives and batching need to see whole: blocks, and the extension ops that
//! have a lowering.

use itertools::Itertools;
use tfc_ir::{Diagnostic, Function, InstData, Op, Region};

use crate::rewrite::{emit, rewrite};

/// Replaces each such op by the ops that it stands for, at any depth.
pub fn expand(function: &Function) -> Result<Function, Diagnostic> {
    expand_within(function, 0)
}

/// Expands a `function` that lies inside so many `lowerings`.
fn expand_within(function: &Function, lowerings: usize) -> Result<Function, Diagnostic> {
    if !function.has_op(&|op| matches!(op, Op::Block { .. } | Op::Extension(_))) {
        return Ok(function.clone());
    }
    rewrite(function, |out, inst, args| {
        let at_inst = |error: Diagnostic| error.at(inst.span);
        if let Some(body) = expansion(function, inst, lowerings).map_err(at_inst)? {
            return out.inline(&body, args);
        }
        let inside = |region: &Region| expand_within(region, lowerings).map(Region::new);
        emit(out, inst.op.clone().map_regions(inside).map_err(at_inst)?, args)
    })
}

/// The expanded function that `inst` stands for, if any.
fn expansion(
    function: &Function,
    inst: &InstData,
    lowerings: usize,
) -> Result<Option<Function>, Diagnostic> {
    match &inst.op {
        Op::Block { body, .. } => expand_within(body, lowerings).map(Some),
        Op::Extension(op) => {
            let operands = inst.args.iter().map(|&arg| function.ty(arg).clone()).collect_vec();
            let lowering = op.lowering(&operands, lowerings)?;
            lowering.map(|body| expand_within(&body, lowerings + 1)).transpose()
        }
        _ => Ok(None),
    }
}
