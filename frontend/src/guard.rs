//! Relations between sizes that a traced function demands.
//!
//! One that is plainly false is an error of the trace. One over symbolic sizes is checked on entry
//! to each call, even if nothing that the function returns depends on those sizes.

use tfc_ir::{Dim, DimComparison, Guard, Relation};

use crate::trace;

macro_rules! guards {
    ($(
        $(#[$doc:meta])* $name:ident($a:ident, $b:ident): $lhs:ident $comparison:ident $rhs:ident,
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name($a: impl Into<Dim>, $b: impl Into<Dim>) {
            let comparison = DimComparison::$comparison;
            let relation = Relation { lhs: $lhs.into(), comparison, rhs: $rhs.into() };
            trace::with(|trace| trace.builder.guard(Guard::stated(relation)));
        }
    )*};
}

guards! {
    /// Demands `a == b`.
    equal(a, b): a Eq b,
    /// Demands `a != b`.
    not_equal(a, b): a Ne b,
    /// Demands `a < b`.
    less(a, b): a Lt b,
    /// Demands `a <= b`.
    less_equal(a, b): a Le b,
    /// Demands `a > b`.
    greater(a, b): b Lt a,
    /// Demands `a >= b`.
    greater_equal(a, b): b Le a,
}
