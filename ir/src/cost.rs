//! The cost model: predicted cycles on one core. Costs are `f64` because they outgrow 64 bits.
//!
//! Ordering asks before layouts exist, and gets the coarse [`Work::cycles`]. Layout assignment and
//! the code generator both ask [`choose`], so the one plans for what the other will do.

use tfc_runtime::DType;
use tfc_runtime::abi::{MAX_TILE_VECTORS, max_tile_rows};

use crate::kernel::{Axis, Contraction, Form, Kernel, Operand, Term, contiguous_run};
use crate::{Target, accumulator};

/// The fixed cost of starting a kernel.
const LAUNCH_CYCLES: f64 = 100.0;

/// The rate at which a core streams data that does not fit its caches.
const BYTES_PER_CYCLE: f64 = 4.0;

/// Vector multiply-adds that a core starts in one cycle.
const MULTIPLY_ADD_PORTS: f64 = 2.0;

/// Loads that a core starts in one cycle.
const LOAD_PORTS: f64 = 2.0;

/// The cycles from one multiply-add to the next on the same sum.
const MULTIPLY_ADD_LATENCY: f64 = 4.0;

/// The fixed cost of calling a register tile.
const TILE_CALL_CYCLES: f64 = 40.0;

/// The cost of moving one element that has no neighbour to share a vector with.
const SCATTERED_CYCLES: f64 = 1.5;

/// The size of a cache line.
pub const LINE_BYTES: usize = 64;

/// The size of one step of a contraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work {
    /// The product of the extents of all its labels.
    pub multiply_adds: f64,
    /// The elements of its operands and its result.
    pub elements: f64,
}

impl Work {
    /// The predicted time of the step, whatever layouts and schedule it will get.
    pub fn cycles(self, dtype: DType, target: &Target) -> f64 {
        let lanes = target.isa.lanes(accumulator(dtype)) as f64;
        let arithmetic = self.multiply_adds / lanes * vector_cycles(dtype);
        LAUNCH_CYCLES + arithmetic + self.elements * dtype.size() as f64 / BYTES_PER_CYCLE
    }
}

/// The cycles for a multiply-add on one full vector.
fn vector_cycles(dtype: DType) -> f64 {
    let instructions = if dtype.is_complex() { 2.0 } else { 1.0 };
    instructions / MULTIPLY_ADD_PORTS
}

/// The shape of a register tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileShape {
    /// Its rows.
    pub rows: usize,
    /// The vectors in a row.
    pub vectors: usize,
    /// The elements in a vector.
    pub lanes: usize,
}

impl TileShape {
    /// The elements in a row.
    pub fn columns(self) -> usize {
        self.vectors * self.lanes
    }
}

/// How a contraction uses register tiles.
#[derive(Clone, Debug)]
pub struct Tiling {
    /// Which operand is which.
    pub product: Contraction,
    /// The largest tile; the edges use smaller ones.
    pub tile: TileShape,
    /// Whether tiles write to a scratch block, from which the output is then computed.
    pub staged: bool,
}

/// How to visit the points of a kernel.
#[derive(Clone, Debug)]
pub enum Strategy {
    /// A nest of loops with vectors along one axis.
    Nest,
    /// Blocks of register tiles.
    Tiled(Tiling),
}

/// The fastest way to run `kernel`, and its cycles.
pub fn choose(kernel: &Kernel, target: &Target) -> (Strategy, f64) {
    let mut best = (Strategy::Nest, nest_cycles(kernel, target));
    for product in Contraction::orientations(kernel).into_iter().flatten() {
        for staged in [false, true] {
            if let Some((tile, cycles)) = tiled_cycles(kernel, &product, staged, target)
                && cycles < best.1
            {
                best = (Strategy::Tiled(Tiling { product: product.clone(), tile, staged }), cycles);
            }
        }
    }
    best
}

