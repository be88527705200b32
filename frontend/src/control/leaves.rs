//! Trees as the flat lists that regions take and return. Where two lists must agree, the error
//! names the leaf, and only a weak leaf ever changes its dtype to make them.

use std::collections::HashSet;

use tfc_ir::{Diagnostic, Guard, Op, Relation, TensorType};
use tfc_runtime::{DType, ErrorKind};

use crate::promote::{self, Strength};
use crate::trace::{Node, Slot, Trace};
use crate::{Tree, Value};

/// A value with its name, such as `carry.layers.0`.
pub(crate) type Leaf = (String, Value);

/// The leaves of `tree`, whose root is called `root`.
pub(crate) fn leaves(root: &str, tree: &impl Tree<Leaf = Value>) -> Vec<Leaf> {
    let name = |path: String| if path.is_empty() { root.into() } else { format!("{root}.{path}") };
    tree.leaves().into_iter().map(|(path, &value)| (name(path), value)).collect()
}

/// A tree like `like` of the next `values`, which run short only in a poisoned trace.
#[track_caller]
pub(crate) fn rebuild<T: Tree<Leaf = Value>>(
    like: &T,
    values: &mut impl Iterator<Item = Value>,
) -> T::With<Value> {
    let invalid = Value::invalid();
    like.map(|_| values.next().unwrap_or(invalid))
}

/// The names and types of `leaves`.
pub(crate) fn slots(trace: &Trace, leaves: &[Leaf]) -> Result<Vec<Slot>, Diagnostic> {
    let slot = |(name, value): &Leaf| {
        let ((dtype, strength), shape) = (trace.dtype(*value)?, trace.shape(*value)?);
        Ok(Slot { name: name.clone(), ty: TensorType { dtype, shape }, strength })
    };
    leaves.iter().map(slot).collect()
}

/// `leaves` in the dtypes of `slots`.
pub(crate) fn fitted(
    trace: &mut Trace,
    leaves: &[Leaf],
    slots: &[Slot],
) -> Result<Vec<tfc_ir::Value>, Diagnostic> {
    leaves.iter().zip(slots).map(|((_, value), to)| trace.converted(*value, to.ty.dtype)).collect()
}

/// Records `op`, whose results are as weak as `slots`.
pub(super) fn append(
    trace: &mut Trace,
    op: Op,
    args: &[tfc_ir::Value],
    slots: &[Slot],
) -> Result<Vec<Node>, Diagnostic> {
    let results = trace.append(op, args)?.into_iter().zip(slots);
    Ok(results.map(|(value, slot)| Node { value, strength: slot.strength }).collect())
}

/// Whether `condition`, which must have rank 0, is not zero.
pub(super) fn truth(
    trace: &mut Trace,
    op: &str,
    condition: Value,
) -> Result<tfc_ir::Value, Diagnostic> {
    let truth = trace.converted(condition, DType::Bool)?;
    match trace.builder.ty(truth) {
        ty if ty.rank() == 0 => Ok(truth),
        ty => Err(Diagnostic::shape(format!("{op} needs a condition of rank 0, but it is {ty}"))),
    }
}

/// The dtype in which two values meet, unless that would change one that is not weak.
pub(super) fn joined_dtype(
    ours: (DType, Strength),
    theirs: (DType, Strength),
) -> Option<(DType, Strength)> {
    let joined = promote::common(&[ours, theirs])?;
    let yields = |(dtype, strength)| strength == Strength::Weak || dtype == joined.0;
    (yields(ours) && yields(theirs)).then_some(joined)
}

/// What messages call an op, and two of its trees that must agree.
pub(crate) struct Roles {
    pub op: &'static str,
    pub ours: &'static str,
    pub theirs: &'static str,
}

impl Roles {
    /// The types that both trees can take. Extents that may differ get a guard.
    pub fn join(
        &self,
        trace: &mut Trace,
        ours: &[Slot],
        theirs: &[Slot],
    ) -> Result<Vec<Slot>, Diagnostic> {
        self.require_structure(ours, theirs)?;
        ours.iter().zip(theirs).map(|(ours, theirs)| self.join_leaf(trace, ours, theirs)).collect()
    }

    /// Requires the same leaves. Trees list theirs in one order, so the sets settle it.
    pub(super) fn require_structure(
        &self,
        ours: &[Slot],
        theirs: &[Slot],
    ) -> Result<(), Diagnostic> {
        for (has, lacks, owner, other) in
            [(ours, theirs, self.ours, self.theirs), (theirs, ours, self.theirs, self.ours)]
        {
            let known: HashSet<_> = lacks.iter().map(|slot| &slot.name).collect();
            if let Some(Slot { name, .. }) = has.iter().find(|slot| !known.contains(&slot.name)) {
                let message = format!("{}: {name} is in {owner}, but not in {other}", self.op);
                return Err(Diagnostic::shape(message));
            }
        }
        Ok(())
    }

    fn join_leaf(&self, trace: &mut Trace, ours: &Slot, theirs: &Slot) -> Result<Slot, Diagnostic> {
        let (name, left, right) = (&ours.name, &ours.ty, &theirs.ty);
        let message = format!(
            "{}: {name} is {left} in {}, but {right} in {}",
            self.op, self.ours, self.theirs
        );
        if left.rank() != right.rank() {
            return Err(Diagnostic::shape(message));
        }
        for (axis, (&lhs, &rhs)) in left.shape.iter().zip(&right.shape).enumerate() {
            let message = format!("{message}: axis {axis} is {{lhs}} and {{rhs}}");
            trace.builder.guard(Guard::new(Relation::equal(lhs, rhs), message))?;
        }
        let joined = joined_dtype((left.dtype, ours.strength), (right.dtype, theirs.strength));
        let (dtype, strength) = joined.ok_or_else(|| Diagnostic::new(ErrorKind::Type, message))?;
        let ty = TensorType { dtype, shape: left.shape.clone() };
        Ok(Slot { name: name.clone(), ty, strength })
    }
}
