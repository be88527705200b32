//! Random chains of contractions, sums, scalings and views over a few shared tensors: what
//! regrouping feeds on. Floats hold small whole numbers, so every grouping is exact.

use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::{BinaryOp, Dim, EinsumSpec, Op, Order, Permutation, Semiring, TensorType, UnaryOp};
use tfc_runtime::DType;

use crate::case::Case;
use crate::data::{Elements, one_in, pick, shuffled};
use crate::draft::{Draft, Node};

const MAX_RANK: usize = 3;

pub fn generate(seed: u64) -> Case {
    let mut draft = Draft::new(Rng::with_seed(seed));
    let dtype = pick(&mut draft.rng, &[DType::F64, DType::F64, DType::C128, DType::I32, DType::U8]);
    // A symbol is planned for as if it were large, so rewrites pay although the calls are small.
    let extents = vec![draft.symbol(4), pick(&mut draft.rng, &[1, 2, 3]).into()];
    let tropical = dtype == DType::F64 && one_in(&mut draft.rng, 5);
    let mut maker = Maker { draft, dtype, extents, tropical, nodes: Vec::new() };
    let shape = maker.shape();
    maker.tensor(&shape);
    for _ in 0..maker.draft.rng.usize(3..=10) {
        let made = maker.step();
        maker.nodes.extend(made);
    }
    let Maker { mut draft, nodes, .. } = maker;
    let mut results = draft.unused();
    results.extend(one_in(&mut draft.rng, 3).then(|| pick(&mut draft.rng, &nodes)));
    draft.finish(&results)
}

struct Maker {
    draft: Draft,
    dtype: DType,
    extents: Vec<Dim>,
    /// Whether most einsums are max-plus.
    tropical: bool,
    nodes: Vec<Node>,
}

impl Maker {
    fn extent(&mut self) -> Dim {
        self.extents[usize::from(one_in(&mut self.draft.rng, 4))]
    }

    fn shape(&mut self) -> Vec<Dim> {
        (0..pick(&mut self.draft.rng, &[0, 1, 1, 2, 2, 2, 3])).map(|_| self.extent()).collect()
    }

    /// An earlier value of this shape, or a new input.
    fn tensor(&mut self, shape: &[Dim]) -> Node {
        let fitting = self.nodes.iter().copied().filter(|&node| self.draft.ty(node).shape == shape);
        let fitting = fitting.collect_vec();
        if !fitting.is_empty() && self.draft.rng.bool() {
            return pick(&mut self.draft.rng, &fitting);
        }
        let ty = TensorType::new(self.dtype, shape.iter().copied());
        self.nodes.push(self.draft.param(ty, Elements::Whole(2)));
        self.nodes[self.nodes.len() - 1]
    }

    /// One more op on a recent value, unless it could round.
    fn step(&mut self) -> Option<Node> {
        let x = pick(&mut self.draft.rng, &self.nodes[self.nodes.len().saturating_sub(2)..]);
        let shape = self.draft.ty(x).shape;
        let sign = Op::Binary(pick(&mut self.draft.rng, &[BinaryOp::Add, BinaryOp::Sub]));
        match self.draft.rng.u8(..12) {
            0 => self.draft.push(Op::Unary(UnaryOp::Neg), &[x]),
            1 => {
                let axes = Permutation::new(shuffled(&mut self.draft.rng, shape.len()))?;
                self.draft.push(Op::Transpose(axes), &[x])
            }
            2 | 3 => {
                let axes = (0..shape.len()).filter(|_| self.draft.rng.bool()).collect_vec();
                let small = self.tensor(&axes.iter().map(|&axis| shape[axis]).collect_vec());
                let wide = self.draft.push(Op::Broadcast { shape, axes }, &[small])?;
                let op =
                    if one_in(&mut self.draft.rng, 4) { sign } else { Op::Binary(BinaryOp::Mul) };
                self.draft.push(op, &[x, wide])
            }
            4 | 5 => {
                let y = self.tensor(&shape);
                self.draft.push(sign, &[y, x])
            }
            6 | 7 => self.like_terms(x, sign),
            _ => {
                let (op, shapes) = self.einsum(&shape);
                self.apply(op, x, &shapes)
            }
        }
    }

    /// `x b ± x c`, perhaps after another addend, and perhaps with one term transposed.
    fn like_terms(&mut self, x: Node, sign: Op) -> Option<Node> {
        let (op, shapes) = self.einsum(&self.draft.ty(x).shape);
        let (mut left, mut right) =
            (self.apply(op.clone(), x, &shapes)?, self.apply(op, x, &shapes)?);
        let shape = self.draft.ty(left).shape;
        let axes = Permutation::new(shuffled(&mut self.draft.rng, shape.len()))?;
        if axes.apply(&shape) == shape && one_in(&mut self.draft.rng, 3) {
            right = self.draft.push(Op::Transpose(axes), &[right])?;
        }
        if self.draft.rng.bool() {
            let mut args = [left, self.tensor(&shape)];
            self.draft.rng.shuffle(&mut args);
            let op = pick(&mut self.draft.rng, &[BinaryOp::Add, BinaryOp::Sub]);
            left = self.draft.push(Op::Binary(op), &args)?;
        }
        self.draft.push(sign, &[left, right])
    }

    fn apply(&mut self, op: Op, first: Node, shapes: &[Vec<Dim>]) -> Option<Node> {
        let others = shapes.iter().map(|shape| self.tensor(shape));
        let args = [first].into_iter().chain(others).collect_vec();
        self.draft.push(op, &args)
    }

    /// An einsum whose first operand has this shape, and the shapes of its other operands.
    fn einsum(&mut self, first: &[Dim]) -> (Op, Vec<Vec<Dim>>) {
        let mut extents = first.to_vec();
        extents.extend([self.extent(), self.extent()]);
        let rng = &mut self.draft.rng;
        let mut terms = vec![(0..first.len()).collect_vec()];
        for _ in 0..pick(rng, &[0, 1, 1, 1, 1, 2, 3]) {
            // A label that comes up twice reads a diagonal.
            terms.push((0..rng.usize(1..=2)).map(|_| rng.usize(..extents.len())).collect());
        }
        let uses = terms.iter().flatten().copied().counts();
        let mut output = shuffled(rng, extents.len());
        output.retain(|label| uses.get(label).is_some_and(|&uses| (uses == 1) != one_in(rng, 4)));
        output.truncate(MAX_RANK);

        let is_tropical = self.tropical && !one_in(rng, 4);
        let semiring = if is_tropical { Semiring::MaxPlus } else { Semiring::Arithmetic };
        let spec = EinsumSpec::new(&terms, &output).unwrap();
        let shapes =
            terms[1..].iter().map(|term| term.iter().map(|&label| extents[label]).collect());
        (Op::Einsum { spec, order: Order::Auto, semiring }, shapes.collect())
    }
}
