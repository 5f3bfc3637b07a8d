//! What there is to say about the name or expression under the pointer.

use flan_analysis::evaluate::constant;
use flan_analysis::items::{Def, ItemKind};
use flan_analysis::types::{Ty, extent, layout};
use flan_analysis::{Db, File};
use flan_syntax::TextRange;

use crate::navigation::expression_at;
use crate::occurrences::restart_clauses;
use crate::top::Top;
use crate::{Symbol, describe, occurrence_at, search, values};

/// Nothing in it is markup.
#[derive(Debug, Default)]
pub struct Hover {
    pub range: TextRange,
    /// Flan source.
    pub code: String,
    pub docs: Option<String>,
    /// Short remarks, such as its size.
    pub facts: Vec<String>,
    /// The global that it is, whose value a running program can give.
    pub global: Option<Def>,
}

/// `files` gives the user's files, if they are needed.
pub fn hover(
    db: &dyn Db,
    files: impl FnOnce() -> Vec<File>,
    file: File,
    offset: u32,
) -> Option<Hover> {
    let occurrence =
        occurrence_at(db, file, offset).filter(|found| !matches!(found.symbol, Symbol::Loose(_)));
    let Some(occurrence) = occurrence else {
        let (range, ty) = expression_at(db, file, offset)?;
        // White space inside a form is not that form.
        let is_on_it = range.start() == offset.into()
            || Top::at(db, file, offset)?
                .path(offset)
                .last()?
                .children()
                .is_empty();
        return is_on_it.then(|| Hover {
            range,
            code: ty.show(db),
            facts: Vec::from_iter(size(db, ty)),
            ..Hover::default()
        });
    };
    let symbol = occurrence.symbol;
    let code = describe::declaration_text(db, symbol);
    let docs = describe::docs(db, symbol);
    let mut hover = Hover {
        range: occurrence.range,
        code,
        docs,
        ..Hover::default()
    };
    let is_callable =
        matches!(symbol, Symbol::Def(def) if !def.kind(db).is_type() && !def.kind(db).is_value());
    hover.facts.extend(
        symbol
            .ty(db)
            .filter(|_| !is_callable)
            .and_then(|ty| size(db, ty)),
    );
    match symbol {
        Symbol::Def(def) if def.kind(db) == ItemKind::Const => {
            if let Some(value) = &constant(db, def).value {
                let shown = value.literal.map_or_else(
                    || values::show(db, value.ty, &value.data),
                    |own| own.to_string(),
                );
                hover
                    .code
                    .insert_str(hover.code.len() - 1, &format!(" {shown}"));
                hover.facts.extend(
                    value
                        .literal
                        .map(|_| "adapts to its context like a literal".into()),
                );
            }
        }
        Symbol::Def(def) if def.kind(db) == ItemKind::Global => hover.global = Some(def),
        Symbol::Field(def, case, index) => {
            let layout = Symbol::Def(def).ty(db).and_then(|ty| layout(db, ty).ok());
            let place = layout.and_then(|layout| {
                layout
                    .cases
                    .get(case.unwrap_or(0) as usize)?
                    .get(index as usize)
            });
            hover
                .facts
                .extend(place.map(|(_, offset)| format!("offset {}", offset)));
            hover.facts.push(format!("a field of {}", def.name(db)));
        }
        Symbol::Restart(name) => {
            let mut clauses = restarts(db, &files())
                .into_iter()
                .filter(|restart| restart.name == name.as_str());
            if let Some(restart) = clauses.next() {
                hover.code = format!("({name} {})", restart.parameters);
                hover.docs = restart.report;
            }
            hover.facts.push("a restart".into());
        }
        _ => {}
    }
    if let Symbol::Def(def) = symbol
        && def.file(db) != file
    {
        hover
            .facts
            .push(format!("from {}", package_name(db, def.file(db))));
    }
    Some(hover)
}

fn size(db: &dyn Db, ty: Ty) -> Option<String> {
    let (size, align) = extent(db, ty).ok().filter(|_| !ty.has_error())?;
    Some(format!(
        "size {size} {}, align {align}",
        if size == 1 { "byte" } else { "bytes" }
    ))
}

pub(crate) fn package_name(db: &dyn Db, file: File) -> String {
    match file.name(db).as_str() {
        name if name.starts_with("core:internal/") => "the core library".into(),
        name if file.is_library(db) => name.split('/').next().unwrap_or(name).into(),
        _ => file
            .path(db)
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string(),
    }
}

/// A clause of a `restart-case`.
pub(crate) struct Restart {
    pub name: String,
    pub parameters: String,
    pub report: Option<String>,
}

/// The restarts that `files` and the library offer. Those in macros' templates count, so this goes by shape alone.
pub(crate) fn restarts(db: &dyn Db, files: &[File]) -> Vec<Restart> {
    let tops = search::with_library(db, files)
        .into_iter()
        .flat_map(|file| Top::mentioning(db, file, "restart-case"));
    let clauses = tops.flat_map(|top| top.forms).flat_map(restart_clauses);
    let restarts = clauses.filter_map(|clause| match clause.children() {
        [name, parameters, rest @ ..] => Some(Restart {
            name: name.to_string(),
            parameters: parameters.to_string(),
            report: rest
                .first()
                .filter(|_| rest.len() > 1)
                .and_then(|first| Some(first.string()?.to_string())),
        }),
        _ => None,
    });
    restarts.collect()
}
