//! Random small programs over every op and dtype, with shared values and symbolic sizes.

use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::{
    BinaryOp, Combiner, CompareOp, Dim, DimComparison, EinsumSpec, Op, Order, Permutation,
    Relation, TensorType, UnaryOp,
};
use tfc_runtime::DType;

use crate::data::{Elements, one_in, pick, shuffled};
use crate::draft::{Case, Draft, Node};
use crate::exactness::{Facts, is_inexact};

/// The most elements of a value, and the most terms of an einsum.
const MAX_ELEMENTS: usize = 600;

pub fn generate(seed: u64) -> Case {
    let mut draft = Draft::new(Rng::with_seed(seed));
    let symbols = (0..pick(&mut draft.rng, &[0, 0, 1, 2]))
        .map(|_| {
            let largest = pick(&mut draft.rng, &[2, 3, 5, 19]);
            draft.symbol(largest)
        })
        .collect();
    let mut generator = Generator { draft, symbols };
    generator.fresh();
    for _ in 0..generator.rng().usize(1..20) {
        generator.step();
    }

    // Most loose ends are results, and the rest are dead code. Any value may be a result as well.
    let Generator { mut draft, .. } = generator;
    let mut results = draft.unused();
    results.retain(|_| !one_in(&mut draft.rng, 8));
    while results.is_empty() || one_in(&mut draft.rng, 3) {
        results.push(pick(&mut draft.rng, &draft.nodes));
    }
    draft.finish(&results)
}

/// Every elementwise op and reduction on one dtype, which consecutive seeds take in turn.
pub fn every_op(seed: u64) -> Case {
    let mut draft = Draft::new(Rng::with_seed(seed));
    let dtype = DType::ALL[seed as usize % DType::ALL.len()];
    let ty = TensorType::new(dtype, [draft.rng.usize(2..=5), draft.rng.usize(20..=70)]);
    let [any, whole] = [Elements::Any, Elements::Whole(3)]
        .map(|elements| [(); 2].map(|()| draft.param(ty.clone(), elements)));
    let combiners = Combiner::ALL.iter().filter(|combiner| combiner.accepts(dtype));
    let ops = itertools::chain!(
        UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| Op::Unary(op)),
        BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| Op::Binary(op)),
        CompareOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| Op::Compare(op)),
        DType::ALL.map(Op::Convert),
        combiners.map(|&combiner| Op::Reduce { combiner, axes: vec![0] }),
    );
    let apply = |op: Op| {
        let result =
            [any, whole].iter().find_map(|args| draft.push(op.clone(), &args[..op.arity()]));
        result.expect("every op is exact on small whole numbers")
    };
    let results = ops.map(apply).collect_vec();
    draft.finish(&results)
}

struct Generator {
    draft: Draft,
    symbols: Vec<Dim>,
}

impl Generator {
    fn rng(&mut self) -> &mut Rng {
        &mut self.draft.rng
    }

    /// Tries to add an op on a recent value.
    fn step(&mut self) -> Option<Node> {
        let count = self.draft.nodes.len();
        let reach = if one_in(self.rng(), 3) { count } else { 1 };
        let back = self.rng().usize(..reach);
        let x = self.draft.nodes[count - 1 - back];
        let TensorType { dtype, shape } = self.draft.ty(x);
        match self.rng().u8(..32) {
            0..5 => {
                let op = self.choose(UnaryOp::ALL, |op| op.accepts(dtype))?;
                self.draft.push(Op::Unary(op), &[x])
            }
            5..12 => {
                let op = self.choose(BinaryOp::ALL, |op| op.accepts(dtype))?;
                self.pair(Op::Binary(op), x)
            }
            12..15 => {
                let op = self.choose(CompareOp::ALL, |op| op.accepts(dtype))?;
                let condition = self.pair(Op::Compare(op), x)?;
                if self.rng().bool() { self.select(condition, x) } else { Some(condition) }
            }
            15 => {
                let condition = self.operand(DType::Bool, &shape, false);
                self.select(condition, x)
            }
            16..19 => {
                let dtype = pick(self.rng(), &DType::ALL);
                self.draft.push(Op::Convert(dtype), &[x])
            }
            19..21 => self.reshape(x, &shape),
            21 => {
                let axes = shuffled(self.rng(), shape.len());
                self.draft.push(Op::Transpose(Permutation::new(axes)?), &[x])
            }
            22 => self.broadcast(x, &shape),
            23..26 => {
                let combiner = self.choose(Combiner::ALL, |combiner| combiner.accepts(dtype))?;
                let axes = (0..shape.len()).filter(|_| self.rng().bool()).collect();
                self.draft.push(Op::Reduce { combiner, axes }, &[x])
            }
            26..30 => self.einsum(x),
            30 => Some(self.index(shape)),
            _ => Some(self.fresh()),
        }
    }

    fn choose<T: Copy>(&mut self, all: &[T], keep: impl Fn(&T) -> bool) -> Option<T> {
        self.rng().choice(all.iter().copied().filter(keep).collect_vec())
    }

