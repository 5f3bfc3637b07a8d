//! The definitions in a file or a workspace.

use flan_analysis::diagnostics::locate;
use flan_analysis::items::{Def, ItemKind, View, scope};
use flan_analysis::{Db, File};
use flan_syntax::TextRange;

use crate::symbol::parts_of;
use crate::{Symbol, SymbolKind, describe};

/// More than anyone scrolls through. The editor asks again as the query grows.
const MAX_MATCHES: usize = 256;

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub kind: SymbolKind,
    pub detail: Option<String>,
    pub file: File,
    /// All of it, and its name.
    pub range: TextRange,
    pub selection: TextRange,
    /// A type's fields, cases and members.
    pub children: Vec<Entry>,
}

impl Entry {
    fn new(db: &dyn Db, symbol: Symbol) -> Option<Entry> {
        let name = symbol.declaration(db)?;
        let range = if let Symbol::Def(def) = symbol {
            locate(db, def, def.form(db).at).range
        } else {
            name.range
        };
        Some(Entry {
            name: symbol.name(db).to_string(),
            kind: symbol.kind(db),
            detail: describe::detail(db, symbol),
            file: name.file,
            range: range.cover(name.range),
            selection: name.range,
            children: Vec::new(),
        })
    }

    pub(crate) fn of(db: &dyn Db, def: Def) -> Option<Entry> {
        Entry::new(db, Symbol::Def(def))
    }
}

fn definitions(db: &dyn Db, file: File) -> impl Iterator<Item = Def> {
    let items = scope(db, View::whole(db, file)).items.iter();
    items
        .filter(|item| item.kind.defines_name() || item.kind == ItemKind::Test)
        .map(|item| item.def)
}

pub fn outline(db: &dyn Db, file: File) -> Vec<Entry> {
    let with_parts = |def: Def| {
        let mut entry = Entry::of(db, def)?;
        let parts = if def.kind(db).is_type() {
            parts_of(db, def)
        } else {
            Vec::new()
        };
        let direct = parts
            .into_iter()
            .filter(|part| !matches!(part, Symbol::Field(_, Some(_), _)));
        entry
            .children
            .extend(direct.filter_map(|part| Entry::new(db, part)));
        entry.range = entry
            .children
            .iter()
            .fold(entry.range, |range, child| range.cover(child.range));
        Some(entry)
    };
    definitions(db, file).filter_map(with_parts).collect()
}

/// The definitions whose names have the letters of `query` in order, in any case. The best come first.
pub fn matching(db: &dyn Db, files: &[File], query: &str) -> Vec<Entry> {
    let query = query.to_lowercase();
    let rank = |def: Def| {
        let name = if def.test_name(db).is_empty() {
            def.name(db).as_str()
        } else {
            def.test_name(db)
        }
        .to_lowercase();
        let mut letters = name.chars();
        let fits = query
            .chars()
            .all(|wanted| letters.any(|letter| letter == wanted));
        fits.then(|| {
            (
                (
                    !name.starts_with(&query),
                    !name.contains(&query),
                    name.len(),
                ),
                def,
            )
        })
    };
    let mut ranked: Vec<_> = files
        .iter()
        .flat_map(|&file| definitions(db, file))
        .filter_map(rank)
        .collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked
        .into_iter()
        .take(MAX_MATCHES)
        .filter_map(|(_, def)| Entry::of(db, def))
        .collect()
}

/// `main` and the tests: what can be run.
pub fn runnables(db: &dyn Db, file: File) -> Vec<Entry> {
    let items = scope(db, View::whole(db, file)).items.iter();
    let runnable = items.filter(|item| {
        item.kind == ItemKind::Test || item.kind.is_function() && item.def.name(db) == "main"
    });
    runnable
        .filter_map(|item| Entry::of(db, item.def))
        .collect()
}
