//! All the units, types and globals that some code needs in order to run and to be understood by the agent.

use flan_analysis::items::Def;
use flan_analysis::keys::{Keyed, Source, global_key, keyed, source_key};
use flan_analysis::lower::{Lowered, Mode};
use flan_analysis::program;
use flan_analysis::types::{Ty, describe, signature};
use flan_mir::{Key, Symbol};
use flan_protocol::patch::Global;
use flan_protocol::tables::{Shape, TypeDescription};
use rustc_hash::FxHashSet;

use super::Differ;
use crate::build::Failure;

pub(crate) struct Needs<'a> {
    differ: Differ<'a>,
    /// Whether to stop at what the program already has.
    trusts_manifest: bool,
    /// Code that no definition stands for has no source.
    pub units: Vec<(Option<Source>, &'a Lowered)>,
    pub types: Vec<&'a TypeDescription>,
    pub globals: Vec<(Key, Global)>,
    roots: Vec<Source>,
    seen_keys: FxHashSet<Key>,
    seen_types: FxHashSet<Ty>,
}

impl<'a> Needs<'a> {
    pub fn new(differ: Differ<'a>, trusts_manifest: bool) -> Needs<'a> {
        let (units, types, globals, roots, seen_keys, seen_types) = Default::default();
        Needs {
            differ,
            trusts_manifest,
            units,
            types,
            globals,
            roots,
            seen_keys,
            seen_types,
        }
    }

    pub fn add_roots(&mut self, roots: impl IntoIterator<Item = Source>) {
        self.roots.extend(roots);
    }

    fn has_unit(&self, key: &Key) -> bool {
        self.seen_keys.contains(key)
            || self.trusts_manifest && self.differ.manifest.units.contains_key(key)
    }

    pub fn add_unit(&mut self, source: Option<Source>, lowered: &'a Lowered) {
        self.units.push((source, lowered));
        lowered.types.iter().for_each(|&ty| self.add_type(ty));
        // What a unit with a source calls has been reached along with it.
        let wanted = lowered
            .unit
            .symbols
            .iter()
            .filter(|symbol| source.is_none() || matches!(symbol, Symbol::Global(_)));
        wanted.for_each(|symbol| symbol.walk(&mut |symbol| self.add_symbol(symbol)));
    }

    fn add_symbol(&mut self, symbol: &Symbol) {
        let (Symbol::Function(key)
        | Symbol::Cell(key)
        | Symbol::Anonymous(key, _)
        | Symbol::Global(key)) = symbol
        else {
            return;
        };
        match keyed(self.differ.db, key).filter(|_| !self.has_unit(key)) {
            Some(Keyed::Unit(source)) => self.roots.push(source),
            Some(Keyed::Global(def)) => self.add_global(def),
            _ => {}
        }
    }

    pub fn add_global(&mut self, def: Def) {
        let key = global_key(self.differ.db, def);
        if self.seen_keys.insert(key.clone()) {
            self.globals.push((key.clone(), self.differ.global(def)));
            self.add_type(signature(self.differ.db, def).result());
        }
    }

    pub fn add_type(&mut self, ty: Ty) {
        let (db, mut waiting) = (self.differ.db, vec![ty]);
        while let Some(ty) = waiting.pop() {
            // A generic type that points to ever larger instances of itself has no end.
            if !self.seen_types.insert(ty) || ty.is_too_complex() {
                continue;
            }
            let description = describe(db, ty);
            self.types.push(description);
            waiting.extend(description.shape.mentions().filter_map(|key| {
                if let Keyed::Type(ty) = keyed(db, key)? {
                    Some(ty)
                } else {
                    None
                }
            }));
            waiting.extend(
                matches!(description.shape, Shape::String | Shape::CString).then_some(Ty::U8),
            );
            description
                .shape
                .fields()
                .flat_map(|field| &field.default)
                .for_each(|default| default.walk(&mut |symbol| self.add_symbol(symbol)));
            if let Shape::Map(_, rehash) = &description.shape
                && let Some(Keyed::Unit(source)) = keyed(db, rehash).filter(|_| !self.has_unit(rehash))
                // A map whose keys cannot be hashed can have no entries.
                && flan_analysis::check::instance_problem(db, source.instance(), Default::default()).is_none()
            {
                self.roots.push(source);
            }
        }
    }

    /// Adds everything that what has been added needs in turn.
    pub fn close(&mut self) -> Result<(), Failure> {
        let db = self.differ.db;
        while !self.roots.is_empty() {
            let mut roots = std::mem::take(&mut self.roots);
            roots.retain(|&root| !self.seen_keys.contains(&source_key(db, root)));
            let reached = program::reachable(db, roots, Mode::Dev, |key| self.has_unit(key))?;
            self.seen_keys
                .extend(reached.iter().map(|unit| unit.1.unit.key.clone()));
            reached
                .into_iter()
                .for_each(|(source, lowered)| self.add_unit(Some(source), lowered));
        }
        Ok(())
    }
}
