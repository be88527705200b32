//! What it takes to add an op to tfc, beside [`ExtensionOp`](crate::ExtensionOp).
//!
//! `docs/extensions.md` is the manual.

pub use tfc_frontend::extension::{Guards, register};
pub use tfc_runtime::extension::{
    Call, Kernel, PlanStats, View, ViewMut, plan_stats, set_plan_capacity,
};
