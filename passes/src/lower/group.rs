//! Groups: the values that one kernel computes, each at some point of the kernel's axes.

use cranelift_entity::{SecondaryMap, entity_impl};
use tfc_ir::{Dim, Function, Inst, InstData, Op, Value};

/// An index along one axis of a value: `offset`, plus `step` times the group's index along `axis`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Index {
    pub axis: Option<usize>,
    pub step: Dim,
    pub offset: Dim,
}

impl Index {
    pub const ZERO: Self = Self { axis: None, step: Dim::ZERO, offset: Dim::ZERO };

    /// The group's own index along `axis`.
    pub fn along(axis: usize) -> Self {
        Self { axis: Some(axis), step: Dim::ONE, offset: Dim::ZERO }
    }

    /// `start + self * step`
    pub fn scaled(self, start: Dim, step: Dim) -> Self {
        Self { step: self.step * step, offset: start + self.offset * step, ..self }
    }

    /// The same index for another group, in which this one's point is `axes`.
    pub fn at(self, axes: &[Self]) -> Self {
        self.axis.map_or(self, |axis| axes[axis].scaled(self.offset, self.step))
    }
}

/// An [`Index`] for each axis of a value.
pub(super) type AxisMap = Vec<Index>;

/// The map of a value whose `rank` axes are a group's first ones.
pub(super) fn identity_map(rank: usize) -> AxisMap {
    (0..rank).map(Index::along).collect()
}

/// One element of a value, as a function of a group's point.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Element {
    pub value: Value,
    pub map: AxisMap,
}

impl Element {
    /// Along an axis of extent 1 the index is zero, whatever `map` says: that is how it stretches.
    pub fn new(function: &Function, value: Value, map: impl IntoIterator<Item = Index>) -> Self {
        let axes = map.into_iter().zip(&function.ty(value).shape);
        let index =
            |(index, &extent): (Index, &Dim)| if extent == Dim::ONE { Index::ZERO } else { index };
        Self { value, map: axes.map(index).collect() }
    }
}

/// How a group gets an [`Element`].
pub(super) enum Source {
    /// From memory.
    Stored,
    /// By applying the value's op to these elements of its operands.
    Computed(Vec<Element>),
    /// By applying the value's op to these elements of its operands, over the group's reduced axes.
    Reduced(Vec<Element>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct GroupId(u32);
entity_impl!(GroupId, "group");

/// The work of one kernel.
pub(super) struct Group {
    /// The parallel axes, followed by the reduced ones.
    pub extents: Vec<Dim>,
    /// The number of parallel axes.
    pub parallel: usize,
    /// The element that it writes.
    pub target: Element,
    pub action: Action,
    /// The elements that the action needs.
    pub roots: Vec<Element>,
    /// Each before those that it uses.
    pub members: Vec<(Element, Source)>,
}

/// What a group does with its roots.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    /// Stores its one root.
    Store,
    /// Runs this `fold`, whose operands are the roots, and stores the result at this position.
    Fold(Inst, usize),
    /// Runs this `cumulative` over its one root.
    Cumulate(Inst),
    /// Applies this `scatter`, whose updates and indices are the roots.
    Scatter(Inst),
}

impl Group {
    /// Whether a reduction can still become a member.
    pub fn can_reduce(&self) -> bool {
        self.action == Action::Store && self.extents.len() == self.parallel
    }
}

/// The elements of the operands that make the element at `map` of the result of `inst`, whose op can
/// be a member. A reduction adds its axes to `extents`. A gather's table is left out.
pub(super) fn operand_elements(
    function: &Function,
    inst: &InstData,
    map: &[Index],
    extents: &mut Vec<Dim>,
) -> Vec<Element> {
    let shape = |value: Value| &function.ty(value).shape[..];
    let mut reduced = |extent: Dim| {
        extents.push(extent);
        Index::along(extents.len() - 1)
    };
    let only = |map: AxisMap| vec![Element::new(function, inst.args[0], map)];
    let alike = |args: &[Value]| {
        args.iter().map(|&arg| Element::new(function, arg, map.to_vec())).collect()
    };
    match &inst.op {
        Op::Transpose(permutation) => only(permutation.inverse().apply(map)),
        Op::Broadcast { axes, .. } => only(axes.iter().map(|&axis| map[axis]).collect()),
        Op::Slice(cuts) => only(
            map.iter()
                .zip(cuts)
                .map(|(index, cut)| index.scaled(cut.start, cut.step.into()))
                .collect(),
        ),
        Op::Reshape(result) => {
            let mut long = map.iter().zip(result).filter(|(_, extent)| **extent != Dim::ONE);
            let index = |&extent: &Dim| (extent != Dim::ONE).then(|| long.next()).flatten();
            only(
                shape(inst.args[0])
                    .iter()
                    .map(index)
                    .map(|found| found.map_or(Index::ZERO, |f| *f.0))
                    .collect(),
            )
        }
        Op::Reduce { axes, .. } => {
            let mut kept = map.iter().copied();
            let index = |(axis, &extent): (usize, &Dim)| match axes.contains(&axis) {
                true => reduced(extent),
                false => kept.next().expect("the result has the other axes"),
            };
            only(shape(inst.args[0]).iter().enumerate().map(index).collect())
        }
        Op::Einsum { spec, .. } => {
            let label_extents = spec.extents(inst.args.iter().map(|&operand| shape(operand)));
            let mut indices = SecondaryMap::with_default(Index::ZERO);
            for label in spec.labels() {
                indices[label] = match spec.output().iter().position(|&kept| kept == label) {
                    Some(position) => map[position],
                    None => reduced(label_extents[label]),
                };
            }
            let terms = inst.args.iter().zip(spec.inputs());
            terms
                .map(|(&arg, term)| {
                    Element::new(function, arg, term.iter().map(|&label| indices[label]))
                })
                .collect()
        }
        Op::Gather { .. } => alike(&inst.args[1..]),
        _ => alike(&inst.args),
    }
}
