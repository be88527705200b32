//! Transposes a function that is linear in some of its parameters, in two sweeps.
//!
//! *Recording* adds the instructions that do not depend on those parameters. *Playing* goes through
//! the others backwards, and may happen in another region: it reads only the known arguments and
//! what the recording has stored. What it turns out not to need is left to dead code elimination.

mod backward;
mod control;

use std::collections::BTreeMap;

use cranelift_entity::{EntitySet, SecondaryMap};
use itertools::Itertools;
use tfc_ir::{Builder, Definition, Diagnostic, Function, Inst, InstData, Op, TensorType, Value};

pub(super) use self::backward::Backward;
use self::control::Nested;
use super::emit::{Copies, add, present};
use super::marks::{Marks, Scope};
use super::transpose::Operand;

/// The cotangents of the parameters of `function` for which `args` has no value, from those of its
/// results. Both sweeps go to `out`.
pub(super) fn pull_back(
    out: &mut Builder,
    function: &Function,
    args: &[Option<Value>],
    cotangents: &[Option<Value>],
) -> Result<Vec<Option<Value>>, Diagnostic> {
    let marks = Marks::linear(function, args);
    let tape = Tape::new(function, marks.root())?;
    let stored = tape.record(out, args)?.stored;
    tape.play(out, args, &stored, cotangents, &[])
}

/// How the two sweeps of one function or region go.
pub(super) struct Tape<'a> {
    function: &'a Function,
    linear: Scope<'a>,
    /// The known values that playing reads, and that are neither passed again nor computed again.
    kept: Vec<Value>,
    /// The known instructions that playing computes again, in order.
    repeated: Vec<Inst>,
    /// The control flow that has linear operands.
    nested: BTreeMap<Inst, Nested<'a>>,
}

/// What recording gives.
pub(super) struct Recording {
    /// The results that are known.
    pub results: Vec<Option<Value>>,
    pub stored: Vec<Value>,
}

/// How a parameter changes from one run of its region to the next.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// Not at all, so nothing that comes from such parameters alone is worth storing.
    Never,
    /// As an argument that playing is given too.
    Passed,
    /// As a carry, which playing cannot know.
    Carried,
}

impl<'a> Tape<'a> {
    pub fn new(function: &'a Function, linear: Scope<'a>) -> Result<Self, Diagnostic> {
        Self::of_region(function, linear, &vec![Change::Passed; function.params().len()])
    }

    fn of_region(
        function: &'a Function,
        linear: Scope<'a>,
        changes: &[Change],
    ) -> Result<Self, Diagnostic> {
        let params = function.params().iter().zip(changes);
        let mut fixed = EntitySet::new();
        fixed.extend(params.filter(|(_, change)| **change == Change::Never).map(|(p, _)| p.value));
        let (mut pending, mut nested) = (Vec::new(), BTreeMap::new());
        let mut sources = SecondaryMap::<Value, Option<Value>>::new();
        for (id, inst) in function.insts() {
            if linear.has_any(&inst.args) {
                pending.extend(inst.args.iter().filter(|&&arg| !linear.has(arg)));
                let inner = Nested::new(inst, |at| linear.inner(id, at), &fixed);
                nested.extend(inner.map_err(|error| error.at(inst.span))?.map(|inner| (id, inner)));
            } else if !inst.op.has_effect() && inst.args.iter().all(|&arg| fixed.contains(arg)) {
                fixed.extend(inst.results.iter().copied());
            } else if is_quick(function, inst) {
                // Storing the one value that it comes from takes no more room, and may serve others.
                let changing = inst.args.iter().filter(|&&arg| !fixed.contains(arg));
                let from = changing.map(|&arg| sources[arg].unwrap_or(arg)).all_equal_value();
                sources[inst.result()] = from.ok();
            }
        }

        let (mut kept, mut repeated, mut seen) = (Vec::new(), Vec::new(), EntitySet::new());
        while let Some(value) = pending.pop() {
            match function.definition(value) {
                _ if !seen.insert(value) => {}
                Definition::Param(position) if changes[position] != Change::Carried => {}
                Definition::Result(id)
                    if fixed.contains(value)
                        || sources[value].is_some()
                        || is_view(&function[id].op) =>
                {
                    repeated.push(id);
                    pending.extend(&function[id].args);
                }
                _ => kept.push(value),
            }
        }
        let repeated = repeated.into_iter().sorted().dedup().collect();
        Ok(Self { function, linear, kept, repeated, nested })
    }

