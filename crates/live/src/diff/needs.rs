//! All the units, types and globals that some code needs in order to run and to be understood by the agent.

use flan_abi::outline::FnOutline;
use flan_abi::types::{Shape, Table, TypeDescription};
use flan_abi::units::Role;
use flan_abi::{DefPath, Symbol, TypeKey, UnitKey};
use flan_analysis::check::{body, instance_problem};
use flan_analysis::interactive::Compiled;
use flan_analysis::items::Def;
use flan_analysis::keys::{Source, def_at, def_path, source_key, source_of, type_key, type_of};
use flan_analysis::lower::{Lowered, Mode};
use flan_analysis::types::{Instance, Ty, describe, signature, tables_in};
use flan_analysis::{Db, outline, program};
use flan_wire::manifest::Global;
use rustc_hash::FxHashSet;

use super::Differ;
use crate::build::Failure;

#[derive(Clone, Copy)]
pub(super) struct Needed<'a> {
    pub lowered: &'a Lowered,
    pub made_from: MadeFrom<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum MadeFrom<'a> {
    Source(Source),
    Expression(&'a Compiled),
    /// The compiler's own code, which calls `main`.
    Glue,
}

impl<'a> Needed<'a> {
    pub fn glue(lowered: &'a Lowered) -> Needed<'a> {
        Needed {
            lowered,
            made_from: MadeFrom::Glue,
        }
    }

    pub fn expression(compiled: &'a Compiled) -> Needed<'a> {
        Needed {
            lowered: &compiled.lowered,
            made_from: MadeFrom::Expression(compiled),
        }
    }

    pub fn key(self) -> &'a UnitKey {
        &self.lowered.unit.key
    }

    pub fn source(self) -> Option<Source> {
        match self.made_from {
            MadeFrom::Source(source) => Some(source),
            MadeFrom::Expression(_) | MadeFrom::Glue => None,
        }
    }

    pub fn has_fns(self) -> bool {
        let mut parts = self.lowered.description.parts.iter();
        parts.any(|part| matches!(part.role, Role::Anonymous(_)))
    }

    pub fn fns(self, db: &dyn Db) -> Vec<FnOutline> {
        match self.made_from {
            MadeFrom::Source(source) if self.has_fns() => outline::fns_of_source(db, source),
            MadeFrom::Expression(compiled) => compiled.fns.clone(),
            MadeFrom::Source(_) | MadeFrom::Glue => Vec::new(),
        }
    }

    /// Whether a symbol that it refers to, directly or through its data, passes `test`.
    pub fn refers_to(self, test: impl Fn(&Symbol) -> bool) -> bool {
        let mut is_found = false;
        for symbol in &self.lowered.unit.symbols {
            symbol.walk(&mut |symbol| is_found = is_found || test(symbol));
        }
        is_found
    }
}

pub(super) struct Needs<'a> {
    differ: Differ<'a>,
    /// Whether to stop at what the program already has.
    trusts_manifest: bool,
    pub units: Vec<Needed<'a>>,
    pub types: Vec<&'a TypeDescription>,
    pub globals: Vec<Global>,
    roots: Vec<Source>,
    seen_units: FxHashSet<&'a UnitKey>,
    seen_globals: FxHashSet<DefPath>,
    seen_types: FxHashSet<Ty>,
}

