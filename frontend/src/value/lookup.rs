//! Gathers and scatters along one axis, under the names and shape rules of PyTorch and NumPy. Each
//! is the general op, which is total, and a check of its index, which outlives it.

use itertools::Itertools;
use tfc_ir::{BinaryOp, Cut, Diagnostic, Dim, Guard, Op, Region, Relation};
use tfc_runtime::DType;
use tfc_runtime::abi::MAX_CHECK_VALUES;

use super::indexing::Access;
use super::{Axes, Value, axes};
use crate::compose;
use crate::trace::{self, Node, Trace};

/// Gathers and scatters that check their index, which may be of any integer dtype.
///
/// An axis out of range is an error of kind [`Axis`], and an index of the wrong rank or shape one
/// of kind [`Shape`]. An index out of range fails the call with one of kind [`Check`], which names
/// the first such position and its value. A tensor and its `source` are promoted together, and
/// repeated indices add in row-major order, whatever the number of threads.
///
/// [`Axis`]: tfc_runtime::ErrorKind::Axis
/// [`Shape`]: tfc_runtime::ErrorKind::Shape
/// [`Check`]: tfc_runtime::ErrorKind::Check
impl Value {
    /// PyTorch's `index_select`: the slices along `axis` that `index`, a vector or a scalar, lists.
    /// A negative index is out of range.
    #[track_caller]
    pub fn index_select(self, axis: isize, index: impl Into<Self>) -> Self {
        let Some(lookup) = Lookup::new("index_select", self, axis) else { return Self::invalid() };
        lookup.read(lookup.listed(index.into()))
    }

    /// PyTorch's `index_add`: adds slice `i` of `source` along `axis` to slice `index[i]` of this
    /// tensor. On all other axes the two must agree.
    #[track_caller]
    pub fn index_add(self, axis: isize, index: impl Into<Self>, source: impl Into<Self>) -> Self {
        let Some(lookup) = Lookup::new("index_add", self, axis) else { return Self::invalid() };
        let (index, source) = (lookup.listed(index.into()), source.into());
        trace::with(|trace| {
            lookup.require_rank(trace, "source", source)?;
            let (given, needed) = (trace.shape(source)?, trace.shape(index)?);
            for (axis, (lhs, rhs)) in given.into_iter().zip(needed).enumerate() {
                let other = if axis == lookup.axis { "the index has" } else { "the operand's is" };
                let message =
                    format!("index_add: axis {axis} of the source is {{lhs}}, but {other} {{rhs}}");
                trace.builder.guard(Guard::new(Relation::equal(lhs, rhs), message))?;
            }
            Ok(())
        });
        lookup.add(index, source)
    }

    /// PyTorch's `gather`: for axis 1 of a matrix, `result[i, j] = self[i, index[i, j]]`. The index
    /// has this tensor's rank, and is no larger on any other axis. A negative one is out of range.
    #[track_caller]
    pub fn gather(self, axis: isize, index: impl Into<Self>) -> Self {
        let Some(lookup) = Lookup::new("gather", self, axis) else { return Self::invalid() };
        lookup.read(lookup.aligned(index.into()))
    }

    /// PyTorch's `scatter_add`: adds `source[p]` to the element that [`gather`](Self::gather) reads
    /// for each position `p` of `index`. The source may be larger than the index.
    #[track_caller]
    pub fn scatter_add(self, axis: isize, index: impl Into<Self>, source: impl Into<Self>) -> Self {
        let Some(lookup) = Lookup::new("scatter_add", self, axis) else { return Self::invalid() };
        let (index, source) = (lookup.aligned(index.into()), source.into());
        let source = source.rearrange(|trace, value| {
            lookup.require_fit(trace, index, "source", source, None)?;
            // The index sticks out of the source only if it is empty, as the slice then is.
            let (inner, outer) = (trace.shape(index)?, trace.shape(source)?);
            let extents = inner.iter().zip(outer).map(|(inner, outer)| inner.minimum(outer));
            let cuts = extents.map(|extent| Cut { start: Dim::ZERO, step: 1, extent });
            let used = trace.builder.push(Op::Slice(cuts.collect()), &[value])?;
            compose::reshape(&mut trace.builder, used, inner)
        });
        lookup.add(index, source)
    }

