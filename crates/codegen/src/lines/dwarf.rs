//! Reads what became of each function and line from the DWARF in LLVM's object.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flan_mir::Unit;
use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};
use rustc_hash::FxHashMap;

use super::{Anchor, Place, Row, Table, plain_name};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<'a, 'a, Bytes<'a>>;

impl Table {
    /// Adds the region of the code that LLVM made of these units, which is all in one section.
    pub fn add_llvm(&mut self, units: &[Unit], object: &[u8]) -> Result<()> {
        let file = object::File::parse(object)?;
        let text = file.section_by_name(".text").context("there is no code")?;
        let main = file.symbol_by_name("main").context("there is no `main`")?;
        let mut places = vec![Place::default(); text.size() as usize];
        for symbol in file.symbols() {
            if symbol.kind() == SymbolKind::Text && symbol.is_definition() {
                let place = self.library_function(symbol.name()?);
                places[symbol.address() as usize..][..symbol.size() as usize].fill(place);
            }
        }
        let sections = gimli::DwarfSections::load(|id| relocated_section(&file, id.name()))?;
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        if let Some(header) = dwarf.units().next()? {
            let unit = dwarf.unit(header)?;
            let reader = Reader::new(unit.unit_ref(&dwarf), units);
            reader.mark_scopes(self, &mut places)?;
            reader.mark_lines(&mut places)?;
        }
        let mut rows = Vec::new();
        let mut start = 0;
        for run in places.chunk_by(|a, b| a == b) {
            rows.push(Row {
                start,
                place: run[0],
            });
            start += run.len() as u32;
        }
        let anchor = Anchor {
            symbol: "main",
            offset: main.address() as u32,
        };
        self.add_region(anchor, start, &rows);
        Ok(())
    }
}

/// A section as it would be if every section were linked at address 0.
fn relocated_section(file: &object::File, name: &str) -> Result<Vec<u8>> {
    let Some(section) = file.section_by_name(name) else {
        return Ok(Vec::new());
    };
    let mut bytes = section.data()?.to_vec();
    for (offset, relocation) in section.relocations() {
        if let RelocationTarget::Symbol(index) = relocation.target() {
            let value = file.symbol_by_index(index)?.address() as i64 + relocation.addend();
            let size = usize::from(relocation.size() / 8);
            bytes[offset as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
    Ok(bytes)
}

struct Reader<'a> {
    unit: gimli::UnitRef<'a, Bytes<'a>>,
    /// How messages name each of the user's files, by its whole path.
    shown_files: FxHashMap<&'a Path, &'a str>,
}

/// A function whose entry holds the one that is being read.
struct Enclosing {
    depth: isize,
    scope: u32,
    is_library: bool,
}

impl<'a> Reader<'a> {
    fn new(unit: gimli::UnitRef<'a, Bytes<'a>>, units: &'a [Unit]) -> Reader<'a> {
        let parts = units.iter().flat_map(|unit| &unit.parts);
        let shown_files = parts
            .flat_map(|part| &part.origin)
            .map(|origin| (Path::new(&origin.definition.file), &*origin.shown_file))
            .collect();
        Reader { unit, shown_files }
    }

    /// Gives each byte its innermost function. An entry comes before those that were inlined into it.
    fn mark_scopes(&self, table: &mut Table, places: &mut [Place]) -> Result<()> {
        let mut enclosing: Vec<Enclosing> = Vec::new();
        let mut entries = self.unit.entries();
        let mut depth = 0;
        while let Some((step, entry)) = entries.next_dfs()? {
            depth += step;
            if ![gimli::DW_TAG_subprogram, gimli::DW_TAG_inlined_subroutine].contains(&entry.tag())
            {
                continue;
            }
            while enclosing.pop_if(|outer| outer.depth >= depth).is_some() {}
            let mut ranges = self.unit.die_ranges(entry)?;
            let Some(first) = ranges.next()? else {
                continue;
            };
            let (name, file) = self.name_and_file(entry)?;
            let outer = enclosing.last();
            let is_library = file.is_none();
            // A backtrace shows none of the library's calls of itself.
            if is_library && outer.is_some_and(|outer| outer.is_library) {
                continue;
            }
            let inlined_at = Place {
                scope: outer.map_or(0, |outer| outer.scope),
                line: number(entry, gimli::DW_AT_call_line)?,
                column: number(entry, gimli::DW_AT_call_column)?,
            };
            let name = if is_library { plain_name(name) } else { name };
            let scope = table.scope(name, file, inlined_at);
            enclosing.push(Enclosing {
                depth,
                scope,
                is_library,
            });
            let mut next = Some(first);
            while let Some(range) = next {
                for place in &mut places[range.begin as usize..range.end as usize] {
                    place.scope = scope;
                }
                next = ranges.next()?;
            }
        }
        Ok(())
    }

    fn name_and_file(&self, entry: &Entry) -> Result<(&'a str, Option<&'a str>)> {
        let offset = match entry.attr_value(gimli::DW_AT_abstract_origin)? {
            Some(AttributeValue::UnitRef(origin)) => origin,
            _ => entry.offset(),
        };
        let function = self.unit.entry(offset)?;
        let name = match function.attr_value(gimli::DW_AT_name)? {
            Some(name) => self.text(name)?,
            None => "",
        };
        let file = match function.attr_value(gimli::DW_AT_decl_file)? {
            Some(AttributeValue::FileIndex(index)) => self.shown_files.get(&*self.path(index)?),
            _ => None,
        };
        Ok((name, file.copied()))
    }

    fn path(&self, index: u64) -> Result<PathBuf> {
        let lines = self.unit.line_program.as_ref();
        let header = lines.context("there are no lines")?.header();
        let file = header.file(index).context("there is no such file")?;
        let folder = match file.directory(header) {
            Some(folder) => self.text(folder)?,
            None => "",
        };
        Ok(Path::new(folder).join(self.text(file.path_name())?))
    }

    fn text(&self, value: AttributeValue<Bytes<'a>>) -> Result<&'a str> {
        Ok(str::from_utf8(self.unit.attr_string(value)?.slice())?)
    }

    fn mark_lines(&self, places: &mut [Place]) -> Result<()> {
        let Some(program) = self.unit.line_program.clone() else {
            return Ok(());
        };
        let mut rows = program.rows();
        let mut previous: Option<gimli::LineRow> = None;
        while let Some((_, &row)) = rows.next_row()? {
            if let Some(previous) = previous
                && let Some(line) = previous.line()
            {
                let column = match previous.column() {
                    gimli::ColumnType::LeftEdge => 0,
                    gimli::ColumnType::Column(column) => column.get(),
                };
                for place in &mut places[previous.address() as usize..row.address() as usize] {
                    place.line = line.get() as u32;
                    place.column = column as u32;
                }
            }
            previous = (!row.end_sequence()).then_some(row);
        }
        Ok(())
    }
}

fn number(entry: &Entry, attribute: DwAt) -> Result<u32> {
    let value = entry.attr_value(attribute)?;
    Ok(value.and_then(|value| value.udata_value()).unwrap_or(0) as u32)
}
