//! An e-graph of contraction orders for one network.
//!
//! **A class is a set of leaves**, and its e-nodes are the known ways to split that set in two. The
//! [`analysis`] merges classes with equal sets, so trees that are added share whatever they have in
//! common, with no rule having to prove it. The [`rules`] find further splits, and [`extract`]
//! chooses among them.

mod analysis;
mod extract;
mod language;
mod rules;

use std::time::Duration;

use cranelift_entity::PrimaryMap;
use egg::{Id, Runner, SimpleScheduler};

use self::analysis::Parts;
use self::language::Term;
use super::goal::Goal;
use super::{Network, Node, Tree};

type EGraph = egg::EGraph<Term, Parts>;

/// Saturation stops at these limits. A network of 9 tensors stays within them.
const MAX_NODES: usize = 30_000;
const MAX_ITERATIONS: usize = 16;

/// A set of trees of one network, closed under the exchange of subtrees that have the same leaves.
pub(super) struct Orders {
    egraph: EGraph,
    leaves: Vec<Id>,
}

impl Orders {
    /// The set that has no tree yet.
    pub fn new(network: &Network) -> Self {
        let mut egraph = EGraph::new(Parts::new(network));
        let positions = 0..network.tensors().len();
        let leaves = positions.map(|position| egraph.add(Term::Leaf(position))).collect();
        Self { egraph, leaves }
    }

    /// Adds a tree of the whole network, and returns the class of each of its nodes.
    pub fn add_tree(&mut self, tree: &Tree) -> PrimaryMap<Node, Id> {
        tree.replay(self.leaves.iter().copied(), |operands| join(&mut self.egraph, operands))
    }

    /// Adds a tree whose leaves stand for the disjoint classes `parts`.
    pub fn add_subtree(&mut self, tree: &Tree, parts: &[Id]) {
        tree.replay(parts.iter().copied(), |operands| join(&mut self.egraph, operands));
    }

    /// The set with all that the rules derive from it.
    pub fn saturated(self) -> Self {
        let runner: Runner<Term, Parts> = Runner::new(self.egraph.analysis.clone())
            .with_egraph(self.egraph)
            .with_scheduler(SimpleScheduler)
            .with_node_limit(MAX_NODES)
            .with_iter_limit(MAX_ITERATIONS)
            .with_time_limit(Duration::MAX)
            .run(&*rules::RULES);
        Self { egraph: runner.egraph, ..self }
    }

    /// The best tree in the set, which must have one.
    pub fn extract(&mut self, goal: Goal) -> Tree {
        self.egraph.rebuild();
        goal.reach(|goal| extract::best(&self.egraph, goal))
    }
}

/// Adds the step that joins two disjoint classes. The one with the lowest leaf goes on the left,
/// which halves the e-graph and does away with a rule for commutativity.
fn join(egraph: &mut EGraph, mut operands: [Id; 2]) -> Id {
    operands.sort_by_key(|&class| egraph[class].data.leaves.first());
    egraph.add(Term::Join(operands))
}
