//! Fetching ahead: while the tiles multiply one block, they ask the cache for the lines of the next.
//!
//! A processor foresees only long runs of memory, and only while they are being read. Without this,
//! a kernel would wait for a block and multiply it by turns.

use itertools::Itertools;
use tfc_ir::cost::LINE_BYTES;
use tfc_ir::kernel::{Axis, Operand, volume};
use tfc_ir::{Dim, Target};

use super::Tiled;
use super::table::Scratch;
use crate::loops::V;
use crate::schedule::walk::Cursor;

/// The most steps of depth between two requests. A longer loop would end unforeseen.
const MAX_SPACING: usize = 16;

/// The cache lines that a block of an operand lies in.
struct Footprint {
    operand: Operand,
    /// The lines in each run of adjacent ones.
    run_lines: usize,
    /// The axes from run to run, nearest first.
    between_runs: Vec<Axis>,
}

impl Footprint {
    fn new(plan: &Tiled, operand: Operand) -> Self {
        let axes = [&plan.rows, &plan.columns, &plan.depth].into_iter();
        let axes = axes.flat_map(|blocks| &blocks.inner).filter(|axis| axis.moves(operand));
        let mut axes =
            axes.sorted_by(|a, b| a.distance(operand).total_cmp(&b.distance(operand))).peekable();
        let mut span = plan.kernel.operands[operand].size() as f64;
        while let Some(axis) =
            axes.next_if(|axis| axis.distance(operand) <= span.max(LINE_BYTES as f64))
        {
            span += axis.distance(operand) * (axis.extent.estimate() - 1.0);
        }
        let between_runs: Vec<Axis> = axes.cloned().collect();
        let straddles = |axis: &Axis| axis.distance(operand) % LINE_BYTES as f64 != 0.0;
        let further = usize::from(between_runs.iter().any(straddles));
        Self { operand, run_lines: (span as usize).div_ceil(LINE_BYTES) + further, between_runs }
    }

    fn runs(&self) -> usize {
        volume(&self.between_runs).as_usize().expect("a block has constant extents")
    }

    fn lines(&self) -> usize {
        self.runs() * self.run_lines
    }
}

/// The list of lines to fetch, and what fills it.
pub(super) struct Ahead<'a> {
    /// Each with its table of the offsets of runs.
    footprints: Vec<(Footprint, V<'a>)>,
    pub list: std::ops::Range<V<'a>>,
    /// The steps of depth from one request to the next.
    pub spacing: usize,
}

impl<'a> Ahead<'a> {
    /// Fetches the blocks that change from each step to the next and come from far away, as long
    /// as the cache has room for them and the tiles have time.
    pub fn new(plan: &Tiled, scratch: &Scratch<'_, 'a>, target: &Target) -> Option<Self> {
        let tiles = plan.rows.size().div_ceil(plan.tile.rows)
            * (plan.columns.size() / plan.run_size())
            * plan.run_size().div_ceil(plan.tile.columns());
        let steps = tiles * plan.depth.size();
        let (one_step, one_row_block) =
            (plan.depth.count() == Dim::ONE, plan.rows.count() == Dim::ONE);
        let changing = [
            (plan.a, !one_step || !one_row_block || plan.columns.count() == Dim::ONE),
            (plan.b, !one_step || one_row_block),
            // A tile asks for the lines that it writes itself.
            (Operand::OUTPUT, one_step && plan.staged),
        ];
        let is_far = |operand| {
            let bytes = plan.kernel.elements(operand) * plan.kernel.operands[operand].size() as f64;
            bytes > target.l2_bytes as f64
        };
        let room = steps.min(target.l2_bytes / 2 / LINE_BYTES);
        let (mut footprints, mut lines) = (Vec::new(), 0);
        for (operand, changes) in changing {
            if !(plan.runtime_tiles && changes && is_far(operand)) {
                continue;
            }
            let footprint = Footprint::new(plan, operand);
            if lines + footprint.lines() <= room {
                lines += footprint.lines();
                let runs = scratch.offsets(&footprint.between_runs, operand);
                footprints.push((footprint, runs));
            }
        }
        let spacing = steps.checked_div(lines)?.min(MAX_SPACING);
        let start = scratch.take(8 * lines);
        Some(Self { footprints, list: start..start + 8 * lines, spacing })
    }

    /// Lists the lines of the blocks that start at `origin`.
    pub fn fill(&self, origin: &Cursor<'a>) {
        let (mut list, code) = (self.list.start, self.list.start.code);
        for (footprint, runs) in &self.footprints {
            let Footprint { operand, run_lines, .. } = *footprint;
            code.repeat(code.index(footprint.runs()), |run| {
                let start = origin.0[operand] + runs.word(run).load_word();
                let entries = list + run * (8 * run_lines);
                code.repeat(code.index(run_lines), |line| {
                    entries.word(line).store(start + line * LINE_BYTES);
                });
            });
            list = list + 8 * footprint.lines();
        }
    }
}
