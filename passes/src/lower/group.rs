//! Groups: the values that one kernel computes, each at some point of the kernel's axes.

use tfc_ir::{Dim, Value};

/// For each axis of a value, the axis of the group that indexes it. `None` stands for index zero,
/// which is the only index of an axis of extent 1.
pub(super) type AxisMap = Vec<Option<usize>>;

/// One element of a value, as a function of a group's point.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Element {
    pub value: Value,
    pub map: AxisMap,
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

/// The work of one kernel, which stores its first member.
pub(super) struct Group {
    /// The axes of the stored value, followed by those of the reduction.
    pub extents: Vec<Dim>,
    /// The number of axes of the stored value.
    pub rank: usize,
    /// Each before those that it uses.
    pub members: Vec<(Element, Source)>,
}

impl Group {
    pub fn has_reduction(&self) -> bool {
        self.extents.len() > self.rank
    }
}

/// The map of a value whose axes are a group's first ones.
pub(super) fn identity_map(shape: &[Dim]) -> AxisMap {
    shape.iter().enumerate().map(|(axis, &extent)| (extent != Dim::ONE).then_some(axis)).collect()
}
