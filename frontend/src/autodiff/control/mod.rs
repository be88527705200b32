//! Forward mode through control flow. Each op stays what it is, and its regions take and return
//! every tangent right after its value.

mod counted;
mod ruled;

use itertools::Itertools;
use tfc_ir::{Builder, Derivative, Diagnostic, Dim, Op, Region, Value};

pub(super) use self::counted::stride;
pub(super) use self::ruled::{check_repeatable, ruled};
use super::emit;
use super::forward::{self, Dual, Mode, Step};
use super::marks::Scope;
use crate::compose::{append, enclose};

pub(super) fn branch(
    out: &mut Builder,
    step: Step,
    branches: &[Region; 2],
    active: [Scope; 2],
) -> Result<Vec<Dual>, Diagnostic> {
    let inputs = Dual::varied(&step.args[1..]);
    let args = interleave(out, &step.args[1..], &inputs)?;
    let [first, second] = [0, 1].map(|at| {
        enclose(out, &args, body(&branches[at], active[at], [&inputs, step.wanted], step.mode))
    });
    let args = [vec![step.args[0].value], args].concat();
    Ok(separate(&append(out, Op::If { branches: [first?, second?] }, &args)?, step.wanted))
}

pub(super) fn recomputed(
    out: &mut Builder,
    step: Step,
    region: &Region,
    active: Scope,
) -> Result<Vec<Dual>, Diagnostic> {
    let inputs = Dual::varied(step.args);
    let args = interleave(out, step.args, &inputs)?;
    let body = enclose(out, &args, body(region, active, [&inputs, step.wanted], step.mode))?;
    let op = Op::Block { body, derivative: Derivative::Recomputed };
    Ok(separate(&append(out, op, &args)?, step.wanted))
}

pub(super) fn scan(
    out: &mut Builder,
    step: Step,
    region: &Region,
    active: Scope,
    course: (Dim, bool),
    [carries, sequences]: [usize; 2],
) -> Result<Vec<Dual>, Diagnostic> {
    let [inputs, outputs] = loop_tangents(step, region, active, carries);
    let groups = [0..carries, carries..carries + sequences, carries + sequences..inputs.len()];
    let [carried, sequences, fixed] =
        groups.map(|group| interleave(out, &step.args[group.clone()], &inputs[group]));
    let body = body(region, active, [&inputs, &outputs], step.mode);
    Ok(separate(&emit::scan(out, course, [&carried?, &sequences?, &fixed?], body)?, &outputs))
}

/// A loop whose turns can be counted beforehand becomes a scan, which can be transposed.
pub(super) fn repeat(
    out: &mut Builder,
    step: Step,
    condition: &Region,
    region: &Region,
    active: Scope,
) -> Result<Vec<Dual>, Diagnostic> {
    let carries = region.results().len();
    let counted = counted::turns(out.function(), &Dual::values(step.args), condition, region);
    if let Some((turns, guards)) = counted {
        guards.into_iter().try_for_each(|guard| out.guard(guard))?;
        return scan(out, step, region, active, (turns, false), [carries, 0]);
    }
    let [inputs, outputs] = loop_tangents(step, region, active, carries);
    let args = interleave(out, step.args, &inputs)?;
    let condition = enclose(out, &args, |out, params| {
        out.inline(condition, &Dual::values(&separate(params, &inputs)))
    })?;
    let body = enclose(out, &args, body(region, active, [&inputs, &outputs], step.mode))?;
    Ok(separate(&append(out, Op::While { condition, body }, &args)?, &outputs))
}

/// Which operands and which results of a loop have tangents. A carry may get one in a later turn.
fn loop_tangents(step: Step, body: &Region, active: Scope, carries: usize) -> [Vec<bool>; 2] {
    let carried =
        body.params()[..carries].iter().map(|param| active.has(param.value)).collect_vec();
    let inputs = [&carried[..], &Dual::varied(&step.args[carries..])].concat();
    [inputs, [&carried, &step.wanted[carries..]].concat()]
}

/// What writes `region` with tangents for these `inputs` and `outputs`.
fn body(
    region: &Region,
    active: Scope,
    [inputs, outputs]: [&[bool]; 2],
    mode: Mode,
) -> impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>, Diagnostic> {
    move |out, params| {
        let results = forward::call_marked(out, region, active, &separate(params, inputs), mode)?;
        interleave(out, &results, outputs)
    }
}

/// Each value, followed by its tangent if it is to have one.
fn interleave(out: &mut Builder, duals: &[Dual], has: &[bool]) -> Result<Vec<Value>, Diagnostic> {
    let mut values = Vec::new();
    for (dual, &has_tangent) in duals.iter().zip(has) {
        values.push(dual.value);
        values.extend(has_tangent.then(|| dual.tangent_or_zeros(out)).transpose()?);
    }
    Ok(values)
}

/// Undoes [`interleave`].
fn separate(values: &[Value], has: &[bool]) -> Vec<Dual> {
    let mut values = values.iter().copied();
    let mut next = || values.next().expect("there is a value for each that was interleaved");
    has.iter()
        .map(|has_tangent| Dual { value: next(), tangent: has_tangent.then(&mut next) })
        .collect()
}
