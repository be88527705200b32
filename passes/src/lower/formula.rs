//! Turns a group into a task: a node for each member, and the form that its action asks for.

use std::collections::HashMap;

use itertools::Itertools;
use tfc_ir::kernel::{Algebra, Form, Node, Operand, Term};
use tfc_ir::{
    BinaryOp, CompareOp, Dim, Function, Indexing, InstData, Op, Semiring, Target, Value,
    accumulator,
};
use tfc_runtime::DType;

use super::fuse::{Class, classify};
use super::graph::Buffer;
use super::group::{Action, Element, Group, Index, Source};
use super::task::{Task, View};
use super::window;

/// The most threads that share a scatter by owning parts of its result. Each reads every index.
const MAX_OWNERS: usize = 8;

/// A scatter of fewer elements than this is not shared in that way.
const MIN_SHARED_UPDATES: f64 = 32768.0;

/// Nor is one whose windows are shorter than this, unless its result outgrows the cache: finding
/// that an update is another's would cost as much as applying it.
const MIN_SHARED_WINDOW: f64 = 8.0;

/// The task for `group`, where `buffer` gives the buffer of each stored value.
pub(super) fn task(
    function: &Function,
    group: &Group,
    buffer: &dyn Fn(Value) -> Buffer,
    target: &Target,
) -> Task {
    let Element { value, map } = group.target.clone();
    let output = View { buffer: Some(buffer(value)), ty: function.ty(value).clone(), map };
    let span = function.producer(value).and_then(|inst| inst.span);
    let task = Task::new(output, group.extents.clone(), group.parallel, span);
    let mut formula = Formula { function, buffer, task };

    let mut nodes = HashMap::<&Element, Node>::new();
    for (element, source) in group.members.iter().rev() {
        if !nodes.contains_key(element) {
            let node = formula.member(element, source, |operand| nodes[operand]);
            nodes.insert(element, node);
        }
    }
    let roots = group.roots.iter().map(|root| nodes[root]).collect_vec();
    formula.task.outcome = Some(match group.action {
        Action::Store => (roots[0], Form::Plain),
        Action::Fold(inst, pick) => formula.fold(&function[inst], &roots, pick),
        Action::Cumulate(inst) => formula.cumulate(&function[inst], roots[0]),
        Action::Scatter(inst) => formula.scatter(&function[inst], &roots, target),
    });
    if group.action != Action::Store || group.roots[0].value != value {
        formula.task.source.ops.extend(function.producer(value).map(|inst| inst.op.name()));
    }
    formula.task
}

struct Formula<'a> {
    function: &'a Function,
    buffer: &'a dyn Fn(Value) -> Buffer,
    task: Task,
}

