//! Exact search by dynamic programming over the subsets of a network's tensors.
//!
//! It tries every split of every subset, outer products included, and caps no intermediate.

use tfc_ir::Diagnostic;
use tfc_runtime::ErrorKind;

use super::tree::Expansion;
use super::{Cost, Legs, Network, Tree};

/// The search tries 3^n / 2 splits, which at this size is some twenty million.
const MAX_TENSORS: usize = 16;

/// A set of tensors, with one bit for each.
type Subset = usize;

/// The cheapest way to contract a subset.
struct Best {
    legs: Legs,
    cost: f64,
    expansion: Expansion<Subset>,
}

/// The cheapest of all trees.
pub(super) fn optimal(network: &Network, cost: Cost) -> Result<Tree, Diagnostic> {
    let tensors = network.tensors().len();
    if tensors > MAX_TENSORS {
        let message = format!(
            "the optimal order can be found for at most {MAX_TENSORS} operands, but this einsum \
             has {tensors}; use the order auto"
        );
        return Err(Diagnostic::new(ErrorKind::Unsupported, message));
    }
    let whole: Subset = (1 << tensors) - 1;
    let mut table = Table(Vec::with_capacity(whole));
    // A subset's parts are smaller numbers than it, so they are solved first.
    for subset in 1..=whole {
        table.0.push(table.solve(network, subset, cost));
    }
    Ok(Tree::unfold(network, whole, |subset| table.get(subset).expansion))
}

/// The solutions of the subsets from 1 upwards.
struct Table(Vec<Best>);

impl Table {
    fn get(&self, subset: Subset) -> &Best {
        &self.0[subset - 1]
    }

    fn solve(&self, network: &Network, subset: Subset, cost: Cost) -> Best {
        let first = subset.trailing_zeros() as usize;
        let (tensor, rest) = (&network.tensors()[first], subset & (subset - 1));
        if rest == 0 {
            return Best { legs: tensor.clone(), cost: 0.0, expansion: Expansion::Leaf(first) };
        }
        let legs = network.join(tensor, &self.get(rest).legs);
        let expansion = Expansion::Join([subset ^ rest, rest]);
        let mut best = Best { legs, cost: f64::INFINITY, expansion };
        // The first tensor is always on the left, so each split comes up once.
        for right in non_empty_subsets(rest) {
            let sides = [subset ^ right, right];
            let [left, right] = sides.map(|side| self.get(side));
            let below = left.cost + right.cost;
            if below < best.cost {
                let total = below + cost(network.work(&left.legs, &right.legs));
                if total < best.cost {
                    (best.cost, best.expansion) = (total, Expansion::Join(sides));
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
