//! Turns an object from LLVM into an image.

use anyhow::{Context, Result, bail};
use flan_abi::module;
use flan_mir::Symbol;
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionKind, elf,
};
use rustc_hash::FxHashMap;

use crate::Image;
use crate::image::PlacedFunction;

/// Lays out the object's code and constants in `image`, and finds `functions` in it, each given by its symbol and its name.
///
/// The module refers to nothing but the import table and the C functions that LLVM calls of its own accord, such as
/// `memcpy`. Each of those gets an import and a jump through it.
pub(crate) fn link_into(
    image: &mut Image,
    bytes: &[u8],
    functions: Vec<(String, String)>,
) -> Result<()> {
    let file = object::File::parse(bytes)?;
    let mut starts = FxHashMap::default();
    let is_loaded = |kind| {
        matches!(
            kind,
            SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString
        )
    };
    let sections: Vec<_> = file
        .sections()
        .filter(|section| is_loaded(section.kind()) && section.name() != Ok(".eh_frame"))
        .collect();
    for section in &sections {
        image.code.resize(
            image
                .code
                .len()
                .next_multiple_of(section.align().max(1) as usize),
            0,
        );
        starts.insert(section.index(), image.code.len() as i64);
        image.code.extend(section.data()?);
    }
    let address = |symbol: &object::Symbol| {
        Some(starts.get(&symbol.section_index()?)? + symbol.address() as i64)
    };
    let mut jumps: FxHashMap<&str, i64> = FxHashMap::default();
    for (section, (offset, relocation)) in sections
        .iter()
        .flat_map(|section| section.relocations().map(move |entry| (section, entry)))
    {
        let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
            (relocation.target(), relocation.flags())
        else {
            bail!("LLVM made a relocation with no symbol");
        };
        let symbol = file.symbol_by_index(index)?;
        let at = starts[&section.index()] + offset as i64;
        let name = symbol.name()?;
        let mut refer_to_table =
            |at: i64, addend: i64| image.table_references.push((at as u32, addend));
        let mut entry = || 8 * image.imports.insert_full(Symbol::C(name.into())).0 as i64;
        let target = match (r_type, address(&symbol)) {
            (elf::R_X86_64_PC32 | elf::R_X86_64_PLT32, Some(target)) => target,
            (elf::R_X86_64_PC32, None) if name == module::IMPORTS => {
                refer_to_table(at, relocation.addend());
                continue;
            }
            (
                elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX,
                None,
            ) => {
                refer_to_table(at, entry() + relocation.addend());
                continue;
            }
            (elf::R_X86_64_PLT32, None) => *jumps.entry(name).or_insert_with(|| {
                let start = image.code.len() as i64;
                // jmp [rip + distance]
                image.code.extend([0xff, 0x25, 0, 0, 0, 0]);
                refer_to_table(start + 2, entry() - 4);
                start
            }),
            _ => bail!(
                "LLVM made a relocation of type {r_type} for `{name}`, which a patch cannot have"
            ),
        };
        image.code[at as usize..][..4]
            .copy_from_slice(&((target + relocation.addend() - at) as i32).to_le_bytes());
    }
    let defined: FxHashMap<&str, _> = file
        .symbols()
        .filter_map(|symbol| Some((symbol.name().ok()?, (address(&symbol)?, symbol.size()))))
        .collect();
    for (symbol, name) in functions {
        let (start, size) = defined
            .get(&*symbol)
            .with_context(|| format!("LLVM made no code for {name}"))?;
        image.functions.push(PlacedFunction {
            name,
            start: *start as u32,
            size: *size as u32,
            lines: Vec::new(),
        });
    }
    Ok(())
}
