//! Whether strided views have a byte in common.
//!
//! That asks whether bounded multiples of the strides can sum to a given distance, which is NP-hard.
//! The search here is exact until it runs out of steps, and then answers that they may. Slices and
//! transposes of one dense tensor take a few steps for each axis.

use std::cmp::Reverse;

use crate::Tensor;
use crate::tensor::layout::PerAxis;

/// The most branches that one search visits.
const STEPS: u32 = 1 << 14;

/// The numbers `0, stride, 2 · stride, … last · stride`.
#[derive(Clone, Copy)]
struct Multiples {
    stride: i128,
    last: i128,
}

/// The bytes of an allocation that a view covers: `width` from `lowest` plus each sum of one number
/// from every axis. All of it fits an `isize`, so no arithmetic here can overflow.
pub(super) struct Footprint {
    lowest: i128,
    /// The longest stride is first.
    axes: PerAxis<Multiples>,
    width: i128,
}

impl Footprint {
    /// Returns `None` for a tensor that covers nothing.
    pub(super) fn of(tensor: &Tensor) -> Option<Self> {
        if tensor.is_empty() {
            return None;
        }
        let width = tensor.dtype.size() as i128;
        let lowest = tensor.storage.origin() as i128 + tensor.layout.extremes().0 * width;
        let in_bytes = |(size, stride): (usize, isize)| Multiples {
            stride: stride.unsigned_abs() as i128 * width,
            last: size as i128 - 1,
        };
        let mut axes: PerAxis<_> = tensor.layout.runs().into_iter().map(in_bytes).collect();
        axes.sort_unstable_by_key(|axis| Reverse(axis.stride));
        Some(Self { lowest, axes, width })
    }

    /// The same bytes and all between them.
    pub(super) fn without_gaps(&self) -> Self {
        Self { lowest: self.lowest, axes: PerAxis::new(), width: self.end() - self.lowest }
    }

    /// Whether two indices may give one address.
    pub(super) fn may_overlap_itself(&self) -> bool {
        // Where two such indices first differ, one is ahead by 1 to `last`. On each later axis it is
        // ahead by `-last` to `last`. Both ranges are shifted to start at 0.
        (0..self.axes.len()).any(|axis| {
            let (first, later) = (self.axes[axis], &self.axes[axis + 1..]);
            let shifted = later.iter().map(|&axis| Multiples { last: 2 * axis.last, ..axis });
            let terms = shifted.chain([Multiples { last: first.last - 1, ..first }]);
            let sum = reach(later) - first.stride;
            may_sum_to(terms, sum, sum)
        })
    }

    /// Whether the two, in one allocation, may have a byte in common.
    pub(super) fn may_meet(&self, other: &Footprint) -> bool {
        if self.end() <= other.lowest || other.end() <= self.lowest {
            return false;
        }
        // Steps up from our lowest element and down from their highest must close the distance
        // between the two, to within an element.
        let distance = other.lowest + reach(&other.axes) - self.lowest;
        let terms = self.axes.iter().chain(&other.axes).copied();
        may_sum_to(terms, distance - (self.width - 1), distance + (other.width - 1))
    }

    fn end(&self) -> i128 {
        self.lowest + reach(&self.axes) + self.width
    }
}

/// The greatest sum.
fn reach(terms: &[Multiples]) -> i128 {
    terms.iter().map(|term| term.stride * term.last).sum()
}

/// Whether one number from each of `terms` may sum to something in `low..=high`.
fn may_sum_to(terms: impl Iterator<Item = Multiples>, low: i128, high: i128) -> bool {
    let mut terms: PerAxis<_> = terms.filter(|term| term.stride > 0).collect();
    terms.sort_unstable_by_key(|term| Reverse(term.stride));
    terms.dedup_by(|next, kept| {
        let same = next.stride == kept.stride;
        kept.last += if same { next.last } else { 0 };
        same
    });
    search(&terms, low, high, &mut { STEPS })
}

/// Tries each multiple of the first stride that leaves the rest a sum within their reach.
fn search(terms: &[Multiples], low: i128, high: i128, steps: &mut u32) -> bool {
    let [first, rest @ ..] = terms else { return (low..=high).contains(&0) };
    if *steps == 0 {
        return true;
    }
    *steps -= 1;
    let divisor = terms.iter().fold(0, |divisor, term| gcd(divisor, term.stride));
    if high - high.rem_euclid(divisor) < low {
        return false;
    }
    let fewest = (low - reach(rest) + first.stride - 1).div_euclid(first.stride).max(0);
    let most = high.div_euclid(first.stride).min(first.last);
    let mut taken = (fewest..=most).map(|count| count * first.stride);
    taken.any(|taken| search(rest, low - taken, high - taken, steps))
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
