//! Extension ops, which are differentiated by their own rules or else through their lowerings.

use itertools::Itertools;
use tfc_ir::{Builder, Diagnostic, Extension, Function, Op, TensorType, Value};
use tfc_runtime::ErrorKind;

use super::einsum::prepared;
use super::emit::{append, present, types};
use super::forward::{self, Dual, Step};
use super::tape::{Backward, pull_back};

pub(super) fn jvp(out: &mut Builder, step: Step, op: &Extension) -> Result<Vec<Dual>, Diagnostic> {
    let values = Dual::values(step.args);
    let operands = types(out, &values);
    let Some(rule) = op.jvp(&operands, &Dual::varied(step.args))? else {
        let lowered = prepared(lowering(op, &operands, "jvp")?)?;
        return forward::call(out, &lowered, step.args, step.wanted, step.mode);
    };
    let results = append(out, Op::Extension(op.clone()), &values)?;
    let given = step.args.iter().filter_map(|arg| arg.tangent).collect();
    let mut tangents =
        out.inline(&rule.function, &[values, results.clone(), given].concat())?.into_iter();
    let dual =
        |(value, nonzero)| Dual { value, tangent: if nonzero { tangents.next() } else { None } };
    Ok(results.into_iter().zip(rule.nonzero).map(dual).collect())
}

pub(super) fn transpose(
    out: &mut Builder,
    step: &Backward,
    op: &Extension,
) -> Result<Vec<Option<Value>>, Diagnostic> {
    let (known, operands) = (step.known(), step.operands.iter().map(|x| x.ty(out)).collect_vec());
    let linear = known.iter().map(Option::is_none).collect_vec();
    let Some(rule) = op.transpose(&operands, &linear)? else {
        return pull_back(out, &lowering(op, &operands, "transpose")?, &known, &step.cotangents);
    };
    let args = [present(&known), step.all_cotangents(out)?].concat();
    let mut terms = out.inline(&rule, &args)?.into_iter();
    Ok(linear.iter().map(|&is| if is { terms.next() } else { None }).collect())
}

/// What stands in for an op that lacks the `rule`.
fn lowering(op: &Extension, operands: &[TensorType], rule: &str) -> Result<Function, Diagnostic> {
    let lowered = op.lowering(operands, 0)?.ok_or_else(|| {
        let family = op.family();
        let message = format!("{family} has no derivative: it needs a `{rule}` rule or a lowering");
        Diagnostic::new(ErrorKind::Unsupported, message)
    })?;
    check_lowerings_end(&lowered, 1)?;
    Ok(lowered)
}

fn check_lowerings_end(function: &Function, depth: usize) -> Result<(), Diagnostic> {
    function.insts().try_for_each(|(_, inst)| match &inst.op {
        Op::Extension(op) => {
            let operands = inst.args.iter().map(|&arg| function.ty(arg).clone()).collect_vec();
            op.lowering(&operands, depth)?
                .map_or(Ok(()), |inner| check_lowerings_end(&inner, depth + 1))
        }
        op => op.regions().try_for_each(|region| check_lowerings_end(region, depth)),
    })
}
