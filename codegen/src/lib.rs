//! Internal to tfc: schedules, the loop IR and its emitters.
//!
//! A plan's kernels are scheduled into loop IR functions, a backend turns each into machine code,
//! and the linker joins them into one image for the runtime to load.

mod cranelift;
mod element;
mod frame;
mod host;
mod interface;
mod kernels;
mod link;
mod loops;
mod module;
mod schedule;

use std::env::consts::{ARCH, OS};

use tfc_ir::Target;
use tfc_ir::kernel::Plan;
use tfc_runtime::artifact::{Artifact, Manifest};
use tfc_runtime::{Executable, Result, abi};

use crate::cranelift::Backend;
use crate::interface::Interface;
pub use crate::schedule::schedule_name;

/// Compiles a plan made by the optimiser, and loads it.
pub fn compile(plan: &Plan, target: &Target) -> Result<Executable> {
    let interface = Interface::of(plan);
    let module = host::generate(plan, &interface, target)?;
    let (image, entries) = link::link(&module, &mut Backend::new(target)?)?;
    let manifest = Manifest {
        abi: abi::VERSION,
        arch: ARCH.into(),
        os: OS.into(),
        isa: target.isa,
        failures: module.failures,
        signature: interface.signature,
        entries,
        scratch_bytes: module.scratch_bytes,
        arena: interface::describe_arena(plan),
    };
    // SAFETY: the image was just generated for this manifest. Its kernels keep to the boxes that the
    // plan gives them, which lie within their buffers whenever the plan's guards hold.
    unsafe { Executable::new(Artifact { manifest, image, constants: plan.constants.clone() }) }
}

/// A level at which generated code can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// The loop IR, with each kernel's schedule and formula.
    Loops,
    /// Cranelift's IR, before Cranelift optimises it.
    Clif,
    /// Assembly.
    Asm,
}

/// The code that [`compile`] generates, as text.
pub fn listing(plan: &Plan, target: &Target, listing: Listing) -> Result<String> {
    let module = host::generate(plan, &Interface::of(plan), target)?;
    let mut backend = Backend::new(target)?;
    let texts = module.functions.values().map(|function| match listing {
        Listing::Loops => Ok(function.to_string()),
        Listing::Clif => Ok(backend.clif(function)),
        Listing::Asm => backend.assembly(function),
    });
    Ok(texts.collect::<Result<Vec<_>>>()?.join("\n"))
}
