//! The lines of a native release build, and the locals and types that `--debug` adds.

use flan_mir::debug::{Definition, Line, Local, Origin, Tables};
use flan_mir::{Address, Base, Symbol, TypeKey, Unit};

use super::places::Home;
use super::{Lowering, Mode};
use crate::check::{LocalId, Part, PartKind};
use crate::db::Db;
use crate::diagnostics::locate;
use crate::form::Pos;
use crate::items::Def;
use crate::keys::{def_at, type_key, type_of};
use crate::types::{Ty, describe, signature};

fn line_column(db: &dyn Db, def: Def, at: Pos) -> (u32, u32) {
    locate(db, def, at)
        .line_column(db)
        .map_or((0, 0), |place| (place.line, place.column))
}

fn definition(db: &dyn Db, def: Def, at: Pos, ty: Ty) -> Definition {
    let name = def.name(db).to_string();
    let file = def.file(db).name(db).to_string();
    Definition {
        name,
        file,
        line: line_column(db, def, at).0,
        ty: type_key(db, ty),
    }
}

/// The user's globals that these units use, and every type that a variable leads to.
pub fn debug_tables(db: &dyn Db, units: &[Unit]) -> Tables {
    let mut tables = Tables::default();
    for symbol in units.iter().flat_map(|unit| &unit.symbols) {
        if let Symbol::Global(key) = symbol
            && !key.is_library()
        {
            let def = def_at(db, key);
            tables.globals.insert(
                key.clone(),
                definition(db, def, def.name_pos(db), signature(db, def).result()),
            );
        }
    }
    let origins = units
        .iter()
        .flat_map(|unit| &unit.parts)
        .flat_map(|part| &part.origin);
    let mut waiting: Vec<&TypeKey> = origins
        .flat_map(|origin| {
            origin
                .locals
                .iter()
                .map(|local| &local.ty)
                .chain([&origin.definition.ty])
        })
        .chain(tables.globals.values().map(|global| &global.ty))
        .collect();
    while let Some(key) = waiting.pop() {
        // A generic type that points to ever larger instances of itself has no end.
        if let Some(ty) = type_of(db, key).filter(|_| !tables.types.contains_key(key))
            && !ty.is_too_complex()
        {
            waiting.extend(describe(db, ty).shape.mentions());
            tables.types.insert(key.clone(), describe(db, ty).clone());
        }
    }
    tables
}

impl Lowering<'_, '_> {
    pub(super) fn start_origin(&mut self, part: &Part) {
        let is_native = matches!(self.unit.mode, Mode::Release(release) if !release.wasm);
        if is_native && !self.unit.is_library {
            let mut definition =
                definition(self.db, self.unit.def, self.start_of(part), part.result);
            if part.kind != PartKind::Entry {
                definition.name += &format!(".{}", self.part);
            }
            // Inlined into the code that starts the program, of which gdb is told nothing, it would lose its lines.
            self.b.function.out_of_line |= self.release().debug && definition.name == "main";
            self.b.function.origin = Some(Box::new(Origin {
                definition,
                shown_file: self.unit.def.file(self.db).display(self.db),
                locals: Vec::new(),
            }));
        }
    }

    pub(super) fn is_debugged(&self) -> bool {
        self.release().debug && self.b.function.origin.is_some()
    }

    fn line(&self, at: Pos) -> Line {
        let (line, column) = line_column(self.db, self.unit.def, at);
        Line {
            line,
            column,
            scope: self.scope,
        }
    }

    /// Says that the code from here on is that of the form at `at`.
    pub(super) fn note_line(&mut self, at: Pos) {
        if self.b.function.origin.is_some() {
            self.b.line = Some(self.line(at));
        }
    }

    /// Brings a local that has a home and a value into the debugger's scope.
    pub(super) fn note_local(&mut self, id: LocalId) {
        let local = &self.body[id];
        let (slot, is_indirect) = match self.homes[id.0 as usize] {
            _ if !self.is_debugged() || !local.written || local.name == "_" => return,
            Home::Memory(Address {
                base: Base::Slot(slot),
                ..
            }) => (slot, false),
            Home::Indirect(Address {
                base: Base::Slot(slot),
                ..
            }) => (slot, true),
            _ => return,
        };
        let name = local.name.to_string();
        let ty = type_key(self.db, local.ty);
        let at = self.line(local.at);
        let is_parameter = self.body.parts[self.part as usize].parameters.contains(&id);
        let Some(origin) = &mut self.b.function.origin else {
            return;
        };
        origin.locals.push(Local {
            name,
            ty,
            slot,
            is_indirect,
            is_parameter,
            at,
        });
        self.scope = origin.locals.len() as u32;
    }
}
