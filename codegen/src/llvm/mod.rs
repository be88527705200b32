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
const PASSES: &str = "function(mem2reg,early-cse,loop-mssa(licm))";

/// A compiler for one kind of processor.
pub struct Llvm {
    triple: String,
    cpu: &'static str,
    isa: Isa,
}

impl Llvm {
    pub fn new(triple: Triple, isa: Isa) -> Result<Self> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            targets::Target::initialize_x86(&InitializationConfig::default());
            targets::Target::initialize_aarch64(&InitializationConfig::default());
        });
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
        Ok(Self { triple, cpu, isa })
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
    fn name(&self) -> &'static str {
        "LLVM"
    }

    fn ir(&self, function: &Function) -> String {
        control::translate(function, self.isa)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::{Code, Lane};

    const FACTOR: f64 = 1.234_567_89;

    /// Scales a vector by a constant that no instruction can hold, and uses a large stack frame.
    fn scaling(lanes: usize) -> Function {
        let code = Code::default();
        let [address, callee] = code.params();
        code.call(callee, &[code.stack(1 << 20)]);
        let factors: Vec<_> = (1..=lanes).map(|lane| FACTOR * lane as f64).collect();
        let factors: Vec<_> = factors.iter().map(|&f| code.float(Lane::F64.times(1), f)).collect();
        address.at(0).store(address.at(0).load(Lane::F64.times(lanes)) * code.vector(&factors));
        code.finish("scaling".into(), String::new())
    }

    /// The code for [`scaling`] on any host, and the offset of its constant.
    fn compiled(triple: &str, isa: Isa, lanes: usize) -> (Vec<u8>, usize) {
        let llvm = Llvm::new(triple.parse().unwrap(), isa).unwrap();
        let code = llvm.machine_code(&scaling(lanes)).unwrap();
        let constant = code.windows(8).position(|bytes| bytes == FACTOR.to_le_bytes()).unwrap();
        (code, constant)
    }

    #[test]
    fn avx512_code_finds_its_constant() {
        let (code, constant) = compiled("x86_64-unknown-linux-gnu", Isa::Avx512, 8);
        let refers = |end: usize| code[end - 4..end] == ((constant - end) as u32).to_le_bytes();
        assert!(constant % 64 == 0 && (4..constant).any(refers));
    }

    #[test]
    fn aarch64_code_finds_its_constant() {
        let (code, constant) = compiled("aarch64-unknown-linux-gnu", Isa::Neon, 2);
        let words: Vec<_> = code.as_chunks().0.iter().map(|&w| u32::from_le_bytes(w)).collect();
        let at = words.iter().position(|word| word & 0x9f00_0000 == 0x1000_0000).expect("an `adr`");
        let page = 4 * at as i32 + ((words[at] << 8) as i32 >> 13 << 2);
        let loads_through_it = 0x3dc0_0000 | (words[at] & 31) << 5;
        let load = words[at..].iter().find(|&word| word & 0xffc0_03e0 == loads_through_it).unwrap();
        assert_eq!(page + 16 * (load >> 10 & 0xfff) as i32, constant as i32);
    }
}
