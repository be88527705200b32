//! Packing: copies a block of an operand, with any strides, into the order in which tiles read it.
//!
//! The copy is a run of panels. A panel holds `width` lines (rows of `a`, or columns of `b`), side by
//! side for each step of depth. The unused lines of a last panel hold anything.

use tfc_ir::Target;
use tfc_ir::cost::LINE_BYTES;
use tfc_ir::kernel::{Axis, Operand, volume};
use tfc_runtime::DType;

use super::{Tiled, side_by_side};
use crate::element::{Access, Elements};
use crate::loops::{Address, Lane, V};

/// The offsets that a loop over depth may keep in registers.
const MAX_HELD_OFFSETS: usize = 8;

/// How to pack the blocks of one operand.
pub(super) struct Packer {
    source: DType,
    packed: DType,
    width: usize,
    vector_bytes: usize,
    /// The bytes from one panel to the next.
    pub panel_bytes: usize,
    /// Lines come in pieces of this many that are side by side in the source.
    piece: usize,
    /// Whether the source's cache lines run along depth, which then gets the inner loop.
    along_depth: bool,
}

/// One block to pack.
pub(super) struct Source<'a> {
    pub origin: V<'a>,
    /// The table of offsets for lines.
    pub lines: V<'a>,
    /// The table of offsets for depth, and its length.
    pub steps: V<'a>,
    pub depth: V<'a>,
    /// The lines are this many runs, each of which starts a new panel.
    pub runs: V<'a>,
    pub run_len: V<'a>,
}

/// Some lines of one panel.
#[derive(Clone, Copy)]
struct Group<'a> {
    /// Where the table has their offsets.
    offsets: V<'a>,
    count: usize,
    /// Where the first goes, for the first step of depth.
    target: V<'a>,
}

impl Packer {
    /// A packer for `operand`, whose runs of lines are boxes with the axes `run`.
    pub fn new(
        plan: &Tiled,
        operand: Operand,
        run: &[Axis],
        width: usize,
        target: &Target,
    ) -> Self {
        let (source, packed) = (plan.kernel.operands[operand], plan.dtype);
        let adjacent = side_by_side(run, operand, source.size());
        let piece = match volume(&run[..adjacent]).as_usize() {
            _ if source != packed => 1,
            Some(length) if adjacent < run.len() => (1..=width)
                .rfind(|piece| width.is_multiple_of(*piece) && length.is_multiple_of(*piece))
                .unwrap_or(1),
            _ => width,
        };
        let nearest = |axes: &[Axis]| {
            axes.iter().map(|axis| axis.distance(operand)).fold(f64::INFINITY, f64::min)
        };
        // An odd number of cache lines spreads the panels over the cache's sets.
        let panel_lines = (plan.depth.size() * width * packed.size()).div_ceil(LINE_BYTES) | 1;
        let along_depth = nearest(&plan.depth.inner) < nearest(run);
        Self {
            vector_bytes: target.vector_bytes,
            source,
            packed,
            width,
            panel_bytes: panel_lines * LINE_BYTES,
            piece,
            along_depth,
        }
    }

    /// The bytes from one step of depth to the next within a panel.
    pub fn step_bytes(&self) -> usize {
        self.width * self.packed.size()
    }

    /// The bytes that a run of `lines` lines takes.
    pub fn run_bytes(&self, lines: usize) -> usize {
        lines.div_ceil(self.width) * self.panel_bytes
    }

    /// Packs `source` to `target`, with runs that are `run_bytes` apart.
    pub fn pack<'a>(&self, source: &Source<'a>, target: V<'a>, run_bytes: usize) {
        let code = target.code;
        let step =
            |k: V<'a>| (source.origin + source.steps.word(k).load_word(), k * self.step_bytes());
        let offsets = |group: Group<'a>| -> Vec<V<'a>> {
            (0..group.count)
                .step_by(self.piece)
                .map(|line| group.offsets.at(8 * line).load_word())
                .collect()
        };
        if self.along_depth {
            self.for_groups(source, target, run_bytes, &|group| {
                let offsets = offsets(group);
                code.repeat(source.depth, |k| self.copy(group, &offsets, step(k)));
            });
        } else {
            code.repeat(source.depth, |k| {
                let step = step(k);
                self.for_groups(source, target, run_bytes, &|group| {
                    self.copy(group, &offsets(group), step)
                });
            });
        }
    }

    fn for_groups<'a>(
        &self,
        source: &Source<'a>,
        target: V<'a>,
        run_bytes: usize,
        body: &dyn Fn(Group<'a>),
    ) {
        let code = target.code;
        let size = self.packed.size();
        code.repeat(source.runs, |run| {
            let (offsets, target) =
                (source.lines + run * source.run_len * 8, target + run * run_bytes);
            let panel = |panel: V<'a>| {
                (offsets + panel * (8 * self.width), target + panel * self.panel_bytes)
            };
            let groups = |(offsets, target): (V<'a>, V<'a>), lines: usize| {
                let most = MAX_HELD_OFFSETS * self.piece;
                for first in (0..lines).step_by(most) {
                    let count = most.min(lines - first);
                    body(Group {
                        offsets: offsets + 8 * first,
                        count,
                        target: target + first * size,
                    });
                }
            };
            let (full, rest) = (source.run_len / self.width, source.run_len % self.width);
            code.repeat(full, |index| groups(panel(index), self.width));
            let (offsets, target) = panel(full);
            match rest.known() {
                Some(rest) => groups((offsets, target), rest as usize),
                None => {
                    code.repeat(rest, |line| groups((offsets + line * 8, target + line * size), 1))
                }
            }
        });
    }

    /// Copies one step of depth of a group whose pieces start at `offsets`.
    fn copy<'a>(&self, group: Group<'a>, offsets: &[V<'a>], (origin, step): (V<'a>, V<'a>)) {
        let (size, target) = (self.packed.size(), group.target + step);
        for (first, &offset) in (0..group.count).step_by(self.piece).zip(offsets) {
            let (from, to) = ((origin + offset).at(0), target.at(first * size));
            if self.source == self.packed {
                copy_bytes(from, to, self.piece.min(group.count - first) * size, self.vector_bytes);
            } else {
                let element = Elements::load(self.source, &Access::Contiguous(from, 1));
                element.convert(self.packed).store(&Access::Contiguous(to, 1));
            }
        }
    }
}

fn copy_bytes<'a>(from: Address<'a>, to: Address<'a>, bytes: usize, vector_bytes: usize) {
    let mut done = 0;
    while done < bytes {
        let chunk = vector_bytes.min(1 << (bytes - done).ilog2());
        let ty = Lane::integer(chunk.min(8)).times(chunk.div_ceil(8));
        to.plus(done as i64).store(from.plus(done as i64).load(ty));
        done += chunk;
    }
}
