//! The elimination heuristic: pick a label, join all that hold it, and so sum it away.
//!
//! Where labels are on many tensors, as in graphical models, no single pair sums anything and the
//! greedy heuristic is blind. This one looks a whole label ahead.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use tfc_ir::Label;

use super::forest::{Forest, Heuristic, MAX_HOLDERS, Queue};
use super::{Legs, Network, Tree, greedy};

/// Counting the fill takes the cube of the rank, so above this one every pair is taken to be new.
const MAX_FILL_RANK: usize = 48;

/// Sums first the label whose result outgrows its holders least.
pub(super) fn eliminate(network: &Network, heuristic: Heuristic) -> Tree {
    by_score(network, heuristic, |forest, label, result| {
        let holders = forest.holders(label).iter().map(|&node| forest.legs(node).elements());
        result.elements().log2() - heuristic.reward * holders.fold(1.0, f64::max).log2()
    })
}

/// Sums first the label whose result has the fewest pairs of labels that no tensor had together.
pub(super) fn min_fill(network: &Network, heuristic: Heuristic) -> Tree {
    // The labels of the result are marked, and each is unmarked in turn by those that it meets.
    let mut unmet = SecondaryMap::<Label, bool>::new();
    by_score(network, heuristic, |forest, _, result| {
        if result.rank() > MAX_FILL_RANK {
            return (result.rank() * result.rank()) as f64;
        }
        let mut fill = 0;
        for label in result.labels() {
            result.labels().for_each(|other| unmet[other] = true);
            let holders = forest.holders(label).iter().take(MAX_HOLDERS);
            holders.flat_map(|&node| forest.legs(node).labels()).for_each(|met| unmet[met] = false);
            fill += result.labels().filter(|&other| unmet[other]).count();
        }
        fill as f64 / 2.0
    })
}

/// Sums labels, lowest first by the `score` of a label and the result of summing it. A label is
/// scored again when one of its holders changes.
fn by_score(
    network: &Network,
    heuristic: Heuristic,
    mut score: impl FnMut(&Forest, Label, &Legs) -> f64,
) -> Tree {
    let mut forest = Forest::new(network);
    let mut jitter = heuristic.jitter();
    let mut queue = Queue::default();
    // The latest score of each label; entries of the queue that differ from it are stale.
    let mut scores = SecondaryMap::<Label, Option<f64>>::new();
    let mut changed = network.tensors().iter().flat_map(Legs::labels).unique().collect_vec();
    while !heuristic.clock.is_overdue() {
        for label in changed {
            scores[label] =
                summed(&forest, label).map(|result| score(&forest, label, &result) + jitter());
            if let Some(score) = scores[label] {
                queue.push(score, label);
            }
        }
        let mut moves = std::iter::from_fn(|| queue.pop());
        let Some((_, label)) = moves.find(|&(score, label)| scores[label] == Some(score)) else {
            return greedy::complete(
                forest,
                Heuristic { clock: heuristic.clock, ..Heuristic::PLAIN },
            );
        };
        let holders = forest.holders(label).clone();
        changed = holders.iter().flat_map(|&node| forest.legs(node).labels()).unique().collect();
        forest.join_all(holders);
    }
    forest.finish()
}

/// The result of summing `label`, unless the output needs it or it has too many holders as yet.
fn summed(forest: &Forest, label: Label) -> Option<Legs> {
    let holders = forest.holders(label);
    if !(2..=MAX_HOLDERS).contains(&holders.len()) {
        return None;
    }
    let result = forest.network().join_all(holders.iter().map(|&node| forest.legs(node)));
    (!result.contains(label)).then_some(result)
}
