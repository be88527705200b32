//! Writes an object in the ELF format.
//!
//! Code refers only to the [`Table`], by its distance, so the file links into any program or shared
//! library. The table is filled in when that is loaded, so no call waits for the dynamic linker.

use std::mem::offset_of;
use std::ops::Range;

use object::write::{Object, Relocation, SectionId, StandardSection, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationEncoding, RelocationFlags, RelocationKind,
    SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use tfc_ir::{Platform, Target};
use tfc_runtime::abi::ALIGNMENT;
use tfc_runtime::{Error, ErrorKind, Result};

use super::data::Table;
use crate::cranelift::Anchored;
use crate::link::FUNCTION_ALIGNMENT;

const ADDRESS: RelocationFlags = RelocationFlags::Generic {
    kind: RelocationKind::Absolute,
    encoding: RelocationEncoding::Generic,
    size: 64,
};

/// The processor family of `target`, unless its system has object files of another format.
pub(super) fn architecture(target: &Target) -> Result<Architecture> {
    match target.platform {
        Platform::X86_64_LINUX => Ok(Architecture::X86_64),
        Platform::AARCH64_LINUX => Ok(Architecture::Aarch64),
        other => Err(Error::new(
            ErrorKind::Unsupported,
            format!("object files are made only for x86_64-linux and aarch64-linux, not {other}"),
        )),
    }
}

/// What goes into the file.
pub(super) struct Contents<'a> {
    pub name: &'a str,
    pub image: &'a [u8],
    /// The name and the place of each function in the image, for debuggers and profilers.
    pub functions: Vec<(&'a str, Range<usize>)>,
    /// The functions to export.
    pub entries: Vec<Anchored>,
    pub read_only: &'a [u8],
    pub needs_libm: bool,
}

impl Contents<'_> {
    pub fn write(&self, architecture: Architecture) -> Result<Vec<u8>> {
        let mut file = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
        let written = self.fill(&mut file).and_then(|()| file.write());
        written.map_err(|why| {
            Error::new(ErrorKind::Internal, format!("cannot make the object file: {why}"))
        })
    }

    fn fill(&self, file: &mut Object) -> object::write::Result<()> {
        let mut section = |kind, bytes: &[u8], alignment: usize| {
            let section = file.section_id(kind);
            file.append_section_data(section, bytes, alignment as u64);
            (section, file.section_symbol(section))
        };
        let (text, image) = section(StandardSection::Text, self.image, FUNCTION_ALIGNMENT);
        let (_, read_only) = section(StandardSection::ReadOnlyData, self.read_only, ALIGNMENT);
        let blank = [0; size_of::<Table>()];
        let (table, anchor) = section(StandardSection::ReadOnlyDataWithRel, &blank, 8);
        // Without this, linkers make the stack executable.
        file.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);

        for (name, place) in &self.functions {
            let name = format!("{}.{name}", self.name);
            file.add_symbol(function(&name, text, place.clone(), SymbolScope::Compilation));
        }
        for Anchored { name, code, references } in &self.entries {
            let start = file.append_section_data(text, code, FUNCTION_ALIGNMENT as u64);
            let place = start as usize..start as usize + code.len();
            file.add_symbol(function(name, text, place, SymbolScope::Dynamic));
            for &(offset, flags, addend) in references {
                let offset = start + offset;
                file.add_relocation(text, Relocation { offset, symbol: anchor, addend, flags })?;
            }
        }

        let mut addresses =
            vec![(offset_of!(Table, image), image), (offset_of!(Table, read_only), read_only)];
        if self.needs_libm {
            let mut import = |name| {
                let symbol = function(name, text, 0..0, SymbolScope::Dynamic);
                file.add_symbol(Symbol { section: SymbolSection::Undefined, ..symbol })
            };
            addresses.push((offset_of!(Table, functions.sin), import("sin")));
            addresses.push((offset_of!(Table, functions.cos), import("cos")));
        }
        addresses.into_iter().try_for_each(|(offset, symbol)| {
            let offset = offset as u64;
            file.add_relocation(table, Relocation { offset, symbol, addend: 0, flags: ADDRESS })
        })
    }
}

fn function(name: &str, section: SectionId, place: Range<usize>, scope: SymbolScope) -> Symbol {
    Symbol {
        name: name.into(),
        value: place.start as u64,
        size: place.len() as u64,
        kind: SymbolKind::Text,
        scope,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    }
}
