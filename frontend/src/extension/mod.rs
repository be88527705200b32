//! Ops that are defined outside the compiler, with rules written as traced code.

mod adapter;
mod guards;

use tfc_ir::{Diagnostic, Dim, Op};
use tfc_runtime::Result;
use tfc_runtime::extension::{Kernel, register_kernel};

pub use self::guards::Guards;
use crate::trace::{self, Node};
use crate::{Spec, Value};

/// A family of ops that tfc does not have. [`Kernel`] gives its name, its payload and the code that
/// runs it; this gives what the compiler must know. `docs/extensions.md` is the manual.
///
/// A rule that gives `None` says that the op does not have it. Rules that take [`Value`]s are traced
/// code, in which any op may be used, this one too.
#[allow(unused_variables)]
pub trait ExtensionOp: Kernel {
    /// The type of each result. What the sizes must satisfy goes to `guards`, since they may be
    /// symbolic. Text can apply the op to any number of operands of any type.
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>>;

    /// Whether the kernel does more than compute its results from its operands. If so, every use
    /// runs in every call, in program order with checks and other such ops. If not, uses may be
    /// merged, dropped, or run at compile time.
    fn has_effect(&self) -> bool {
        false
    }

    /// The operand that `result` starts as. The two must have one type, and the kernel gets that
    /// operand only as the result: it is left out of the kernel's operands. They share memory if
    /// nothing needs the operand afterwards; otherwise it is copied.
    fn updates(&self, result: usize) -> Option<usize> {
        None
    }

    /// A cheaper op on the same operands, when only the `used` results are read. With it comes the
    /// position, among this op's results, of each result that it has.
    fn narrow(&self, used: &[bool]) -> Option<(Self, Vec<usize>)> {
        None
    }

    /// The results in terms of other ops, which then run in place of the kernel. They also give the
    /// op any of the rules below that it lacks.
    fn lower(&self, operands: &[Value]) -> Option<Vec<Value>> {
        None
    }

    /// The tangent of each result, from that of each operand; `None` stands for zero. It must be
    /// linear in the tangents. Reverse mode transposes the ops that it applies to them.
    fn jvp(
        &self,
        operands: &[Value],
        results: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Vec<Option<Value>>> {
        None
    }

    /// For an op that is linear in the `operands` that are `None`, and that some [`jvp`](Self::jvp)
    /// applies to tangents: the cotangent of each operand, from that of each result. It is the
    /// adjoint, so it conjugates complex factors. `None` stands for zero, and the entries of the
    /// other operands are not read. `types` has the type of every operand.
    fn transpose(
        &self,
        operands: &[Option<Value>],
        types: &[Spec],
        cotangents: &[Value],
    ) -> Option<Vec<Option<Value>>> {
        None
    }

    /// The op on a whole batch. The `batched` operands have a first axis of extent `size` more, and
    /// so must every result. An op without this rule runs once for each member.
    fn batch(&self, operands: &[Value], batched: &[bool], size: Dim) -> Option<Vec<Value>> {
        None
    }

    /// Records the op in the current trace, and gives its `N` results. It [registers](register) the
    /// family.
    #[track_caller]
    fn apply<const N: usize>(&self, operands: impl IntoIterator<Item = Value>) -> [Value; N] {
        let results = record(self, operands.into_iter().collect(), Some(N));
        results.try_into().unwrap_or([Value::invalid(); N])
    }

    /// [`apply`](Self::apply) for an op whose number of results varies. In a trace that has failed
    /// it gives none.
    #[track_caller]
    fn apply_all(&self, operands: impl IntoIterator<Item = Value>) -> Vec<Value> {
        record(self, operands.into_iter().collect(), None)
    }
}

/// Lets `.tfc` text and artifacts name the family `T`. It is an error if another type has the name.
pub fn register<T: ExtensionOp>() -> Result<()> {
    register_kernel::<T>()?;
    tfc_ir::extension::register(T::FAMILY, adapter::decode::<T>);
    Ok(())
}

/// Registers the families that are part of this build.
pub fn register_built_in() -> Result<()> {
    #[cfg(feature = "linalg")]
    tfc_runtime::each_linalg_family!(register).into_iter().collect::<Result<()>>()?;
    Ok(())
}

/// `op` as the IR holds it. It registers the family.
pub(crate) fn op<T: ExtensionOp>(op: &T) -> Result<Op, Diagnostic> {
    register::<T>()?;
    adapter::decode::<T>(&op.payload()).map(Op::Extension)
}

#[track_caller]
fn record<T: ExtensionOp>(extension: &T, operands: Vec<Value>, count: Option<usize>) -> Vec<Value> {
    trace::record_all(0, |trace| {
        let args = trace.values(&operands)?;
        let results = trace.append(op(extension)?, &args)?;
        match count {
            Some(count) if count != results.len() => Err(Diagnostic::shape(format!(
                "{}: the number of results is {}, but `apply` is asked for {count}",
                T::FAMILY,
                results.len()
            ))),
            _ => Ok(results.into_iter().map(Node::strong).collect()),
        }
    })
}
