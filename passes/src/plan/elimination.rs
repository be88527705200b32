//! The elimination heuristic: pick a label, join all that hold it, and so sum it away.
//!
//! Where labels are on many tensors, as in graphical models, no single pair sums anything and the
//! greedy heuristic is blind. This one looks a whole label ahead.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use tfc_ir::Label;

use super::forest::{Forest, Heuristic, MAX_HOLDERS, Queue};
use super::{Legs, Network, Tree, greedy};

pub(super) fn eliminate(network: &Network, heuristic: Heuristic) -> Tree {
    let mut forest = Forest::new(network);
    let mut jitter = heuristic.jitter();
    let mut queue = Queue::default();
    // The latest score of each label; entries of the queue that differ from it are stale.
    let mut scores = SecondaryMap::<Label, Option<f64>>::new();
    let mut changed = network.tensors().iter().flat_map(Legs::labels).unique().collect_vec();
    loop {
        for label in changed {
            scores[label] = growth(&forest, label, heuristic.reward).map(|score| score + jitter());
            if let Some(score) = scores[label] {
                queue.push(score, label);
            }
        }
        let mut moves = std::iter::from_fn(|| queue.pop());
        let Some((_, label)) = moves.find(|&(score, label)| scores[label] == Some(score)) else {
            return greedy::complete(forest, Heuristic::PLAIN);
        };
        let holders = forest.holders(label).clone();
        changed = holders.iter().flat_map(|&node| forest.legs(node).labels()).unique().collect();
        forest.join_all(holders);
    }
}

/// The bits by which the result of summing `label` exceeds its largest holder, the latter weighted
/// by `reward`. A label that the output needs, or that has too many holders as yet, has no score.
fn growth(forest: &Forest, label: Label, reward: f64) -> Option<f64> {
    let holders = forest.holders(label);
    if !(2..=MAX_HOLDERS).contains(&holders.len()) {
        return None;
    }
    let holders = holders.iter().map(|&node| forest.legs(node));
    let result = forest.network().join_all(holders.clone());
    let largest = holders.map(Legs::elements).fold(1.0, f64::max);
    (!result.contains(label)).then(|| result.elements().log2() - reward * largest.log2())
}
