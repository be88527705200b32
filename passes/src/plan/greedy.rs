//! The greedy heuristic: always join the pair of neighbours that grows the network least.
//!
//! A pair's score depends on that pair alone, so it is computed once, when the later of the two
//! appears, and a pair in the queue is stale only if one of them has been used.

use itertools::Itertools;

use super::forest::{Forest, Heuristic, MAX_HOLDERS, Queue, Score};
use super::{Network, Node, Tree};

pub(super) fn greedy(network: &Network, heuristic: Heuristic) -> Tree {
    complete(Forest::new(network), heuristic)
}

/// Joins the roots of `forest` greedily.
pub(super) fn complete(mut forest: Forest, heuristic: Heuristic) -> Tree {
    let mut jitter = heuristic.jitter();
    let mut offer_pairs = |forest: &Forest, queue: &mut Queue<_>, node: Node| {
        for pair in earlier_neighbours(forest, node).map(|neighbour| [neighbour, node]) {
            let [left, right] = pair.map(|node| forest.legs(node));
            let (result, multiply_adds) = forest.network().measure(left, right);
            let growth = result - heuristic.reward * (left.elements() + right.elements());
            // Of two pairs that grow the network alike, the one with less arithmetic goes first.
            queue.push(signed_bits(growth) + jitter(), (Score(multiply_adds), pair));
        }
    };
    let mut queue = Queue::default();
    forest.roots().iter().for_each(|&root| offer_pairs(&forest, &mut queue, root));
    while let Some((_, (_, pair))) = queue.pop() {
        if pair.iter().all(|node| forest.roots().contains(node)) {
            let result = forest.join(pair);
            if heuristic.clock.is_overdue() {
                break;
            }
            offer_pairs(&forest, &mut queue, result);
        }
    }
    forest.finish()
}

/// The roots before `node` that share a label with it.
fn earlier_neighbours(forest: &Forest, node: Node) -> impl Iterator<Item = Node> {
    let nearest = |label| forest.holders(label).range(..node).rev().take(MAX_HOLDERS).copied();
    forest.legs(node).labels().flat_map(nearest).sorted_unstable().dedup()
}

/// A logarithmic scale through zero, on which noise matters as much to small steps as to large.
fn signed_bits(elements: f64) -> f64 {
    (1.0 + elements.abs()).log2().copysign(elements)
}
