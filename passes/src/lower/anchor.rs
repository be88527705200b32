//! The groups of the ops that are never members of another group, because they decide where and in
//! what order their result is written. The producers of their operands fuse into them.

use itertools::Itertools;
use tfc_ir::{Dim, Function, Inst, Op, Padding, Value};

use super::group::{Action, AxisMap, Element, Group, Index, identity_map};
use super::window;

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
            // Updates that differ along a window never meet if all have the same start on its axis.
            let has_one_start = |&axis: &usize| {
                !axes[axis].indexed || window::start(function, &function[inst], axis).is_some()
            };
            let free = (0..axes.len()).filter(has_one_start).filter_map(|axis| axes[axis].along);
            let free = free.collect_vec();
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
            // A whole copy is dropped if the operand is free, and otherwise is mostly overwritten.
            let elements = |shape: &[Dim]| shape.iter().copied().product::<Dim>().estimate();
            let mut groups = match window::replaced(function, &function[inst]) {
                Some((start, inner)) if 2.0 * elements(&inner) > elements(shape(result)) => {
                    writer.border(args[0], &start, &inner)
                }
                _ => vec![writer.copy(args[0], identity_map(axes.len()))],
            };
            groups.push(updates);
            groups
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

    /// Stores all of `value` at `target`.
    fn copy(&self, value: Value, target: AxisMap) -> Group {
        let extents = self.function.ty(value).shape.clone();
        let rank = extents.len();
        self.group(extents, rank, target, Action::Store, &[value], &identity_map(rank))
    }

    /// Fills the box of the result at `place` from the same box of `value`, or from a scalar.
    fn fill(&self, value: Value, extents: Vec<Dim>, place: AxisMap) -> Group {
        self.group(extents, place.len(), place.clone(), Action::Store, &[value], &place)
    }

    /// Fills all of the result but the box of extents `inner` at `start`: a slab before and after that
    /// along each axis, less earlier slabs.
    fn border(&self, value: Value, start: &[Dim], inner: &[Dim]) -> Vec<Group> {
        let outer = &self.function.ty(self.result).shape;
        let (mut groups, mut place) = (Vec::new(), identity_map(outer.len()));
        for axis in 0..outer.len() {
            let end = start[axis] + inner[axis];
            for (offset, extent) in [(Dim::ZERO, start[axis]), (end, outer[axis] - end)] {
                let extents = [&inner[..axis], &[extent], &outer[axis + 1..]].concat();
                place[axis].offset = offset;
                groups.extend(
                    (extent != Dim::ZERO).then(|| self.fill(value, extents, place.clone())),
                );
            }
            place[axis].offset = start[axis];
        }
        groups
    }

    fn pad(&self, operand: Value, fill: Value, padding: &[Padding]) -> Vec<Group> {
        let (inner, outer) =
            (&self.function.ty(operand).shape, &self.function.ty(self.result).shape);
        let place = |(axis, pad): (usize, &Padding)| {
            Index::along(axis).scaled(pad.low, Dim::from(pad.interior) + 1)
        };
        let mut groups = match padding.iter().any(|pad| pad.interior > 0) {
            true => vec![self.fill(fill, outer.clone(), identity_map(outer.len()))],
            false => self.border(fill, &padding.iter().map(|pad| pad.low).collect_vec(), inner),
        };
        groups.push(self.copy(operand, padding.iter().enumerate().map(place).collect()));
        groups
    }
}
