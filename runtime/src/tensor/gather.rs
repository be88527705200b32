//! Copies a strided view into row-major order. Elements move as plain bytes, so
//! every bit survives, NaN payloads included.

use super::layout::{Layout, PerAxis, Positions};
use crate::DType;

/// The side of the squares in which a transposed view is copied. Their source and
/// target lines fit in the first-level cache together.
const TILE: usize = 32;

/// An axis of the copy, with its stride on either side.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    source: isize,
    target: isize,
}

impl Axis {
    const UNIT: Axis = Axis { size: 1, source: 1, target: 1 };
}

/// Fills all of `target` with the elements that `layout` picks out of `source`.
pub(super) fn gather(dtype: DType, layout: &Layout, source: &[u8], target: &mut [u8]) {
    match dtype.size() {
        _ if target.is_empty() => {}
        1 => gather_sized::<1>(layout, source, target),
        2 => gather_sized::<2>(layout, source, target),
        4 => gather_sized::<4>(layout, source, target),
        8 => gather_sized::<8>(layout, source, target),
        16 => gather_sized::<16>(layout, source, target),
        size => unreachable!("no dtype has {size} bytes"),
    }
}

fn gather_sized<const SIZE: usize>(layout: &Layout, source: &[u8], target: &mut [u8]) {
    let (source, target) = (source.as_chunks::<SIZE>().0, target.as_chunks_mut::<SIZE>().0);
    let mut outer = axes(layout);
    let columns = outer.pop().unwrap_or(Axis::UNIT);
    let rows = densest(&outer, columns).map_or(Axis::UNIT, |axis| outer.remove(axis));

    let from = Positions::new(outer.iter().map(|a| (a.size, a.source)).collect(), layout.offset());
    let to = Positions::new(outer.iter().map(|a| (a.size, a.target)).collect(), 0);
    for (from, to) in from.zip(to) {
        if columns.source == 1 {
            target[to..][..columns.size].copy_from_slice(&source[from..][..columns.size]);
        } else {
            copy_plane(source, from, &mut target[to..], rows, columns);
        }
    }
}

fn axes(layout: &Layout) -> PerAxis<Axis> {
    let mut inside = layout.len();
    let with_target = |(size, source)| {
        inside /= size;
        Axis { size, source, target: inside as isize }
    };
    layout.runs().into_iter().map(with_target).collect()
}

/// The outer axis along which the source is densest, if it is denser than along `columns`.
fn densest(outer: &[Axis], columns: Axis) -> Option<usize> {
    let gap = |&axis: &usize| outer[axis].source.abs();
    (0..outer.len()).filter(|axis| (1..columns.source.abs()).contains(&gap(axis))).min_by_key(gap)
}

fn copy_plane<T: Copy>(source: &[T], origin: usize, target: &mut [T], rows: Axis, columns: Axis) {
    let tiles = |size: usize| (0..size).step_by(TILE).map(move |at| at..size.min(at + TILE));
    for tile_rows in tiles(rows.size) {
        for tile_columns in tiles(columns.size) {
            for row in tile_rows.clone() {
                let from = origin.wrapping_add_signed(row as isize * rows.source);
                let line = &mut target[row * rows.target as usize..][tile_columns.clone()];
                for (slot, column) in line.iter_mut().zip(tile_columns.clone()) {
                    *slot = source[from.wrapping_add_signed(column as isize * columns.source)];
                }
            }
        }
    }
}
