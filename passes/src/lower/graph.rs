//! The fused program as steps that read and write buffers, before strides and offsets are chosen.
//!
//! Each buffer is written by at most one step, which comes before those that read it.

use std::collections::HashMap;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use tfc_ir::kernel::{Axis, Base, Kernel, Node, NodeData, Operand, Term, coalesce};
use tfc_ir::{BinaryOp, Combiner, Dim, Function, Op, Span, TensorType, Value, accumulator};
use tfc_runtime::{DType, Tensor};

use super::fuse::Fusion;
use super::group::{AxisMap, Element, Group, Source, identity_map};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Buffer(u32);
entity_impl!(Buffer, "buffer");

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Step(u32);
entity_impl!(Step, "step");

#[derive(Default)]
pub(super) struct Graph {
    pub buffers: PrimaryMap<Buffer, BufferData>,
    pub steps: PrimaryMap<Step, StepData>,
    pub constants: Vec<Tensor>,
}

pub(super) struct BufferData {
    pub ty: TensorType,
    pub home: Home,
    /// `None` where the compiler may choose.
    pub layout: Option<Layout>,
}

/// Who provides a buffer's memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Outside(Base),
    Arena,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Layout {
    /// Only a buffer with this layout may be viewed under another shape.
    #[default]
    RowMajor,
    /// Strides in elements.
    Strided(Vec<Dim>),
}

impl Layout {
    /// The dense layout that has the axes of `shape` in `order`, outermost first.
    pub fn dense(shape: &[Dim], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        Self::Strided(dense_strides(shape, order))
    }

    /// The strides in elements of a view with this shape.
    pub fn strides(&self, shape: &[Dim]) -> Vec<Dim> {
        match self {
            Self::RowMajor => dense_strides(shape, 0..shape.len()),
            Self::Strided(strides) => strides.clone(),
        }
    }
}

fn dense_strides(shape: &[Dim], order: impl DoubleEndedIterator<Item = usize>) -> Vec<Dim> {
    let (mut strides, mut next) = (vec![Dim::ZERO; shape.len()], Dim::ONE);
    for axis in order.rev() {
        strides[axis] = next;
        next = next * shape[axis];
    }
    strides
}

/// An operand of a step.
pub(super) struct View {
    /// `None` for the index along the one axis in `map`.
    pub buffer: Option<Buffer>,
    pub ty: TensorType,
    pub map: AxisMap,
}

/// A kernel that lacks only its strides.
pub(super) struct StepData {
    /// The axes of the output, followed by those of the reduction.
    pub extents: Vec<Dim>,
    pub views: PrimaryMap<Operand, View>,
    nodes: PrimaryMap<Node, NodeData>,
    pub span: Option<Span>,
}

impl StepData {
    /// A step that stores a value of type `ty` to `buffer`: the last node that it is given.
    fn storing(buffer: Buffer, ty: &TensorType, extents: Vec<Dim>, span: Option<Span>) -> Self {
        let output = View { buffer: Some(buffer), ty: ty.clone(), map: identity_map(&ty.shape) };
        Self { extents, views: [output].into_iter().collect(), nodes: PrimaryMap::new(), span }
    }

    fn push(&mut self, dtype: DType, term: Term) -> Node {
        self.nodes.push(NodeData { dtype, term })
    }

    fn load(&mut self, buffer: Buffer, ty: &TensorType, map: AxisMap) -> Node {
        let operand = self.views.push(View { buffer: Some(buffer), ty: ty.clone(), map });
        self.push(ty.dtype, Term::Load(operand))
    }

    /// The buffer that the step writes.
    pub fn output(&self) -> Buffer {
        self.views[Operand::OUTPUT].buffer.expect("the output is in memory")
    }

    /// The buffers that the step reads, with repeats.
    pub fn inputs(&self) -> impl Iterator<Item = Buffer> {
        self.views.values().skip(1).filter_map(|view| view.buffer)
    }

    /// The step's axes, one for each of `extents`, when its buffers have these layouts.
    pub fn axes<'a>(&self, layout: impl Fn(Buffer) -> &'a Layout) -> Vec<Axis> {
        let still = || self.views.keys().map(|_| Dim::ZERO).collect();
        let mut axes: Vec<Axis> =
            self.extents.iter().map(|&extent| Axis { extent, strides: still() }).collect();
        for (operand, view) in &self.views {
            let (strides, size) = match view.buffer {
                Some(buffer) => (layout(buffer).strides(&view.ty.shape), view.ty.dtype.size()),
                None => (vec![Dim::ONE], 1),
            };
            for (axis, stride) in view.map.iter().zip(strides) {
                if let Some(axis) = *axis {
                    axes[axis].strides[operand] = axes[axis].strides[operand] + stride * size;
                }
            }
        }
        axes
    }

    /// The step's kernel when its buffers have these layouts.
    pub fn kernel<'a>(&self, layout: impl Fn(Buffer) -> &'a Layout) -> Kernel {
        let mut parallel = self.axes(layout);
        let reduced = parallel.split_off(self.views[Operand::OUTPUT].ty.rank());
        Kernel {
            parallel: coalesce(parallel),
            reduced: coalesce(reduced),
            operands: self.views.values().map(|view| view.ty.dtype).collect(),
            nodes: self.nodes.clone(),
            result: self.nodes.keys().next_back().expect("a step computes something"),
        }
    }
}

