//! The groups of the ops that are never members of another group, because they decide where and in
//! what order their result is written. The producers of their operands fuse into them.

use itertools::Itertools;
use tfc_ir::{Dim, Function, Inst, Op, Padding, Value};

use super::group::{Action, AxisMap, Element, Group, Index, identity_map};

/// The groups that together write `result` of `inst`, in order.
pub(super) fn groups(function: &Function, inst: Inst, result: Value) -> Vec<Group> {
    let (writer, args) = (Writer { function, result }, &function[inst].args);
    let shape = |value: Value| &function.ty(value).shape[..];
    match &function[inst].op {
        Op::Concat { axis } => {
            let mut start = Dim::ZERO;
            let piece = |&piece: &Value| {
                let mut map = identity_map(shape(piece).len());
                map[*axis].offset = start;
                start = start + shape(piece)[*axis];
                writer.copy(piece, map)
            };
            args.iter().map(piece).collect()
        }
        Op::Pad(padding) => writer.pad(args[0], args[1], padding),
        Op::Fold { axes, .. } => {
            let (extents, map) = ordered_last(shape(args[0]), axes);
            let pick = function[inst].results.iter().position(|&each| each == result);
            let action =
                Action::Fold(inst, pick.expect("the value is a result of its instruction"));
            let parallel = extents.len() - axes.len();
            vec![writer.group(extents, parallel, identity_map(parallel), action, args, &map)]
        }
        Op::Cumulative { axis, .. } => {
            let (extents, map) = ordered_last(shape(args[0]), &[*axis]);
            vec![writer.group(
                extents,
                map.len() - 1,
                map.clone(),
                Action::Cumulate(inst),
                args,
                &map,
            )]
        }
        Op::Scatter { axes, .. } => {
            // Updates that differ along the window of an axis with no index never meet.
            let free = axes
                .iter()
                .filter(|axis| !axis.indexed)
                .filter_map(|axis| axis.along)
                .collect_vec();
            let ordered =
                (0..shape(args[1]).len()).filter(|axis| !free.contains(axis)).collect_vec();
            let (extents, map) = ordered_last(shape(args[1]), &ordered);
            let target = axes.iter().map(|axis| axis.along.map_or(Index::ZERO, |along| map[along]));
            let updates = writer.group(
                extents,
                free.len(),
                target.collect(),
                Action::Scatter(inst),
                &args[1..],
                &map,
            );
            vec![writer.copy(args[0], identity_map(axes.len())), updates]
        }
        _ => unreachable!("only an anchor has its groups made here"),
    }
}

/// The group that stores `value` as it is.
pub(super) fn whole(function: &Function, value: Value) -> Group {
    Writer { function, result: value }.copy(value, identity_map(function.ty(value).rank()))
}

/// The extents of a group that has the axes of `shape` with those in `ordered` last, and the map of a
/// value of that shape.
fn ordered_last(shape: &[Dim], ordered: &[usize]) -> (Vec<Dim>, AxisMap) {
    let axes = (0..shape.len()).sorted_by_key(|axis| ordered.contains(axis)).collect_vec();
    let map = (0..shape.len()).sorted_by_key(|&place| axes[place]).map(Index::along);
    (axes.iter().map(|&axis| shape[axis]).collect(), map.collect())
}

struct Writer<'a> {
    function: &'a Function,
    result: Value,
}

impl Writer<'_> {
    /// A group whose roots are the elements of `values` at `map`, or their only ones.
    fn group(
        &self,
        extents: Vec<Dim>,
        parallel: usize,
        target: AxisMap,
        action: Action,
        values: &[Value],
        map: &[Index],
    ) -> Group {
        let roots =
            values.iter().map(|&value| Element::new(self.function, value, map.to_vec())).collect();
        Group {
            extents,
            parallel,
            target: Element { value: self.result, map: target },
            action,
            roots,
            members: Vec::new(),
        }
    }

    /// Stores `value`, or a scalar again and again, to the box of the result at `target`.
    fn fill(&self, value: Value, extents: Vec<Dim>, target: AxisMap) -> Group {
        let rank = extents.len();
        self.group(extents, rank, target, Action::Store, &[value], &identity_map(rank))
    }

    /// Stores all of `value` at `target`.
    fn copy(&self, value: Value, target: AxisMap) -> Group {
        self.fill(value, self.function.ty(value).shape.clone(), target)
    }

    fn pad(&self, operand: Value, fill: Value, padding: &[Padding]) -> Vec<Group> {
        let (inner, outer) =
            (&self.function.ty(operand).shape, &self.function.ty(self.result).shape);
        let place = |(axis, pad): (usize, &Padding)| {
            Index::along(axis).scaled(pad.low, Dim::from(pad.interior) + 1)
        };
        let inside: AxisMap = padding.iter().enumerate().map(place).collect();
        let mut groups = Vec::new();
        if padding.iter().any(|pad| pad.interior > 0) {
            groups.push(self.fill(fill, outer.clone(), identity_map(outer.len())));
        } else {
            // The border is a slab before and after the operand along each axis, less earlier slabs.
            for (axis, pad) in padding.iter().enumerate() {
                for (offset, extent) in [(Dim::ZERO, pad.low), (pad.low + inner[axis], pad.high)] {
                    let extents = [&inner[..axis], &[extent], &outer[axis + 1..]].concat();
                    let mut target = identity_map(outer.len());
                    target[..axis].copy_from_slice(&inside[..axis]);
                    target[axis].offset = offset;
                    groups.extend((extent != Dim::ZERO).then(|| self.fill(fill, extents, target)));
                }
            }
        }
        groups.push(self.copy(operand, inside));
        groups
    }
}
