//! Tasks: kernels whose buffers have no layouts or addresses yet.

use cranelift_entity::PrimaryMap;
use itertools::Itertools;
use tfc_ir::kernel::{
    Address, Axis, Base, Form, Kernel, Launch, Node, NodeData, Operand, Source, Term, coalesce,
};
use tfc_ir::{Dim, Span, TensorType};
use tfc_runtime::DType;

use super::graph::{Buffer, Layout};
use super::group::{AxisMap, Index};

/// An operand of a task.
#[derive(Clone)]
pub(super) struct View {
    /// `None` for a counter, whose one index is its value.
    pub buffer: Option<Buffer>,
    pub ty: TensorType,
    pub map: AxisMap,
}

impl View {
    /// The bytes from one index to the next along each axis.
    fn strides<'a>(&self, layout: impl Fn(Buffer) -> &'a Layout) -> Vec<Dim> {
        let Some(buffer) = self.buffer else { return vec![Dim::ONE] };
        layout(buffer)
            .strides(&self.ty.shape)
            .into_iter()
            .map(|stride| stride * self.ty.dtype.size())
            .collect()
    }

    /// The same view for another task, in which this one's point is `axes`.
    pub fn at(&self, axes: &[Index]) -> Self {
        let map = self.map.iter().map(|index| index.at(axes)).collect();
        Self { buffer: self.buffer, ty: self.ty.clone(), map }
    }

    /// Whether the view moves along this axis of its task.
    pub fn follows(&self, axis: usize) -> bool {
        self.map.iter().any(|index| index.axis == Some(axis))
    }
}

#[derive(Clone)]
pub(super) struct Task {
    /// The parallel axes, followed by the reduced ones.
    pub extents: Vec<Dim>,
    /// The number of parallel axes.
    pub parallel: usize,
    /// An axis after all others that is parallel too; see [`Task::owner`].
    owners: Option<usize>,
    pub views: PrimaryMap<Operand, View>,
    pub nodes: PrimaryMap<Node, NodeData>,
    /// The nodes that stand for the stride of an operand along one of its axes.
    strides: Vec<(Node, Operand, usize)>,
    /// The value to store, and how.
    pub outcome: Option<(Node, Form)>,
    pub span: Option<Span>,
    pub source: Source,
}

impl Task {
    pub fn new(output: View, extents: Vec<Dim>, parallel: usize, span: Option<Span>) -> Self {
        let (views, nodes) = ([output].into_iter().collect(), PrimaryMap::new());
        Self {
            extents,
            parallel,
            owners: None,
            views,
            nodes,
            strides: Vec::new(),
            outcome: None,
            span,
            source: Source::default(),
        }
    }

    pub fn push(&mut self, dtype: DType, term: Term) -> Node {
        self.nodes.push(NodeData { dtype, term })
    }

    pub fn load(&mut self, buffer: Buffer, ty: &TensorType, map: AxisMap) -> Node {
        self.read(View { buffer: Some(buffer), ty: ty.clone(), map })
    }

    /// A node for the value of `index`.
    pub fn counter(&mut self, index: Index) -> Node {
        self.read(View { buffer: None, ty: TensorType::new(DType::I64, [1]), map: vec![index] })
    }

    /// A node for the element at `view`.
    pub fn read(&mut self, view: View) -> Node {
        let term = if view.buffer.is_some() { Term::Load } else { Term::Position };
        let (dtype, operand) = (view.ty.dtype, self.views.push(view));
        self.push(dtype, term(operand))
    }

    /// Whether the task stores, at each point, a function of the elements at that point.
    pub fn is_elementwise(&self) -> bool {
        let looks_around =
            |node: &NodeData| matches!(node.term, Term::LoadAt(..) | Term::Reduce(..));
        matches!(self.outcome, Some((_, Form::Plain))) && !self.nodes.values().any(looks_around)
    }

    /// Whether the task stores a constant or an element as it is.
    pub fn only_moves(&self) -> bool {
        self.nodes.len() == 1
    }

    /// A node for what the elementwise task `other` stores at its point `axes`, if `read` gives one for
    /// each of its operands.
    pub fn include(
        &mut self,
        other: &Self,
        axes: &[Index],
        read: &dyn Fn(&mut Self, View) -> Option<Node>,
    ) -> Option<Node> {
        let mut nodes = PrimaryMap::<Node, Node>::new();
        for NodeData { dtype, term } in other.nodes.values().cloned() {
            let node = match term {
                Term::Load(operand) | Term::Position(operand) => {
                    read(self, other.views[operand].at(axes))?
                }
                term => self.push(dtype, term.map_arguments(|argument| nodes[argument])),
            };
            nodes.push(node);
        }
        self.source.ops.extend(&other.source.ops);
        other.outcome.as_ref().map(|(result, _)| nodes[*result])
    }

