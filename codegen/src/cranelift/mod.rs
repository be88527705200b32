//! The Cranelift backend: compiles one loop IR function to position-independent machine code.

mod control;
mod expr;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, ir};
use cranelift_frontend::FunctionBuilderContext;
use target_lexicon::Triple;
use tfc_ir::Target;
use tfc_runtime::cpu::Isa;
use tfc_runtime::{Error, ErrorKind, Result};

use crate::loops::Function;

const X86_64_V2: &[&str] = &["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"];
const X86_64_V3: &[&str] = &["has_avx", "has_avx2", "has_fma", "has_bmi1", "has_bmi2", "has_lzcnt"];
const X86_64_V4: &[&str] = &["has_avx512f", "has_avx512vl", "has_avx512dq"];

/// A compiler for one target, which keeps its memory from one function to the next.
pub struct Backend {
    isa: OwnedTargetIsa,
    context: Context,
    builder_context: FunctionBuilderContext,
}

impl Backend {
    pub fn new(target: &Target) -> Result<Self> {
        let unsupported = |why: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::Unsupported,
                format!("cannot generate {} code: {why}", target.isa),
            )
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
        let mut isa = isa::lookup(Triple::host()).map_err(|error| unsupported(&error))?;
        let features: &[&[&str]] = match target.isa {
            Isa::Portable if cfg!(target_arch = "x86_64") => &[X86_64_V2],
            Isa::Portable | Isa::Neon => &[],
            Isa::Avx2 => &[X86_64_V2, X86_64_V3],
            Isa::Avx512 => &[X86_64_V2, X86_64_V3, X86_64_V4],
        };
        for feature in features.iter().copied().flatten() {
            isa.enable(feature).map_err(|error| unsupported(&error))?;
        }
        let isa = isa.finish(settings::Flags::new(shared)).map_err(|error| unsupported(&error))?;
        Ok(Self { isa, context: Context::new(), builder_context: FunctionBuilderContext::new() })
    }

    /// The function in Cranelift's IR.
    pub fn clif(&mut self, function: &Function) -> String {
        self.translate(function);
        self.context.func.display().to_string()
    }

    /// The function as assembly text.
    pub fn assembly(&mut self, function: &Function) -> Result<String> {
        self.translate(function);
        self.context.set_disasm(true);
        let text = self.finish(function)?.vcode.as_deref().unwrap_or_default();
        Ok(format!("{}:\n{text}", function.name))
    }

    /// The function as machine code.
    pub fn machine_code(&mut self, function: &Function) -> Result<&[u8]> {
        self.translate(function);
        Ok(self.finish(function)?.code_buffer())
    }

    fn translate(&mut self, function: &Function) {
        self.context.clear();
        self.context.func.name = ir::UserFuncName::testcase(&function.name);
        control::translate(function, &*self.isa, &mut self.context.func, &mut self.builder_context);
    }

    fn finish(&mut self, function: &Function) -> Result<&cranelift_codegen::CompiledCode> {
        let bug = |why: String| {
            Error::new(
                ErrorKind::Internal,
                format!("Cranelift cannot compile {}: {why}", function.name),
            )
        };
        let compiled = self.context.compile(&*self.isa, &mut ControlPlane::default());
        let compiled = compiled.map_err(|error| bug(format!("{:?}", error.inner)))?;
        match compiled.buffer.relocs() {
            [] => Ok(compiled),
            [relocation, ..] => Err(bug(format!("it needs {:?}", relocation.target))),
        }
    }
}
