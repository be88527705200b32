//! The choice of slices, on networks too large to run.

use itertools::Itertools;
use tfc_ir::cost::Work;
use tfc_ir::{EinsumSpec, Order};

use super::{Grain, Steps, slice_labels};
use crate::plan::{Network, Tree, plan};

fn flops(work: Work) -> f64 {
    work.multiply_adds
}

/// A square lattice on a torus, contracted row by row.
fn torus(side: usize) -> Tree {
    let bonds = |(row, column): (usize, usize)| {
        let (below, right) = ((row + 1) % side, (column + 1) % side);
        [(row, column, 'v'), (below, column, 'v'), (row, column, 'h'), (row, right, 'h')]
            .map(|(row, column, way)| format!("{way}{row}.{column}"))
    };
    let spec = EinsumSpec::new((0..side).cartesian_product(0..side).map(bonds), []).unwrap();
    let network = Network::new(spec.inputs().iter().map(Vec::as_slice), &[], |_| 2.0);
    plan(&network, &Order::LeftToRight, &flops).unwrap()
}

#[test]
fn labels_that_are_open_throughout_are_sliced_for_next_to_nothing() {
    let tree = torus(8);
    let limit = tree.largest() / 16.0;
    let sliced = slice_labels(&tree, limit, Steps::Fixed, &flops);
    let network = tree.network().with_extents(sliced.labels.iter().map(|&label| (label, 1.0)));
    assert!(sliced.tree.carried_to(&network).largest() <= sliced.peak && sliced.peak <= limit);
    assert_eq!((sliced.tree.path(), sliced.slices), (tree.path(), 32.0));
    assert!(sliced.cost < 1.01 * tree.cost(&flops));
}

#[test]
fn reannealing_gets_further_than_a_fixed_tree() {
    let tree = torus(8);
    let limit = tree.largest() / 256.0;
    let [fixed, free] =
        [Steps::Fixed, Steps::Free].map(|steps| slice_labels(&tree, limit, steps, &flops));
    assert!(free.peak <= limit && limit < fixed.peak, "{} and {}", free.peak, fixed.peak);
}

#[test]
fn widths_about_halve_and_divide_the_extent_if_they_can() {
    let widths = |extent: f64| {
        let narrower = |&width: &f64| Grain::Chunks.narrower(extent, width);
        std::iter::successors(Some(extent), narrower).collect_vec()
    };
    assert_eq!(widths(45.0), [45.0, 15.0, 5.0, 3.0, 1.0]);
    assert_eq!(widths(37.0), [37.0, 19.0, 10.0, 5.0, 3.0, 1.0]);
}
