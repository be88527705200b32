//! Computes the nodes of a kernel at the points of one vector.

use cranelift_entity::{EntitySet, SecondaryMap};
use tfc_ir::kernel::{Kernel, Node, Operand, Term};
use tfc_ir::{UnaryOp, cost};
use tfc_runtime::DType;

use super::walk::{Cursor, Loop, Point, Unroll, walk};
use crate::element::Elements;
use crate::frame::Frame;

/// The vectors that a short formula computes in one turn of its loop.
const MAX_VECTORS: usize = 4;

/// The instructions in one turn of a loop past which unrolling gains nothing.
const UNROLL_BUDGET: usize = 32;

/// The code for the formula of a kernel.
#[derive(Clone, Copy)]
pub(super) struct Formula<'f, 'a> {
    pub frame: &'f Frame<'a>,
    pub kernel: &'f Kernel,
}

/// How far to unroll the innermost loop of `kernel`.
pub(super) fn unroll(kernel: &Kernel) -> Unroll {
    let instructions = kernel.nodes.values().map(|node| match node.term {
        Term::Unary(
            UnaryOp::Exp | UnaryOp::Log | UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tanh,
            _,
        ) => 30,
        _ if matches!(node.dtype, DType::F16 | DType::BF16) => 10,
        _ if node.dtype.is_complex() => 4,
        _ => 1,
    });
    let vectors = (UNROLL_BUDGET / instructions.sum::<usize>()).clamp(1, MAX_VECTORS);
    Unroll { lanes: cost::generated_lanes(kernel), vectors: 1 << vectors.ilog2() }
}

impl<'a> Formula<'_, 'a> {
    /// Stores the result at every point of a box, for a kernel that needs no reduction.
    pub fn store_box(self, loops: &[Loop<'a>], origin: &Cursor<'a>) {
        walk(self.frame, loops, origin, unroll(self.kernel), &|cursor, vectors| {
            self.store(cursor, vectors, &[]);
        });
    }

    /// Stores the result for each of `vectors`, given the value of the reduction for each, if any.
    pub fn store(self, cursor: &Cursor<'a>, vectors: &[&[Point]], reduced: &[Elements<'a>]) {
        // With all loads before all stores, the backend can tell that a repeated load is redundant.
        let result = |(index, points): (usize, &&[Point])| {
            self.evaluate(&[self.kernel.result], cursor, points, reduced.get(index).copied())[0]
        };
        let results: Vec<Elements> = vectors.iter().enumerate().map(result).collect();
        let size = self.kernel.operands[Operand::OUTPUT].size();
        for (result, points) in results.into_iter().zip(vectors) {
            result.store(&cursor.access(self.frame, Operand::OUTPUT, size, points));
        }
    }

    /// The values of `roots`, where the kernel's reduction has the value `reduced`.
    pub fn evaluate(
        self,
        roots: &[Node],
        cursor: &Cursor<'a>,
        points: &[Point],
        reduced: Option<Elements<'a>>,
    ) -> Vec<Elements<'a>> {
        let Self { frame, kernel } = self;
        let mut needed: EntitySet<Node> = EntitySet::new();
        needed.extend(roots.iter().copied());
        for (node, data) in kernel.nodes.iter().rev() {
            if needed.contains(node) && !matches!(data.term, Term::Reduce(..)) {
                needed.extend(data.term.arguments().iter().copied());
            }
        }

        let mut values = SecondaryMap::<Node, Option<Elements>>::new();
        let get = |values: &SecondaryMap<Node, Option<Elements<'a>>>, node: Node| {
            values[node].expect("a node follows those that it uses")
        };
        for (node, data) in kernel.nodes.iter().filter(|(node, _)| needed.contains(*node)) {
            let (dtype, value) = (data.dtype, |node| get(&values, node));
            values[node] = Some(match data.term {
                Term::Load(operand) => {
                    Elements::load(dtype, &cursor.access(frame, operand, dtype.size(), points))
                }
                Term::Position(operand) => {
                    let position = |point: &Point| cursor.0[operand] + frame.dim(point.0[operand]);
                    Elements::real(
                        dtype,
                        frame.code.vector(&points.iter().map(position).collect::<Vec<_>>()),
                    )
                }
                Term::Constant(bits) => Elements::constant(frame.code, dtype, bits, points.len()),
                Term::Size(dim) => Elements::real(dtype, frame.dim(dim).splat(points.len())),
                Term::Unary(op, x) => value(x).unary(frame, op),
                Term::Binary(op, [a, b]) => value(a).binary(op, value(b)),
                Term::Compare(op, [a, b]) => value(a).compare(op, value(b)),
                Term::Select([condition, a, b]) => value(condition).select(value(a), value(b)),
                Term::Convert(x) => value(x).convert(dtype),
                Term::Reduce(..) => reduced.expect("only the epilogue uses the reduction"),
            });
        }
        roots.iter().map(|&root| get(&values, root)).collect()
    }
}
