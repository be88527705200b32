//! Branches, loops, general reductions and calls, whose closures take and return trees and become
//! regions. Each closure runs whether or not the trace is poisoned.

mod branch;
mod call;
mod fold;
mod leaves;
mod loops;

pub use self::branch::cond;
pub use self::call::inline;
pub use self::fold::fold;
pub(crate) use self::leaves::{Leaf, Roles, fitted, leaves, rebuild, slots};
pub use self::loops::{for_loop, scan, scan_reverse, while_loop};