    fn stored_types(&self) -> Vec<TensorType> {
        let kept = self.kept.iter().map(|&value| self.function.ty(value).clone());
        kept.chain(self.nested.values().flat_map(|nested| nested.stored_types().to_vec())).collect()
    }

    /// Adds the known instructions. `args` has a value for each known parameter.
    pub fn record(
        &self,
        out: &mut Builder,
        args: &[Option<Value>],
    ) -> Result<Recording, Diagnostic> {
        let call_site = out.span();
        let mut known = Copies::enter(out, self.function, args.iter().copied())?;
        let mut within = Vec::new();
        for (id, inst) in self.function.insts() {
            out.set_span(inst.span.or(call_site));
            if let Some(nested) = self.nested.get(&id) {
                let is_linear = self.linear.has_each(&inst.results);
                let Recording { results, stored } =
                    nested.record(out, &known.get_all(&inst.args), &is_linear)?;
                for (&old, new) in inst.results.iter().zip(results) {
                    known.set(out, old, new)?;
                }
                within.extend(stored);
            } else if !self.linear.has_any(&inst.args) {
                known.copy(out, inst)?;
            }
        }
        out.set_span(call_site);
        let stored = [present(&known.get_all(&self.kept)), within].concat();
        Ok(Recording { results: known.get_all(self.function.results()), stored })
    }

    /// Adds the transposes of the linear instructions, and gives the cotangent of each parameter.
    /// Those start from `totals`, which may run short.
    pub fn play(
        &self,
        out: &mut Builder,
        args: &[Option<Value>],
        stored: &[Value],
        cotangents: &[Option<Value>],
        totals: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>, Diagnostic> {
        let (function, call_site) = (self.function, out.span());
        let mut known = Copies::enter(out, function, args.iter().copied())?;
        let (kept, mut within) = stored.split_at(self.kept.len());
        for (&old, &new) in self.kept.iter().zip(kept) {
            known.set(out, old, Some(new))?;
        }
        for &id in &self.repeated {
            out.set_span(function[id].span.or(call_site));
            known.copy(out, &function[id])?;
        }

        out.set_span(call_site);
        let params = function.params().iter().map(|param| param.value).collect_vec();
        let mut sums = Sums { linear: self.linear, totals: Copies::new(function) };
        sums.add(out, &params, totals)?;
        sums.add(out, function.results(), cotangents)?;
        for (id, inst) in function.insts().rev() {
            let nested = self.nested.get(&id);
            let stored;
            let count = nested.map_or(0, |nested| nested.stored_types().len());
            (within, stored) = within.split_at(within.len() - count);
            let cotangents = sums.totals.get_all(&inst.results);
            if cotangents.iter().all(Option::is_none) {
                continue;
            }
            out.set_span(inst.span.or(call_site));
            let operands = inst.args.iter().map(|&arg| match known.get(arg) {
                Some(value) => Operand::Known(value),
                None => Operand::Linear(function.ty(arg).clone()),
            });
            let step = Backward { function, inst, operands: &operands.collect_vec(), cotangents };
            let terms = match nested {
                Some(nested) => nested.play(out, &step, stored, &mut sums.totals),
                None => step.transpose(out, &mut sums.totals),
            };
            let terms = terms.map_err(|error| error.at(out.span()))?;
            sums.add(out, &inst.args, &terms)?;
        }
        out.set_span(call_site);
        Ok(sums.totals.get_all(&params))
    }
}

/// Whether `op` is free to compute again, and its operand no larger than its result.
fn is_view(op: &Op) -> bool {
    matches!(op, Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_))
}

/// Whether `inst` is simple elementwise arithmetic within one dtype.
fn is_quick(function: &Function, inst: &InstData) -> bool {
    let is_simple = match inst.op {
        Op::Unary(op) => op.is_quick(),
        Op::Binary(op) => op.is_quick(),
        _ => false,
    };
    is_simple && function.ty(inst.args[0]).dtype == function.ty(inst.result()).dtype
}

/// The cotangents so far.
struct Sums<'a> {
    linear: Scope<'a>,
    totals: Copies<'a>,
}

impl Sums<'_> {
    /// A known value among `values` stands for zero, and takes no cotangent.
    fn add(
        &mut self,
        out: &mut Builder,
        values: &[Value],
        terms: &[Option<Value>],
    ) -> Result<(), Diagnostic> {
        for (&value, &term) in values.iter().zip(terms) {
            if self.linear.has(value) {
                let total = add(out, self.totals.get(value), term)?;
                self.totals.set(out, value, total)?;
            }
        }
        Ok(())
    }
}
