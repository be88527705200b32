//! One register tile: a call to the runtime's, or generated in line where the runtime has none.

use std::mem::offset_of;

use tfc_ir::Combiner;
use tfc_ir::cost::TileShape;
use tfc_runtime::abi::{Functions, MAX_TILE_ROWS, TileArgs, tile_index};

use super::Tiled;
use super::ahead::Ahead;
use crate::element::{Access, Accumulator, Elements};
use crate::frame::Frame;
use crate::loops::V;

/// What all tiles of one block of depth share. The fields are those of [`TileArgs`].
pub(super) struct Depth<'a> {
    pub a_depth: V<'a>,
    pub b_depth: V<'a>,
    pub depth: V<'a>,
    pub accumulate: V<'a>,
}

/// What the tiles for some rows share.
pub(super) struct Rows<'a> {
    pub a: V<'a>,
    pub a_rows: V<'a>,
    pub c_rows: V<'a>,
    pub count: V<'a>,
}

/// What the tiles for some columns share.
pub(super) struct Columns<'a> {
    pub b: V<'a>,
    pub c: V<'a>,
    pub count: V<'a>,
}

/// Multiplies tiles within one block of depth.
pub(super) struct Multiplier<'f, 'a> {
    frame: &'f Frame<'a>,
    plan: &'f Tiled<'f>,
    depth: Depth<'a>,
    /// For the runtime's tiles: the entry of the smallest in its table, and a [`TileArgs`].
    runtime: Option<(V<'a>, V<'a>)>,
}

impl<'f, 'a> Multiplier<'f, 'a> {
    pub fn new(
        frame: &'f Frame<'a>,
        plan: &'f Tiled<'f>,
        depth: Depth<'a>,
        ahead: Option<&Ahead<'a>>,
    ) -> Self {
        let runtime = tile_index(plan.dtype, 1, 1).filter(|_| plan.runtime_tiles).map(|smallest| {
            let args = frame.code.stack(size_of::<TileArgs>());
            args.at(offset_of!(TileArgs, a_depth)).store(depth.a_depth);
            args.at(offset_of!(TileArgs, b_depth)).store(depth.b_depth);
            args.at(offset_of!(TileArgs, depth)).store(depth.depth);
            args.at(offset_of!(TileArgs, accumulate)).store(depth.accumulate);
            let none = frame.code.index(0);
            let list = ahead.map_or(none..none, |ahead| ahead.list.clone());
            let spacing = frame.code.index(ahead.map_or(0, |ahead| ahead.spacing));
            args.at(offset_of!(TileArgs, ahead)).store(list.start);
            args.at(offset_of!(TileArgs, ahead_end)).store(list.end);
            args.at(offset_of!(TileArgs, ahead_spacing)).store(spacing);
            (frame.functions() + (offset_of!(Functions, tiles) + 8 * smallest), args)
        });
        Self { frame, plan, depth, runtime }
    }

    pub fn multiply(&self, rows: &Rows<'a>, columns: &Columns<'a>) {
        let Some((tiles, args)) = self.runtime else { return self.generate(rows, columns) };
        args.at(offset_of!(TileArgs, a)).store(rows.a);
        args.at(offset_of!(TileArgs, a_rows)).store(rows.a_rows);
        args.at(offset_of!(TileArgs, c_rows)).store(rows.c_rows);
        args.at(offset_of!(TileArgs, b)).store(columns.b);
        args.at(offset_of!(TileArgs, c)).store(columns.c);
        args.at(offset_of!(TileArgs, columns)).store(columns.count);
        let index = (columns.count - 1) / self.plan.tile.lanes * MAX_TILE_ROWS + (rows.count - 1);
        self.frame.code.call(tiles.word(index).load_word(), &[args]);
    }

    /// A generated tile is always full size, so its operands must be packed and its output staged.
    ///
    /// A complex product is a real one of twice the rows and columns, which needs no shuffles in its
    /// loop: each row has one set of sums for the real parts of `a`, and one for the imaginary parts.
    fn generate(&self, rows: &Rows<'a>, columns: &Columns<'a>) {
        let Self { frame, plan: &Tiled { dtype, algebra, tile, .. }, ref depth, .. } = *self;
        let parts = if dtype.is_complex() && algebra.sum == Combiner::Sum { 2 } else { 1 };
        let dtype = if parts == 2 { dtype.real() } else { dtype };
        let shape = TileShape { rows: parts * tile.rows, lanes: parts * tile.lanes, ..tile };
        let (code, size, lanes) = (frame.code, dtype.size(), shape.lanes);
        let vector =
            |row: V<'a>, index: usize| Access::Contiguous(row.at(index * lanes * size), lanes);
        let zero = Elements::constant(code, dtype, algebra.zero, lanes);
        let sums: Vec<_> =
            (0..shape.rows * shape.vectors).map(|_| Accumulator::new(zero)).collect();

        code.repeat(depth.depth, |k| {
            let (a, b) =
                (rows.a + k * (shape.rows * size), columns.b + k * (shape.columns() * size));
            let b: Vec<_> =
                (0..shape.vectors).map(|j| Elements::load(dtype, &vector(b, j))).collect();
            for (i, sums) in sums.chunks(shape.vectors).enumerate() {
                let a = Elements::load(dtype, &Access::Uniform(a.at(i * size), lanes));
                for (sum, &b) in sums.iter().zip(&b) {
                    sum.update(|sum| sum.accumulate(frame, algebra.sum, algebra.product, &[a, b]));
                }
            }
        });
        let row_sums = || sums.chunks(parts * shape.vectors).map(|row| row.split_at(shape.vectors));
        for (by_real, by_imaginary) in row_sums() {
            for (sum, other) in by_real.iter().zip(by_imaginary) {
                sum.update(|sum| sum.add_times_i(frame, other.get()));
            }
        }
        let for_outputs = |body: &dyn Fn(Accumulator<'a>, Access<'a>)| {
            for (i, (sums, _)) in row_sums().enumerate() {
                let row = columns.c + rows.c_rows.at(8 * i).load_word();
                sums.iter().enumerate().for_each(|(j, &sum)| body(sum, vector(row, j)));
            }
        };
        code.when(depth.accumulate, || {
            for_outputs(&|sum, c| {
                sum.update(|sum| sum.binary(frame, algebra.sum.op(), Elements::load(dtype, &c)))
            });
        });
        for_outputs(&|sum, c| sum.get().store(&c));
    }
}
