//! Lets an extension op drop the results that nothing reads, and checks what it offers instead.

use cranelift_entity::EntitySet;
use itertools::Itertools;
use tfc_ir::{Diagnostic, Function, InstData, Op, TensorType, Value};
use tfc_runtime::ErrorKind;

/// What takes the place of `inst`, if it is an extension op that can do with less than all of its
/// results, given which are `live`.
pub(crate) fn narrowed(
    function: &Function,
    inst: &InstData,
    live: &EntitySet<Value>,
) -> Result<Option<InstData>, Diagnostic> {
    let Op::Extension(op) = &inst.op else { return Ok(None) };
    let used = inst.results.iter().map(|&result| live.contains(result)).collect_vec();
    if !used.contains(&false) {
        return Ok(None);
    }
    let Some((narrow, kept)) = op.narrow(&used)? else { return Ok(None) };
    let results = kept.iter().filter_map(|&position| inst.results.get(position).copied());
    let results = results.unique().collect_vec();
    let fault = if results.len() < kept.len() {
        "names a result twice, or one that does not exist"
    } else if used.iter().positions(|&used| used).any(|position| !kept.contains(&position)) {
        "drops a result that is used"
    } else if narrow.has_effect() != op.has_effect() {
        "changes whether the op has an effect"
    } else if narrow.infer(&types(function, &inst.args), &mut Vec::new())?
        != types(function, &results)
    {
        "changes the type of a result"
    } else {
        let (op, args) = (Op::Extension(narrow), inst.args.clone());
        return Ok(Some(InstData { op, args, results: results.into(), span: inst.span }));
    };
    Err(Diagnostic::new(ErrorKind::Extension, format!("{}: `narrow` {fault}", op.family())))
}

fn types(function: &Function, values: &[Value]) -> Vec<TensorType> {
    values.iter().map(|&value| function.ty(value).clone()).collect()
}
