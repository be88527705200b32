//! The kernels of a module. Each distinct one is scheduled once, however often it is launched.

use std::collections::HashMap;

use cranelift_entity::PrimaryMap;
use indexmap::IndexSet;
use tfc_ir::kernel::{Address, Kernel, Launch, Term, volume};
use tfc_ir::{Diagnostic, Dim};
use tfc_runtime::ErrorKind;

use crate::frame::Shared;
use crate::module::{FunctionId, Routine};
use crate::schedule::{Argument, Stage, schedule};

/// One call of the runtime's `launch`.
#[derive(Clone)]
pub struct Dispatch<Operand> {
    pub function: FunctionId,
    pub tasks: Dim,
    pub grain: usize,
    pub operands: Vec<Operand>,
}

/// An operand of a [`Dispatch`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// In the terms of the body that launches it.
    Local(Address),
    /// The memory that follows the whole call's arena, which each kernel has to itself in turn.
    Workspace,
}

#[derive(Default)]
pub struct Kernels<'p> {
    pub functions: PrimaryMap<FunctionId, Routine>,
    /// The symbolic sizes from which the kernels compute bounds and addresses.
    pub sizes: IndexSet<Dim>,
    pub scratch_bytes: usize,
    pub workspace_bytes: usize,
    /// The stages of each kernel, with its first launch.
    pub launched: Vec<(Vec<FunctionId>, &'p Launch)>,
    scheduled: HashMap<&'p Kernel, Vec<Dispatch<Argument>>>,
}

impl<'p> Kernels<'p> {
    /// The dispatches that carry out `launch`.
    pub fn dispatches(
        &mut self,
        launch: &'p Launch,
        shared: &Shared,
    ) -> Result<Vec<Dispatch<Place>>, Diagnostic> {
        let kernel = &launch.kernel;
        if volume(&kernel.parallel) == Dim::ZERO {
            return Ok(Vec::new());
        }
        if !self.scheduled.contains_key(kernel) {
            let stages = (!sizes(kernel).any(Dim::overflowed)).then(|| self.add(kernel, shared));
            let stages = stages.filter(|_| !shared.overflowed.get()).ok_or_else(|| {
                let message =
                    "this op is too big: counting its steps or its bytes overflows 64 bits";
                Diagnostic::new(ErrorKind::OutOfMemory, message).at(launch.span)
            })?;
            self.launched.push((stages.iter().map(|stage| stage.function).collect(), launch));
            self.scheduled.insert(kernel, stages);
        }
        let place = |argument: &Argument| match *argument {
            Argument::Operand(operand) => Place::Local(launch.operands[operand]),
            Argument::Workspace => Place::Workspace,
        };
        let placed = |&Dispatch { function, tasks, grain, ref operands }: &Dispatch<Argument>| {
            Dispatch { function, tasks, grain, operands: operands.iter().map(place).collect() }
        };
        Ok(self.scheduled[kernel].iter().map(placed).collect())
    }

    fn add(&mut self, kernel: &Kernel, shared: &Shared) -> Vec<Dispatch<Argument>> {
        self.sizes.extend(sizes(kernel).filter(|size| size.as_constant().is_none()));
        let emitter = shared.emitters.emitter(kernel);
        let shared = &Shared { target: &shared.emitters.target(emitter), ..*shared };
        let scheduled = schedule(kernel, &format!("kernel{}", self.scheduled.len()), shared);
        self.workspace_bytes = self.workspace_bytes.max(scheduled.workspace_bytes);
        let add = |Stage { function, tasks, grain, scratch_bytes, operands }| {
            self.scratch_bytes = self.scratch_bytes.max(scratch_bytes);
            let function = self.functions.push(Routine { function, emitter });
            Dispatch { function, tasks, grain, operands }
        };
        scheduled.stages.into_iter().map(add).collect()
    }
}

/// The sizes from which a kernel's bounds and addresses are computed.
fn sizes(kernel: &Kernel) -> impl Iterator<Item = Dim> {
    let strides = kernel.axes().flat_map(|axis| axis.strides.values().copied());
    let values = kernel.nodes.values().filter_map(|node| match node.term {
        Term::Size(dim) => Some(dim),
        _ => None,
    });
    [volume(&kernel.parallel), volume(&kernel.reduced)].into_iter().chain(strides).chain(values)
}