    /// A node for the stride in bytes of `operand` along its `axis`.
    pub fn stride(&mut self, operand: Operand, axis: usize) -> Node {
        let node = self.push(DType::I64, Term::Size(Dim::ZERO));
        self.strides.push((node, operand, axis));
        node
    }

    /// Has `count` owners each go through all the task's points, and gives the index among them.
    pub fn owner(&mut self, count: usize) -> Index {
        self.extents.push(count.into());
        Index::along(*self.owners.insert(self.extents.len() - 1))
    }

    /// The buffer that the task writes.
    pub fn output(&self) -> Buffer {
        self.views[Operand::OUTPUT].buffer.expect("the output is in memory")
    }

    /// The buffers that the task reads, with repeats.
    pub fn inputs(&self) -> impl Iterator<Item = Buffer> {
        self.views.values().skip(1).filter_map(|view| view.buffer)
    }

    /// The source and the target, if the task copies all of the one to all of the other as it is.
    pub fn as_copy(&self) -> Option<[Buffer; 2]> {
        let ([target, source], [_load]) =
            (self.views.values().as_slice(), self.nodes.values().as_slice())
        else {
            return None;
        };
        let is_whole = |view: &View| {
            let mut axes = view.map.iter().zip(&self.extents).enumerate();
            let follows = |(axis, (&index, &extent)): (usize, (&Index, &Dim))| {
                index == Index::along(axis) || extent == Dim::ONE
            };
            view.ty.shape == self.extents && axes.all(follows)
        };
        (is_whole(source) && is_whole(target)).then_some([source.buffer?, target.buffer?])
    }

    /// The task's axes, one for each of `extents`, when its buffers have these layouts.
    pub fn axes<'a>(&self, layout: impl Fn(Buffer) -> &'a Layout) -> Vec<Axis> {
        let still = || self.views.keys().map(|_| Dim::ZERO).collect();
        let mut axes =
            self.extents.iter().map(|&extent| Axis { extent, strides: still() }).collect_vec();
        for (operand, view) in &self.views {
            for (index, stride) in view.map.iter().zip(view.strides(&layout)) {
                if let Some(axis) = index.axis {
                    axes[axis].strides[operand] = axes[axis].strides[operand] + stride * index.step;
                }
            }
        }
        axes
    }

    /// The task's kernel when its buffers have these layouts.
    pub fn kernel<'a>(&self, layout: impl Fn(Buffer) -> &'a Layout) -> Kernel {
        let (result, form) = self.outcome.clone().expect("a finished task stores something");
        let mut parallel = self.axes(&layout);
        let owners = self.owners.map(|axis| parallel.remove(axis));
        let mut reduced = parallel.split_off(self.parallel);
        parallel.extend(owners);
        if form == Form::Plain {
            reduced = coalesce(reduced);
        } else {
            reduced.retain(|axis| axis.extent != Dim::ONE);
        }
        let mut nodes = self.nodes.clone();
        for &(node, operand, axis) in &self.strides {
            nodes[node].term = Term::Size(self.views[operand].strides(&layout)[axis]);
        }
        let operands = self.views.values().map(|view| view.ty.dtype).collect();
        Kernel { parallel: coalesce(parallel), reduced, operands, nodes, result, form }
    }

    /// The task's launch when its buffers have these layouts and addresses.
    pub fn launch<'a>(
        &self,
        layout: impl Fn(Buffer) -> &'a Layout,
        address: impl Fn(Buffer) -> Address,
    ) -> Launch {
        let first_element = |view: &View| {
            let Address { base, offset } = view.buffer.map_or(Base::Null.into(), &address);
            let steps = view.map.iter().zip(view.strides(&layout));
            Address {
                base,
                offset: steps
                    .fold(offset, |offset, (index, stride)| offset + index.offset * stride),
            }
        };
        let operands = self.views.values().map(first_element).collect();
        let types =
            self.views.values().filter(|view| view.buffer.is_some()).map(|view| view.ty.clone());
        let source = Source { types: types.collect(), ..self.source.clone() };
        Launch { kernel: self.kernel(&layout), operands, span: self.span, source }
    }
}
