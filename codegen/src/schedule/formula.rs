//! Computes the nodes of a kernel at the points of one vector.
//!
//! A node that is the same at all of them is computed once, as a scalar. So a gather whose index does
//! not change along the vector is a plain vector load.

use cranelift_entity::{EntitySet, SecondaryMap};
use tfc_ir::kernel::{Axis, Form, Kernel, Node, Operand, Term};
use tfc_ir::{BinaryOp, Target, UnaryOp, cost};
use tfc_runtime::DType;

use super::transpose::Tiles;
use super::walk::{Cursor, Loop, Point, Unroll, walk};
use crate::element::{Access, Elements};
use crate::frame::Frame;
use crate::loops::V;

/// The vectors that a short formula computes in one turn of its loop.
const MAX_VECTORS: usize = 4;

/// The instructions in one turn of a loop past which unrolling gains nothing.
const UNROLL_BUDGET: usize = 32;

/// The most instructions that widening the vectors of a formula may make of it.
const SPAN_BUDGET: usize = 256;

/// The code for the formula of a kernel.
#[derive(Clone, Copy)]
pub(super) struct Formula<'f, 'a> {
    pub frame: &'f Frame<'a>,
    pub kernel: &'f Kernel,
}

/// How far to unroll an innermost loop of `kernel` that goes along `axis`.
pub(super) fn unroll(kernel: &Kernel, axis: Option<&Axis>, target: &Target) -> Unroll {
    let Some(axis) = axis else { return Unroll::NONE };
    let varying = kernel.varying(|operand| axis.moves(operand));
    // An epilogue is outside the innermost loop.
    let inside = needed(kernel, kernel.reduction().map_or(&[], |reduction| reduction.factors));
    let counts = |node| varying.contains(node) && (inside.is_empty() || inside.contains(node));
    let nodes = kernel.nodes.iter().filter(|(node, _)| counts(*node));
    let instructions = nodes.map(|(_, node)| match node.term {
        Term::Unary(op, _) if !op.is_quick() && !matches!(op, UnaryOp::Sqrt | UnaryOp::Rsqrt) => 30,
        Term::Binary(op, _) if !op.is_quick() && op != BinaryOp::Div => 30,
        _ if matches!(node.dtype, DType::F16 | DType::BF16) => 10,
        _ if node.dtype.is_complex() => 4,
        _ => 1,
    });
    let instructions = instructions.sum::<usize>().max(1);
    let fitting = |budget: usize, most| 1 << (budget / instructions).clamp(1, most).ilog2();
    let (lanes, vectors) =
        (cost::generated_lanes(kernel, axis, target), fitting(UNROLL_BUDGET, MAX_VECTORS));
    // In a long formula each step waits for the last, and a processor looks too little ahead to
    // start on the next vector. The parts of a wider vector take each step side by side.
    let room = axis.extent.as_usize().map_or(usize::MAX, |extent| extent / lanes);
    let span =
        if vectors == 1 { fitting(SPAN_BUDGET, target.vector_span.min(room).max(1)) } else { 1 };
    Unroll { lanes: lanes * span, vectors }
}

/// The nodes that it takes to compute `roots`, given the value of the reduction.
pub(super) fn needed(kernel: &Kernel, roots: &[Node]) -> EntitySet<Node> {
    let mut needed = EntitySet::new();
    needed.extend(roots.iter().copied());
    for (node, data) in kernel.nodes.iter().rev() {
        if needed.contains(node) && !matches!(data.term, Term::Reduce(..)) {
            needed.extend(data.term.arguments().iter().copied());
        }
    }
    needed
}

/// The values of some nodes for one vector.
pub(super) type Known<'a> = SecondaryMap<Node, Option<Elements<'a>>>;

