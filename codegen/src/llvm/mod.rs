//! The LLVM emitter: compiles one loop IR function to position-independent machine code.
//!
//! The function is printed as LLVM's assembly language, which LLVM parses and so type-checks. Each
//! compilation has its own context, so any number of them can run at once.

mod control;
mod expr;
mod object;

use std::fmt::Display;
use std::sync::Once;

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    self, CodeModel, FileType, InitializationConfig, RelocMode, TargetMachine, TargetTriple,
};
use target_lexicon::{Architecture, BinaryFormat, Triple};
use tfc_runtime::cpu::Isa;
use tfc_runtime::{Error, ErrorKind, Result};

use crate::emitter::Emit;
use crate::loops::Function;

/// Schedules have already unrolled and vectorised, so only tidying is left.
const PASSES: &str = "function(mem2reg,early-cse,instcombine<no-verify-fixpoint>,loop-mssa(licm))";

/// A compiler for one kind of processor.
pub struct Llvm {
    triple: String,
    cpu: &'static str,
}

impl Llvm {
    pub fn new(isa: Isa) -> Result<Self> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            targets::Target::initialize_x86(&InitializationConfig::default());
            targets::Target::initialize_aarch64(&InitializationConfig::default());
        });
        Self::for_triple(Triple::host(), isa)
    }

    fn for_triple(triple: Triple, isa: Isa) -> Result<Self> {
        let cpu = match (triple.architecture, isa) {
            (Architecture::X86_64, Isa::Portable) => "x86-64-v2",
            (Architecture::X86_64, Isa::Avx2) => "x86-64-v3",
            (Architecture::X86_64, Isa::Avx512) => "x86-64-v4",
            (Architecture::Aarch64(_), Isa::Portable | Isa::Neon) => "generic",
            (other, _) => {
                let message = format!("the LLVM backend cannot generate {isa} code for {other}");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        // No system linker sees the object, so one format serves every system.
        let triple = Triple { binary_format: BinaryFormat::Elf, ..triple }.to_string();
        Ok(Self { triple, cpu })
    }

    fn machine(&self) -> Result<TargetMachine, String> {
        let triple = TargetTriple::create(&self.triple);
        let target = targets::Target::from_triple(&triple).map_err(|error| error.to_string())?;
        let level = OptimizationLevel::Default;
        target
            .create_target_machine(&triple, self.cpu, "", level, RelocMode::PIC, CodeModel::Small)
            .ok_or_else(|| format!("it does not know {}", self.triple))
    }

    fn compile(&self, function: &Function, form: FileType) -> Result<Vec<u8>> {
        let (machine, context) = (self.machine().map_err(bug(function))?, Context::create());
        let text = self.ir(function);
        let text = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), &function.name);
        let module = context.create_module_from_ir(text).map_err(bug(function))?;
        module.set_triple(&machine.get_triple());
        module.set_data_layout(&machine.get_target_data().get_data_layout());
        if cfg!(debug_assertions) {
            module.verify().map_err(bug(function))?;
        }
        module.run_passes(PASSES, &machine, PassBuilderOptions::create()).map_err(bug(function))?;
        let output = machine.write_to_memory_buffer(&module, form).map_err(bug(function))?;
        Ok(output.as_slice().to_vec())
    }
}

impl Emit for Llvm {
    fn ir(&self, function: &Function) -> String {
        control::translate(function)
    }

    fn assembly(&self, function: &Function) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.compile(function, FileType::Assembly)?).into_owned())
    }

    fn machine_code(&self, function: &Function) -> Result<Vec<u8>> {
        object::flatten(&self.compile(function, FileType::Object)?).map_err(bug(function))
    }
}

fn bug<E: Display>(function: &Function) -> impl Fn(E) -> Error {
    let name = &function.name;
    move |why| Error::new(ErrorKind::Internal, format!("LLVM cannot compile {name}: {why}"))
}
