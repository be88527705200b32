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
use crate::plan::tree::Expansion;
use crate::plan::{Cost, Tree};

/// The cheapest way to make a class.
struct Choice {
    total: f64,
    expansion: Expansion<Id>,
}

/// The cheapest tree of the largest class of a rebuilt e-graph.
pub(super) fn cheapest(egraph: &EGraph, cost: Cost) -> Tree {
    let network = &egraph.analysis.network;
    let classes = egraph.classes().sorted_by_cached_key(|class| class.data.leaves.count());
    let whole = classes.as_slice().last().expect("a network has a tensor").id;

    let mut choices = HashMap::<Id, Choice>::with_capacity(classes.len());
    for class in classes {
        let price = |term: &Term| match *term {
            Term::Leaf(position) => Choice { total: 0.0, expansion: Expansion::Leaf(position) },
            Term::Join([left, right]) => {
                let step = cost(network.work(&egraph[left].data.legs, &egraph[right].data.legs));
                let total = choices[&left].total + choices[&right].total + step;
                Choice { total, expansion: Expansion::Join([left, right]) }
            }
        };
        // Of equally cheap steps, the one nearest to left-to-right order wins.
        let terms = class.iter().sorted_by_key(|term| match **term {
            Term::Leaf(_) => 0,
            Term::Join([_, right]) => egraph[right].data.leaves.count(),
        });
        let best = terms.map(price).min_by(|a, b| a.total.total_cmp(&b.total));
        choices.insert(class.id, best.expect("a class has a term"));
    }
    Tree::unfold(network, whole, |class| choices[&class].expansion)
}
