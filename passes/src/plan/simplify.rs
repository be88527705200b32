//! Shrinks a network before it is searched, by joining neighbours whose result has no more labels
//! and no more elements than the larger of them.

use itertools::Itertools;

use super::forest::{Forest, MAX_HOLDERS};
use super::{Cost, Network, Node, Tree};

/// A network with some steps settled.
pub(super) struct Simplified {
    settled: Tree,
    roots: Vec<Node>,
}

impl Simplified {
    /// Settles only steps that cost at most `negligible`. A dearer one can be a mistake although
    /// it grows nothing, as in a chain of matrices.
    pub fn new(network: &Network, cost: Cost, negligible: f64) -> Self {
        let mut forest = Forest::new(network);
        let mut pending = forest.roots().iter().rev().copied().collect_vec();
        while let Some(node) = pending.pop() {
            if !forest.roots().contains(&node) {
                continue;
            }
            let legs = forest.legs(node);
            let holders = |label| forest.holders(label).iter().take(MAX_HOLDERS).copied();
            let is_harmless = |&other: &Node| {
                let other = forest.legs(other);
                let (elements, _) = network.measure(legs, other);
                elements <= legs.elements().max(other.elements())
                    && network.join(legs, other).rank() <= legs.rank().max(other.rank())
                    && cost(network.work(legs, other)) <= negligible
            };
            let found =
                legs.labels().flat_map(holders).filter(|&other| other != node).find(is_harmless);
            if let Some(neighbour) = found {
                pending.push(forest.join([node, neighbour]));
            }
        }
        let roots = forest.roots().iter().copied().collect();
        Self { settled: forest.into_tree(), roots }
    }

    /// What is left to order.
    pub fn network(&self) -> Network {
        self.settled.subnetwork(&self.roots)
    }

    /// The tree of the whole network, given one of what was [left](Self::network).
    pub fn complete(&self, rest: &Tree) -> Tree {
        let mut tree = self.settled.clone();
        tree.graft(rest, &self.roots);
        tree
    }
}