impl Formula<'_> {
    fn member(
        &mut self,
        element: &Element,
        source: &Source,
        node: impl Fn(&Element) -> Node,
    ) -> Node {
        let (function, Element { value, map }) = (self.function, element);
        let ty = function.ty(*value);
        let (Source::Computed(operands) | Source::Reduced(operands)) = source else {
            return self.task.load((self.buffer)(*value), ty, map.clone());
        };
        let inst = function.producer(*value).expect("parameters are stored");
        let operands = operands.iter().map(node).collect_vec();
        if !matches!(classify(function, inst), Ok(Class::Free)) {
            self.task.source.ops.push(inst.op.name());
        }
        if let (Op::Einsum { spec, .. }, Source::Reduced(_)) = (&inst.op, source) {
            self.task.source.contraction = Some(spec.clone());
        }
        let wide = accumulator(ty.dtype);
        let algebra = match (&inst.op, source) {
            (Op::Reduce { combiner, .. }, Source::Reduced(_)) => {
                Algebra::of_combiner(*combiner, wide)
            }
            (Op::Einsum { semiring, .. }, Source::Reduced(_)) => {
                Algebra::of_semiring(*semiring, wide)
            }
            (Op::Iota { axis, .. }, _) => return self.task.counter(map[*axis]),
            (Op::Gather { shape, axes }, _) => {
                return self.gather(inst.args[0], shape, axes, map, &operands);
            }
            (op, _) => return self.pointwise(op, ty.dtype, &operands),
        };
        let total = self.task.push(wide, Term::Reduce(algebra, operands.into()));
        self.convert(total, wide, ty.dtype)
    }

    /// The node for an op that needs nothing but these elements of its operands.
    fn pointwise(&mut self, op: &Op, dtype: DType, operands: &[Node]) -> Node {
        let term = match (op, operands) {
            (Op::Constant(literal), _) => {
                let scalar = literal.0.scalars().next().expect("a fused constant has one element");
                Term::Constant(scalar.to_bits(dtype))
            }
            (Op::Size(dim), _) => Term::Size(*dim),
            (Op::Unary(op), &[x]) => Term::Unary(*op, x),
            (Op::Binary(op), &[a, b]) => Term::Binary(*op, [a, b]),
            (Op::Compare(op), &[a, b]) => Term::Compare(*op, [a, b]),
            (Op::Select, &[condition, a, b]) => Term::Select([condition, a, b]),
            (Op::Convert(_), &[x]) => Term::Convert(x),
            (Op::Bitcast(_), &[x]) => Term::Bitcast(x),
            (&Op::Einsum { semiring, .. }, _) => {
                return self.single_term(semiring, dtype, operands);
            }
            // The rest only change the index, which the operand's map has taken care of.
            _ => return operands[0],
        };
        self.task.push(dtype, term)
    }

    /// The sum of one term, the product of `factors`.
    fn single_term(&mut self, semiring: Semiring, dtype: DType, factors: &[Node]) -> Node {
        let term = match *factors {
            [a, b] => self.task.push(dtype, Term::Binary(semiring.product(), [a, b])),
            _ => factors[0],
        };
        if semiring != Semiring::MaxTimes {
            return term;
        }
        // This is the one zero that a sum does not lose: it is above a negative term.
        let zero = self.task.push(dtype, Term::Constant(semiring.zero(dtype).to_bits(dtype)));
        self.task.push(dtype, Term::Binary(semiring.sum().op(), [zero, term]))
    }

    /// The results of the scalar region of `inst` for these arguments.
    fn combine(&mut self, inst: &InstData, arguments: &[Node]) -> Vec<Node> {
        let (Op::Fold { combine: region, .. } | Op::Scatter { combine: region, .. }) = &inst.op
        else {
            unreachable!("only a fold and a scatter have a scalar region");
        };
        let params = region.params().iter().map(|param| param.value);
        let mut nodes: HashMap<Value, Node> = params.zip(arguments.iter().copied()).collect();
        for (_, inst) in region.insts() {
            let operands = inst.args.iter().map(|arg| nodes[arg]).collect_vec();
            nodes.insert(
                inst.result(),
                self.pointwise(&inst.op, region.ty(inst.result()).dtype, &operands),
            );
        }
        region.results().iter().map(|result| nodes[result]).collect()
    }

    fn convert(&mut self, node: Node, from: DType, to: DType) -> Node {
        if from == to { node } else { self.task.push(to, Term::Convert(node)) }
    }

    fn size(&mut self, size: Dim) -> Node {
        self.task.push(DType::I64, Term::Size(size))
    }

    fn integer(&mut self, op: BinaryOp, a: Node, b: Node) -> Node {
        self.task.push(DType::I64, Term::Binary(op, [a, b]))
    }

    /// The bytes by which `operand` moves for these indices along these of its axes.
    fn offset(
        &mut self,
        operand: Operand,
        indices: impl IntoIterator<Item = (usize, Node)>,
    ) -> Node {
        let mut total = None;
        for (axis, index) in indices {
            let stride = self.task.stride(operand, axis);
            let bytes = self.integer(BinaryOp::Mul, index, stride);
            total = Some(total.map_or(bytes, |total| self.integer(BinaryOp::Add, total, bytes)));
        }
        total.unwrap_or_else(|| self.size(Dim::ZERO))
    }

    fn gather(
        &mut self,
        table: Value,
        shape: &[Dim],
        axes: &[Indexing],
        map: &[Index],
        indices: &[Node],
    ) -> Node {
        let ty = self.function.ty(table);
        let windows = axes.iter().map(|axis| axis.along.map_or(Index::ZERO, |along| map[along]));
        let view =
            View { buffer: Some((self.buffer)(table)), ty: ty.clone(), map: windows.collect() };
        let operand = self.task.views.push(view);
        let clamp = |(axis, &index): (usize, &Node)| {
            let window = axes[axis].along.map_or(Dim::ONE, |along| shape[along]);
            let (first, last) = (self.size(Dim::ZERO), self.size(ty.shape[axis] - window));
            let index = self.integer(BinaryOp::Max, index, first);
            (axis, self.integer(BinaryOp::Min, index, last))
        };
        let starts =
            axes.iter().positions(|axis| axis.indexed).zip(indices).map(clamp).collect_vec();
        let offset = self.offset(operand, starts);
        self.task.push(ty.dtype, Term::LoadAt(operand, offset))
    }

    fn fold(&mut self, inst: &InstData, roots: &[Node], pick: usize) -> (Node, Form) {
        let (items, initial) = roots.split_at(inst.results.len());
        let carry =
            |(index, &result)| self.task.push(self.function.ty(result).dtype, Term::Carry(index));
        let carries = inst.results.iter().enumerate().map(carry).collect_vec();
        let next = self.combine(inst, &[&carries, items].concat());
        (carries[pick], Form::Fold { initial: initial.to_vec(), next, running: false })
    }

    fn cumulate(&mut self, inst: &InstData, item: Node) -> (Node, Form) {
        let Op::Cumulative { combiner, .. } = inst.op else {
            unreachable!("the action names its op")
        };
        let dtype = self.function.ty(inst.result()).dtype;
        let wide = accumulator(dtype);
        let initial = self.task.push(wide, Term::Constant(combiner.identity(wide).to_bits(wide)));
        let (total, item) = (self.task.push(wide, Term::Carry(0)), self.convert(item, dtype, wide));
        let mut next = self.task.push(wide, Term::Binary(combiner.op(), [total, item]));
        if dtype.is_complex() {
            // The first element stays as it is, but even the identity spreads a NaN to both parts.
            let (step, zero) =
                (self.task.counter(Index::along(self.task.parallel)), self.size(Dim::ZERO));
            let is_first = self.task.push(DType::Bool, Term::Compare(CompareOp::Eq, [step, zero]));
            next = self.task.push(wide, Term::Select([is_first, item, next]));
        }
        (
            self.convert(total, wide, dtype),
            Form::Fold { initial: vec![initial], next: vec![next], running: true },
        )
    }

    fn scatter(&mut self, inst: &InstData, roots: &[Node], target: &Target) -> (Node, Form) {
        let Op::Scatter { axes, .. } = &inst.op else { unreachable!("the action names its op") };
        let ty = self.function.ty(inst.result());
        let indices = axes
            .iter()
            .positions(|axis| axis.indexed)
            .zip(roots[1..].iter().copied())
            .collect_vec();
        let longest = indices
            .iter()
            .map(|&(axis, _)| axis)
            .max_by_key(|&axis| ty.shape[axis].estimate() as u64);
        let owners = self.owners(ty.bytes(), target);

        let mut condition = self.task.push(DType::Bool, Term::Constant(1));
        for &(axis, start) in &indices {
            let is_shared = Some(axis) == longest && owners > 1;
            if !is_shared && window::start(self.function, inst, axis).is_some() {
                continue;
            }
            let mut index = start;
            if axes[axis].along.is_some() {
                // A sum that wraps is negative, and so is dropped as it should be.
                let within = self.task.counter(self.task.views[Operand::OUTPUT].map[axis]);
                index = self.integer(BinaryOp::Add, start, within);
            }
            let (mut first, mut end) = (self.size(Dim::ZERO), self.size(ty.shape[axis]));
            if is_shared {
                let (share, owner) = (ty.shape[axis].ceil_div(owners), self.task.owner(owners));
                first = self.task.counter(owner.scaled(Dim::ZERO, share));
                let next = self.task.counter(owner.scaled(share, share));
                end = self.integer(BinaryOp::Min, next, end);
            }
            for (op, bound) in [(CompareOp::Ge, first), (CompareOp::Lt, end)] {
                let holds = self.task.push(DType::Bool, Term::Compare(op, [index, bound]));
                condition =
                    self.task.push(DType::Bool, Term::Binary(BinaryOp::And, [condition, holds]));
            }
        }
        let offset = self.offset(Operand::OUTPUT, indices);
        let old = self.task.push(ty.dtype, Term::LoadAt(Operand::OUTPUT, offset));
        (self.combine(inst, &[old, roots[0]])[0], Form::Scatter { condition, offset })
    }

    /// The number of threads that should each own a range of a scatter's result, which has `bytes`.
    /// Each applies the updates to its range in order, so the number does not change the result.
    fn owners(&self, bytes: Dim, target: &Target) -> usize {
        let points =
            |extents: &[Dim]| extents.iter().map(|extent| extent.estimate()).product::<f64>();
        let (window, indices) = self.task.extents.split_at(self.task.parallel);
        let (window, indices) = (points(window), points(indices));
        let repays = window >= MIN_SHARED_WINDOW || bytes.estimate() > target.l2_bytes as f64;
        // With more window than indices, the threads divide the window instead.
        let shares = repays && window * indices >= MIN_SHARED_UPDATES && window < indices;
        if shares { target.cores.min(MAX_OWNERS) } else { 1 }
    }
}