/// Gives each stored value a buffer, and each group a step.
pub(super) fn build(function: &Function, fusion: Fusion) -> Graph {
    let mut graph = Graph::default();
    let mut buffers = SecondaryMap::<Value, Option<Buffer>>::new();
    for (position, param) in function.params().iter().enumerate() {
        let strided =
            |strides: &Vec<isize>| Layout::Strided(strides.iter().map(|&s| s.into()).collect());
        let layout = param.strides.as_ref().map_or(Layout::RowMajor, strided);
        let home = Home::Outside(Base::Input(position));
        buffers[param.value] = Some(graph.buffer(function.ty(param.value), home, Some(layout)));
    }

    for (_, inst) in function.insts().filter(|(_, inst)| fusion.stored.contains(inst.result())) {
        let (value, ty) = (inst.result(), function.ty(inst.result()));
        let stored = |value: Value| buffers[value].expect("operands are stored before their users");
        buffers[value] = Some(if let Some(group) = fusion.groups.get(&value) {
            let layout = fusion.row_major.contains(value).then_some(Layout::RowMajor);
            let buffer = graph.buffer(ty, Home::Arena, layout);
            let mut step = StepData::storing(buffer, ty, group.extents.clone(), inst.span);
            add_formula(&mut step, function, group, stored);
            graph.steps.push(step);
            buffer
        } else if let Op::Constant(literal) = &inst.op {
            let home = Home::Outside(Base::Constant(graph.constants.len()));
            graph.constants.push(literal.0.clone());
            graph.buffer(ty, home, Some(Layout::RowMajor))
        } else {
            // A reshape is its operand's buffer; only a strided parameter has to be copied for that.
            let operand = stored(inst.args[0]);
            match graph.buffers[operand].layout {
                Some(Layout::RowMajor) => operand,
                _ => graph.copy(operand, function.ty(inst.args[0]), inst.span),
            }
        });
    }

    for (position, &result) in function.results().iter().enumerate() {
        let mut buffer = buffers[result].expect("results are stored");
        if graph.buffers[buffer].home != Home::Arena {
            buffer = graph.copy(buffer, function.ty(result), None);
        }
        graph.buffers[buffer].home = Home::Outside(Base::Output(position));
    }
    graph
}

impl Graph {
    fn buffer(&mut self, ty: &TensorType, home: Home, layout: Option<Layout>) -> Buffer {
        self.buffers.push(BufferData { ty: ty.clone(), home, layout })
    }

    /// A row-major copy of the value of type `ty` in `source`.
    fn copy(&mut self, source: Buffer, ty: &TensorType, span: Option<Span>) -> Buffer {
        let copy = self.buffer(ty, Home::Arena, Some(Layout::RowMajor));
        let mut step = StepData::storing(copy, ty, ty.shape.clone(), span);
        step.load(source, ty, identity_map(&ty.shape));
        self.steps.push(step);
        copy
    }
}

/// Adds a node to `step` for each member of `group`.
fn add_formula(
    step: &mut StepData,
    function: &Function,
    group: &Group,
    buffer: impl Fn(Value) -> Buffer,
) {
    let mut nodes = HashMap::<&Element, Node>::new();
    for (element, source) in group.members.iter().rev() {
        if nodes.contains_key(element) {
            continue;
        }
        let ty = function.ty(element.value);
        let op = || &function.producer(element.value).expect("parameters are stored").op;
        let node = match source {
            Source::Stored => step.load(buffer(element.value), ty, element.map.clone()),
            Source::Computed(operands) => {
                let operands: Vec<Node> = operands.iter().map(|operand| nodes[operand]).collect();
                add_op(step, op(), ty.dtype, &element.map, &operands)
            }
            Source::Reduced(operands) => {
                let combiner = match op() {
                    Op::Reduce { combiner, .. } => *combiner,
                    _ => Combiner::Sum,
                };
                let factors = operands.iter().map(|operand| nodes[operand]).collect();
                let total = step.push(accumulator(ty.dtype), Term::Reduce(combiner, factors));
                match accumulator(ty.dtype) == ty.dtype {
                    true => total,
                    false => step.push(ty.dtype, Term::Convert(total)),
                }
            }
        };
        nodes.insert(element, node);
    }
}

/// The node for the element at `map` of an op that reduces nothing.
fn add_op(step: &mut StepData, op: &Op, dtype: DType, map: &AxisMap, operands: &[Node]) -> Node {
    let term = match (op, operands) {
        (Op::Constant(literal), _) => {
            let scalar = literal.0.scalars().next().expect("a fused constant has one element");
            Term::Constant(scalar.to_bits(dtype))
        }
        (Op::Size(dim), _) => Term::Size(*dim),
        (Op::Iota { shape, axis }, _) => {
            let ty = TensorType::new(dtype, [shape[*axis]]);
            Term::Position(step.views.push(View { buffer: None, ty, map: vec![map[*axis]] }))
        }
        (Op::Unary(op), &[x]) => Term::Unary(*op, x),
        (Op::Binary(op), &[a, b]) => Term::Binary(*op, [a, b]),
        (Op::Compare(op), &[a, b]) => Term::Compare(*op, [a, b]),
        (Op::Select, &[condition, a, b]) => Term::Select([condition, a, b]),
        (Op::Convert(_), &[x]) => Term::Convert(x),
        (Op::Einsum { .. }, &[a, b]) => Term::Binary(BinaryOp::Mul, [a, b]),
        // The rest only change the index, which the operand's map has taken care of.
        _ => return operands[0],
    };
    step.push(dtype, term)
}