impl<'a> Needs<'a> {
    pub fn new(differ: Differ<'a>, trusts_manifest: bool) -> Needs<'a> {
        Needs {
            differ,
            trusts_manifest,
            units: Vec::new(),
            types: Vec::new(),
            globals: Vec::new(),
            roots: Vec::new(),
            seen_units: FxHashSet::default(),
            seen_globals: FxHashSet::default(),
            seen_types: FxHashSet::default(),
        }
    }

    pub fn add_source(&mut self, source: Source) {
        self.roots.push(source);
    }

    pub fn add_bodies(&mut self, defs: impl IntoIterator<Item = Def>) {
        for def in defs {
            self.add_source(Source::Body(Instance::plain(self.differ.db, def)));
        }
    }

    pub fn has_unit(&self, key: &UnitKey) -> bool {
        self.seen_units.contains(key)
            || self.trusts_manifest && self.differ.manifest.units.contains_key(key)
    }

    pub fn add_unit(&mut self, needed: Needed<'a>) {
        self.units.push(needed);
        self.seen_units.insert(needed.key());
        for &ty in &needed.lowered.types {
            self.add_type(ty);
        }
        // What a unit with a source calls has been reached along with it.
        let has_callees = needed.source().is_some();
        for symbol in &needed.lowered.unit.symbols {
            symbol.walk(&mut |symbol| {
                if !has_callees || symbol.unit().is_none() {
                    self.add_symbol(symbol);
                }
            });
        }
        for part in &needed.lowered.description.parts {
            for local in &part.locals {
                self.add_tables(&local.tables);
            }
        }
    }

    fn add_symbol(&mut self, symbol: &Symbol) {
        let db = self.differ.db;
        match symbol {
            Symbol::Global(path) if !self.seen_globals.contains(path) => {
                self.add_global(def_at(db, path))
            }
            Symbol::Data(data) => {
                if let Some(values) = &data.values {
                    self.add_type_key(&values.ty);
                }
            }
            _ => {
                let key = symbol.unit().filter(|key| !self.has_unit(key));
                self.roots.extend(key.and_then(|key| source_of(db, key)));
            }
        }
    }

    pub fn add_global(&mut self, def: Def) {
        let db = self.differ.db;
        let path = def_path(db, def);
        if !self.seen_globals.insert(path.clone()) {
            return;
        }
        let signature = signature(db, def);
        let ty = signature.result();
        let is_users = !def.is_library(db);
        let global = Global {
            path: path.clone(),
            name: if is_users {
                self.differ.name(def)
            } else {
                String::new()
            },
            ty: type_key(db, ty),
            tables: tables_in(db, ty, &signature.report.tables, &[]),
            has_initialiser: is_users && !body(db, Instance::plain(db, def)).parts.is_empty(),
        };
        self.add_type(ty);
        self.add_tables(&global.tables);
        self.globals.push(global);
    }

    fn add_tables(&mut self, tables: &[Table]) {
        for table in tables {
            self.add_type_key(&table.index);
        }
    }

    fn add_type_key(&mut self, key: &TypeKey) {
        if let Some(ty) = type_of(self.differ.db, key) {
            self.add_type(ty);
        }
    }

    pub fn add_type(&mut self, ty: Ty) {
        let db = self.differ.db;
        let mut waiting = vec![ty];
        while let Some(ty) = waiting.pop() {
            // A generic type that points to ever larger instances of itself has no end.
            if !self.seen_types.insert(ty) || ty.is_too_complex() {
                continue;
            }
            let description = describe(db, ty);
            self.types.push(description);
            let shape = &description.shape;
            waiting.extend(shape.mentions().filter_map(|key| type_of(db, key)));
            for field in shape.fields() {
                let indices = field.tables.iter().map(|table| &table.index);
                waiting.extend(indices.filter_map(|key| type_of(db, key)));
                if let Some(default) = &field.default {
                    Symbol::Data(default.clone()).walk(&mut |symbol| self.add_symbol(symbol));
                }
            }
            match (shape, &description.key) {
                (_, TypeKey::Indexed(..)) => {
                    waiting.extend(description.key.parts().filter_map(|key| type_of(db, key)))
                }
                (Shape::String | Shape::CString, _) => waiting.push(Ty::U8),
                (Shape::Map(_, rehash), TypeKey::Named(map)) => self.add_rehash(
                    &UnitKey::library_function(rehash.clone(), map.arguments.clone()),
                ),
                _ => {}
            }
        }
    }

    fn add_rehash(&mut self, key: &UnitKey) {
        let db = self.differ.db;
        if !self.has_unit(key)
            && let Some(source) = source_of(db, key)
            // A map whose keys cannot be hashed can have no entries.
            && instance_problem(db, source.instance(), Default::default()).is_none()
        {
            self.roots.push(source);
        }
    }

    /// Adds everything that what has been added needs in turn.
    pub fn close(&mut self) -> Result<(), Failure> {
        let db = self.differ.db;
        while !self.roots.is_empty() {
            let mut roots = std::mem::take(&mut self.roots);
            roots.retain(|&root| !self.seen_units.contains(&source_key(db, root)));
            let reached = program::reachable(db, roots, Mode::Dev, |key| self.has_unit(key))?;
            for (_, lowered) in &reached {
                self.seen_units.insert(&lowered.unit.key);
            }
            for (source, lowered) in reached {
                let made_from = MadeFrom::Source(source);
                self.add_unit(Needed { lowered, made_from });
            }
        }
        Ok(())
    }
}
