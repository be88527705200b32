//! Improves a cut through a hypergraph by the method of Fiduccia and Mattheyses.
//!
//! A pass moves each vertex at most once, best gain first, also when that makes the cut heavier,
//! and then goes back to the lightest cut that it saw.

use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

use cranelift_entity::SecondaryMap;
use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::Label;

use crate::plan::anneal::{Bits, bits};
use crate::plan::forest::MAX_HOLDERS;
use crate::plan::{Legs, Network};

/// How many moves a pass makes past its lightest cut.
const PATIENCE: usize = 200;

const MAX_PASSES: usize = 8;

/// A division of a network's tensors into an inside and an outside. The output is outside.
pub(super) struct Partition<'a> {
    tensors: &'a [Legs],
    edges: SecondaryMap<Label, Edge>,
    inside: Vec<bool>,
}

#[derive(Clone, Default)]
struct Edge {
    weight: Bits,
    holders: Vec<usize>,
    /// The holders outside and inside.
    counts: [u32; 2],
}

impl<'a> Partition<'a> {
    pub fn new(network: &'a Network, output: &Legs, inside: Vec<bool>) -> Self {
        let mut edges = SecondaryMap::<Label, Edge>::new();
        output.labels().for_each(|label| edges[label].counts[0] += 1);
        for (position, tensor) in network.tensors().iter().enumerate() {
            for label in tensor.labels() {
                let edge = &mut edges[label];
                edge.weight = bits(network.extent(label));
                edge.holders.push(position);
                edge.counts[usize::from(inside[position])] += 1;
            }
        }
        Self { tensors: network.tensors(), edges, inside }
    }

    /// Which tensors are inside a cut that is no heavier, and has a number of them within `sizes`.
    pub fn refined(mut self, sizes: &RangeInclusive<usize>, random: &mut Rng) -> Vec<bool> {
        for _ in 0..MAX_PASSES {
            if self.pass(sizes, random) == 0 {
                break;
            }
        }
        self.inside
    }

    /// Returns by how much the cut got lighter.
    fn pass(&mut self, sizes: &RangeInclusive<usize>, random: &mut Rng) -> Bits {
        let cut = self.edges.values().filter(|edge| !edge.counts.contains(&0));
        let mut border = cut.flat_map(|edge| edge.holders.iter().copied()).collect_vec();
        random.shuffle(&mut border);
        // Of equal gains the latest comes first, so that neighbours cross together.
        let mut stamps = 0_usize..;
        let mut offer = |cut: &Self, tensor| (cut.gain(tensor), stamps.next(), tensor);
        let mut queue: BinaryHeap<_> = border.into_iter().map(|t| offer(self, t)).collect();

        let mut size = self.inside.iter().filter(|&&inside| inside).count();
        let (mut locked, mut moved) = (vec![false; self.inside.len()], Vec::new());
        let (mut gained, mut best_gain, mut best_moves) = (0, 0, 0);
        while let Some((gain, _, tensor)) = queue.pop()
            && moved.len() < best_moves + PATIENCE
        {
            let new_size = if self.inside[tensor] { size - 1 } else { size + 1 };
            if locked[tensor] || gain != self.gain(tensor) || !sizes.contains(&new_size) {
                continue;
            }
            self.flip(tensor);
            moved.push(tensor);
            (locked[tensor], size, gained) = (true, new_size, gained + gain);
            if gained > best_gain {
                (best_gain, best_moves) = (gained, moved.len());
            }
            let holders = |label| self.edges[label].holders.iter().take(MAX_HOLDERS);
            let neighbours = self.tensors[tensor].labels().flat_map(holders);
            queue.extend(neighbours.filter(|&&t| !locked[t]).map(|&t| offer(self, t)));
        }
        moved[best_moves..].iter().for_each(|&tensor| self.flip(tensor));
        best_gain
    }

    /// By how much the cut gets lighter if `tensor` changes sides.
    fn gain(&self, tensor: usize) -> Bits {
        let side = usize::from(self.inside[tensor]);
        let gain = |label| {
            let Edge { weight, counts, .. } = self.edges[label];
            weight * (Bits::from(counts[side ^ 1] > 0) - Bits::from(counts[side] > 1))
        };
        self.tensors[tensor].labels().map(gain).sum()
    }

    fn flip(&mut self, tensor: usize) {
        let side = usize::from(self.inside[tensor]);
        self.inside[tensor] ^= true;
        for label in self.tensors[tensor].labels() {
            self.edges[label].counts[side] -= 1;
            self.edges[label].counts[side ^ 1] += 1;
        }
    }
}
