//! The machine that code is planned for. Passes and schedules ask this, never the host.

use tfc_runtime::DType;
use tfc_runtime::cpu::{Cpu, Isa};

/// What the compiler knows of the machine that will run its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The vector instructions, and with them the register tiles, that code may use.
    pub isa: Isa,
    /// The width of the vectors in generated code, which its emitter may keep below the machine's.
    pub vector_bytes: usize,
    /// How many times as wide as that a vector may be, if its emitter can spread it over registers.
    pub vector_span: usize,
    /// Bytes of level-1 data cache per core.
    pub l1_bytes: usize,
    /// Bytes of level-2 cache per core.
    pub l2_bytes: usize,
    /// Each core's share of the last cache, which is the level-2 cache if there is no other.
    pub l3_bytes: usize,
    /// The number of cores to divide work for. Code runs on any number, with the same results.
    pub cores: usize,
}

impl Target {
    /// A fixed, ordinary machine, so that tests plan alike everywhere.
    pub const GENERIC: Self = Self {
        isa: Isa::Portable,
        vector_bytes: 16,
        vector_span: 1,
        l1_bytes: 32 << 10,
        l2_bytes: 512 << 10,
        l3_bytes: 2 << 20,
        cores: 4,
    };

    /// The machine that this process runs on.
    pub fn host() -> Self {
        let Cpu { isa, l1_bytes, l2_bytes, l3_bytes, cores } = Cpu::host();
        Self { l1_bytes, l2_bytes, l3_bytes, cores, ..Self::GENERIC }.with_isa(isa)
    }

    /// The same machine with other instructions, and vectors as wide as they allow.
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, vector_bytes: isa.lanes(DType::U8), ..self }
    }
}
