//! Fusion: decides which values are stored, and which are computed inside the kernel that uses them.
//!
//! The function is walked backwards, so that all uses of a value are known when it is reached.
//! Transposes, broadcasts and diagonals only change an index, and fuse into every user. Any other op
//! fuses when one kernel uses each of its elements once, so nothing is ever computed twice. A kernel
//! holds at most one reduction, with fused producers inside it and a fused epilogue after it.

use std::collections::BTreeMap;

use cranelift_entity::{EntitySet, SecondaryMap};
use itertools::Itertools;
use tfc_ir::{Diagnostic, Dim, Function, InstData, Op, Value};
use tfc_runtime::ErrorKind;

use super::group::{AxisMap, Element, Group, Source, identity_map};

/// Past this many members a group takes no more arithmetic, which bounds the size of a kernel.
const MAX_MEMBERS: usize = 96;

/// Past this many uses a mere change of index is stored, which bounds the work of this pass.
const MAX_USES: usize = 4096;

/// What [`fuse`] decided.
pub(super) struct Fusion {
    /// The group of each value that a kernel stores.
    pub groups: BTreeMap<Value, Group>,
    /// The values that are read from memory, or are results.
    pub stored: EntitySet<Value>,
    /// The stored values that must be row-major.
    pub row_major: EntitySet<Value>,
}

/// A group's need for an element of a value.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Use {
    /// The value that the group stores.
    root: Value,
    map: AxisMap,
    /// Whether the element is needed at each point of the reduction, not just once after it.
    in_reduction: bool,
}

/// What an op asks of the kernel that it is in.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Nothing that is worth saving: a change of index, or a value made from the index alone.
    Free,
    /// Arithmetic at each point.
    Pointwise,
    /// Further axes.
    Reduction,
    /// It is no kernel's work: a tensor constant, or another shape for a row-major buffer.
    Memory,
}

pub(super) fn fuse(function: &Function) -> Result<Fusion, Diagnostic> {
    let mut fusion =
        Fusion { groups: BTreeMap::new(), stored: EntitySet::new(), row_major: EntitySet::new() };
    let mut uses = SecondaryMap::<Value, Vec<Use>>::new();
    function.results().iter().for_each(|&result| fusion.require_row_major(result));

    for (_, inst) in function.insts().rev() {
        let value = inst.result();
        let mut users: Vec<Use> = std::mem::take(&mut uses[value]).into_iter().unique().collect();
        if users.is_empty() && !fusion.stored.contains(value) {
            continue;
        }
        let class = classify(function, inst)?;
        if fusion.stored.contains(value) || !fusion.can_fuse(inst, class, &users) {
            fusion.load(value, users);
            if class == Class::Memory {
                inst.args.iter().for_each(|&operand| fusion.require_row_major(operand));
                continue;
            }
            let shape = &function.ty(value).shape;
            let group = Group { extents: shape.clone(), rank: shape.len(), members: Vec::new() };
            fusion.groups.insert(value, group);
            users = vec![Use { root: value, map: identity_map(shape), in_reduction: false }];
        }
        for Use { root, map, in_reduction } in users {
            let group = fusion.group(root);
            let operands = operand_elements(function, inst, &map, &mut group.extents);
            let in_reduction = in_reduction || class == Class::Reduction;
            for Element { value, map } in operands.iter().cloned() {
                uses[value].push(Use { root, map, in_reduction });
            }
            let source = if class == Class::Reduction { Source::Reduced } else { Source::Computed };
            group.members.push((Element { value, map }, source(operands)));
        }
    }
    for param in function.params() {
        fusion.load(param.value, std::mem::take(&mut uses[param.value]));
    }
    Ok(fusion)
}

impl Fusion {
    fn group(&mut self, root: Value) -> &mut Group {
        self.groups.get_mut(&root).expect("a use names a group that exists")
    }

    fn require_row_major(&mut self, value: Value) {
        self.stored.insert(value);
        self.row_major.insert(value);
    }

    /// Has `users` read `value` from memory.
    fn load(&mut self, value: Value, users: Vec<Use>) {
        self.stored.insert(value);
        for Use { root, map, .. } in users {
            self.group(root).members.push((Element { value, map }, Source::Stored));
        }
    }

