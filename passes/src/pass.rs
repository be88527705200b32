//! The passes by name, and the sequence in which they run by default.

use tfc_ir::{Diagnostic, Function, Target, verify};
use tfc_runtime::ErrorKind;

use crate::{cse, dce, fold, order, simplify};

/// A rewrite of a whole function that keeps its signature, its guards and its meaning.
///
/// Every pass accepts any valid function, so each can run alone and in any order.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// What the command line and the file tests call it.
    pub name: &'static str,
    /// One line for a list of passes.
    pub summary: &'static str,
    /// The rewrite itself, unverified.
    pub run: fn(&Function, &Target) -> Result<Function, Diagnostic>,
}

impl Pass {
    /// Runs the pass, then the verifier. An invalid result is an internal error naming the pass.
    pub fn apply(&self, function: &Function, target: &Target) -> Result<Function, Diagnostic> {
        let result = (self.run)(function, target)?;
        verify(&result).map_err(|fault| Diagnostic {
            kind: ErrorKind::Internal,
            message: format!("pass {} made an invalid function: {}", self.name, fault.message),
            span: fault.span,
        })?;
        Ok(result)
    }
}

const SIMPLIFY: Pass = Pass {
    name: "simplify",
    summary: "Removes and merges views, and puts sums and einsums in a normal form",
    run: |function, _| simplify::simplify(function),
};

const FOLD: Pass = Pass {
    name: "fold",
    summary: "Computes small constant expressions at compile time",
    run: |function, _| fold::fold(function),
};

const CSE: Pass = Pass {
    name: "cse",
    summary: "Computes equal instructions once",
    run: |function, _| cse::cse(function),
};

const DCE: Pass = Pass {
    name: "dce",
    summary: "Removes instructions that no result needs, keeping their guards",
    run: |function, _| dce::dce(function),
};

const ORDER: Pass = Pass {
    name: "order",
    summary: "Splits each einsum into steps of one or two operands, in the order its policy asks for",
    run: order::order,
};

/// Every pass, once.
pub const PASSES: &[Pass] = &[SIMPLIFY, FOLD, CSE, DCE, ORDER];

/// The default sequence.
///
/// Dead code goes before `simplify`, which counts uses, and before `order`, which may refuse an
/// einsum. The steps that `order` makes may be constant, or common to several einsums.
pub const PIPELINE: &[&Pass] = &[&CSE, &DCE, &SIMPLIFY, &FOLD, &DCE, &ORDER, &FOLD, &CSE, &DCE];

/// Applies each pass of the [`PIPELINE`].
pub fn optimise(function: &Function, target: &Target) -> Result<Function, Diagnostic> {
    PIPELINE.iter().try_fold(function.clone(), |function, pass| pass.apply(&function, target))
}
