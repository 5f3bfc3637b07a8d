//! Finds where a symbol occurs.

use flan_analysis::items::{Def, View, scope};
use flan_analysis::library::{PACKAGES, is_internal_name};
use flan_analysis::{Db, File};

use crate::occurrences::{Occurrence, occurrences};
use crate::symbol::{Symbol, parts_of};
use crate::top::Top;

/// An occurrence, with the top-level form that it is written in.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub file: File,
    pub within: Def,
    pub occurrence: Occurrence,
}

/// Every occurrence of `symbol` in the user's `files` and in the file that declares it, in the order of each file.
pub fn references(db: &dyn Db, files: &[File], symbol: Symbol) -> Vec<Found> {
    let files = match (symbol, symbol.owner().map(|def| def.file(db))) {
        (Symbol::Local(..) | Symbol::TypeParameter(..) | Symbol::Import(_), Some(own)) => vec![own],
        (Symbol::Restart(_), _) => with_library(db, files),
        (_, own) => own
            .filter(|own| !files.contains(own))
            .into_iter()
            .chain(files.iter().copied())
            .collect(),
    };
    let loose = Symbol::Loose(symbol.name(db));
    let mut found = find(db, &files, symbol, |other| {
        other == symbol || other == loose
    });
    if symbol != loose
        && found.iter().any(|own| own.occurrence.symbol == loose)
        && owners(db, &files, loose) != [symbol]
    {
        found.retain(|own| own.occurrence.symbol == symbol);
    }
    found
}

/// Every occurrence of `symbol` in one file.
pub fn highlights(db: &dyn Db, file: File, symbol: Symbol) -> Vec<Occurrence> {
    find(db, &[file], symbol, |other| other == symbol)
        .into_iter()
        .map(|found| found.occurrence)
        .collect()
}

/// The `wanted` occurrences that are spelt like `symbol`.
pub(crate) fn find(
    db: &dyn Db,
    files: &[File],
    symbol: Symbol,
    wanted: impl Fn(Symbol) -> bool,
) -> Vec<Found> {
    let tops: Vec<Top> = match symbol {
        Symbol::Local(def, _) | Symbol::TypeParameter(def, _) => {
            Top::of(db, def).into_iter().collect()
        }
        _ => files
            .iter()
            .flat_map(|&file| Top::mentioning(db, file, &symbol.name(db)))
            .collect(),
    };
    let mut found = Vec::new();
    for top in tops {
        let file = top.def.file(db);
        let within = top.def;
        let own = occurrences(db, &top)
            .into_iter()
            .filter(|occurrence| wanted(occurrence.symbol));
        found.extend(own.map(|occurrence| Found {
            file,
            within,
            occurrence,
        }));
    }
    found
}

/// The fields, cases and members in `files` that a [`Symbol::Loose`] may mean.
pub(crate) fn owners(db: &dyn Db, files: &[File], loose: Symbol) -> Vec<Symbol> {
    let items = files
        .iter()
        .flat_map(|&file| &scope(db, View::whole(db, file)).items);
    let parts = items
        .filter(|item| item.kind.is_type())
        .flat_map(|item| parts_of(db, item.def));
    parts
        .filter(|part| part.name(db) == loose.name(db))
        .collect()
}

/// The library packages that users can import.
pub(crate) fn public_packages(db: &dyn Db) -> impl Iterator<Item = File> {
    let names = PACKAGES.iter().map(|&(name, _)| name);
    names
        .filter(|&name| !is_internal_name(name) && name != "core:prelude")
        .map(|name| File::named(db, name))
}

/// `files`, and the library's packages that offer restarts.
pub(crate) fn with_library(db: &dyn Db, files: &[File]) -> Vec<File> {
    let offering = PACKAGES
        .iter()
        .filter(|(_, text)| text.contains("(restart-case"));
    let library = offering
        .map(|(name, _)| File::named(db, name))
        .filter(|file| !files.contains(file));
    files.iter().copied().chain(library).collect()
}
