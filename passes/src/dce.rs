//! Dead code elimination, which also drops the results and operands that control flow does not need,
//! and the results that an extension op can do without.
//!
//! A function's parameters stay, and so do its ops with effects and the guards that dead
//! instructions stated. Running forever is no effect: a loop whose results nothing needs goes.

use cranelift_entity::EntitySet;
use itertools::Itertools;
use tfc_ir::{Definition, Diagnostic, Function, InstData, Op, Region, Value};

use crate::flow::{Flow, Role, params_read};
use crate::narrow::narrowed;
use crate::rewrite::{Rewriter, keep};

/// Drops each instruction that no result or effect of the function depends on, in regions too.
pub(crate) fn dce(function: &Function) -> Result<Function, Diagnostic> {
    returning(function, function.results())
}

/// What it takes of `function` to return `results`, and to have its effects.
pub(crate) fn returning(function: &Function, results: &[Value]) -> Result<Function, Diagnostic> {
    let mut live = EntitySet::new();
    live.extend(results.iter().copied());
    let mut needed = Vec::new();
    for (_, inst) in function.insts().rev() {
        if inst.op.has_effect() || inst.results.iter().any(|&result| live.contains(result)) {
            let narrow = narrowed(function, inst, &live).map_err(|error| error.at(inst.span))?;
            let inst = narrow.map_or_else(|| trimmed(inst, &live), Ok)?;
            live.extend(inst.args.iter().copied());
            needed.push(inst);
        }
    }
    let rewriter = Rewriter::new(function).keep_params(function.params())?;
    rewriter.rewrite_part(needed.iter().rev(), results, keep)
}

/// `inst` without what it does not need to give those of its results that are `live`.
fn trimmed(inst: &InstData, live: &EntitySet<Value>) -> Result<InstData, Diagnostic> {
    let Some(flow) = Flow::new(&inst.op, &inst.args) else {
        let op = inst.op.clone().map_regions(|region| dce(region).map(Region::new))?;
        return Ok(InstData {
            op,
            args: inst.args.clone(),
            results: inst.results.clone(),
            ..*inst
        });
    };
    let mut wanted = inst.results.iter().map(|&result| live.contains(result)).collect_vec();
    add_needed_carries(&flow, &mut wanted);
    let results = wanted.iter().positions(|&wanted| wanted).collect_vec();
    let flow = flow.keep_results(&results, returning)?;

    let carries = results.iter().copied().take_while(|&position| is_carry(&flow, position));
    let read = flow.op.regions().flat_map(|region| params_read(region));
    let inputs = carries.chain(read).sorted().dedup().collect_vec();
    let flow = flow.keep_inputs(&inputs, |_, _| unreachable!("what is read is kept"))?;

    let (op, args) = flow.into_parts();
    let results = results.iter().map(|&position| inst.results[position]).collect();
    Ok(InstData { op, args: args.into(), results, span: inst.span })
}

fn is_carry(flow: &Flow, position: usize) -> bool {
    flow.inputs.get(position).is_some_and(|input| input.role == Role::Carry)
}

/// Adds to the `wanted` results of a loop the carries that they, its effects or its condition
/// depend on, after any number of turns.
fn add_needed_carries(flow: &Flow, wanted: &mut [bool]) {
    let Some(body) = flow.body() else { return };
    let effects = body.insts().filter(|(_, inst)| inst.op.has_effect());
    let mut pending = effects.flat_map(|(_, inst)| inst.args.iter().copied()).collect_vec();
    pending.extend(wanted.iter().positions(|&wanted| wanted).map(|at| body.results()[at]));
    if let Op::While { condition, .. } = &flow.op {
        pending.extend(params_read(condition).into_iter().map(|at| body.params()[at].value));
    }
    let mut seen = EntitySet::new();
    while let Some(value) = pending.pop() {
        match body.definition(value) {
            _ if !seen.insert(value) => {}
            Definition::Result(inst) => pending.extend(&body[inst].args),
            Definition::Param(position) if is_carry(flow, position) => {
                wanted[position] = true;
                pending.push(body.results()[position]);
            }
            Definition::Param(_) => {}
        }
    }
}
