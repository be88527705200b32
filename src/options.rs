//! The choices that a user has in how a program is compiled and run. None of them changes which
//! inputs a program accepts.

use std::num::NonZeroUsize;

use tfc_ir::Order;

/// How to compile and run a program. Start from [`Options::new`], and set what should differ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(crate) threads: Option<NonZeroUsize>,
    pub(crate) backend: Backend,
    pub(crate) order: Option<Order>,
    pub(crate) math: Math,
}

impl Options {
    /// Native code, a thread for each core, and the orders that the program gives.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits each call to this many threads. The results do not depend on it.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Chooses what runs the program.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Gives every einsum this order in place of its own. A path must fit them all.
    pub fn order(self, order: Order) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Limits how floating-point arithmetic may be regrouped.
    pub fn math(self, math: Math) -> Self {
        Self { math, ..self }
    }
}

/// What runs a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The best native backend of this build.
    #[default]
    Auto,
    /// Native code from Cranelift.
    Cranelift,
    /// The reference interpreter, which runs the program as it was written and so shares nothing
    /// with the optimiser. It is slow, uses one thread, orders an einsum greedily unless its path
    /// is given, and has no code to save.
    Interpreter,
}

/// How floating-point arithmetic may be regrouped. All else is IEEE arithmetic, as written.
///
/// These are permissions. This release regroups nothing across ops, so both give the same code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Math {
    /// Sums of products may be regrouped, also across ops where a contraction is involved.
    #[default]
    Sums,
    /// Only inside one einsum or one reduction.
    Strict,
}
