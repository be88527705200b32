//! Rebuilds a function one instruction at a time. Every pass is a rule handed to [`rewrite`].
//!
//! Parameters, guards, names and spans carry over, and **every value keeps its exact type**. A rule
//! may give a value whose extents are other expressions that the guards make equal, `l` for `k`;
//! that value is then broadcast to the old shape, which moves nothing. So no result type changes,
//! and no later op sees a 1, which stretches, where it used to see a symbol.

use std::convert::identity;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use tfc_ir::{
    Builder, Diagnostic, Dim, Function, Guard, InstData, Op, Relation, TensorType, Value,
};

/// A new function in which `rule` has replaced each instruction of `source`.
///
/// The rule gets the old instruction and its operands in the new function. It returns a new value
/// for each result, or none at all to drop an instruction that nothing will read.
pub(crate) fn rewrite(
    source: &Function,
    rule: impl FnMut(&mut Builder, &InstData, &[Value]) -> Result<Vec<Value>, Diagnostic>,
) -> Result<Function, Diagnostic> {
    rewrite_resized(source, identity, rule)
}

/// As [`rewrite`], with `resize` applied to the sizes in all types and guards.
pub(crate) fn rewrite_resized(
    source: &Function,
    resize: impl Fn(Dim) -> Dim,
    mut rule: impl FnMut(&mut Builder, &InstData, &[Value]) -> Result<Vec<Value>, Diagnostic>,
) -> Result<Function, Diagnostic> {
    let new_type = |old: Value| {
        let TensorType { dtype, shape } = source.ty(old);
        TensorType::new(*dtype, shape.iter().copied().map(&resize))
    };
    let mut out = Builder::new(source.name());
    let mut replacements = Replacements::default();

    for param in source.params() {
        let name = source.value_name(param.value).expect("a parameter has a name");
        let new = out.strided_param(name, new_type(param.value), param.strides.clone())?;
        replacements.set(param.value, new);
    }
    for guard in source.guards() {
        let Relation { lhs, comparison, rhs } = guard.relation;
        let relation = Relation { lhs: resize(lhs), comparison, rhs: resize(rhs) };
        out.guard(Guard { relation, ..guard.clone() })?;
    }
    for (_, inst) in source.insts() {
        out.set_span(inst.span);
        let results = rule(&mut out, inst, &replacements.of(&inst.args))?;
        for (&old, new) in inst.results.iter().zip(results) {
            let new = conform(&mut out, new, new_type(old))?;
            if let Some(name) = source.value_name(old) {
                out.suggest_name(new, name);
            }
            replacements.set(old, new);
        }
    }
    out.finish(replacements.of(source.results()))
}

/// Adds an instruction as it is: what a rule does when it has nothing better.
pub(crate) fn emit(out: &mut Builder, op: Op, args: &[Value]) -> Result<Vec<Value>, Diagnostic> {
    let inst = out.append(op, args)?;
    Ok(out.function()[inst].results.to_vec())
}

/// What a rule reports when it cannot make or compute a tensor.
pub(crate) fn failed(error: tfc_runtime::Error) -> Diagnostic {
    Diagnostic::new(error.kind(), error.to_string())
}

/// `value` under the type `ty`, which it has at run time whenever the guards hold.
fn conform(out: &mut Builder, value: Value, ty: TensorType) -> Result<Value, Diagnostic> {
    if *out.ty(value) == ty {
        return Ok(value);
    }
    let axes = (0..ty.rank()).collect();
    out.push(Op::Broadcast { shape: ty.shape, axes }, &[value])
}

/// The value of the new function that stands for each value of the old.
#[derive(Default)]
struct Replacements(SecondaryMap<Value, PackedOption<Value>>);

impl Replacements {
    fn set(&mut self, old: Value, new: Value) {
        self.0[old] = new.into();
    }

    /// Leaves out dropped values, which only instructions that are dropped in turn can read.
    fn of(&self, old: &[Value]) -> Vec<Value> {
        old.iter().filter_map(|&old| self.0[old].expand()).collect()
    }
}
