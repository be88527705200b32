//! The kernel IR: what the optimiser hands to the code generator.
//!
//! A [`Plan`] is a straight run of kernel launches over buffers whose places are all decided. A
//! [`Kernel`] says what to compute at each point of a box of indices, and where its operands lie,
//! but not in what order to visit the points.

mod contraction;
mod print;

use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;
use tfc_runtime::{DType, Tensor};

pub use self::contraction::{Contraction, contiguous_run};
use crate::{BinaryOp, Combiner, CompareOp, Dim, Guard, Span, TensorType, UnaryOp};

/// A whole function as kernels.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The parameters.
    pub inputs: Vec<Input>,
    /// The types of the results, which are row-major.
    pub outputs: Vec<TensorType>,
    /// What must hold before any kernel runs.
    pub guards: Vec<Guard>,
    /// The tensors that are part of the program, read row-major.
    pub constants: Vec<Tensor>,
    /// The work, in order.
    pub launches: Vec<Launch>,
    /// The size of [`Base::Arena`], a multiple of the runtime's alignment.
    pub arena_bytes: Dim,
}

/// A parameter of a [`Plan`].
#[derive(Clone, Debug)]
pub struct Input {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: TensorType,
    /// As [`Param::strides`](crate::Param::strides).
    pub strides: Option<Vec<isize>>,
}

/// One run of a kernel. Its output overlaps none of its other operands.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The work.
    pub kernel: Kernel,
    /// For each operand, where its element at index zero lies.
    pub operands: PrimaryMap<Operand, Address>,
    /// Where the user wrote the value that it computes.
    pub span: Option<Span>,
}

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The buffer.
    pub base: Base,
    /// Bytes from its start.
    pub offset: Dim,
}

impl From<Base> for Address {
    fn from(base: Base) -> Self {
        Self { base, offset: Dim::ZERO }
    }
}

/// A buffer of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The input at this position.
    Input(usize),
    /// The constant at this position.
    Constant(usize),
    /// The result at this position.
    Output(usize),
    /// The memory for intermediates.
    Arena,
    /// Address zero, for an operand that only a [`Term::Position`] uses.
    Null,
}

/// A strided array that a kernel reads or writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operand(u32);
entity_impl!(Operand, "op");

impl Operand {
    /// The one operand that a kernel writes.
    pub const OUTPUT: Self = Self(0);
}

/// A value that a kernel computes at each point. It follows the nodes that it uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node(u32);
entity_impl!(Node, "n");

/// How a [`Node`] is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The operand's element at this point.
    Load(Operand),
    /// The operand's address at this point, as an `i64`. With strides of 0 and 1 that is an index,
    /// which so survives any merging and splitting of axes.
    Position(Operand),
    /// A constant, as its stored bits.
    Constant(u128),
    /// The value of a size.
    Size(Dim),
    /// As [`Op::Unary`](crate::Op::Unary).
    Unary(UnaryOp, Node),
    /// As [`Op::Binary`](crate::Op::Binary).
    Binary(BinaryOp, [Node; 2]),
    /// As [`Op::Compare`](crate::Op::Compare).
    Compare(CompareOp, [Node; 2]),
    /// As [`Op::Select`](crate::Op::Select).
    Select([Node; 3]),
    /// As [`Op::Convert`](crate::Op::Convert), to the node's dtype.
    Convert(Node),
    /// Combines, over the kernel's reduced axes, the product of one or two factors. The node's dtype
    /// is their [`accumulator`](crate::accumulator). A kernel has at most one.
    Reduce(Combiner, SmallVec<[Node; 2]>),
}

impl Term {
    /// The nodes that this uses.
    pub fn arguments(&self) -> &[Node] {
        match self {
            Self::Load(_) | Self::Position(_) | Self::Constant(_) | Self::Size(_) => &[],
            Self::Unary(_, node) | Self::Convert(node) => std::slice::from_ref(node),
            Self::Binary(_, nodes) | Self::Compare(_, nodes) => nodes,
            Self::Select(nodes) => nodes,
            Self::Reduce(_, nodes) => nodes,
        }
    }

