//! The table from which a release program names its frames as it dies. `core:internal/backtrace` reads it.
//!
//! It is ordinary read-only data, so `strip` leaves it. It starts with two regions, one for each backend's code, of
//! three 32-bit fields: where the code starts, its size, and where its rows start. Every other number is LEB128, and
//! every position counts from the start of the table.
//!
//! | record | fields |
//! | --- | --- |
//! | row | how many bytes of code it covers, and their place |
//! | place | scope, line, column; each is 0 if there is none |
//! | scope | the function's name; its file, or 0 in the library; the place that it was inlined at |
//! | name, file | text, and a NUL |

mod dwarf;

use anyhow::Result;
use flan_mir::Unit;
use rustc_hash::FxHashMap;

use crate::{Image, elf};

pub(crate) const SYMBOL: &str = "flan_line_table";
pub(crate) const REGION_BYTES: usize = 12;
const REGIONS: usize = 2;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Place {
    scope: u32,
    line: u32,
    column: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Scope {
    name: u32,
    file: u32,
    inlined_at: Place,
}

/// It lasts until the next one starts.
struct Row {
    start: u32,
    place: Place,
}

/// A symbol by which the linker finds a region's code, and how far into that code it is.
pub(crate) struct Anchor {
    pub symbol: &'static str,
    pub offset: u32,
}

pub(crate) struct Table {
    bytes: Vec<u8>,
    anchors: Vec<Anchor>,
    texts: FxHashMap<String, u32>,
    scopes: FxHashMap<Scope, u32>,
}

impl Table {
    pub fn new() -> Table {
        Table {
            bytes: vec![0; REGIONS * REGION_BYTES],
            anchors: Vec::new(),
            texts: FxHashMap::default(),
            scopes: FxHashMap::default(),
        }
    }

    pub fn object(&self) -> Result<Vec<u8>> {
        elf::line_table_object(&self.bytes, &self.anchors)
    }

    /// Adds the region of the x86 backend's code for these units.
    pub fn add_x86(&mut self, units: &[Unit], image: &Image) {
        let mut rows = Vec::new();
        let parts = units.iter().flat_map(|unit| &unit.parts);
        for (part, function) in parts.zip(&image.functions) {
            let place = match &part.origin {
                Some(origin) => {
                    let name = &origin.definition.name;
                    Place {
                        scope: self.scope(name, Some(&origin.shown_file), Place::default()),
                        line: origin.definition.line,
                        column: 0,
                    }
                }
                None => self.library_function(&function.name),
            };
            rows.push(Row {
                start: function.start,
                place,
            });
            for placed in &function.lines {
                rows.push(Row {
                    start: function.start + placed.offset,
                    place: Place {
                        line: placed.at.line,
                        column: placed.at.column,
                        ..place
                    },
                });
            }
        }
        let anchor = Anchor {
            symbol: elf::X86_CODE,
            offset: 0,
        };
        self.add_region(anchor, image.code.len() as u32, &rows);
    }

    fn add_region(&mut self, anchor: Anchor, size: u32, rows: &[Row]) {
        let header = self.anchors.len() * REGION_BYTES;
        let first_row = self.position();
        self.bytes[header + 4..header + 8].copy_from_slice(&size.to_le_bytes());
        self.bytes[header + 8..header + 12].copy_from_slice(&first_row.to_le_bytes());
        self.anchors.push(anchor);
        for (index, row) in rows.iter().enumerate() {
            let end = rows.get(index + 1).map_or(size, |next| next.start);
            if end > row.start {
                self.write_number(end - row.start);
                self.write_place(row.place);
            }
        }
    }

    /// The place of all the code of a function that has no lines. Its type arguments would only be noise.
    fn library_function(&mut self, symbol: &str) -> Place {
        Place {
            scope: self.scope(plain_name(symbol), None, Place::default()),
            ..Place::default()
        }
    }

    fn scope(&mut self, name: &str, file: Option<&str>, inlined_at: Place) -> u32 {
        let scope = Scope {
            name: self.text(name),
            file: file.map_or(0, |file| self.text(file)),
            inlined_at,
        };
        if let Some(&known) = self.scopes.get(&scope) {
            return known;
        }
        let position = self.position();
        self.write_number(scope.name);
        self.write_number(scope.file);
        self.write_place(inlined_at);
        self.scopes.insert(scope, position);
        position
    }

    fn text(&mut self, text: &str) -> u32 {
        if let Some(&known) = self.texts.get(text) {
            return known;
        }
        let position = self.position();
        self.bytes.extend(text.bytes().filter(|&byte| byte != 0));
        self.bytes.push(0);
        self.texts.insert(text.into(), position);
        position
    }

    fn position(&self) -> u32 {
        self.bytes.len() as u32
    }

    fn write_place(&mut self, place: Place) {
        self.write_number(place.scope);
        self.write_number(place.line);
        self.write_number(place.column);
    }

    fn write_number(&mut self, mut number: u32) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }
}

/// `push` for the symbol `flan::push i64.2`.
fn plain_name(symbol: &str) -> &str {
    let name = symbol.strip_prefix("flan::").unwrap_or(symbol);
    name.split([' ', '.']).next().unwrap_or(name)
}
