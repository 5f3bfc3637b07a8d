//! Places the problems of a file's top-level forms in its text, and adds those of the file as a whole.

use flan_syntax::{MAX_FILE_BYTES, TextRange, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::item::{item_problems, syntax_problem};
use super::{Code, Diagnostic, Problem, Severity, Span};
use crate::db::{Db, File, Unreadable};
use crate::form::Pos;
use crate::items::{Def, Item, ItemKind, View, item_ranges, scope, written};

fn in_file(db: &dyn Db, origin: Def, range: TextRange) -> Span {
    let file = origin.file(db);
    let start = written(db, file)
        .get(db, origin)
        .map_or(0, |&(_, start, _)| start);
    // A form sent without saving may be longer than the text that it replaces.
    let end = TextSize::of(file.tree(db).map_or("", |tree| tree.text()));
    let range = range + TextSize::from(start);
    Span {
        file,
        range: TextRange::new(range.start().min(end), range.end().min(end)),
    }
}

/// Where a form of `def` is in the present text. Reads all of the file, so no per-definition query may call it.
pub fn locate(db: &dyn Db, def: Def, at: Pos) -> Span {
    let origin = def.origin(db);
    in_file(
        db,
        origin,
        item_ranges(db, origin)
            .get(at.index as usize)
            .copied()
            .unwrap_or_default(),
    )
}

impl Problem {
    /// Places a problem of `def` in the present text.
    pub fn place(&self, db: &dyn Db, def: Def) -> Diagnostic {
        let mut message = self.message.clone();
        if let Some(via) = self.at.via {
            message += &format!(" (in the expansion of `{via}`)");
        }
        let notes = self
            .notes
            .iter()
            .map(|(def, at, note)| (locate(db, *def, *at), note.clone()))
            .collect();
        let fix = self.fix.clone().filter(|_| self.at.via.is_none());
        Diagnostic {
            code: self.code,
            severity: self.severity,
            span: locate(db, def, self.at),
            message,
            help: self.help.clone(),
            notes,
            fix,
        }
    }
}

/// Every diagnostic in a file, in the order of its text. It may hold [`Severity::Consequence`]s.
#[salsa::tracked]
pub fn file_diagnostics(db: &dyn Db, file: File) -> Vec<Diagnostic> {
    diagnostics_knowing(db, file, &mut Sound::default())
}

/// The definitions of one file that had no problem, each with the imports that it uses.
#[derive(Default)]
pub struct Sound(FxHashMap<Def, Vec<Def>>);

impl Sound {
    pub fn forget(&mut self, def: Def) {
        self.0.remove(&def);
    }
}

/// The same as [`file_diagnostics`], but it takes what is `sound` on trust, and adds to it. Even revalidating each
/// definition of a long file takes milliseconds; [`crate::edits::changed_bodies`] tells which to forget.
pub fn diagnostics_knowing(db: &dyn Db, file: File, sound: &mut Sound) -> Vec<Diagnostic> {
    let at = |offset: usize, length: u32| Span {
        file,
        range: TextRange::at((offset as u32).into(), length.into()),
    };
    match file.contents(db) {
        Ok(_) => {}
        Err(Unreadable::Missing(reason)) => {
            return vec![Diagnostic::error(
                Code::ImportNotFound,
                at(0, 0),
                format!("cannot read this file: {reason}"),
            )];
        }
        Err(Unreadable::TooLarge) => {
            return vec![Diagnostic::error(
                Code::Limit,
                at(0, 0),
                format!("this file is over {} MB", MAX_FILE_BYTES >> 20),
            )];
        }
        Err(Unreadable::NotUtf8(before)) => {
            return vec![Diagnostic::error(
                Code::Syntax,
                at(before.len(), 0),
                "this is not UTF-8; save the file as UTF-8".into(),
            )];
        }
    }
    let scope = scope(db, View::whole(db, file));
    let mut diagnostics = Vec::new();
    let mut used = FxHashSet::default();
    let mut misread = FxHashSet::default();
    for &Item { def, .. } in &scope.items {
        if let Some(imports) = sound.0.get(&def) {
            used.extend(imports.iter().copied());
            continue;
        }
        // What follows a wrong bracket means something else, so its other problems would be noise.
        if let Some((code, range, message)) = syntax_problem(db, def) {
            diagnostics.push(Diagnostic::error(
                *code,
                in_file(db, def, *range),
                message.clone(),
            ));
            misread.insert((def.name(db), def.duplicate(db)));
            continue;
        }
        let found = item_problems(db, def);
        used.extend(found.imports.iter().copied());
        if found.problems.is_empty() {
            sound.0.insert(def, found.imports.clone());
        }
        diagnostics.extend(found.problems.iter().map(|problem| problem.place(db, def)));
    }
    let written = written(db, file);
    let mut reported = None;
    for &offset in &written.strays {
        // One bracket too many ends a definition early, and the rest of it then looks like top-level forms.
        let last = written.index_at(offset);
        let owner = last.and_then(|last| {
            written.items[..=last]
                .iter()
                .rposition(|(header, _, _)| !matches!(header.kind, ItemKind::Call | ItemKind::Junk))
        });
        let start = owner.map_or(offset, |owner| written.items[owner].1);
        let is_explained = owner.is_some_and(|owner| {
            let (header, _, _) = written.items[owner];
            misread.contains(&(header.name, header.duplicate))
        });
        diagnostics.retain(|other| {
            is_explained && other.code == Code::Syntax
                || reported == Some(owner)
                || !(start..offset).contains(&other.span.range.start().into())
        });
        if reported.replace(owner) != Some(owner) && !is_explained && diagnostics.len() < 1000 {
            let help = Some("remove it, or the bracket that ends this definition too early".into());
            diagnostics.push(Diagnostic {
                help,
                ..Diagnostic::error(
                    Code::Syntax,
                    at(offset as usize, 1),
                    "this bracket closes nothing".into(),
                )
            });
        }
    }
    if !diagnostics.iter().any(Diagnostic::is_error) && !file.is_library(db) {
        for import in scope
            .imports
            .iter()
            .filter(|import| !used.contains(&import.item.def))
        {
            let problem = Problem::new(
                Code::UnusedImport,
                Pos::default(),
                "nothing in this file uses this import",
            )
            .with_help("remove it");
            diagnostics.push(
                Problem {
                    severity: Severity::Warning,
                    fix: Some(super::Fix::Replace(String::new())),
                    ..problem
                }
                .place(db, import.item.def),
            );
        }
    }
    diagnostics.sort_by_key(|diagnostic| diagnostic.span.range.start());
    diagnostics
}
