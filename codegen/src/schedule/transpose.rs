//! Elementwise loops whose operands lie along different axes. They go by square tiles, which are
//! loaded and stored as whole vectors and transposed in registers.

use itertools::Itertools;
use tfc_ir::accumulator;
use tfc_ir::kernel::{Axis, Form, Kernel, Operand, Term};
use tfc_runtime::DType;

use super::formula::{Formula, Known};
use super::walk::{Cursor, Loop, Point, Unroll, shifted, walk};
use crate::element::Elements;

/// The bytes within which every machine interleaves two vectors in one instruction.
const INTERLEAVE_BYTES: usize = 16;

/// The most lanes along a side of a tile, which keeps it in registers.
const MAX_SIDE: usize = 8;

/// Tiles that span the first of some loops and one other.
pub(super) struct Tiles<'f, 'a> {
    formula: Formula<'f, 'a>,
    loops: &'f [Loop<'a>],
    /// The position of the other.
    across: usize,
    side: usize,
}

impl<'f, 'a> Tiles<'f, 'a> {
    /// Tiles for `loops`, if vectors of `lanes` along the first would gather or scatter an operand
    /// that is contiguous along another.
    pub fn plan(formula: Formula<'f, 'a>, loops: &'f [Loop<'a>], lanes: usize) -> Option<Self> {
        let (kernel, side) = (formula.kernel, lanes.min(MAX_SIDE));
        let suits = |other: &Loop| {
            other.count.known().is_none_or(|count| count as usize >= side)
                && kernel.operands.keys().any(|at| crosses(kernel, at, &loops[0].axis, &other.axis))
        };
        let across = loops.iter().position(suits)?;
        (side > 1 && kernel.form == Form::Plain).then_some(Self { formula, loops, across, side })
    }

    /// Stores the result at the points that whole tiles cover, and gives the box of the others.
    pub fn store(&self, origin: &Cursor<'a>) -> (Vec<Loop<'a>>, Cursor<'a>) {
        let (frame, Loop { axis, count }) = (self.formula.frame, &self.loops[self.across]);
        let tiles = axis.coarsened(self.side.into(), axis.extent.floor_div(self.side));
        let mut loops = self.loops.to_vec();
        loops[self.across] = Loop { axis: tiles, count: *count / self.side };
        let rows = Point::at(origin).spread(&[Axis { extent: self.side.into(), ..axis.clone() }]);
        let unroll = Unroll { lanes: self.side, vectors: 1 };
        walk(frame, &loops, origin, unroll, &|cursor, vectors| {
            vectors.iter().for_each(|columns| self.store_tile(cursor, &rows, columns));
        });
        loops[self.across] = Loop { axis: axis.clone(), count: *count % self.side };
        (loops, origin.moved(frame, axis, *count - *count % self.side))
    }

    /// Stores the result at each sum of one of `rows` and one of `columns`.
    fn store_tile(&self, cursor: &Cursor<'a>, rows: &[Point], columns: &[Point]) {
        let Formula { frame, kernel } = self.formula;
        let [by_row, by_column] = [(columns, rows), (rows, columns)]
            .map(|(lanes, starts)| starts.iter().map(|by| shifted(lanes, by)).collect_vec());
        let is_crossed = |operand| {
            let [along, across] = [0, self.across].map(|position| &self.loops[position].axis);
            columns.len() == self.side && crosses(kernel, operand, along, across)
        };
        let access = |operand, points: &[Point]| {
            cursor.access(frame, operand, kernel.operands[operand].size(), points)
        };

        let mut known = vec![Known::new(); self.side];
        for (node, data) in &kernel.nodes {
            if let Term::Load(operand) = data.term
                && is_crossed(operand)
            {
                let load =
                    |column: &Vec<Point>| Elements::load(data.dtype, &access(operand, column));
                let loaded = transposed(by_column.iter().map(load).collect(), data.dtype);
                known.iter_mut().zip(loaded).for_each(|(known, row)| known[node] = Some(row));
            }
        }
        let result = |(points, known): (&Vec<Point>, &Known<'a>)| {
            self.formula.evaluate_given(&[kernel.result], cursor, points, known)[0]
        };
        let results = by_row.iter().zip(&known).map(result).collect();
        let (results, places) = match is_crossed(Operand::OUTPUT) {
            true => (transposed(results, kernel.operands[Operand::OUTPUT]), by_column),
            false => (results, by_row),
        };
        for (result, points) in results.into_iter().zip(places) {
            result.store(&access(Operand::OUTPUT, &points));
        }
    }
}

/// Whether the elements of `operand` lie side by side `across`, but apart `along`.
fn crosses(kernel: &Kernel, operand: Operand, along: &Axis, across: &Axis) -> bool {
    let size = kernel.operands[operand].size().into();
    across.strides[operand] == size && along.moves(operand) && along.strides[operand] != size
}

/// The columns of the square matrix whose rows are `vectors`.
pub(super) fn transposed(mut vectors: Vec<Elements>, dtype: DType) -> Vec<Elements> {
    let side = vectors.len();
    let block = side.min(INTERLEAVE_BYTES / accumulator(dtype).real().size());
    // Interleaving the upper rows of each small block with its lower ones, again and again, transposes it.
    for _ in 0..block.ilog2() {
        let interleaved = |row: usize| {
            let upper = row - row % block + row % block / 2;
            let pick = |lane: usize| {
                lane - lane % block + (row % 2 * block + lane % block) / 2 + lane % 2 * side
            };
            vectors[upper].shuffle(vectors[upper + block / 2], pick)
        };
        vectors = (0..side).map(interleaved).collect();
    }
    // Then ever larger blocks change places across the diagonal.
    for distance in (block.ilog2()..side.ilog2()).map(|power| 1_usize << power) {
        let exchanged = |row: usize| {
            let pick = |lane: usize| match lane & distance == row & distance {
                true => lane,
                false => side + (lane ^ distance),
            };
            vectors[row].shuffle(vectors[row ^ distance], pick)
        };
        vectors = (0..side).map(exchanged).collect();
    }
    vectors
}
