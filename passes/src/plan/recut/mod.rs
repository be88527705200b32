//! Moves tensors across the cut of a costly step, which rotations can do only through many worse
//! trees.
//!
//! Each side keeps the order that the tree had for its tensors. Those that crossed join their new
//! side late, so the result needs annealing before it can be judged.

mod partition;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use fastrand::Rng;
use itertools::Itertools;

use self::partition::Partition;
use super::{Node, Tree};

/// The most leaves that cross the cut as one piece.
const MAX_GRAIN: usize = 16;

/// The most by which a side may grow or shrink, as a part of the smaller side.
const MAX_SHIFT: f64 = 0.5;

/// How often the cut is around any tensor of the step, and not around its largest.
const ANY_TENSOR: f64 = 0.3;

/// `tree` with a lighter cut around one of the tensors of a costly step, if one is found.
pub(super) fn recut(tree: &Tree, random: &mut Rng) -> Option<Tree> {
    let waist = waist(tree, random)?;
    let pieces = pieces(tree, waist, 1 << random.u32(0..=MAX_GRAIN.ilog2()));
    let (nodes, was_inside): (Vec<Node>, Vec<bool>) = pieces.into_iter().unzip();

    let size = was_inside.iter().filter(|&&inside| inside).count();
    let slack = (size.min(nodes.len() - size) as f64 * MAX_SHIFT * random.f64()) as usize;
    let network = tree.subnetwork(&nodes);
    let partition = Partition::new(&network, tree.legs(tree.root()), was_inside.clone());
    let inside = partition.refined(&(size - slack..=size + slack), random);
    (inside != was_inside).then(|| rebuild(tree, waist, nodes.into_iter().zip(inside)))
}

/// A tensor, other than the network's result, of a step that is drawn by its multiply-adds.
fn waist(tree: &Tree, random: &mut Rng) -> Option<Node> {
    let work = |node| tree.step_cost(node, &|work| work.multiply_adds);
    let mut left = random.f64() * tree.nodes().map(work).sum::<f64>();
    let (step, [a, b]) = tree.steps().find(|&(node, _)| {
        left -= work(node);
        left <= 0.0
    })?;
    let mut tensors = [a, b, step];
    random.shuffle(&mut tensors);
    let mut tensors = tensors.into_iter().filter(|&node| node != tree.root());
    match random.f64() < ANY_TENSOR {
        true => tensors.next(),
        false => {
            tensors.max_by(|&a, &b| tree.legs(a).elements().total_cmp(&tree.legs(b).elements()))
        }
    }
}

/// The largest subtrees of up to `grain` leaves that lie on one side of `waist`, each with whether
/// it is under it. They cross the cut whole.
fn pieces(tree: &Tree, waist: Node, grain: usize) -> Vec<(Node, bool)> {
    let weights = tree.replay(tree.leaves().map(|_| 1), |[a, b]| a + b);
    let mut above = SecondaryMap::<Node, bool>::new();
    for (node, operands) in tree.steps() {
        above[node] = operands.iter().any(|&operand| operand == waist || above[operand]);
    }
    let (mut pending, mut pieces) = (vec![(tree.root(), false)], Vec::new());
    while let Some((node, inside)) = pending.pop() {
        let inside = inside || node == waist;
        match tree.operands(node).filter(|_| above[node] || weights[node] > grain) {
            Some(operands) => pending.extend(operands.map(|operand| (operand, inside))),
            None => pieces.push((node, inside)),
        }
    }
    pieces
}

/// The tree that has the pieces that are inside in the place of `waist`.
fn rebuild(tree: &Tree, waist: Node, pieces: impl Iterator<Item = (Node, bool)>) -> Tree {
    let mut inside = SecondaryMap::<Node, bool>::new();
    pieces.for_each(|(node, is_inside)| inside[node] = is_inside);
    for (node, operands) in tree.steps().collect_vec().into_iter().rev() {
        operands.into_iter().for_each(|operand| inside[operand] |= inside[node]);
    }
    let mut rebuilt = Tree::new(tree.network());
    // Makes the steps among the leaves of one side, and `extra` joins them at the waist.
    let mut restrict = |side: bool, extra: Option<Node>| {
        let mut made = PrimaryMap::<Node, Option<Node>>::new();
        for node in tree.nodes() {
            let [a, b] = match tree.operands(node) {
                Some(operands) => operands.map(|operand| made[operand]),
                None => [(inside[node] == side).then_some(node), None],
            };
            let parts = [a, b, extra.filter(|_| node == waist)].into_iter().flatten();
            made.push(parts.reduce(|a, b| rebuilt.join([a, b])));
        }
        made[tree.root()]
    };
    let within = restrict(true, None);
    restrict(false, within);
    rebuilt
}
