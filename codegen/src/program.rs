//! Turns a plan into a module: schedules each distinct kernel once, and adds the host functions.

use std::collections::HashMap;

use cranelift_entity::PrimaryMap;
use indexmap::IndexSet;
use tfc_ir::kernel::{Address, Base, Kernel, Plan, Term, volume};
use tfc_ir::{Diagnostic, Dim, Target};
use tfc_runtime::{Error, ErrorKind, Result};

use crate::frame::Shared;
use crate::host::{self, Dispatch};
use crate::interface::Interface;
use crate::module::{FunctionId, Module};
use crate::schedule::{Argument, Stage, schedule};

/// A [`Stage`] whose function is in the module.
struct Added {
    function: FunctionId,
    tasks: Dim,
    grain: usize,
    operands: Vec<Argument>,
}

pub fn generate(plan: &Plan, interface: &Interface, target: &Target) -> Result<Module> {
    let shared = Shared { target, symbols: interface.symbols.clone(), data: Default::default() };
    let mut functions = PrimaryMap::new();
    let mut kernels = HashMap::<&Kernel, Vec<Added>>::new();
    let (mut dispatches, mut sizes) = (Vec::new(), IndexSet::new());
    let (mut scratch_bytes, mut workspace_bytes) = (0, 0);
    // The workspace follows the intermediates, and each kernel has all of it in turn.
    let workspace = Address { base: Base::Arena, offset: plan.arena_bytes };

    for launch in plan.launches.iter().filter(|launch| volume(&launch.kernel.parallel) != Dim::ZERO)
    {
        if sizes_of(&launch.kernel).any(Dim::overflowed) {
            let message = "this op is too big: it has more than 2^63 steps";
            return Err(Diagnostic::new(ErrorKind::OutOfMemory, message).at(launch.span).into());
        }
        let name = format!("kernel{}", kernels.len());
        let stages = kernels.entry(&launch.kernel).or_insert_with(|| {
            sizes.extend(sizes_of(&launch.kernel).filter(|size| size.as_constant().is_none()));
            let scheduled = schedule(&launch.kernel, &name, &shared);
            workspace_bytes = workspace_bytes.max(scheduled.workspace_bytes);
            let add = |Stage { function, tasks, grain, scratch_bytes: bytes, operands }| {
                scratch_bytes = scratch_bytes.max(bytes);
                Added { function: functions.push(function), tasks, grain, operands }
            };
            scheduled.stages.into_iter().map(add).collect()
        });
        for &Added { function, tasks, grain, ref operands } in &*stages {
            let address = |argument: &Argument| match *argument {
                Argument::Operand(operand) => launch.operands[operand],
                Argument::Workspace => workspace,
            };
            dispatches.push(Dispatch {
                function,
                tasks,
                grain,
                operands: operands.iter().map(address).collect(),
            });
        }
    }

    let arena_bytes = plan.arena_bytes + workspace_bytes;
    if arena_bytes.overflowed() {
        return Err(Error::new(
            ErrorKind::OutOfMemory,
            "the intermediate results exceed 2^63 bytes",
        ));
    }
    let shapes = host::shapes(&shared, plan, &interface.guards, &sizes, arena_bytes);
    let entries = [shapes, host::prepare(), host::run(&shared, plan, &dispatches)];
    let entries = entries.map(|function| functions.push(function));
    Ok(Module { functions, data: shared.data.into_inner(), entries, scratch_bytes })
}

/// The sizes from which a kernel's bounds and addresses are computed.
fn sizes_of(kernel: &Kernel) -> impl Iterator<Item = Dim> {
    let strides = kernel.axes().flat_map(|axis| axis.strides.values().copied());
    let values = kernel.nodes.values().filter_map(|node| match node.term {
        Term::Size(dim) => Some(dim),
        _ => None,
    });
    [volume(&kernel.parallel), volume(&kernel.reduced)].into_iter().chain(strides).chain(values)
}
