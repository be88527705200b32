//! Lowers an optimised function to kernels: fusion, then layouts, then the memory plan.
//!
//! Fusion comes first because only the values that it leaves in memory need a layout.

mod fuse;
mod graph;
mod group;
mod layout;
mod memory;

use tfc_ir::kernel::{Address, Base, Input, Launch, Plan};
use tfc_ir::{Diagnostic, Function, Target};

use self::graph::Home;

/// The plan for a function that has been through [`optimise`](crate::optimise).
pub fn lower(function: &Function, target: &Target) -> Result<Plan, Diagnostic> {
    let graph = graph::build(function, fuse::fuse(function)?);
    let layouts = layout::assign(&graph, target);
    let memory = memory::plan(&graph)?;

    let launches = memory.order.iter().map(|&step| {
        let step = &graph.steps[step];
        let addresses = step.views.values().map(|view| match view.buffer {
            None => Base::Null.into(),
            Some(buffer) => match graph.buffers[buffer].home {
                Home::Outside(base) => base.into(),
                Home::Arena => Address { base: Base::Arena, offset: memory.offsets[buffer] },
            },
        });
        let kernel = step.kernel(|buffer| &layouts[buffer]);
        Launch { kernel, operands: addresses.collect(), span: step.span }
    });
    let inputs = function.params().iter().map(|param| Input {
        name: function.value_name(param.value).unwrap_or_default().to_owned(),
        ty: function.ty(param.value).clone(),
        strides: param.strides.clone(),
    });
    Ok(Plan {
        inputs: inputs.collect(),
        outputs: function.results().iter().map(|&result| function.ty(result).clone()).collect(),
        guards: function.guards().to_vec(),
        launches: launches.collect(),
        constants: graph.constants,
        arena_bytes: memory.arena_bytes,
    })
}