    /// The same term over other nodes.
    pub fn map_arguments(mut self, replace: impl Fn(Node) -> Node) -> Self {
        let arguments: &mut [Node] = match &mut self {
            Self::Load(_) | Self::Position(_) | Self::Constant(_) | Self::Size(_) => &mut [],
            Self::Unary(_, node) | Self::Convert(node) => std::slice::from_mut(node),
            Self::Binary(_, nodes) | Self::Compare(_, nodes) => nodes,
            Self::Select(nodes) => nodes,
            Self::Reduce(_, nodes) => nodes,
        };
        arguments.iter_mut().for_each(|node| *node = replace(*node));
        self
    }
}

/// The definition of a [`Node`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeData {
    /// The dtype of its value.
    pub dtype: DType,
    /// How the value is computed.
    pub term: Term,
}

/// One dimension of a kernel's box of indices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// The number of indices.
    pub extent: Dim,
    /// For each operand, the bytes from one index to the next.
    pub strides: PrimaryMap<Operand, Dim>,
}

impl Axis {
    /// Whether `operand` differs along this axis.
    pub fn moves(&self, operand: Operand) -> bool {
        self.strides[operand] != Dim::ZERO
    }

    /// The likely distance in bytes between neighbours in `operand`.
    pub fn distance(&self, operand: Operand) -> f64 {
        self.strides[operand].estimate().abs()
    }

    /// An axis whose every step is `steps` steps along this one.
    pub fn coarsened(&self, steps: Dim, extent: Dim) -> Self {
        Self { extent, strides: self.strides.values().map(|&stride| stride * steps).collect() }
    }

    /// Whether, in every operand, `outer` goes on where this axis ends.
    pub fn continues_in(&self, outer: &Self) -> bool {
        self.strides.iter().all(|(operand, &stride)| stride * self.extent == outer.strides[operand])
    }
}

/// The number of points in a box.
pub fn volume<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> Dim {
    axes.into_iter().map(|axis| axis.extent).product()
}

/// The same points on as few axes as possible.
pub fn coalesce(mut axes: Vec<Axis>) -> Vec<Axis> {
    axes.retain(|axis| axis.extent != Dim::ONE);
    let mut inner = 0;
    while inner < axes.len() {
        let merges = |outer: &usize| {
            let product = axes[inner].extent * axes[*outer].extent;
            *outer != inner && axes[inner].continues_in(&axes[*outer]) && !product.overflowed()
        };
        match (0..axes.len()).find(merges) {
            Some(outer) => {
                axes[inner].extent = axes[inner].extent * axes[outer].extent;
                axes.remove(outer);
                inner -= usize::from(outer < inner);
            }
            None => inner += 1,
        }
    }
    axes
}

/// Stores `result` to [`Operand::OUTPUT`] at each point of the `parallel` axes. Equal kernels can
/// share their code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The axes of the output.
    pub parallel: Vec<Axis>,
    /// The axes that the [`Term::Reduce`] runs over.
    pub reduced: Vec<Axis>,
    /// The dtype of each operand.
    pub operands: PrimaryMap<Operand, DType>,
    /// The formula. Nodes that `result` does not reach are not computed.
    pub nodes: PrimaryMap<Node, NodeData>,
    /// The value to store.
    pub result: Node,
}

/// The [`Term::Reduce`] of a kernel.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    /// Its node.
    pub node: Node,
    /// The dtype of that node.
    pub dtype: DType,
    /// How the products combine.
    pub combiner: Combiner,
    /// One or two nodes.
    pub factors: &'a [Node],
}

impl Kernel {
    /// The reduction, if there is one.
    pub fn reduction(&self) -> Option<Reduction<'_>> {
        self.nodes.iter().find_map(|(node, data)| match &data.term {
            Term::Reduce(combiner, factors) => {
                Some(Reduction { node, dtype: data.dtype, combiner: *combiner, factors })
            }
            _ => None,
        })
    }

    /// Every axis.
    pub fn axes(&self) -> impl Iterator<Item = &Axis> {
        self.parallel.iter().chain(&self.reduced)
    }

    /// The likely number of distinct elements that the kernel touches in `operand`.
    pub fn elements(&self, operand: Operand) -> f64 {
        self.axes().filter(|axis| axis.moves(operand)).map(|axis| axis.extent.estimate()).product()
    }
}