    /// NumPy's `take_along_axis`: [`gather`](Self::gather), but the other axes of this tensor and
    /// of `index` broadcast together, and a negative index counts from the end.
    #[track_caller]
    pub fn take_along_axis(self, axis: isize, index: impl Into<Self>) -> Self {
        const OP: &str = "take_along_axis";
        let Some(lookup) = Lookup::new(OP, self, axis) else { return Self::invalid() };
        let (index, Lookup { axis, extent, .. }) = (index.into(), lookup);
        let shapes = trace::with(|trace| {
            lookup.require_rank(trace, "index", index)?;
            let args = trace.values(&[self, index])?;
            let (mut ours, mut theirs) = (trace.shape(self)?, trace.shape(index)?);
            for other in (0..ours.len()).filter(|&other| other != axis) {
                match (ours[other], theirs[other]) {
                    (Dim::ONE, extent) => ours[other] = extent,
                    (extent, Dim::ONE) => theirs[other] = extent,
                    _ => trace.require_equal(OP, &args, [(0, other), (1, other)])?,
                }
            }
            Ok((ours, theirs))
        });
        let Some((ours, theirs)) = shapes else { return Self::invalid() };
        let index = lookup.checked(index, -extent);
        let index = index.less(0).select(index + extent, index).broadcast_to(theirs);
        Lookup { operand: self.broadcast_to(ours), ..lookup }.read(index)
    }
}

/// An axis of a tensor that an op indexes.
#[derive(Clone, Copy)]
struct Lookup {
    op: &'static str,
    operand: Value,
    axis: usize,
    extent: Dim,
}

impl Lookup {
    #[track_caller]
    fn new(op: &'static str, operand: Value, axis: isize) -> Option<Self> {
        trace::with(|trace| {
            let shape = trace.shape(operand)?;
            let axis = axes::resolve(op, axis, shape.len())?;
            Ok(Self { op, operand, axis, extent: shape[axis] })
        })
    }

    /// Checks a list of indices, and repeats it over the operand's other axes.
    #[track_caller]
    fn listed(self, index: Value) -> Value {
        let (op, rank) = (self.op, index.rank());
        if rank > 1 {
            trace::refuse(format!(
                "{op}: the index must be a vector or a scalar, but has rank {rank}"
            ));
        }
        let list = self.checked(if rank == 0 { index.expand_dims(0) } else { index }, Dim::ZERO);
        list.rearrange(|trace, list| {
            let mut shape = trace.shape(self.operand)?;
            shape[self.axis] = trace.builder.ty(list).elements();
            trace.builder.push(Op::Broadcast { shape, axes: vec![self.axis] }, &[list])
        })
    }

    /// Checks an index whose axes line up with the operand's.
    #[track_caller]
    fn aligned(self, index: Value) -> Value {
        trace::with(|trace| {
            self.require_rank(trace, "index", index)?;
            self.require_fit(trace, index, "operand", self.operand, Some(self.axis))
        });
        self.checked(index, Dim::ZERO)
    }

    fn require_rank(self, trace: &Trace, role: &str, value: Value) -> Result<(), Diagnostic> {
        let (op, rank, given) =
            (self.op, trace.shape(self.operand)?.len(), trace.shape(value)?.len());
        if rank == given {
            return Ok(());
        }
        Err(Diagnostic::shape(format!(
            "{op}: the {role} has rank {given}, but the operand has rank {rank}"
        )))
    }

    /// Requires that `index` is no larger than `outer` on any axis that is not `exempt`. As in
    /// PyTorch, an empty index always fits.
    fn require_fit(
        self,
        trace: &mut Trace,
        index: Value,
        role: &str,
        outer: Value,
        exempt: Option<usize>,
    ) -> Result<(), Diagnostic> {
        self.require_rank(trace, role, outer)?;
        let (op, inner) = (self.op, trace.shape(index)?);
        let is_filled = inner.iter().copied().product::<Dim>().minimum(1);
        for (axis, (lhs, rhs)) in inner.into_iter().zip(trace.shape(outer)?).enumerate() {
            if Some(axis) != exempt && !(rhs - lhs).is_non_negative() {
                let relation = Relation::at_most(lhs * is_filled, rhs);
                let message = format!(
                    "{op}: axis {axis} of the index is {{lhs}}, but that of the {role} \
                     is only {{rhs}}"
                );
                trace.builder.guard(Guard::new(relation, message))?;
            }
        }
        Ok(())
    }

