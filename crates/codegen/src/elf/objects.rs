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

use crate::rare::Rare;
use crate::{Image, Program};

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

/// The x86 backend's code for these units of a program. The linker and loader fill in its table.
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
    let mut functions = image.functions.iter();
    for (unit, part) in units
        .iter()
        .flat_map(|unit| (0..unit.parts.len()).map(move |part| (unit, part)))
    {
        let function = functions.next().context("a part has no code")?;
        let symbol = match rare.entry_name(unit, part) {
            Some(entry) => Some((entry, SymbolScope::Linkage)),
            None if unit.key == flan_mir::UnitKey::Main => {
                Some(("main".into(), SymbolScope::Dynamic))
            }
            // The names of what no profile shows would be a tenth of a small executable.
            None => (units.len() == program.units.len())
                .then(|| (function.name.clone(), SymbolScope::Compilation)),
        };
        let start = code.plus(function.start.into());
        if let Some((name, scope)) = symbol {
            statics
                .writer
                .define(&name, scope, start, function.size.into());
        }
        statics.starts.insert((&unit.key, part as u32), start);
    }
    let table = statics.writer.append(
        StandardSection::ReadOnlyDataWithRel,
        &vec![0; 8 * image.imports.len()],
    );
    for (index, symbol) in (0..).zip(&image.imports) {
        let target = statics.target(symbol)?;
        statics
            .writer
            .relocate(table.plus(8 * index), elf::R_X86_64_64, target)?;
    }
    let table = statics.writer.within(table);
    for &(at, addend) in &image.table_references {
        statics
            .writer
            .relocate(code.plus(at.into()), elf::R_X86_64_PC32, table.plus(addend))?;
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
