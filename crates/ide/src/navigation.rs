//! From a name to where it, its type or its handlers are defined.

use flan_analysis::diagnostics::Span;
use flan_analysis::items::{Def, ItemKind, import};
use flan_analysis::types::{Ty, TyKind};
use flan_analysis::{Db, File};

use crate::search::{Found, owners, references};
use crate::top::{Top, whole};
use crate::{Role, Symbol, occurrence_at};

/// A restart has a definition for each clause that offers it. `files` gives the user's files, if they are needed.
pub fn definitions(
    db: &dyn Db,
    files: impl FnOnce() -> Vec<File>,
    file: File,
    offset: u32,
) -> Vec<Span> {
    let start_of = |def: Def| {
        import(db, def).0.file.map(|file| Span {
            file,
            range: Default::default(),
        })
    };
    let Some(occurrence) = occurrence_at(db, file, offset) else {
        let top = Top::at(db, file, offset).filter(|top| top.def.kind(db).is_import());
        return top.and_then(|top| start_of(top.def)).into_iter().collect();
    };
    match occurrence.symbol {
        Symbol::Import(def) => start_of(def).into_iter().collect(),
        symbol @ Symbol::Restart(_) => in_role(references(db, &files(), symbol), Role::Declaration),
        loose @ Symbol::Loose(_) => owners(db, &files(), loose)
            .iter()
            .filter_map(|own| own.declaration(db))
            .collect(),
        symbol => symbol.declaration(db).into_iter().collect(),
    }
}

fn in_role(found: Vec<Found>, role: Role) -> Vec<Span> {
    let wanted = found
        .into_iter()
        .filter(|found| found.occurrence.role == role);
    wanted
        .map(|found| Span {
            file: found.file,
            range: found.occurrence.range,
        })
        .collect()
}

/// The handlers of a condition's type, or the clauses that offer a restart.
pub fn implementations(db: &dyn Db, files: &[File], file: File, offset: u32) -> Vec<Span> {
    match occurrence_at(db, file, offset).map(|occurrence| occurrence.symbol) {
        Some(symbol @ Symbol::Restart(_)) => {
            in_role(references(db, files, symbol), Role::Declaration)
        }
        Some(symbol @ Symbol::Def(def)) if def.kind(db) == ItemKind::Struct => {
            in_role(references(db, files, symbol), Role::Handler)
        }
        _ => Vec::new(),
    }
}

/// The named types in the type of what is at `offset`. The user's are preferred: `Enemy` in `(Vec Enemy)`.
pub fn type_definitions(db: &dyn Db, file: File, offset: u32) -> Vec<Span> {
    fn collect(ty: Ty, found: &mut Vec<Def>) {
        if let TyKind::Named(def, _) = ty.kind() {
            found.extend(Some(*def).filter(|def| !found.contains(def)));
        }
        for part in ty.kind().parts() {
            collect(part, found);
        }
    }
    let mut found = Vec::new();
    let named = occurrence_at(db, file, offset).and_then(|occurrence| occurrence.symbol.ty(db));
    let ty = named
        .filter(|ty| !ty.has_parameters())
        .or_else(|| expression_at(db, file, offset).map(|(_, ty)| ty));
    if let Some(ty) = ty.or(named) {
        collect(ty, &mut found);
    }
    if found.iter().any(|def| !def.is_library(db)) {
        found.retain(|def| !def.is_library(db));
    }
    found
        .into_iter()
        .filter_map(|def| Symbol::Def(whole(db, def)).declaration(db))
        .collect()
}

/// The type of the innermost expression at `offset`. The head of a call stands for the call.
pub(crate) fn expression_at(
    db: &dyn Db,
    file: File,
    offset: u32,
) -> Option<(flan_syntax::TextRange, Ty)> {
    let top = Top::at(db, file, offset)?;
    let index = top.path(offset).last()?.at.index;
    let index = index - u32::from(top.is_head(index));
    let mut exprs = top.bodies(db).flat_map(|(_, body)| body.exprs.iter().rev());
    exprs
        .find(|expr| expr.at.index == index && !expr.ty.has_error())
        .map(|expr| (top.range(index), expr.ty))
}
