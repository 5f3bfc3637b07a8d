//! Machine code that can be placed anywhere, as either backend makes it.

use anyhow::Result;
use flan_mir::debug::Line;
use flan_mir::{Symbol, Unit};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

#[derive(Debug, Default)]
pub struct Image {
    /// Code, and any read-only data that it has of its own.
    pub(crate) code: Vec<u8>,
    /// What each entry of its table must be the address of.
    pub imports: IndexSet<Symbol, FxBuildHasher>,
    /// Where `code` needs the 32-bit distance from that place to the table, and what to add to the distance.
    pub(crate) table_references: Vec<(u32, i64)>,
    /// Every part of every unit, in order.
    pub(crate) functions: Vec<PlacedFunction>,
}

/// Where a part is in an image's code.
#[derive(Debug)]
pub(crate) struct PlacedFunction {
    pub name: String,
    pub start: u32,
    pub size: u32,
    /// Only the x86 backend's release code has these.
    pub lines: Vec<PlacedLine>,
}

/// Where a form's code starts in its function.
#[derive(Debug)]
pub(crate) struct PlacedLine {
    pub offset: u32,
    pub at: Line,
}

impl Image {
    /// Adds a unit's symbols to the table, and gives the entry of each.
    pub(crate) fn import(&mut self, unit: &Unit) -> Vec<u32> {
        unit.symbols
            .iter()
            .map(|symbol| self.imports.insert_full(symbol.clone()).0 as u32)
            .collect()
    }

    /// A shared object that `dlopen` loads only into a program that defines the symbol `marker`.
    pub fn shared_object(&self, marker: &str) -> Result<Vec<u8>> {
        crate::elf::shared_object(self, marker)
    }
}

/// What a part is called in a symbol table. The prefix keeps it apart from every C function.
pub(crate) fn part_name(unit: &Unit, part: usize) -> String {
    let name = unit.name.replace('\0', "");
    if part == 0 {
        format!("flan::{name}")
    } else {
        format!("flan::{name}.{part}")
    }
}