/// The number of lanes with which generated code computes the formula of `kernel` along `axis`.
/// Nodes that are the same all along it are computed as scalars, and so do not count.
pub fn generated_lanes(kernel: &Kernel, axis: &Axis, target: &Target) -> usize {
    let varying = kernel.varying(|operand| axis.moves(operand));
    let mut widest = 1;
    for (node, data) in &kernel.nodes {
        if varying.contains(node) || node == kernel.result {
            // A scalar that meets a vector fills one, but an offset that is a scalar stays one.
            let splats =
                if matches!(data.term, Term::LoadAt(..)) { &[] } else { data.term.arguments() };
            let dtypes =
                splats.iter().map(|&argument| kernel.nodes[argument].dtype).chain([data.dtype]);
            widest = dtypes.map(|dtype| accumulator(dtype).real().size()).fold(widest, usize::max);
        }
    }
    let fitting = axis.extent.as_usize().map_or(usize::MAX, |extent| 1 << extent.max(1).ilog2());
    (target.vector_bytes / widest).min(fitting)
}

/// The axis along which a nest should form its vectors, as a position in [`Kernel::axes`], and the
/// cycles that one point then takes.
pub fn vector_axis(kernel: &Kernel, target: &Target) -> Option<(usize, f64)> {
    let (depth, points) = (extent(&kernel.reduced), extent(kernel.axes()));
    let parts = if kernel.nodes.values().any(|node| node.dtype.is_complex()) { 2.0 } else { 1.0 };
    let cycles = |(position, axis): (usize, &Axis)| {
        let lanes = generated_lanes(kernel, axis, target) as f64;
        let along_output = position < kernel.parallel.len();
        let access = |(operand, dtype): (Operand, &DType)| {
            let inside = kernel.reduced.iter().any(|axis| axis.moves(operand));
            let share = if inside { 1.0 } else { 1.0 / depth.max(1.0) };
            if axis.distance(operand) <= dtype.size() as f64 {
                return share * parts * parts / LOAD_PORTS / lanes;
            }
            // A large operand that is read across its lines comes from a far cache.
            let large = kernel.elements(operand) / points.max(1.0);
            let far = (axis.distance(operand) / LINE_BYTES as f64).min(1.0);
            share * parts * SCATTERED_CYCLES / LOAD_PORTS + large * far
        };
        let arithmetic = parts * parts / MULTIPLY_ADD_PORTS / lanes;
        // A short axis leaves vectors part empty, and a reduced one ends with a sum across lanes.
        let short = 1.0 + lanes / axis.extent.estimate().max(1.0);
        let across = if along_output { 0.0 } else { 4.0 * MULTIPLY_ADD_LATENCY / depth.max(1.0) };
        (position, (kernel.operands.iter().map(access).sum::<f64>() + arithmetic) * short + across)
    };
    let ordered = if kernel.form == Form::Plain { 0 } else { kernel.reduced.len() };
    let free = kernel.axes().take(kernel.axes().count() - ordered);
    free.enumerate().map(cycles).min_by(|a, b| a.1.total_cmp(&b.1))
}

fn nest_cycles(kernel: &Kernel, target: &Target) -> f64 {
    vector_axis(kernel, target).map_or(1.0, |(_, cycles)| cycles) * extent(kernel.axes())
}