    /// `index` as `i64`. The call fails unless all of it lies from `lowest` up to the extent.
    #[track_caller]
    fn checked(self, index: Value, lowest: Dim) -> Value {
        let (wide, count) = (index.to_index(), index.count(self.op, &Axes::from(..)));
        if count == Dim::ZERO {
            return wide;
        }
        let is_bad = wide.less(lowest) | wide.greater_equal(self.extent);
        let first = is_bad.first_true(self.op, &Axes::from(..));
        let fine = first.equal(i64::MAX);

        // One element is read, or none of an empty index, in which nothing can be read.
        let once = first.broadcast_to([count.minimum(1)]);
        let value = index.take((0..).zip(unravel(once, &index.shape()))).sum_all();
        // A message has room for so many axes, beside the extent and two parts of the value.
        let is_short = index.rank() <= MAX_CHECK_VALUES - 3;
        let position = if is_short { unravel(first, &index.shape()) } else { vec![first] };
        if index.dtype() == DType::U64 {
            // A check shows only `i64`, so a value beyond that is shown as its tens and its units.
            let digits = [value.trunc_div(10), value.trunc_rem(10)];
            self.check(fine | value.less_equal(i64::MAX), &position, &digits);
        }
        self.check(fine, &position, &[value]);
        wide
    }

    /// Fails the call unless `fine`, showing the `parts` of a value one after the other.
    #[track_caller]
    fn check(self, fine: Value, position: &[Value], parts: &[Value]) {
        let Self { op, axis, extent, .. } = self;
        let values = [&[Value::from(extent)], position, parts].concat();
        let mut holes = (1..values.len()).map(|hole| format!("{{{hole}}}"));
        let (position, value) = (holes.by_ref().take(position.len()).join(", "), holes.join(""));
        let message = format!(
            "{op}: index {value} at position [{position}] is out of range for axis {axis} of \
             extent {{0}}"
        );
        trace::with(|trace| {
            let mut args = vec![trace.node(fine)?.value];
            for value in values {
                args.push(trace.converted(value, DType::I64)?);
            }
            trace.append(Op::Check { message }, &args)
        });
    }

    /// The elements at `index`, which is checked and has the operand's rank.
    #[track_caller]
    fn read(self, index: Value) -> Value {
        if self.extent == Dim::ZERO {
            // There is nothing to clamp to, and the check fails unless the index is empty too.
            return Value::zeros(self.operand.dtype(), index.shape());
        }
        let Self { op, axis, extent, .. } = self;
        let needed = index.count(op, &Axes::from(..)).minimum(1);
        self.operand.rearrange(|trace, x| {
            let message = format!("{op}: every index is out of range for axis {axis} of extent 0");
            trace.builder.guard(Guard::new(Relation::at_most(needed, extent), message))?;
            Access::along(trace, axis, index)?.gather(trace, x)
        })
    }

    /// The operand with `source` added at `index`, which is as for [`Self::read`].
    #[track_caller]
    fn add(self, index: Value, source: Value) -> Value {
        trace::record(|trace| {
            let args = trace.promoted(&[self.operand, source])?;
            let add = Region::binary(BinaryOp::Add, trace.builder.ty(args[0]).dtype)?;
            let access = Access::along(trace, self.axis, index)?;
            access.scatter(trace, args[0], args[1], add).map(Node::strong)
        })
    }
}

/// The index along each axis of `shape` at a row-major `position`.
#[track_caller]
fn unravel(mut position: Value, shape: &[Dim]) -> Vec<Value> {
    let mut indices = vec![position; shape.len()];
    for (index, &extent) in indices.iter_mut().zip(shape).rev() {
        (*index, position) = (position.trunc_rem(extent), position.trunc_div(extent));
    }
    indices
}
