//! Picks the cheapest tree out of the e-graph.
//!
//! The operands of a step have fewer leaves than it, so one sweep from small classes to large is
//! exact, where egg's extractor would iterate to a fixed point and recurse as deep as the tree.
//! They also have no leaf in common, so no step is charged twice.

use std::collections::HashMap;

use egg::Id;
use itertools::Itertools;

use super::EGraph;
use super::language::Term;
use crate::plan::Tree;
use crate::plan::goal::{Goal, Total};
use crate::plan::tree::Expansion;

/// The cheapest way to make a class.
struct Choice {
    total: Total,
    expansion: Expansion<Id>,
}

/// The best tree of the largest class of a rebuilt e-graph.
pub(super) fn best(egraph: &EGraph, goal: Goal) -> Tree {
    let network = &egraph.analysis.network;
    let classes = egraph.classes().sorted_by_cached_key(|class| class.data.leaves.count());
    let whole = classes.as_slice().last().expect("a network has a tensor").id;

    let mut choices = HashMap::<Id, Choice>::with_capacity(classes.len());
    for class in classes {
        let price = |term: &Term| match *term {
            Term::Leaf(position) => {
                Choice { total: Total::default(), expansion: Expansion::Leaf(position) }
            }
            Term::Join([left, right]) => {
                let sides = [left, right].map(|id| (&egraph[id].data.legs, choices[&id].total));
                let total = goal.join(network, sides, class.data.legs.elements());
                Choice { total, expansion: Expansion::Join([left, right]) }
            }
        };
        // Of equally cheap steps, the one nearest to left-to-right order wins.
        let terms = class.iter().sorted_by_key(|term| match **term {
            Term::Leaf(_) => 0,
            Term::Join([_, right]) => egraph[right].data.leaves.count(),
        });
        let best = terms.map(price).reduce(|a, b| if b.total < a.total { b } else { a });
        choices.insert(class.id, best.expect("a class has a term"));
    }
    Tree::unfold(network, whole, |class| choices[&class].expansion)
}
