//! The sweep heuristic: lay the tensors along a line, and join them from one end to the other.
//!
//! On a lattice the best orders move one front across it, and no local score finds that. The line
//! runs between two tensors that are far apart, and is smoothed towards the Fiedler vector.

use cranelift_entity::{EntityRef, SecondaryMap};
use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::Label;

use super::forest::MAX_HOLDERS;
use super::{Network, Node, Tree};

pub(super) fn sweep(network: &Network, random: &mut Rng) -> Tree {
    let graph = Graph::new(network);
    let start = random.usize(..graph.labels.len());
    let one_end = farthest(&graph.distances(start));
    let from_one_end = graph.distances(if random.bool() { one_end } else { start });
    let from_other_end = graph.distances(farthest(&from_one_end));
    let mut places = from_one_end.iter().zip(from_other_end).map(|(a, b)| a - b).collect_vec();
    for _ in 0..1 << random.u32(2..9) {
        graph.smooth(&mut places);
    }
    let mut tree = Tree::new(network);
    let line = tree.leaves().sorted_by(|a, b| places[a.index()].total_cmp(&places[b.index()]));
    line.reduce(|so_far: Node, next| tree.join([so_far, next]));
    tree
}

fn farthest(distances: &[f64]) -> usize {
    distances.iter().position_max_by(|a, b| a.total_cmp(b)).expect("a network has a tensor")
}

/// The labels that say which tensors are near each other.
struct Graph {
    labels: Vec<Vec<Label>>,
    holders: SecondaryMap<Label, Vec<usize>>,
}

impl Graph {
    fn new(network: &Network) -> Self {
        let mut holders = SecondaryMap::<Label, Vec<usize>>::new();
        for (position, tensor) in network.tensors().iter().enumerate() {
            tensor.labels().for_each(|label| holders[label].push(position));
        }
        holders.values_mut().filter(|all| all.len() > MAX_HOLDERS).for_each(Vec::clear);
        let is_local = |label: &Label| !holders[*label].is_empty();
        let labels = network.tensors().iter().map(|legs| legs.labels().filter(is_local).collect());
        Self { labels: labels.collect(), holders }
    }

    /// The steps from `start` to each tensor, or -1 where there is no way.
    fn distances(&self, start: usize) -> Vec<f64> {
        let mut distances = vec![-1.0; self.labels.len()];
        distances[start] = 0.0;
        let mut queue = std::collections::VecDeque::from([start]);
        while let Some(tensor) = queue.pop_front() {
            for &next in self.labels[tensor].iter().flat_map(|&label| &self.holders[label]) {
                if distances[next] < 0.0 {
                    distances[next] = distances[tensor] + 1.0;
                    queue.push_back(next);
                }
            }
        }
        distances
    }

    /// Moves each tensor to the mean of its labels, each of which is at the mean of its holders.
    fn smooth(&self, places: &mut [f64]) {
        let centre =
            |all: &Vec<usize>| all.iter().map(|&t| places[t]).sum::<f64>() / all.len() as f64;
        let centres = self.holders.values().map(centre).collect_vec();
        for (place, labels) in places.iter_mut().zip(&self.labels) {
            if !labels.is_empty() {
                let sum: f64 = labels.iter().map(|label| centres[label.index()]).sum();
                *place = sum / labels.len() as f64;
            }
        }
    }
}
