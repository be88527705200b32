//! What is known of each class: its leaves and its legs. Equal leaves mean equal classes.

use std::collections::HashMap;
use std::sync::Arc;

use egg::{Analysis, DidMerge, Id};
use itertools::Itertools;

use super::EGraph;
use super::language::Term;
use crate::plan::{Legs, Network};

/// The analysis, which keeps one class for each set of leaves.
#[derive(Clone)]
pub(super) struct Parts {
    pub network: Network,
    classes: HashMap<LeafSet, Id>,
}

/// The part of the network that a class contracts. Every term of the class agrees on it.
#[derive(Debug)]
pub(super) struct Part {
    pub leaves: LeafSet,
    pub legs: Legs,
}

impl Parts {
    pub fn new(network: &Network) -> Self {
        Self { network: network.clone(), classes: HashMap::new() }
    }
}

impl Analysis<Term> for Parts {
    type Data = Part;

    fn make(egraph: &mut EGraph, term: &Term, _: Id) -> Part {
        let network = &egraph.analysis.network;
        match *term {
            Term::Leaf(position) => Part {
                leaves: LeafSet::single(position),
                legs: network.tensors()[position].clone(),
            },
            Term::Join(operands) => {
                let [left, right] = operands.map(|class| &egraph[class].data);
                let legs = network.join(&left.legs, &right.legs);
                Part { leaves: left.leaves.union(&right.leaves), legs }
            }
        }
    }

    fn merge(&mut self, kept: &mut Part, other: Part) -> DidMerge {
        debug_assert_eq!(kept.leaves, other.leaves);
        DidMerge(false, false)
    }

    fn modify(egraph: &mut EGraph, class: Id) {
        let leaves = egraph[class].data.leaves.clone();
        let first = *egraph.analysis.classes.entry(leaves).or_insert(class);
        egraph.union(first, class);
    }
}

/// A non-empty set of leaves, as a bit set that stores only the words that are not zero, each with
/// its index. Most classes of a large network have few leaves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LeafSet(Arc<[(usize, u64)]>);

impl LeafSet {
    const WORD: usize = u64::BITS as usize;

    fn single(position: usize) -> Self {
        Self(Arc::new([(position / Self::WORD, 1 << (position % Self::WORD))]))
    }

    fn union(&self, other: &Self) -> Self {
        let words =
            self.0.iter().copied().merge_join_by(other.0.iter().copied(), |a, b| a.0.cmp(&b.0));
        Self(words.map(|sides| sides.reduce(|(index, a), (_, b)| (index, a | b))).collect())
    }

    /// The lowest position.
    pub fn first(&self) -> usize {
        let (index, word) = self.0[0];
        index * Self::WORD + word.trailing_zeros() as usize
    }

    /// The number of leaves.
    pub fn count(&self) -> u32 {
        self.0.iter().map(|(_, word)| word.count_ones()).sum()
    }
}
