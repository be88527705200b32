//! Functions that C calls directly. Nobody passes them a context, so they start from one address
//! that the system's linker fills in: their anchor.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{ExternalName, GlobalValueData, InstBuilder, types};
use object::{RelocationFlags, elf};
use tfc_runtime::Result;

use super::{Cranelift, bug, control};
use crate::loops::Function;

/// Machine code that needs the address of its anchor, which must be in the same program or library.
pub struct Anchored {
    pub name: String,
    pub code: Vec<u8>,
    /// The offset, the kind and the addend of each reference to the anchor.
    pub references: Vec<(u64, RelocationFlags, i64)>,
}

impl Cranelift {
    /// Compiles `function` so that its first parameter is not passed, but is the anchor.
    pub fn anchored(&self, function: &Function) -> Result<Anchored> {
        let mut translated = control::translate(function, &*self.0);
        let start = translated.layout.entry_block().expect("a function has a block");
        let first = translated.dfg.block_params(start)[0];
        translated.dfg.remove_block_param(first);
        translated.signature.params.remove(0);
        let anchor = translated.create_global_value(GlobalValueData::Symbol {
            name: ExternalName::testcase("anchor"),
            offset: 0.into(),
            colocated: true,
            tls: false,
        });
        let mut cursor = FuncCursor::new(&mut translated).at_first_insertion_point(start);
        cursor.ins().with_result(first).symbol_value(types::I64, anchor);

        let compiled = self.lower(function, translated, false)?;
        let references = compiled.buffer.relocs().iter().map(|relocation| {
            let r_type = match relocation.kind {
                Reloc::X86CallPCRel4 => elf::R_X86_64_PC32,
                Reloc::Aarch64AdrPrelPgHi21 => elf::R_AARCH64_ADR_PREL_PG_HI21,
                Reloc::Aarch64AddAbsLo12Nc => elf::R_AARCH64_ADD_ABS_LO12_NC,
                other => return Err(bug(function, format!("it needs the relocation {other}"))),
            };
            Ok((relocation.offset.into(), RelocationFlags::Elf { r_type }, relocation.addend))
        });
        Ok(Anchored {
            name: function.name.clone(),
            code: compiled.code_buffer().to_vec(),
            references: references.collect::<Result<_>>()?,
        })
    }
}
