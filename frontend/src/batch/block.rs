//! Blocks over a batch. They stay blocks, so that a later derivative still follows their rules.

use tfc_ir::{Builder, Derivative, Diagnostic, Op, Region};

use super::function::{Batch, Item, flags, items};
use crate::compose::append;

impl Batch {
    pub(super) fn block(
        self,
        b: &mut Builder,
        body: &Region,
        derivative: &Derivative,
        args: &[Item],
    ) -> Result<Vec<Item>, Diagnostic> {
        // Each element has a tangent of its own for every operand that a rule covers.
        let mut batched = flags(args);
        batched[..derivative.covered(body)].fill(true);
        let (span, body) = (b.span(), self.draft(body, &batched, b.span())?);
        let mut returned = flags(&body.results);
        let mut batched_rule = |rule: &Region| {
            returned.fill(true);
            let mut params = batched.clone();
            params.resize(rule.params().len(), true);
            self.draft(rule, &params, span)?.finish(self, &vec![true; rule.results().len()])
        };
        let derivative = match derivative {
            Derivative::Zero | Derivative::Recomputed => derivative.clone(),
            Derivative::Forward(rule) => Derivative::Forward(batched_rule(rule)?),
            Derivative::Reverse(rule) => Derivative::Reverse(batched_rule(rule)?),
        };
        let op = Op::Block { body: body.finish(self, &returned)?, derivative };
        let args = self.widened_where(b, args, &batched)?;
        Ok(items(append(b, op, &args)?, &returned))
    }
}
