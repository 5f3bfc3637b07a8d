//! Relocatable objects for the system's linker.

use anyhow::{Context, Result, bail};
use flan_abi::{UnitKey, module};
use flan_mir::{Symbol, Unit};
use object::write::{
    self, Object, Relocation, SectionId, StandardSection, SymbolId, SymbolSection,
};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf,
};
use rustc_hash::FxHashMap;

use crate::lines::{self, Anchor};
use crate::rare::Rare;
use crate::x86::unwind;
use crate::{Image, Program};

/// The symbol at the start of the x86 backend's code.
pub(crate) const X86_CODE: &str = "flan.x86";

/// What a relocation refers to.
#[derive(Clone, Copy)]
struct Target {
    symbol: SymbolId,
    addend: i64,
}

impl Target {
    fn plus(self, bytes: i64) -> Target {
        Target {
            addend: self.addend + bytes,
            ..self
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    section: SectionId,
    offset: u64,
}

impl Place {
    fn plus(self, bytes: u64) -> Place {
        Place {
            offset: self.offset + bytes,
            ..self
        }
    }
}

fn symbol(
    name: &str,
    kind: SymbolKind,
    scope: SymbolScope,
    section: SymbolSection,
) -> write::Symbol {
    write::Symbol {
        name: name.into(),
        value: 0,
        size: 0,
        kind,
        scope,
        weak: false,
        section,
        flags: SymbolFlags::None,
    }
}

struct Writer(Object<'static>);

impl Writer {
    fn new() -> Writer {
        let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
        object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
        Writer(object)
    }

    fn append(&mut self, section: StandardSection, bytes: &[u8]) -> Place {
        let section = self.0.section_id(section);
        let offset = self.0.append_section_data(section, bytes, 16);
        Place { section, offset }
    }

    fn define(
        &mut self,
        name: &str,
        scope: SymbolScope,
        Place { section, offset }: Place,
        size: u64,
    ) {
        let kind = if section == self.0.section_id(StandardSection::Text) {
            SymbolKind::Text
        } else {
            SymbolKind::Data
        };
        self.0.add_symbol(write::Symbol {
            value: offset,
            size,
            ..symbol(name, kind, scope, SymbolSection::Section(section))
        });
    }

    fn external(&mut self, name: &str) -> Target {
        let symbol = symbol(
            name,
            SymbolKind::Unknown,
            SymbolScope::Dynamic,
            SymbolSection::Undefined,
        );
        let known = self.0.symbol_id(name.as_bytes());
        Target {
            symbol: known.unwrap_or_else(|| self.0.add_symbol(symbol)),
            addend: 0,
        }
    }

    fn within(&mut self, Place { section, offset }: Place) -> Target {
        Target {
            symbol: self.0.section_symbol(section),
            addend: offset as i64,
        }
    }

    fn relocate(
        &mut self,
        Place { section, offset }: Place,
        r_type: u32,
        Target { symbol, addend }: Target,
    ) -> Result<()> {
        Ok(self.0.add_relocation(
            section,
            Relocation {
                offset,
                symbol,
                addend,
                flags: RelocationFlags::Elf { r_type },
            },
        )?)
    }

    /// Makes a `lea` of the `mov` whose distance is at `field`.
    fn load_address_directly(&mut self, field: Place) {
        const LEA: u8 = 0x8d;
        self.0.section_mut(field.section).data_mut()[field.offset as usize - 2] = LEA;
    }

    /// Adds unwind tables for the x86 backend's `image`, which is at `code`.
    fn describe_frames(&mut self, image: &Image, code: Place) -> Result<()> {
        let section =
            self.0
                .add_section(Vec::new(), b".eh_frame".to_vec(), SectionKind::ReadOnlyData);
        self.0.append_section_data(section, &unwind::COMMON, 8);
        for function in &image.functions {
            let distance = self.0.section(section).data().len() as u32;
            let description = unwind::description(distance, function.size);
            let offset = self.0.append_section_data(section, &description, 4);
            let field = Place { section, offset }.plus(unwind::CODE_FIELD);
            let start = self.within(code.plus(function.start.into()));
            self.relocate(field, elf::R_X86_64_PC32, start)?;
        }
        Ok(())
    }
}

/// The linker fills in where each region's code starts.
pub(crate) fn line_table_object(bytes: &[u8], anchors: &[Anchor]) -> Result<Vec<u8>> {
    let mut writer = Writer::new();
    let table = writer.append(StandardSection::ReadOnlyData, bytes);
    let size = bytes.len() as u64;
    writer.define(lines::SYMBOL, SymbolScope::Linkage, table, size);
    for (index, anchor) in anchors.iter().enumerate() {
        let field = index * lines::REGION_BYTES;
        let code = writer
            .external(anchor.symbol)
            .plus(-i64::from(anchor.offset));
        // The relocation counts from the field, and the reader from the table.
        let target = code.plus(field as i64);
        writer.relocate(table.plus(field as u64), elf::R_X86_64_PC32, target)?;
    }
    Ok(writer.0.write()?)
}

pub(crate) fn host_object(first_patch: &[u8], imports: &[Symbol]) -> Result<Vec<u8>> {
    let mut writer = Writer::new();
    // jmp flan_main
    let main = writer.append(StandardSection::Text, &[0xe9, 0, 0, 0, 0]);
    let agent = writer.external("flan_main");
    writer.relocate(main.plus(1), elf::R_X86_64_PLT32, agent.plus(-4))?;
    writer.define("main", SymbolScope::Dynamic, main, 5);
    let patch = writer.append(StandardSection::ReadOnlyData, &[first_patch, &[0]].concat());
    writer.define(
        module::FIRST_PATCH,
        SymbolScope::Dynamic,
        patch,
        first_patch.len() as u64,
    );
    let names: Vec<_> = imports
        .iter()
        .filter_map(|symbol| {
            if let Symbol::C(name) = symbol {
                Some(name)
            } else {
                None
            }
        })
        .collect();
    let table = writer.append(StandardSection::Data, &vec![0; 8 * names.len() + 8]);
    writer.define(
        module::C_FUNCTIONS,
        SymbolScope::Dynamic,
        table,
        8 * names.len() as u64,
    );
    for (index, name) in (0..).zip(names) {
        let target = writer.external(name);
        writer.relocate(table.plus(8 * index), elf::R_X86_64_64, target)?;
    }
    Ok(writer.0.write()?)
}

/// The x86 backend's code for these units of a program. It needs no table: C's addresses are in the
/// linker's, and all else is at a known distance.
pub(crate) fn program_object(
    program: &Program,
    units: &[Unit],
    rare: &Rare,
    image: &Image,
) -> Result<Vec<u8>> {
    let mut statics = Statics {
        writer: Writer::new(),
        program,
        rare,
        starts: FxHashMap::default(),
        placed: FxHashMap::default(),
    };
    let code = statics.writer.append(StandardSection::Text, &image.code);
    statics.writer.describe_frames(image, code)?;
    let mut functions = image.functions.iter();
    for (unit, part) in units
        .iter()
        .flat_map(|unit| (0..unit.parts.len()).map(move |part| (unit, part)))
    {
        let function = functions.next().context("a part has no code")?;
        let (name, scope) = match (rare.entry_name(unit, part), program.c_name(&unit.key)) {
            (Some(entry), _) => (entry, SymbolScope::Linkage),
            (None, Some(name)) => (name.into(), SymbolScope::Dynamic),
            (None, None) => (function.name.clone(), SymbolScope::Compilation),
        };
        let start = code.plus(function.start.into());
        statics
            .writer
            .define(&name, scope, start, function.size.into());
        statics.starts.insert((&unit.key, part as u32), start);
    }
    statics
        .writer
        .define(X86_CODE, SymbolScope::Linkage, code, 0);
    for &(at, addend) in &image.table_references {
        // The addend is the entry's offset, less the four bytes of the field.
        let symbol = &image.imports[(addend + 4) as usize / 8];
        let field = code.plus(at.into());
        let target = statics.target(symbol)?.plus(-4);
        let r_type = if let Symbol::C(_) = symbol {
            elf::R_X86_64_GOTPCREL
        } else {
            statics.writer.load_address_directly(field);
            elf::R_X86_64_PC32
        };
        statics.writer.relocate(field, r_type, target)?;
    }
    Ok(statics.writer.0.write()?)
}

struct Statics<'a> {
    writer: Writer,
    program: &'a Program,
    rare: &'a Rare<'a>,
    starts: FxHashMap<(&'a UnitKey, u32), Place>,
    placed: FxHashMap<&'a Symbol, Target>,
}

impl<'a> Statics<'a> {
    fn target(&mut self, symbol: &'a Symbol) -> Result<Target> {
        if let Some(&target) = self.placed.get(symbol) {
            return Ok(target);
        } else if let Some(name) = self.rare.shared_name(symbol) {
            return Ok(self.writer.external(name));
        }
        let mut zeros = |size: u32| {
            let section = self.writer.0.section_id(StandardSection::UninitializedData);
            let offset = self
                .writer
                .0
                .append_section_bss(section, size.max(1).into(), 16);
            Place { section, offset }
        };
        let place = match symbol {
            Symbol::C(name) => return Ok(self.writer.external(name)),
            Symbol::Function(key) => self.starts[&(key, 0)],
            Symbol::Anonymous(key, part) => self.starts[&(key, *part)],
            Symbol::Global(key) => zeros(self.program.globals[key]),
            Symbol::Type(_) | Symbol::Attention => zeros(4),
            Symbol::Data(data) => {
                let section = if data.writable {
                    StandardSection::Data
                } else {
                    StandardSection::ReadOnlyDataWithRel
                };
                let place = self.writer.append(
                    section,
                    if data.bytes.is_empty() {
                        &[0]
                    } else {
                        &data.bytes
                    },
                );
                for (at, pointee) in &data.pointers {
                    let target = self.target(pointee)?;
                    self.writer
                        .relocate(place.plus(u64::from(*at)), elf::R_X86_64_64, target)?;
                }
                place
            }
            Symbol::Cell(_) | Symbol::Sites(..) | Symbol::Invalidated => {
                bail!("a release program cannot use {symbol:?}")
            }
        };
        let target = self.writer.within(place);
        self.placed.insert(symbol, target);
        Ok(target)
    }
}
