//! Who calls a function, and what it calls. Macros count as functions, and naming one as a value counts as a call.

use flan_analysis::items::{Def, ItemKind};
use flan_analysis::{Db, File};
use flan_syntax::TextRange;

use crate::occurrences::occurrences;
use crate::outline::Entry;
use crate::top::Top;
use crate::{Role, Symbol, occurrence_at, search};

/// The other end of some calls, and where each is written in the caller.
pub type Calls = Vec<(Entry, Vec<TextRange>)>;

fn is_callable(db: &dyn Db, def: Def) -> bool {
    def.kind(db).is_function() || matches!(def.kind(db), ItemKind::Macro | ItemKind::Extern)
}

fn definition_at(db: &dyn Db, file: File, offset: u32) -> Option<Def> {
    if let Symbol::Def(def) = occurrence_at(db, file, offset)?.symbol {
        Some(def)
    } else {
        None
    }
}

pub fn callable_at(db: &dyn Db, file: File, offset: u32) -> Option<Entry> {
    Entry::of(
        db,
        definition_at(db, file, offset)
            .filter(|&def| is_callable(db, def) || def.kind(db) == ItemKind::Test)?,
    )
}

/// The callers of the definition that is named at `offset`.
pub fn incoming(db: &dyn Db, files: &[File], file: File, offset: u32) -> Calls {
    let found =
        definition_at(db, file, offset).map(|def| search::references(db, files, Symbol::Def(def)));
    let uses = found
        .into_iter()
        .flatten()
        .filter(|found| found.occurrence.role != Role::Declaration);
    grouped(
        db,
        uses.filter_map(|found| {
            Some((
                caller(db, found.within, found.occurrence.index)?,
                found.occurrence.range,
            ))
        }),
    )
}

/// The definition that holds a form of `top`, which may be a macro call that gives several.
fn caller(db: &dyn Db, top: Def, index: u32) -> Option<Def> {
    if top.kind(db) != ItemKind::Call {
        return Some(top).filter(|top| top.kind(db) != ItemKind::Junk);
    }
    Top::of(db, top)?.defs(db).into_iter().skip(1).find(|def| {
        let mut holds = false;
        def.form(db)
            .walk(&mut |form| holds |= form.at.index == index);
        holds
    })
}

/// What the definition that is named at `offset` calls.
pub fn outgoing(db: &dyn Db, file: File, offset: u32) -> Calls {
    let Some(def) = definition_at(db, file, offset) else {
        return Vec::new();
    };
    let names = Top::of(db, def)
        .map(|top| occurrences(db, &top))
        .unwrap_or_default();
    let own = names.into_iter().filter(|name| {
        name.role != Role::Declaration && caller(db, def.origin(db), name.index) == Some(def)
    });
    grouped(
        db,
        own.filter_map(|name| match name.symbol {
            Symbol::Def(callee) if is_callable(db, callee) => Some((callee, name.range)),
            _ => None,
        }),
    )
}

fn grouped(db: &dyn Db, calls: impl Iterator<Item = (Def, TextRange)>) -> Calls {
    let mut groups: indexmap::IndexMap<Def, Vec<TextRange>> = Default::default();
    for (def, range) in calls {
        groups.entry(def).or_default().push(range);
    }
    groups
        .into_iter()
        .filter_map(|(def, ranges)| Some((Entry::of(db, def)?, ranges)))
        .collect()
}
