//! The whole optimiser: from a function to its plan.

use tfc_ir::kernel::Plan;
use tfc_ir::{Diagnostic, Function};

use crate::{Session, lower, optimise};

/// The optimised function and its plan.
pub fn plan_function(
    function: &Function,
    session: &Session,
) -> Result<(Function, Plan), Diagnostic> {
    let optimised = optimise(function, session)?;
    let plan = lower(&optimised, session)?;
    Ok((optimised, plan))
}
