//! One step of playing a tape: the transpose of an instruction that holds no control flow.

use itertools::Itertools;
use tfc_ir::{Builder, Cut, Derivative, Diagnostic, Function, InstData, Op, Value};

use crate::autodiff::emit::{Copies, or_zeros, present};
use crate::autodiff::indexing::{Access, add_to_box};
use crate::autodiff::transpose::{Operand, not_linear, transpose};
use crate::autodiff::{extension, is_differentiable};

/// A linear instruction that has a result with a cotangent.
pub(in crate::autodiff) struct Backward<'a> {
    pub function: &'a Function,
    pub inst: &'a InstData,
    pub operands: &'a [Operand],
    pub cotangents: Vec<Option<Value>>,
}

impl Backward<'_> {
    pub fn known(&self) -> Vec<Option<Value>> {
        self.operands.iter().map(Operand::known).collect()
    }

    /// The cotangent of the result at `position`, even if it is zero.
    pub(super) fn cotangent(
        &self,
        out: &mut Builder,
        position: usize,
    ) -> Result<Value, Diagnostic> {
        or_zeros(out, self.cotangents[position], self.function.ty(self.inst.results[position]))
    }

    pub fn all_cotangents(&self, out: &mut Builder) -> Result<Vec<Value>, Diagnostic> {
        (0..self.cotangents.len()).map(|position| self.cotangent(out, position)).collect()
    }

    /// Takes the total so far of the operand at `position`, for a rule that adds to it in place.
    pub(super) fn take_total(
        &self,
        out: &mut Builder,
        totals: &mut Copies,
        position: usize,
    ) -> Result<Value, Diagnostic> {
        let operand = self.inst.args[position];
        or_zeros(out, totals.take(operand), self.function.ty(operand))
    }

    /// Whether a slice by `cuts` has no gaps, and is likely to be under a quarter of its operand.
    fn is_small_box(&self, cuts: &[Cut]) -> bool {
        let elements = |value| self.function.ty(value).elements().estimate();
        cuts.iter().all(|cut| cut.step == 1)
            && 4.0 * elements(self.inst.result()) < elements(self.inst.args[0])
    }

    /// What to add to the cotangents of the first operands.
    pub(super) fn transpose(
        &self,
        out: &mut Builder,
        totals: &mut Copies,
    ) -> Result<Vec<Option<Value>>, Diagnostic> {
        let op = &self.inst.op;
        if self.operands.iter().any(|x| matches!(x, Operand::Linear(ty) if !is_differentiable(ty)))
        {
            return Err(not_linear(op));
        }
        match op {
            Op::Gather { shape, axes } => {
                let access = Access { axes, indices: &present(&self.known()), points: shape };
                let (total, cotangent) =
                    (self.take_total(out, totals, 0)?, self.cotangent(out, 0)?);
                Ok(vec![Some(access.transpose_gather(out, total, cotangent)?)])
            }
            // Padding each of many small slices to the whole would take quadratic time and room.
            Op::Slice(cuts)
                if totals.get(self.inst.args[0]).is_some() && self.is_small_box(cuts) =>
            {
                let (total, cotangent) =
                    (self.take_total(out, totals, 0)?, self.cotangent(out, 0)?);
                Ok(vec![Some(add_to_box(out, total, cotangent, cuts)?)])
            }
            Op::Extension(op) => extension::transpose(out, self, op),
            // The pullback of what is linear does not depend on the point.
            Op::Block { derivative: Derivative::Reverse(rule), .. } => {
                let values = self.inst.args.iter().chain(&self.inst.results);
                let known = self.known().into_iter().chain(std::iter::repeat(None));
                let point =
                    values.zip(known).map(|(&x, new)| or_zeros(out, new, self.function.ty(x)));
                let args = [point.try_collect()?, self.all_cotangents(out)?].concat();
                Ok(out.inline(rule, &args)?.into_iter().map(Some).collect())
            }
            _ => {
                let cotangent = self.cotangent(out, 0)?;
                transpose(out, op, self.operands, cotangent)
            }
        }
    }
}