    fn can_fuse(&self, inst: &InstData, class: Class, users: &[Use]) -> bool {
        let once = |user: &Use| {
            let group = &self.groups[&user.root];
            let axes = if user.in_reduction { group.extents.len() } else { group.rank };
            (0..axes).all(|axis| group.extents[axis] == Dim::ONE || user.map.contains(&Some(axis)))
        };
        let has_room = |user: &Use| self.groups[&user.root].members.len() < MAX_MEMBERS;
        match (class, users) {
            // Register tiles can only multiply what is in memory.
            (Class::Free, _) if matches!(inst.op, Op::Iota { .. }) => {
                users.iter().all(|user| !user.in_reduction || once(user))
            }
            (Class::Free, _) => users.len() <= MAX_USES,
            (Class::Pointwise, [user]) => once(user) && has_room(user),
            (Class::Reduction, [user]) => once(user) && !self.groups[&user.root].has_reduction(),
            _ => false,
        }
    }
}

fn classify(function: &Function, inst: &InstData) -> Result<Class, Diagnostic> {
    Ok(match &inst.op {
        Op::Constant(literal) if literal.0.len() == 1 => Class::Free,
        Op::Constant(_) => Class::Memory,
        Op::Size(_) | Op::Iota { .. } | Op::Transpose(_) | Op::Broadcast { .. } => Class::Free,
        Op::Reshape(shape) => {
            let operand = &function.ty(inst.args[0]).shape;
            let long = |extent: &&Dim| **extent != Dim::ONE;
            let same_axes = shape.iter().filter(long).eq(operand.iter().filter(long));
            if same_axes { Class::Free } else { Class::Memory }
        }
        Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Convert(_) => {
            Class::Pointwise
        }
        Op::Reduce { axes, .. } if axes.is_empty() => Class::Free,
        Op::Reduce { .. } => Class::Reduction,
        Op::Einsum { spec, .. } if inst.args.len() > 2 || !spec.output().iter().all_unique() => {
            let message = "an einsum must be simplified and ordered before it is lowered";
            return Err(Diagnostic::new(ErrorKind::Internal, message).at(inst.span));
        }
        Op::Einsum { spec, .. } if spec.labels().len() > spec.output().len() => Class::Reduction,
        Op::Einsum { .. } if inst.args.len() == 1 => Class::Free,
        Op::Einsum { .. } => Class::Pointwise,
    })
}

/// The elements of the operands that make the element at `map` of the result of `inst`. A reduction
/// adds its axes to `extents`.
fn operand_elements(
    function: &Function,
    inst: &InstData,
    map: &[Option<usize>],
    extents: &mut Vec<Dim>,
) -> Vec<Element> {
    let shape = |value: Value| &function.ty(value).shape[..];
    let mut reduced = |extent: Dim| {
        extents.push(extent);
        Some(extents.len() - 1)
    };
    let maps: Vec<AxisMap> = match &inst.op {
        Op::Constant(_) | Op::Size(_) | Op::Iota { .. } => Vec::new(),
        Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Convert(_) => {
            vec![map.to_vec(); inst.args.len()]
        }
        Op::Transpose(permutation) => vec![permutation.inverse().apply(map)],
        Op::Broadcast { axes, .. } => vec![axes.iter().map(|&axis| map[axis]).collect()],
        Op::Reshape(result) => {
            let mut long = map.iter().zip(result).filter(|(_, extent)| **extent != Dim::ONE);
            let axis = |&extent: &Dim| if extent == Dim::ONE { None } else { *long.next()?.0 };
            vec![shape(inst.args[0]).iter().map(axis).collect()]
        }
        Op::Reduce { axes, .. } => {
            let mut kept = map.iter();
            let axis = |(axis, &extent): (usize, &Dim)| match axes.contains(&axis) {
                true => reduced(extent),
                false => *kept.next()?,
            };
            vec![shape(inst.args[0]).iter().enumerate().map(axis).collect()]
        }
        Op::Einsum { spec, .. } => {
            let label_extents = spec.extents(inst.args.iter().map(|&operand| shape(operand)));
            let mut axes = SecondaryMap::new();
            for label in spec.labels() {
                axes[label] = match spec.output().iter().position(|&kept| kept == label) {
                    Some(position) => map[position],
                    None => reduced(label_extents[label]),
                };
            }
            spec.inputs()
                .iter()
                .map(|term| term.iter().map(|&label| axes[label]).collect())
                .collect()
        }
    };
    let element = |(&value, map): (&Value, AxisMap)| {
        let axes = map.into_iter().zip(shape(value));
        Element {
            value,
            map: axes.map(|(axis, &extent)| axis.filter(|_| extent != Dim::ONE)).collect(),
        }
    };
    inst.args.iter().zip(maps).map(element).collect()
}