/// The best tile for `product` and the cycles with it, unless it cannot be done this way.
fn tiled_cycles(
    kernel: &Kernel,
    product: &Contraction,
    staged: bool,
    target: &Target,
) -> Option<(TileShape, f64)> {
    let Contraction { dtype, a, b, .. } = *product;
    let [batch, rows, columns, depth] =
        [&product.batch, &product.rows, &product.columns, &product.depth].map(extent);
    let run_in = |operand| {
        let run = contiguous_run(&product.columns, &[operand], dtype.size());
        extent(run.into_iter().map(|position| &product.columns[position]))
    };
    let has_epilogue = kernel.reduction()?.node != kernel.result;
    let direct = product.has_runtime_tiles() && !has_epilogue;
    if batch * rows * columns * depth == 0.0 || !(staged || direct) {
        return None;
    }

    let run = if staged { columns } else { run_in(Operand::OUTPUT) };
    let (tile, per_run) = best_tile(product, [rows, run, depth], target);
    let packing = if run_in(b) >= run.min(tile.columns() as f64) {
        dtype.size() as f64 / target.vector_bytes as f64 / 2.0
    } else {
        SCATTERED_CYCLES
    };
    let staging = if staged { SCATTERED_CYCLES * rows * columns + TILE_CALL_CYCLES } else { 0.0 };
    let per_batch =
        per_run * columns / run + packing * columns * depth + staging + TILE_CALL_CYCLES;
    let waste =
        [Operand::OUTPUT, a, b].map(|operand| shared_lines(kernel, product, operand, target));
    Some((tile, LAUNCH_CYCLES + batch * per_batch + waste.iter().sum::<f64>()))
}

/// The cycles lost when the cache lines of `operand` hold elements of several matrices of a batch,
/// so that each line is fetched once for each of them.
fn shared_lines(kernel: &Kernel, product: &Contraction, operand: Operand, target: &Target) -> f64 {
    let near = product.batch.iter().filter(|axis| axis.distance(operand) < LINE_BYTES as f64);
    let size = kernel.operands[operand].size() as f64;
    let sharers = extent(near).min(LINE_BYTES as f64 / size);
    let bytes = kernel.elements(operand) * size;
    let spanned = bytes * sharers / extent(&product.batch);
    let rate = if spanned > target.l2_bytes as f64 / 4.0 { 1.0 } else { 4.0 } * BYTES_PER_CYCLE;
    bytes * (sharers - 1.0) / rate
}

/// The tile that multiplies matrices of `[rows, columns, depth]` soonest, and its cycles for that.
fn best_tile(
    product: &Contraction,
    [rows, columns, depth]: [f64; 3],
    target: &Target,
) -> (TileShape, f64) {
    let dtype = product.dtype;
    if !product.has_runtime_tiles() {
        // A generated tile has one shape, and computes all of it at the edges too.
        let tile = TileShape { rows: 4, vectors: 2, lanes: target.vector_bytes / dtype.size() };
        let tiles = (rows / tile.rows as f64).ceil() * (columns / tile.columns() as f64).ceil();
        return (tile, tiles * depth * (tile.rows * tile.vectors) as f64);
    }
    let (lanes, parts) = (target.isa.lanes(dtype), if dtype.is_complex() { 2.0 } else { 1.0 });
    let call = |rows: f64, vectors: f64| {
        let arithmetic = rows * vectors * vector_cycles(dtype);
        let loads = (rows * parts + vectors + 2.0) / LOAD_PORTS;
        // Loads compete with arithmetic a little even when they are not the limit.
        let step = arithmetic.max(loads).max(MULTIPLY_ADD_LATENCY) + loads / 4.0;
        TILE_CALL_CYCLES + rows * vectors + depth * step
    };
    // The cost of covering `length` with pieces of at most `piece`.
    let cover = |length: f64, piece: f64, cost: &dyn Fn(f64) -> f64| {
        let rest = length % piece;
        (length / piece).floor() * cost(piece) + if rest > 0.0 { cost(rest) } else { 0.0 }
    };
    let row_vectors = (columns / lanes as f64).ceil();
    let candidates = (1..=MAX_TILE_VECTORS.min(row_vectors as usize)).map(|vectors| {
        let most = max_tile_rows(target.isa.registers(), dtype.is_complex(), vectors) as f64;
        let even = (rows / (rows / most).ceil()).ceil();
        let strip = |rows| cover(row_vectors, vectors as f64, &|vectors| call(rows, vectors));
        (TileShape { rows: even as usize, vectors, lanes }, cover(rows, even, &strip))
    });
    candidates.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a row has at least one vector")
}

/// The likely number of points in a box.
pub fn extent<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> f64 {
    axes.into_iter().map(|axis| axis.extent.estimate().max(0.0)).product()
}
