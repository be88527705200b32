//! Turns the ELF object for one function into bytes that run at any aligned address.

use std::collections::HashMap;
use std::error::Error;

use object::read::elf::ElfFile64;
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget,
    SectionKind, elf,
};

use crate::link::FUNCTION_ALIGNMENT;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The function's code and then its constants, with every reference between them resolved.
pub(super) fn flatten(object: &[u8]) -> Result<Vec<u8>> {
    let file = ElfFile64::<LittleEndian>::parse(object)?;
    let of_kind = |kind| file.sections().filter(move |section| section.kind() == kind);
    let sections = || of_kind(SectionKind::Text).chain(of_kind(SectionKind::ReadOnlyData));

    let (mut bytes, mut starts) = (Vec::new(), HashMap::new());
    for section in sections() {
        let alignment = section.align().max(1) as usize;
        if alignment > FUNCTION_ALIGNMENT {
            return Err(format!("{} is aligned to {alignment} bytes", section.name()?).into());
        }
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        starts.insert(section.index(), bytes.len());
        bytes.extend(section.data()?);
    }

    for section in sections() {
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else {
                return Err("a relocation has no symbol".into());
            };
            let symbol = file.symbol_by_index(symbol)?;
            let Some(start) = symbol.section_index().and_then(|index| starts.get(&index)) else {
                return Err(format!("it needs the symbol {}", symbol.name()?).into());
            };
            let place = starts[&section.index()] + offset as usize;
            let target = *start as i64 + symbol.address() as i64 + relocation.addend();
            let word = bytes[place..].first_chunk_mut().ok_or("a relocation is out of place")?;
            let instruction = u32::from_le_bytes(*word);
            *word = patch(instruction, relocation.flags(), place as i64, target)?.to_le_bytes();
        }
    }
    Ok(bytes)
}

/// The `word` at offset `place`, made to refer to offset `target`.
fn patch(word: u32, flags: RelocationFlags, place: i64, target: i64) -> Result<u32> {
    const IN_PAGE: i64 = 0xfff;
    let distance = |to: i64, bits: u32| match (to - place) >> (bits - 1) {
        0 | -1 => Ok((to - place) as u32),
        _ => Err("a constant is out of its reach"),
    };
    let within_page = |unit: i64| word | (((target & IN_PAGE) / unit) as u32) << 10;
    let RelocationFlags::Elf { r_type } = flags else { unreachable!("the object is ELF") };
    Ok(match r_type {
        elf::R_X86_64_PC32 => distance(target, 32)?,
        // The function need not start a page of memory, so `adrp` becomes `adr`, and pages are
        // counted from the function's start.
        elf::R_AARCH64_ADR_PREL_PG_HI21 => {
            let distance = distance(target & !IN_PAGE, 21)?;
            word & !(1 << 31) | (distance & 3) << 29 | (distance >> 2 & 0x7_ffff) << 5
        }
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => within_page(1),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => within_page(2),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => within_page(4),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => within_page(8),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => within_page(16),
        _ => return Err(format!("it needs the relocation {r_type:?}").into()),
    })
}
