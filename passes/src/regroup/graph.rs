//! The e-graph, which takes steps in one canonical form so that equal steps meet.
//!
//! It has no cycles. Multiplied out, all terms of a class are one polynomial in the given values,
//! and an operand has a lower degree than its user, or fewer monomials, or else more axes.

use std::collections::HashMap;

use egg::{Id, Language};
use itertools::Itertools;
use tfc_ir::Label;

use super::analysis::{EGraph, Facts, Labels};
use super::language::{Operand, Operator, Term, axes, labels_of};

/// All known ways to compute the tensors of a function.
#[derive(Default)]
pub(super) struct Graph {
    pub egraph: EGraph,
    /// The terms that were found to equal a class, each with the rule that showed it.
    derived: Vec<(Term, &'static str)>,
}

impl Graph {
    pub fn facts(&self, class: Id) -> &Facts {
        &self.egraph[class].data
    }

    pub fn terms(&self, class: Id) -> &[Term] {
        &self.egraph[class].nodes
    }

    /// `term` as it is spelt after the unions so far.
    pub fn current(&self, term: &Term) -> Term {
        term.clone().map_children(|class| self.egraph.find(class))
    }

    /// The step on `operands` that keeps those of their labels that are `needed`, and the label of
    /// each of its axes.
    pub fn step(
        &self,
        operator: Operator,
        operands: &[Operand],
        needed: impl Fn(Label) -> bool,
    ) -> (Term, Vec<Label>) {
        let labels = Labels::of(&self.egraph, operands);
        let candidates = self.operand_orders(operator, operands).map(|operands| {
            let mut output = labels_of(&operands);
            output.retain(|&label| needed(label));
            output.sort_by_key(|&label| labels.axis(label).origin);
            (self.current(&Term::new(operator, &operands, &output)), output)
        });
        candidates.min_by(|a, b| a.0.cmp(&b.0)).expect("the operands have an order")
    }

    /// Adds a [`step`](Self::step).
    pub fn add(
        &mut self,
        operator: Operator,
        operands: &[Operand],
        needed: impl Fn(Label) -> bool,
    ) -> Operand {
        let (term, labels) = self.step(operator, operands, needed);
        Operand { class: self.egraph.add(term), labels }
    }

    /// Records that by `rule`, a step on `operands` gives `class`, whose axes are the first labels.
    pub fn equate(
        &mut self,
        class: Id,
        operator: Operator,
        operands: &[Operand],
        rule: &'static str,
    ) {
        let output = axes(self.facts(class).axes.len());
        let candidates = self.operand_orders(operator, operands);
        let term =
            candidates.map(|operands| self.current(&Term::new(operator, &operands, &output)));
        let term = term.min().expect("the operands have an order");
        let equal = self.egraph.add(term.clone());
        if self.egraph.union(class, equal) {
            self.derived.push((term, rule));
        }
    }

    /// The rule that first found each term.
    pub fn rules(&self) -> HashMap<Term, &'static str> {
        self.derived.iter().rev().map(|(term, rule)| (self.current(term), *rule)).collect()
    }

    /// The orders of `operands` among which the least term is the canonical one.
    fn operand_orders(
        &self,
        operator: Operator,
        operands: &[Operand],
    ) -> impl Iterator<Item = Vec<Operand>> + use<> {
        let commutes = matches!(operator, Operator::Product(_)) && operands.len() == 2;
        let swapped = commutes.then(|| operands.iter().rev().cloned().collect_vec());
        [operands.to_vec()].into_iter().chain(swapped)
    }
}
