//! Writes one loop as functions of their own, which work on any list of its turns.
//!
//! A turn's *term* is made by one function and added by another, so no kernel can depend on whether
//! the two run in the same place.

use itertools::Itertools;
use tfc_ir::{BinaryOp, Builder, Diagnostic, Dim, Function, Op, Region, Symbol, TensorType, Value};
use tfc_runtime::DType;

use super::{Emitter, Made, arithmetic, scatter};
use crate::factor::Factor;
use crate::plan::Node;
use crate::plan::slicing::Loop;
use crate::rewrite::emit;

/// A loop that its function leaves out. The function takes the loop's total as its last parameter.
/// [`Split`](crate::Split) describes the fields.
pub(in crate::slice) struct Apart {
    pub slices: usize,
    /// The values of the function that `terms` takes.
    pub operands: Vec<Value>,
    pub zero: Function,
    pub terms: Function,
    pub add: Function,
}

impl Emitter<'_> {
    /// As [`emit`](Self::emit), but the costliest of the loops, if there are any, is set `apart`.
    pub fn emit_apart(
        &self,
        out: &mut Builder,
        leaves: Vec<Factor>,
        loops: &[Loop],
        apart: &mut Option<Apart>,
    ) -> Result<Value, Diagnostic> {
        let costliest = loops.iter().max_by(|a, b| a.cost.total_cmp(&b.cost));
        self.emit_with(out, leaves, loops, |out, each, top, made| {
            if costliest.is_some_and(|costliest| costliest.steps != each.steps) {
                return self.scan(out, each, top, made);
            }
            let zero = &apart.insert(self.apart(out, each, top, made)?).zero;
            let total = out.param(&unused_name(out), zero.ty(zero.results()[0]).clone())?;
            Ok(Factor { value: total, labels: self.labels(top) })
        })
    }

    /// The functions of the loop that gives `top`.
    fn apart(
        &self,
        out: &mut Builder,
        each: &Loop,
        top: Node,
        made: &mut Made,
    ) -> Result<Apart, Diagnostic> {
        let mut zero = Builder::new("zero");
        let shape = self.labels(top).iter().map(|&label| self.extents[label]).collect_vec();
        let total = self.zeros(&mut zero, &shape)?;

        let mut body = Builder::region();
        body.set_span(out.span());
        let turn = body.param("turn", turn_type())?;
        let (windows, slices) = self.windows(&mut body, &each.cuts, turn)?;
        let (term, operands) = self.turn(out, &mut body, (each, top), &windows, made)?;
        let add = self.add(each, top, zero.ty(total), (body.ty(term.value), &term))?;
        Ok(Apart {
            slices: slices.as_usize().expect("only static sizes are sliced"),
            operands,
            zero: zero.finish(vec![total])?,
            terms: over_turns("terms", body.finish(vec![term.value])?, 0, 1)?,
            add: over_turns("add", add, 1, 2)?,
        })
    }

    /// The body that adds a `term` to the `total` of the loop that gives `top`.
    ///
    /// It always scatters, which updates in place. It never overwrites: the totals of several runs
    /// of turns must add up, although the last slice of a label may overlap the one before it.
    fn add(
        &self,
        each: &Loop,
        top: Node,
        total: &TensorType,
        (term_type, term): (&TensorType, &Factor),
    ) -> Result<Function, Diagnostic> {
        let mut body = Builder::region();
        let total = Factor { value: body.param("total", total.clone())?, labels: self.labels(top) };
        let turn = body.param("turn", turn_type())?;
        let term = Factor { value: body.param("term", term_type.clone())?, ..term.clone() };

        let (mut windows, _) = self.windows(&mut body, &each.cuts, turn)?;
        windows.retain(|window| total.labels.contains(&window.label));
        // This changes no start, but shows lowering that the term lies inside the total.
        for window in &mut windows {
            let extent = self.extents[window.label].as_usize().expect("its size is static");
            let raised = arithmetic(&mut body, BinaryOp::Max, window.start, 0)?;
            window.start = arithmetic(&mut body, BinaryOp::Min, raised, extent - window.width)?;
        }
        let term = self.masked(&mut body, term, windows.iter())?;
        let sum = Region::binary(self.whole.semiring.sum().op(), self.dtype)?;
        let total = scatter(&mut body, total, term.value, &windows, sum)?;
        body.finish(vec![total.value])
    }
}

fn turn_type() -> TensorType {
    TensorType { dtype: DType::I64, shape: Vec::new() }
}

/// A function that is one `scan` of `body`, over as many turns as a call passes.
fn over_turns(
    name: &str,
    body: Function,
    carries: usize,
    sequences: usize,
) -> Result<Function, Diagnostic> {
    let (mut out, mut args, length) =
        (Builder::new(name), Vec::new(), Dim::from(Symbol::new("turns")));
    for (position, param) in body.params().iter().enumerate() {
        let mut ty = body.ty(param.value).clone();
        if (carries..carries + sequences).contains(&position) {
            ty.shape.insert(0, length);
        }
        args.push(out.param(body.value_name(param.value).expect("a parameter has a name"), ty)?);
    }
    let scan = Op::Scan { body: Region::new(body), length, carries, sequences, reverse: false };
    let results = emit(&mut out, scan, &args)?;
    out.finish(results)
}

/// A name for the total that no parameter of `out` has.
fn unused_name(out: &Builder) -> String {
    let function = out.function();
    let names = function.params().iter().filter_map(|param| function.value_name(param.value));
    let (names, mut name) = (names.collect_vec(), "total".to_owned());
    while names.contains(&name.as_str()) {
        name.push('_');
    }
    name
}