    fn extent(&mut self) -> Dim {
        match self.draft.rng.choice(&self.symbols).copied().filter(|_| self.draft.rng.bool()) {
            Some(n) => {
                pick(self.rng(), &[n, n, n, n, n, n + 1, n * 2, n.ceil_div(2), n.minimum(3)])
            }
            None if one_in(self.rng(), 25) => Dim::ZERO,
            None => pick(self.rng(), &[1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8, 17, 35]).into(),
        }
    }

    fn fits(&self, shape: &[Dim]) -> bool {
        let extents = shape.iter().map(|&extent| self.draft.largest(extent).max(1));
        extents.fold(1, usize::saturating_mul) <= MAX_ELEMENTS
    }

    /// A new value of any type.
    fn fresh(&mut self) -> Node {
        let mut shape = (0..self.rng().usize(..5)).map(|_| self.extent()).collect_vec();
        while !self.fits(&shape) {
            shape.pop();
        }
        // Floats have the most ops.
        let floats = [DType::F16, DType::BF16, DType::F32, DType::F64];
        let dtype = pick(self.rng(), &[&DType::ALL[..], &floats].concat());
        let whole = self.rng().bool();
        self.leaf(dtype, &shape, whole)
    }

    /// A new parameter or constant.
    fn leaf(&mut self, dtype: DType, shape: &[Dim], whole: bool) -> Node {
        let elements = if whole { Elements::Whole(self.rng().u8(1..=4)) } else { Elements::Any };
        let ty = TensorType::new(dtype, shape.iter().copied());
        match ty.static_shape().filter(|_| one_in(self.rng(), 4)) {
            Some(shape) => self.draft.constant(dtype, &shape, elements),
            None => self.draft.param(ty, elements),
        }
    }

    /// An old or a new value of this type, which has a bound if it must be `whole`.
    fn operand(&mut self, dtype: DType, shape: &[Dim], whole: bool) -> Node {
        let suits = |node: &Node| !whole || node.facts.bound.is_some();
        let mut old = self.draft.nodes.iter().copied().filter(suits).collect_vec();
        old.retain(|&node| self.draft.ty(node).shape == shape);
        let reused = self.rng().choice(old).filter(|_| self.draft.rng.bool());
        let reused = reused.and_then(|node| match self.draft.ty(node).dtype == dtype {
            true => Some(node),
            false => self.draft.push(Op::Convert(dtype), &[node]).filter(suits),
        });
        let repeats = one_in(self.rng(), 3);
        let repeated = || {
            let axes = (0..shape.len()).filter(|_| one_in(self.rng(), 3)).collect_vec();
            let small =
                self.leaf(dtype, &axes.iter().map(|&axis| shape[axis]).collect_vec(), whole);
            self.draft.push(Op::Broadcast { shape: shape.to_vec(), axes }, &[small])
        };
        let found = reused.or_else(|| repeats.then(repeated)?);
        found.unwrap_or_else(|| self.leaf(dtype, shape, whole))
    }

    /// A value of the type of `x`, which is usually whole if that is.
    fn partner(&mut self, x: Node) -> Node {
        let TensorType { dtype, shape } = self.draft.ty(x);
        let whole = is_inexact(dtype) && x.facts.bound.is_some() && !one_in(self.rng(), 5);
        self.operand(dtype, &shape, whole)
    }

    fn pair(&mut self, op: Op, x: Node) -> Option<Node> {
        let mut args = [x, self.partner(x)];
        self.rng().shuffle(&mut args);
        self.draft.push(op, &args)
    }

    fn select(&mut self, condition: Node, x: Node) -> Option<Node> {
        let mut args = [condition, x, self.partner(x)];
        self.rng().shuffle(&mut args[1..]);
        self.draft.push(Op::Select, &args)
    }

    /// An iota or a size, now and then with a guard that some calls fail.
    fn index(&mut self, shape: Vec<Dim>) -> Node {
        if let Some(&n) = self.draft.rng.choice(&self.symbols).filter(|_| self.draft.rng.bool()) {
            let nonempty = Relation { lhs: Dim::ZERO, comparison: DimComparison::Lt, rhs: n };
            let parity = Dim::from(self.draft.largest(n) % 2);
            let relation = pick(self.rng(), &[nonempty, Relation::equal(n.modulo(2), parity)]);
            self.draft.guard(relation);
        }
        let (op, dim) = match self.rng().choice(0..shape.len()) {
            Some(axis) if !one_in(self.rng(), 3) => {
                (Op::Iota { shape: shape.clone(), axis }, shape[axis])
            }
            _ => {
                let dim = self.extent() * self.extent() + self.extent();
                (Op::Size(dim), dim)
            }
        };
        let bound = self.draft.largest(dim) as f64;
        self.draft.source(op, Facts::given(DType::I64, Some(bound)))
    }

