//! Exact search by dynamic programming over the subsets of a network's tensors.
//!
//! It tries every split of every subset, outer products included, and caps no intermediate.

use tfc_ir::Diagnostic;
use tfc_runtime::ErrorKind;

use super::goal::{Goal, Total};
use super::tree::Expansion;
use super::{Legs, Network, Tree};

/// The search tries 3^n / 2 splits, which at this size is some twenty million.
pub(super) const MAX_TENSORS: usize = 16;

/// A set of tensors, with one bit for each.
type Subset = usize;

/// The cheapest way to contract a subset.
struct Best {
    legs: Legs,
    total: Total,
    expansion: Expansion<Subset>,
}

/// The best of all trees, unless there are too many.
pub(super) fn optimal(network: &Network, goal: Goal) -> Result<Tree, Diagnostic> {
    let tensors = network.tensors().len();
    if tensors > MAX_TENSORS {
        let message = format!(
            "the optimal order can be found for at most {MAX_TENSORS} operands, but this einsum \
             has {tensors}; use the order auto"
        );
        return Err(Diagnostic::new(ErrorKind::Unsupported, message));
    }
    Ok(exact(network, goal))
}

/// The best of all trees of a network of at most [`MAX_TENSORS`].
pub(super) fn exact(network: &Network, goal: Goal) -> Tree {
    goal.reach(|goal| by_subsets(network, goal))
}

fn by_subsets(network: &Network, goal: Goal) -> Tree {
    let whole: Subset = (1 << network.tensors().len()) - 1;
    let mut table = Table(Vec::with_capacity(whole));
    // A subset's parts are smaller numbers than it, so they are solved first.
    for subset in 1..=whole {
        table.0.push(table.solve(network, subset, goal));
    }
    Tree::unfold(network, whole, |subset| table.get(subset).expansion)
}

/// The solutions of the subsets from 1 upwards.
struct Table(Vec<Best>);

impl Table {
    fn get(&self, subset: Subset) -> &Best {
        &self.0[subset - 1]
    }

    fn solve(&self, network: &Network, subset: Subset, goal: Goal) -> Best {
        let first = subset.trailing_zeros() as usize;
        let (tensor, rest) = (&network.tensors()[first], subset & (subset - 1));
        if rest == 0 {
            return Best {
                legs: tensor.clone(),
                total: Total::default(),
                expansion: Expansion::Leaf(first),
            };
        }
        let legs = network.join(tensor, &self.get(rest).legs);
        let expansion = Expansion::Join([subset ^ rest, rest]);
        let mut best = Best { legs, total: Total::WORST, expansion };
        // The first tensor is always on the left, so each split comes up once.
        for right in non_empty_subsets(rest) {
            let sides = [subset ^ right, right];
            let [left, right] = sides.map(|side| self.get(side));
            if left.total.plus(right.total) < best.total {
                let operands = [left, right].map(|side| (&side.legs, side.total));
                let total = goal.join(network, operands, best.legs.elements());
                if total < best.total {
                    (best.total, best.expansion) = (total, Expansion::Join(sides));
                }
            }
        }
        best
    }
}

fn non_empty_subsets(set: Subset) -> impl Iterator<Item = Subset> {
    std::iter::successors(Some(set), move |subset| {
        Some((subset - 1) & set).filter(|&next| next != 0)
    })
}
