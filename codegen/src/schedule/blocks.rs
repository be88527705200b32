//! Orders a group of axes for locality, and cuts it into blocks that are themselves boxes.

use std::fmt;

use itertools::Itertools;
use tfc_ir::Dim;
use tfc_ir::cost::NEGLIGIBLE;
use tfc_ir::kernel::{Axis, Kernel, Operand, volume};

use super::walk::{Cursor, Loop};
use crate::frame::Frame;
use crate::loops::V;

/// The lengths to which a long axis is cut, so that a block has room for other axes too.
const PIECE: std::ops::RangeInclusive<usize> = 12..=64;

/// Those of `operands` that are large enough for the order of access to matter.
pub(super) fn weighty(kernel: &Kernel, operands: &[Operand]) -> Vec<Operand> {
    let largest = operands.iter().map(|&operand| kernel.elements(operand)).fold(0.0, f64::max);
    operands
        .iter()
        .copied()
        .filter(|&operand| kernel.elements(operand) * NEGLIGIBLE > largest)
        .collect()
}

/// Orders the points of `axes`, innermost first, so that a block of them uses whole cache lines of
/// all `operands`. The axes at the positions `lead` come first, in that order.
pub(super) fn arrange(axes: &[Axis], lead: &[usize], operands: &[Operand]) -> Vec<Axis> {
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for position in lead.iter().copied().chain(0..axes.len()).unique() {
        let (inner, outer) = cut(&axes[position]);
        let leads = lead.contains(&position) && rest.is_empty();
        if leads { &mut first } else { &mut rest }.push(inner);
        rest.extend(outer);
    }
    let nearest = |axis: &Axis| {
        let moving = operands.iter().filter(|&&operand| axis.moves(operand));
        moving.map(|&operand| axis.distance(operand)).fold(f64::INFINITY, f64::min)
    };
    rest.sort_by(|a, b| nearest(a).total_cmp(&nearest(b)));
    let rejoin = |inner: Axis, outer: Axis| match inner.continues_in(&outer) {
        true => Ok(Axis { extent: inner.extent * outer.extent, ..inner }),
        false => Err((inner, outer)),
    };
    first.into_iter().chain(rest).coalesce(rejoin).collect()
}

/// A long axis as a short one within another, if its extent has a suitable factor.
fn cut(axis: &Axis) -> (Axis, Option<Axis>) {
    let piece = axis.extent.as_usize().filter(|extent| extent > PIECE.end()).and_then(|extent| {
        // Multiples of four fill vectors.
        PIECE
            .filter(|piece| extent % piece == 0)
            .max_by_key(|piece| (piece.trailing_zeros().min(2), *piece))
    });
    match piece {
        Some(piece) => {
            let outer = axis.coarsened(piece.into(), axis.extent.floor_div(piece));
            (Axis { extent: piece.into(), ..axis.clone() }, Some(outer))
        }
        None => (axis.clone(), None),
    }
}

/// A group of axes cut into blocks. A block has its first axes whole, and part of the next; so a
/// short block at the edge is a prefix of a full one, and can use the same table of offsets.
#[derive(Clone)]
pub(super) struct Blocks {
    /// The axes of a full block, innermost first. Their extents are constants.
    pub inner: Vec<Axis>,
    /// The axes from block to block, innermost first.
    outer: Vec<Axis>,
    /// If the last of `inner` and the first of `outer` are parts of one axis, its extent.
    cut_extent: Option<Dim>,
}

/// One of the [`Blocks`] at run time.
pub(super) struct Block<'a> {
    /// The operands at its first point.
    pub origin: Cursor<'a>,
    /// Its axes, innermost first.
    pub loops: Vec<Loop<'a>>,
}

impl Blocks {
    /// Even blocks of about `limit` points at most, and a multiple of `unit` where that is cheap.
    pub fn new(axes: &[Axis], limit: usize, unit: usize) -> Self {
        let (mut size, mut whole) = (1, 0);
        while let Some(extent @ 1..) = axes.get(whole).and_then(|axis| axis.extent.as_usize())
            && extent <= limit / size
        {
            (size, whole) = (size * extent, whole + 1);
        }
        let (mut inner, mut outer) = (axes[..whole].to_vec(), axes[whole..].to_vec());
        let room = limit / size;
        let Some(axis) = outer.first_mut().filter(|_| room > 1) else {
            return Self { inner, outer, cut_extent: None };
        };
        let even = match axis.extent.as_usize() {
            Some(extent @ 1..) => extent.div_ceil(extent.div_ceil(room)),
            _ => room,
        };
        let multiple =
            (1..=unit).find(|count| count * size % unit == 0).filter(|&count| count <= even);
        let chunk = even.next_multiple_of(multiple.unwrap_or(1));
        let cut_extent = axis.extent;
        inner.push(Axis { extent: chunk.into(), ..axis.clone() });
        *axis = axis.coarsened(chunk.into(), cut_extent.ceil_div(chunk));
        let is_even = cut_extent.modulo(chunk) == Dim::ZERO;
        Self { inner, outer, cut_extent: (!is_even).then_some(cut_extent) }
    }

    /// The points in a full block.
    pub fn size(&self) -> usize {
        volume(&self.inner).as_usize().expect("a block has constant extents")
    }

    /// The number of blocks.
    pub fn count(&self) -> Dim {
        volume(&self.outer)
    }

    /// The block with this `index`, in the box that starts at `origin`.
    pub fn enter<'a>(&self, frame: &Frame<'a>, origin: &Cursor<'a>, index: V<'a>) -> Block<'a> {
        let whole = |axis| Loop::whole(frame, axis);
        let mut block =
            Block { origin: origin.clone(), loops: self.inner.iter().map(whole).collect() };
        let mut rest = index;
        for (position, axis) in self.outer.iter().enumerate() {
            let step = match position + 1 == self.outer.len() {
                true => rest,
                false => take_digit(frame, &mut rest, axis.extent),
            };
            block.origin = block.origin.moved(frame, axis, step);
            if let (0, Some(extent), Some(last)) =
                (position, self.cut_extent, block.loops.last_mut())
            {
                last.count = last.count.min(frame.dim(extent) - step * last.count);
            }
        }
        block
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents = self.inner.iter().map(|axis| axis.extent);
        write!(f, "{} blocks of [{}]", self.count(), extents.format(", "))
    }
}

/// Removes the lowest digit, in base `base`, from `number`.
pub fn take_digit<'a>(frame: &Frame<'a>, number: &mut V<'a>, base: Dim) -> V<'a> {
    // A base of zero has no digits, but dividing by it would trap.
    let base = frame.dim(base.maximum(1));
    let digit = *number % base;
    *number = *number / base;
    digit
}
