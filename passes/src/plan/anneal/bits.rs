//! Sizes as fixed-point logarithms, and the legs of a tree's nodes as bit sets.
//!
//! Integer logarithms add and subtract exactly, so sizes do not drift over millions of moves.

use std::sync::LazyLock;

use cranelift_entity::{EntityRef, SecondaryMap};
use tfc_ir::Label;

use crate::plan::{Node, Tree};

/// The base-2 logarithm of a count, in units of 1 / [`ONE_BIT`].
pub(in crate::plan) type Bits = i64;

/// The logarithm of 2.
pub(super) const ONE_BIT: Bits = 1 << 10;

/// Counts saturate here, so that the product of three is still finite.
const MAX_BITS: Bits = 330 * ONE_BIT;

const WORD: usize = u64::BITS as usize;

/// The logarithm of `count`.
pub(in crate::plan) fn bits(count: f64) -> Bits {
    (count.log2() * ONE_BIT as f64).round() as Bits
}

/// The counts that the logarithms below one bit stand for.
pub(super) struct Powers([f64; ONE_BIT as usize]);

pub(super) static POWERS: LazyLock<Powers> = LazyLock::new(|| {
    Powers(std::array::from_fn(|fraction| (fraction as f64 / ONE_BIT as f64).exp2()))
});

impl Powers {
    /// The count whose logarithm is `bits`, and at least 1.
    pub fn count(&self, bits: Bits) -> f64 {
        let bits = bits.clamp(0, MAX_BITS) as u64;
        let (whole, fraction) = (bits / ONE_BIT as u64, bits % ONE_BIT as u64);
        let exponent = whole << (f64::MANTISSA_DIGITS - 1);
        f64::from_bits(self.0[fraction as usize].to_bits() + exponent)
    }
}

/// A set of labels for each node.
///
/// Labels are numbered as the tree's steps meet them, so those of one node lie in few words, and
/// only those words are visited.
pub(super) struct LegSets {
    /// `width` words for each node.
    words: Vec<u64>,
    width: usize,
    /// For each node, bit `i % 64` is set if its word `i` is not zero.
    occupied: Vec<u64>,
    /// The logarithm of each label's extent.
    weights: Vec<Bits>,
    /// The weight, if all labels have the same.
    uniform: Option<Bits>,
}

impl LegSets {
    /// The legs of `tree` but those of extent 1, unless they would take more than `max_words`.
    pub fn new(tree: &Tree, max_words: usize) -> Option<Self> {
        let mut numbers = SecondaryMap::<Label, Option<usize>>::new();
        let mut weights = Vec::new();
        let operands = tree.steps().flat_map(|(_, operands)| operands);
        let leaves = operands.filter(|&node| tree.operands(node).is_none());
        for label in leaves.flat_map(|leaf| tree.legs(leaf).labels()) {
            let extent = tree.network().extent(label);
            if numbers[label].is_none() && extent > 1.0 {
                numbers[label] = Some(weights.len());
                weights.push(bits(extent));
            }
        }
        let (nodes, width) = (tree.nodes().len(), weights.len().div_ceil(WORD));
        if nodes * width > max_words {
            return None;
        }
        let (mut words, mut occupied) = (vec![0; nodes * width], vec![0; nodes]);
        for node in tree.nodes() {
            for number in tree.legs(node).labels().filter_map(|label| numbers[label]) {
                words[node.index() * width + number / WORD] |= 1 << (number % WORD);
                occupied[node.index()] |= 1 << (number / WORD % WORD);
            }
        }
        let uniform = weights.first().copied().filter(|&first| weights.iter().all(|&w| w == first));
        Some(Self { words, width, occupied, weights, uniform })
    }

    /// The size of the labels that both nodes have.
    #[inline(always)]
    pub fn shared(&self, a: Node, b: Node) -> Bits {
        let mut size = 0;
        let occupied = self.occupied[a.index()] & self.occupied[b.index()];
        for_each_word(occupied, self.width, |index| {
            let both = self.word(a, index) & self.word(b, index);
            size += match self.uniform {
                Some(weight) => weight * Bits::from(both.count_ones()),
                None => ones(both).map(|bit| self.weights[index * WORD + bit]).sum(),
            };
        });
        size
    }

    /// Gives `node` the labels that are both in one of `inside` and in one of `outside`.
    #[inline(always)]
    pub fn set_between(&mut self, node: Node, inside: [Node; 2], outside: [Node; 2]) {
        let either = |[a, b]: [Node; 2]| self.occupied[a.index()] | self.occupied[b.index()];
        let touched = self.occupied[node.index()] | (either(inside) & either(outside));
        let mut occupied = 0;
        for_each_word(touched, self.width, |index| {
            let either = |[a, b]: [Node; 2]| self.word(a, index) | self.word(b, index);
            let word = either(inside) & either(outside);
            self.words[node.index() * self.width + index] = word;
            occupied |= u64::from(word != 0) << (index % WORD);
        });
        self.occupied[node.index()] = occupied;
    }

    fn word(&self, node: Node, index: usize) -> u64 {
        self.words[node.index() * self.width + index]
    }
}

/// Visits the indices below `width` that the bits of `occupied` stand for.
#[inline(always)]
fn for_each_word(occupied: u64, width: usize, mut visit: impl FnMut(usize)) {
    for mut index in ones(occupied) {
        while index < width {
            visit(index);
            index += WORD;
        }
    }
}

/// The positions of the bits that are set.
fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then_some(word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}