impl<'a> Formula<'_, 'a> {
    /// Stores the result at every point of a box, for a kernel that needs no reduction.
    pub fn store_box(self, loops: &[Loop<'a>], origin: &Cursor<'a>) {
        let unroll =
            unroll(self.kernel, loops.first().map(|first| &first.axis), self.frame.target());
        // A long formula hides its gathers, and would be repeated for each row of a tile.
        let tiles = Tiles::plan(self, loops, unroll.lanes).filter(|_| unroll.vectors > 1);
        let (loops, origin) = match tiles {
            Some(tiles) => tiles.store(origin),
            None => (loops.to_vec(), origin.clone()),
        };
        walk(self.frame, &loops, &origin, unroll, &|cursor, vectors| {
            self.store(cursor, vectors, &|_| Vec::new())
        });
    }

    /// Stores the result for each of `vectors`, where `carried` gives what the loops around have
    /// computed for the vector at a position.
    pub fn store(
        self,
        cursor: &Cursor<'a>,
        vectors: &[&[Point]],
        carried: &dyn Fn(usize) -> Vec<Elements<'a>>,
    ) {
        // With all loads before all stores, the backend can tell that a repeated load is redundant.
        let result = |(index, points): (usize, &&[Point])| {
            self.evaluate(&[self.kernel.result], cursor, points, &carried(index))[0]
        };
        let results: Vec<Elements> = vectors.iter().enumerate().map(result).collect();
        let mut target = cursor.clone();
        if let Form::Scatter { offset, .. } = self.kernel.form {
            target.0[Operand::OUTPUT] = target.0[Operand::OUTPUT] + self.scalar(offset, cursor);
        }
        let size = self.kernel.operands[Operand::OUTPUT].size();
        for (result, points) in results.into_iter().zip(vectors) {
            result.store(&target.access(self.frame, Operand::OUTPUT, size, points));
        }
    }

    /// The value of a bool or integer `node` at `cursor`.
    pub fn scalar(self, node: Node, cursor: &Cursor<'a>) -> V<'a> {
        self.evaluate(&[node], cursor, &[Point::at(cursor)], &[])[0].value()
    }

    /// The values of `roots`, where `carried` holds the kernel's carries or its reduction.
    pub fn evaluate(
        self,
        roots: &[Node],
        cursor: &Cursor<'a>,
        points: &[Point],
        carried: &[Elements<'a>],
    ) -> Vec<Elements<'a>> {
        let mut values = Values { formula: self, cursor, carried, known: Known::new() };
        values.extend(needed(self.kernel, roots).iter(), points);
        roots.iter().map(|&root| values.get(root, points.len())).collect()
    }

    /// The nodes behind `factors` that are the same all along the reduced axes.
    pub fn invariants(self, factors: &[Node], cursor: &Cursor<'a>, points: &[Point]) -> Known<'a> {
        let kernel = self.kernel;
        let varying =
            kernel.varying(|operand| kernel.reduced.iter().any(|axis| axis.moves(operand)));
        let mut values = Values { formula: self, cursor, carried: &[], known: Known::new() };
        values
            .extend(needed(kernel, factors).iter().filter(|&node| !varying.contains(node)), points);
        values.known
    }

    /// The values of `roots`, where some of the nodes behind them are `known`.
    pub fn evaluate_given(
        self,
        roots: &[Node],
        cursor: &Cursor<'a>,
        points: &[Point],
        known: &Known<'a>,
    ) -> Vec<Elements<'a>> {
        let mut values = Values { formula: self, cursor, carried: &[], known: known.clone() };
        values.extend(needed(self.kernel, roots).iter().filter(|&n| known[n].is_none()), points);
        roots.iter().map(|&root| values.get(root, points.len())).collect()
    }
}

/// The nodes computed so far for one vector.
struct Values<'v, 'a> {
    formula: Formula<'v, 'a>,
    cursor: &'v Cursor<'a>,
    carried: &'v [Elements<'a>],
    known: Known<'a>,
}

impl<'a> Values<'_, 'a> {
    /// Computes `nodes`, in ascending order, at `points`.
    fn extend(&mut self, nodes: impl Iterator<Item = Node>, points: &[Point]) {
        let moves = |operand| points.iter().any(|point| point.0[operand] != points[0].0[operand]);
        let varying = self.formula.kernel.varying(moves);
        for node in nodes {
            let points = if varying.contains(node) { points } else { &points[..1] };
            self.known[node] = Some(self.compute(node, points));
        }
    }

    fn get(&self, node: Node, lanes: usize) -> Elements<'a> {
        let (data, value) = (&self.formula.kernel.nodes[node], self.as_computed(node));
        match data.term {
            _ if value.lanes() == lanes => value,
            Term::Constant(bits) => {
                Elements::constant(self.formula.frame.code, data.dtype, bits, lanes)
            }
            _ => value.splat(lanes),
        }
    }

    fn as_computed(&self, node: Node) -> Elements<'a> {
        self.known[node].expect("a node follows those that it uses")
    }

    fn compute(&self, node: Node, points: &[Point]) -> Elements<'a> {
        let (Formula { frame, kernel }, cursor) = (self.formula, self.cursor);
        let (dtype, value) = (kernel.nodes[node].dtype, |node| self.get(node, points.len()));
        match kernel.nodes[node].term {
            Term::Load(operand) => {
                Elements::load(dtype, &cursor.access(frame, operand, dtype.size(), points))
            }
            Term::LoadAt(operand, offset) => {
                let offsets = self.as_computed(offset).value();
                Elements::load(dtype, &self.access_at(operand, offsets, points))
            }
            Term::Position(operand) => {
                let offsets = points.iter().map(|point| frame.dim(point.0[operand]));
                let offsets = frame.code.vector(&offsets.collect::<Vec<_>>());
                Elements::real(dtype, cursor.0[operand].splat(points.len()) + offsets)
            }
            Term::Constant(bits) => Elements::constant(frame.code, dtype, bits, points.len()),
            Term::Size(dim) => Elements::real(dtype, frame.dim(dim)),
            Term::Unary(op, x) => value(x).unary(frame, op),
            Term::Binary(op, [a, b]) => value(a).binary(frame, op, value(b)),
            Term::Compare(op, [a, b]) => value(a).compare(op, value(b)),
            Term::Select([condition, a, b]) => value(condition).select(value(a), value(b)),
            Term::Convert(x) => value(x).convert(dtype),
            Term::Bitcast(x) => value(x).bitcast(dtype),
            Term::Reduce(..) => self.carried[0],
            Term::Carry(index) => self.carried[index],
        }
    }

    /// Where the elements of `operand` are that lie `offsets` from `points`: one offset, or one each.
    fn access_at(&self, operand: Operand, offsets: V<'a>, points: &[Point]) -> Access<'a> {
        let (Formula { frame, kernel }, start) = (self.formula, self.cursor.0[operand]);
        if offsets.ty.lanes == 1 {
            let mut moved = self.cursor.clone();
            moved.0[operand] = start + offsets;
            return moved.access(frame, operand, kernel.operands[operand].size(), points);
        }
        let address =
            |(point, offset): (&Point, V<'a>)| frame.address(start + offset, point.0[operand]);
        Access::Scattered(points.iter().zip(offsets.scalars()).map(address).collect())
    }
}
