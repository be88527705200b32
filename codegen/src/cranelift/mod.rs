//! The Cranelift emitter: compiles one loop IR function to position-independent machine code.

mod anchor;
mod control;
mod expr;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, ir};
use target_lexicon::{Architecture, Triple};
use tfc_runtime::cpu::Isa;
use tfc_runtime::{Error, ErrorKind, Result};

pub use self::anchor::Anchored;
use crate::emitter::Emit;
use crate::loops::Function;

const X86_64_V2: &[&str] = &["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"];
const X86_64_V3: &[&str] = &["has_avx", "has_avx2", "has_fma", "has_bmi1", "has_bmi2", "has_lzcnt"];
const X86_64_V4: &[&str] = &["has_avx512f", "has_avx512vl", "has_avx512dq"];

/// The width of Cranelift's vectors on every processor.
pub const VECTOR_BYTES: usize = 16;

/// A compiler for one kind of processor.
pub struct Cranelift(OwnedTargetIsa);

impl Cranelift {
    pub fn new(triple: Triple, level: Isa) -> Result<Self> {
        let unsupported = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unsupported, format!("cannot generate {level} code: {why}"))
        };
        let mut shared = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        for (name, value) in [
            ("opt_level", "speed"),
            ("enable_verifier", verify),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ] {
            shared.set(name, value).map_err(|error| unsupported(&error))?;
        }
        let is_x86 = triple.architecture == Architecture::X86_64;
        let mut isa = isa::lookup(triple).map_err(|error| unsupported(&error))?;
        let features: &[&[&str]] = match level {
            Isa::Portable if is_x86 => &[X86_64_V2],
            Isa::Portable | Isa::Neon => &[],
            Isa::Avx2 => &[X86_64_V2, X86_64_V3],
            Isa::Avx512 => &[X86_64_V2, X86_64_V3, X86_64_V4],
        };
        for feature in features.iter().copied().flatten() {
            isa.enable(feature).map_err(|error| unsupported(&error))?;
        }
        let isa = isa.finish(settings::Flags::new(shared)).map_err(|error| unsupported(&error))?;
        Ok(Self(isa))
    }

    fn compile(&self, function: &Function, disassemble: bool) -> Result<CompiledCode> {
        let code = self.lower(function, control::translate(function, &*self.0), disassemble)?;
        match code.buffer.relocs() {
            [] => Ok(code),
            [relocation, ..] => Err(bug(function, format!("it needs {:?}", relocation.target))),
        }
    }

    /// Compiles `translated`, which stands for `source`.
    fn lower(
        &self,
        source: &Function,
        translated: ir::Function,
        disassemble: bool,
    ) -> Result<CompiledCode> {
        let mut context = Context::for_function(translated);
        context.set_disasm(disassemble);
        let compiled = context.compile(&*self.0, &mut ControlPlane::default());
        compiled.map_err(|error| bug(source, format!("{:?}", error.inner)))?;
        Ok(context.take_compiled_code().expect("it has just been compiled"))
    }
}

fn bug(function: &Function, why: String) -> Error {
    Error::new(ErrorKind::Internal, format!("Cranelift cannot compile {}: {why}", function.name))
}

impl Emit for Cranelift {
    fn name(&self) -> &'static str {
        "Cranelift"
    }

    fn ir(&self, function: &Function) -> String {
        control::translate(function, &*self.0).display().to_string()
    }

    fn assembly(&self, function: &Function) -> Result<String> {
        let text = self.compile(function, true)?.vcode.unwrap_or_default();
        Ok(format!("{}:\n{text}", function.name))
    }

    fn machine_code(&self, function: &Function) -> Result<Vec<u8>> {
        Ok(self.compile(function, false)?.code_buffer().to_vec())
    }
}
