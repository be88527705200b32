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
mod summary;

use std::env::consts::{ARCH, OS};

use tfc_ir::Target;
use tfc_ir::kernel::Plan;
use tfc_runtime::artifact::{Artifact, Manifest};
use tfc_runtime::{Executable, Result, abi};

use crate::cranelift::Backend;
use crate::host::Purpose;
use crate::interface::Interface;
pub use crate::schedule::schedule_name;
pub use crate::summary::Summary;

/// For each kernel, where the functions that the host launches for it start, and what they do.
pub type Summaries = Vec<(Vec<usize>, Summary)>;

/// Compiles a plan made by the optimiser, and loads it.
pub fn compile(plan: &Plan, target: &Target) -> Result<Executable> {
    Ok(build(plan, target, Purpose::Calls)?.0)
}

/// As [`compile`], for code whose kernels are to be timed.
pub fn compile_for_profile(plan: &Plan, target: &Target) -> Result<(Executable, Summaries)> {
    build(plan, target, Purpose::Profile)
}

fn build(plan: &Plan, target: &Target, purpose: Purpose) -> Result<(Executable, Summaries)> {
    let interface = Interface::of(plan);
    let module = host::generate(plan, &interface, target, purpose)?;
    let (image, starts) = link::link(&module, &mut Backend::new(target)?)?;
    let [shapes, prepare, run] = module.entries.map(|function| starts[function]);
    let summaries = module.summaries.into_iter().map(|(stages, summary)| {
        (stages.into_iter().map(|stage| starts[stage]).collect(), summary)
    });
    let manifest = Manifest {
        abi: abi::VERSION,
        arch: ARCH.into(),
        os: OS.into(),
        isa: target.isa,
        failures: module.failures,
        signature: interface.signature,
        entries: abi::Entries { shapes, prepare, run },
        scratch_bytes: module.scratch_bytes,
        arena: interface::describe_arena(plan),
    };
    let artifact = Artifact { manifest, image, constants: plan.constants.clone() };
    // SAFETY: the image was just generated for this manifest. Its kernels keep to the boxes that the
    // plan gives them, which lie within their buffers whenever the plan's guards hold.
    Ok((unsafe { Executable::new(artifact) }?, summaries.collect()))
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
    let module = host::generate(plan, &Interface::of(plan), target, Purpose::Calls)?;
    let mut backend = Backend::new(target)?;
    let texts = module.functions.values().map(|function| match listing {
        Listing::Loops => Ok(function.to_string()),
        Listing::Clif => Ok(backend.clif(function)),
        Listing::Asm => backend.assembly(function),
    });
    Ok(texts.collect::<Result<Vec<_>>>()?.join("\n"))
}
