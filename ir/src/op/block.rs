//! Blocks: code that runs where it stands, and says how it is to be differentiated.

use super::rule::{Operand, Rule, Types};
use crate::{Diagnostic, Region};

/// How a [block](crate::Op::Block) is differentiated. A rule speaks for as many of the first
/// operands as it has tangents or cotangents; the derivative in the others is the body's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Derivative {
    /// The results count as constants.
    Zero,
    /// As the body is, but reverse mode keeps only the operands, and runs the body again.
    Recomputed,
    /// By a rule from the operands, the results and tangents of operands to the results' tangents.
    Forward(Region),
    /// By a rule from the operands, the results and their cotangents to cotangents of operands.
    Reverse(Region),
}

impl Derivative {
    /// The name in the text form.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Zero => "zero",
            Self::Recomputed => "recomputed",
            Self::Forward(_) => "forward",
            Self::Reverse(_) => "reverse",
        }
    }

    /// The region of the rule, if there is one.
    pub fn rule(&self) -> Option<&Region> {
        match self {
            Self::Zero | Self::Recomputed => None,
            Self::Forward(rule) | Self::Reverse(rule) => Some(rule),
        }
    }

    /// How many operands the rule speaks for, in a block with this `body`.
    pub fn covered(&self, body: &Region) -> usize {
        match self {
            Self::Zero | Self::Recomputed => 0,
            Self::Forward(rule) => {
                rule.params().len().saturating_sub(body.params().len() + body.results().len())
            }
            Self::Reverse(rule) => rule.results().len(),
        }
    }

    pub(super) fn rule_mut(&mut self) -> Option<&mut Region> {
        match self {
            Self::Zero | Self::Recomputed => None,
            Self::Forward(rule) | Self::Reverse(rule) => Some(rule),
        }
    }
}

impl Rule<'_> {
    /// The body always runs, so its guards are checked outside it too, as they are once it is
    /// inlined.
    pub(super) fn block(
        &mut self,
        body: &Region,
        derivative: &Derivative,
    ) -> Result<Types, Diagnostic> {
        let operands = self.operands;
        let results = self.enter("the body", body, operands)?;
        self.guards.extend_from_slice(body.guards());
        let covered = &operands[..derivative.covered(body).min(operands.len())];
        let mut fit = |rule: &Region, given: &[Operand], wanted: &[Operand]| {
            let returned = self.enter("the rule", rule, &[operands, &results, given].concat())?;
            self.check_count("the rule", &returned, wanted.len())?;
            self.match_all(&returned, wanted)
        };
        match derivative {
            Derivative::Zero | Derivative::Recomputed => {}
            Derivative::Forward(rule) => fit(rule, covered, &results)?,
            Derivative::Reverse(rule) => fit(rule, &results, covered)?,
        }
        Ok(results.iter().map(|result| result.ty.clone()).collect())
    }
}