    /// Splits some extents in two, now and then shuffles them, and joins some neighbours.
    fn reshape(&mut self, x: Node, shape: &[Dim]) -> Option<Node> {
        let mut factors = Vec::new();
        for &extent in shape {
            let divisor = pick(self.rng(), &[1, 2, 2, 3, 5]);
            match extent.modulo(divisor) == Dim::ZERO {
                true => factors.extend([divisor.into(), extent.floor_div(divisor)]),
                false => factors.push(extent),
            }
        }
        if one_in(self.rng(), 3) {
            self.rng().shuffle(&mut factors);
        }
        let join = |a: Dim, b: Dim| if self.rng().bool() { Ok(a * b) } else { Err((a, b)) };
        let shape = factors.into_iter().coalesce(join).collect();
        self.draft.push(Op::Reshape(shape), &[x])
    }

    fn broadcast(&mut self, x: Node, old: &[Dim]) -> Option<Node> {
        let (mut shape, mut axes) = (Vec::new(), Vec::new());
        for extent in old.iter().map(Some).chain([None]) {
            if one_in(self.rng(), old.len() + 1) {
                shape.push(self.extent());
            }
            if let Some(&extent) = extent {
                axes.push(shape.len());
                shape.push(if extent == Dim::ONE { self.extent() } else { extent });
            }
        }
        self.fits(&shape).then(|| self.draft.push(Op::Broadcast { shape, axes }, &[x]))?
    }

    /// An einsum of `first` and up to four old or new operands.
    fn einsum(&mut self, first: Node) -> Option<Node> {
        first.facts.bound?;
        let dtype = self.draft.ty(first).dtype;
        let mut old = self.draft.nodes.clone();
        old.retain(|&node| self.draft.ty(node).dtype == dtype && node.facts.bound.is_some());

        let mut extents = Vec::new();
        let (mut operands, mut terms) = (vec![first], vec![self.label(first, &mut extents)]);
        for _ in 0..pick(self.rng(), &[0, 1, 1, 1, 2, 2, 3, 4]) {
            let operand = match one_in(self.rng(), 3) {
                true => pick(self.rng(), &old),
                false => self.neighbour(dtype, &extents),
            };
            let mut grown = extents.clone();
            let term = self.label(operand, &mut grown);
            if self.fits(&grown) {
                extents = grown;
                operands.push(operand);
                terms.push(term);
            }
        }

        let mut output = shuffled(self.rng(), extents.len());
        output.retain(|_| !one_in(self.rng(), 3));
        let repeat = self.rng().choice(&output).copied().filter(|_| one_in(self.rng(), 8));
        output.extend(repeat);
        if !self.fits(&output.iter().map(|&label| extents[label]).collect_vec()) {
            return None;
        }
        let order = self.order(operands.len());
        let letter = |label: usize| char::from_u32('a' as u32 + label as u32).unwrap();
        let inputs = terms.into_iter().map(|term| term.into_iter().map(letter));
        let spec = EinsumSpec::new(inputs, output.into_iter().map(letter)).unwrap();
        self.draft.push(Op::Einsum { spec, order }, &operands)
    }

    /// An operand that has some of `extents`, and perhaps others.
    fn neighbour(&mut self, dtype: DType, extents: &[Dim]) -> Node {
        let mut shape = extents.iter().copied().filter(|_| self.rng().bool()).collect_vec();
        shape.extend((0..self.rng().usize(..2)).map(|_| self.extent()));
        self.rng().shuffle(&mut shape);
        while !self.fits(&shape) {
            shape.pop();
        }
        self.operand(dtype, &shape, is_inexact(dtype))
    }

    /// A label for each axis of `operand`: mostly an old one that fits, or else one added to
    /// `extents`. A label may repeat, and an axis of extent 1 may stretch.
    fn label(&mut self, operand: Node, extents: &mut Vec<Dim>) -> Vec<usize> {
        let shape = self.draft.ty(operand).shape;
        let mut term = Vec::new();
        for &extent in &shape {
            let may_repeat = one_in(self.rng(), 4);
            let fits = |&label: &usize| match term.iter().position(|&used| used == label) {
                Some(earlier) => may_repeat && shape[earlier] == extent,
                None => extent == extents[label] || extent == Dim::ONE,
            };
            let old = self.choose(&(0..extents.len()).collect_vec(), fits);
            term.push(old.filter(|_| !one_in(self.rng(), 6)).unwrap_or_else(|| {
                extents.push(extent);
                extents.len() - 1
            }));
        }
        term
    }

    fn order(&mut self, mut operands: usize) -> Order {
        let mut path = Vec::new();
        while operands > 1 {
            let mut step = shuffled(self.rng(), operands);
            step.truncate(pick(self.rng(), &[1, 2, 2, 2, 3]));
            operands -= step.len() - 1;
            path.push(step);
        }
        use Order::{Auto, Greedy, LeftToRight, Optimal, Path};
        pick(self.rng(), &[Auto, Auto, Auto, LeftToRight, Greedy, Optimal, Path(path)])
    }
}
