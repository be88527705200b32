//! Random chains of ops that are made to become bands. Most steps keep to one index of the leading
//! axes; some look across them, and so must end a band. Floats hold small whole numbers.

use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::{
    BinaryOp, Combiner, Cut, Dim, EinsumSpec, Indexing, Op, Order, Permutation, Semiring, Target,
    TensorType,
};
use tfc_runtime::DType;

use crate::case::Case;
use crate::data::{Elements, one_in, pick, shuffled};
use crate::draft::{Draft, Node};
use crate::exactness::Facts;

/// One chain on values that are many times the size of the caches, or several on values that are not.
pub fn generate(seed: u64) -> Case {
    let mut draft = Draft::new(Rng::with_seed(seed));
    let dtype = pick(&mut draft.rng, &[DType::F64, DType::F64, DType::F32, DType::I32, DType::I64]);
    let is_tiled = !one_in(&mut draft.rng, 4);
    let mut maker = Maker { draft, dtype, nodes: Vec::new() };
    let chains = if is_tiled { 1 } else { maker.draft.rng.usize(2..=4) };
    let mut results = (0..chains).map(|_| maker.chain(is_tiled)).collect_vec();

    let Maker { mut draft, nodes, .. } = maker;
    results.extend(one_in(&mut draft.rng, 3).then(|| pick(&mut draft.rng, &nodes)));
    let cores = draft.rng.usize(if is_tiled { 1..=4 } else { 2..=4 });
    let l2_bytes = if is_tiled { draft.rng.usize(1..=8) << 10 } else { 512 << 10 };
    let (l1_bytes, l3_bytes) = (l2_bytes / 2, l2_bytes);
    let target = Target { l1_bytes, l2_bytes, l3_bytes, cores, ..Target::GENERIC };
    Case { target, ..draft.finish(&results) }
}

struct Maker {
    draft: Draft,
    dtype: DType,
    nodes: Vec<Node>,
}

impl Maker {
    fn chain(&mut self, may_be_symbolic: bool) -> Node {
        let (heads, rows) = (self.draft.rng.usize(2..=3), self.draft.rng.usize(24..=100));
        let mut extent = |extent: usize| match may_be_symbolic && one_in(&mut self.draft.rng, 4) {
            true => self.draft.symbol(extent),
            false => extent.into(),
        };
        let mut shape = vec![extent(heads), extent(rows), self.width()];
        shape.drain(..self.draft.rng.usize(..=1));
        let mut x = self.param(shape);
        for _ in 0..self.draft.rng.usize(3..=9) {
            x = self.step(x).unwrap_or(x);
            self.nodes.push(x);
        }
        let axes = vec![self.draft.rng.usize(..self.draft.ty(x).rank() - 1)];
        let combiner = pick(&mut self.draft.rng, &[Combiner::Sum, Combiner::Max]);
        let mut total = None;
        if one_in(&mut self.draft.rng, 3) {
            total = self.draft.push(Op::Reduce { combiner, axes }, &[x]);
        }
        total.unwrap_or(x)
    }

    fn width(&mut self) -> Dim {
        pick(&mut self.draft.rng, &[4, 6, 12, 16, 17, 24]).into()
    }

    fn param(&mut self, shape: Vec<Dim>) -> Node {
        self.draft.param(TensorType { dtype: self.dtype, shape }, Elements::Whole(2))
    }

    /// A value with the leading axes of `x`, unless it could round.
    fn step(&mut self, x: Node) -> Option<Node> {
        let shape = self.draft.ty(x).shape;
        let last = shape.len() - 1;
        let any_axis = self.draft.rng.usize(..=last);
        let mostly_last = if one_in(&mut self.draft.rng, 4) { any_axis } else { last };
        let other = match self.draft.rng.u8(..14) {
            0..=3 => return self.product(x),
            4..=6 => self.spread(x, mostly_last)?,
            7 => {
                let running = Op::Cumulative { combiner: Combiner::Max, axis: mostly_last };
                self.draft.push(running, &[x])?
            }
            8 => {
                let flat = [&shape[..last - 1], &[shape[last - 1] * shape[last]]].concat();
                let split = [&shape[..last], &[Dim::from(2), shape[last].floor_div(2)]].concat();
                let is_even = shape[last].modulo(2) == Dim::ZERO;
                let seen = if is_even && mostly_last == last { split } else { flat };
                let axis = seen.len() - 1;
                let y = self.draft.push(Op::Reshape(seen), &[x])?;
                let y = self.spread(y, axis)?;
                self.draft.push(Op::Reshape(shape), &[y])?
            }
            9 => {
                let cut = |(axis, &extent): (usize, &Dim)| match axis == any_axis {
                    true => Cut { start: extent - 1, step: -1, extent },
                    false => Cut { start: Dim::ZERO, step: 1, extent },
                };
                self.draft.push(Op::Slice(shape.iter().enumerate().map(cut).collect()), &[x])?
            }
            10 => {
                let indices = TensorType::new(DType::I64, shape.iter().copied());
                let indices = self.draft.param(indices, Elements::Indices(4));
                let indexing = |axis| Indexing {
                    indexed: axis == last,
                    along: (axis != last).then_some(axis),
                };
                let axes = (0..=last).map(indexing).collect();
                self.draft.push(Op::Gather { shape, axes }, &[x, indices])?
            }
            11 => {
                let facts = Facts::given(DType::I64, Some(100.0));
                let index = self.draft.vouch(Op::Iota { shape, axis: any_axis }, &[], &[facts])[0];
                self.draft.push(Op::Convert(self.dtype), &[index])?
            }
            _ => {
                let earlier = self.nodes.iter().filter(|&&node| self.draft.ty(node).shape == shape);
                *earlier.rev().nth(1)?
            }
        };
        let op = pick(&mut self.draft.rng, &[BinaryOp::Add, BinaryOp::Sub, BinaryOp::Max]);
        self.draft.push(Op::Binary(op), &[x, other])
    }

    /// A reduction of `x` along `axis`, repeated along it.
    fn spread(&mut self, x: Node, axis: usize) -> Option<Node> {
        let shape = self.draft.ty(x).shape;
        let combiner = pick(&mut self.draft.rng, &[Combiner::Sum, Combiner::Max]);
        let total = self.draft.push(Op::Reduce { combiner, axes: vec![axis] }, &[x])?;
        let axes = (0..shape.len()).filter(|&other| other != axis).collect();
        self.draft.push(Op::Broadcast { shape, axes }, &[total])
    }

    /// `x` times a matrix, which may differ along the leading axes.
    fn product(&mut self, x: Node) -> Option<Node> {
        let mut extents = self.draft.ty(x).shape;
        let rank = extents.len();
        extents.push(self.width());
        let rng = &mut self.draft.rng;
        let own = (0..=rank).filter(|&label| label + 1 >= rank || label == 0 && one_in(rng, 3));
        let own = own.collect_vec();
        let order = Permutation::new(shuffled(rng, own.len()))?;
        let terms = [(0..rank).collect_vec(), order.apply(&own)];
        let output = (0..rank - 1).chain([rank]).collect_vec();
        let matrix = self.param(terms[1].iter().map(|&label| extents[label]).collect());
        let spec = EinsumSpec::new(&terms, &output).unwrap();
        let einsum = Op::Einsum { spec, order: Order::Auto, semiring: Semiring::Arithmetic };
        self.draft.push(einsum, &[x, matrix])
    }
}
