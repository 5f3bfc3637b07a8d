//! Gathers the problems of one top-level form, without regard to where it stands in its file.

use flan_syntax::TextRange;
use rustc_hash::FxHashSet;

use super::{Code, Problem, Report, Severity, Target};
use crate::check::{body, instance_problem, size_problems, too_large_problem};
use crate::db::Db;
use crate::evaluate::{constant, defaults};
use crate::form::Form;
use crate::items::{self, Def, ItemKind, expansion_of, item_syntax, scope};
use crate::names::{Names, not_a_definition};
use crate::types::{Instance, LayoutError, Shape, Ty, TyKind, declaration, layout, signature};

/// Everything that reading a top-level form found out.
pub fn reports(db: &dyn Db, def: Def) -> Vec<&Report> {
    match def.kind(db) {
        kind if kind.is_type() => {
            let declaration = declaration(db, def);
            let instance = Instance::new(db, def, vec![Ty::ERROR; declaration.generics.len()]);
            vec![&declaration.report, &defaults(db, instance).report]
        }
        ItemKind::Call => expansion_of(db, def)
            .map(|expansion| &expansion.report)
            .into_iter()
            .collect(),
        ItemKind::Extern => vec![&signature(db, def).report],
        ItemKind::Import | ItemKind::Use | ItemKind::Export | ItemKind::Link | ItemKind::Junk => {
            Vec::new()
        }
        _ => vec![
            &signature(db, def).report,
            &body(db, Instance::template(db, def)).report,
        ],
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct ItemProblems {
    pub problems: Vec<Problem>,
    /// The imports that it uses.
    pub(super) imports: Vec<Def>,
}

/// What is wrong with one top-level form, apart from how it is written.
#[salsa::tracked]
pub fn item_problems(db: &dyn Db, def: Def) -> ItemProblems {
    let kind = def.kind(db);
    let form = def.form(db);
    let mut names = Names::new(db, def);
    if let Some(name) =
        items::defined_name(form).filter(|_| kind.defines_name() && !def.is_operator(db))
    {
        names.binder(name);
    }
    let mut problems = names.report.problems;
    let mut imports = Vec::new();
    if def.duplicate(db) > 0
        && (kind.defines_name() || matches!(kind, ItemKind::Test | ItemKind::Import))
    {
        let first = Def::named(db, def.view(db), def.name(db));
        let name = items::defined_name(form)
            .filter(|_| !def.is_operator(db))
            .map_or_else(|| def.name(db).to_string(), ToString::to_string);
        let mut problem = Problem::new(
            Code::DuplicateDefinition,
            def.name_pos(db),
            format!("`{name}` is already defined in this file"),
        );
        problem.help("rename or remove one; functions, globals, constants, types and macros share one namespace");
        problem.note(first, first.name_pos(db), "first defined here");
        problems.push(problem);
    }
    for report in reports(db, def) {
        problems.extend(
            report
                .problems
                .iter()
                .cloned()
                .chain(size_problems(db, &report.sized)),
        );
        for (_, target) in &report.references {
            if let Target::Import(import) = *target {
                // A top-level macro call is resolved in an early view.
                let import = Def::new(db, def.view(db), import.name(db), import.duplicate(db));
                imports.extend(Some(import).filter(|import| !imports.contains(import)));
            }
        }
    }
    match kind {
        ItemKind::Junk => problems.push(not_a_definition(form)),
        ItemKind::Link if !names_one_library(form) => {
            problems.push(
                Problem::new(
                    Code::Syntax,
                    form.at,
                    "`link` takes a library's name or a path",
                )
                .with_help("write it like `(link \"m\")`"),
            );
        }
        ItemKind::Struct | ItemKind::Union => problems.extend(layout_problem(db, def)),
        _ if kind.is_import() => problems.extend(items::import(db, def).1.clone()),
        _ if kind.has_body() => {
            let instances = &body(db, Instance::template(db, def)).instances;
            problems.extend(
                instances
                    .iter()
                    .filter_map(|&(instance, at)| instance_problem(db, instance, at)),
            );
            if kind == ItemKind::Const
                && problems
                    .iter()
                    .all(|problem| problem.severity == Severity::Warning)
            {
                problems.extend(constant(db, def).problem.clone());
            }
            problems.extend(
                main_problem(db, def).filter(|_| def.name(db) == "main" && kind.is_function()),
            );
        }
        _ => {}
    }
    // A macro may check one written form several times, and a cycle is met by several queries.
    let mut seen = FxHashSet::default();
    problems.retain(|problem| seen.insert((problem.code, problem.at.index, problem.severity)));
    ItemProblems { problems, imports }
}

fn main_problem(db: &dyn Db, def: Def) -> Option<Problem> {
    let signature = signature(db, def);
    let takes = signature
        .parameters
        .iter()
        .map(|parameter| parameter.ty)
        .all(|ty| ty == Ty::STRING.slice() || ty.has_error());
    let gives = [Ty::UNIT, Ty::I32, Ty::NEVER, Ty::ERROR].contains(&signature.result());
    (!takes || !gives || signature.parameters.len() > 1).then(|| {
        Problem::new(
            Code::BadMain,
            def.name_pos(db),
            "`main` takes nothing or a `[string]`, and returns `Unit` or an `i32`",
        )
        .with_help("write `(defn main [] Unit …)` or `(defn main [args [string]] i32 …)`")
    })
}

fn layout_problem(db: &dyn Db, def: Def) -> Option<Problem> {
    let ty = Ty::named(def, vec![Ty::UNIT; declaration(db, def).generics.len()]);
    let name = def.name(db);
    let at = def.name_pos(db);
    if layout(db, ty).err()? == LayoutError::TooLarge {
        return Some(too_large_problem(&name, at));
    }
    // Of the user's types in one cycle, the first in the program's order speaks for all.
    let order = |def: Def| {
        (
            def.file(db).name(db).as_str(),
            scope(db, def.view(db)).names.get_index_of(&def.name(db)),
        )
    };
    let inside = held_by_value(db, ty);
    let is_earlier = |&other: &Ty| {
        let TyKind::Named(other_def, arguments) = other.kind() else {
            return false;
        };
        arguments.is_empty()
            && order(*other_def) < order(def)
            && held_by_value(db, other).contains(&ty)
    };
    let holds_itself = inside
        .iter()
        .any(|held| *held == ty || held.is_too_complex() && held.arguments_of(def).is_some());
    (holds_itself && !inside.iter().any(is_earlier)).then(|| {
        Problem::new(
            Code::RecursiveType,
            at,
            format!("`{name}` contains itself, so it would have no end"),
        )
        .with_help(format!(
            "hold it through a `(Ptr {name})`, a slice or a `Vec`"
        ))
    })
}

/// The types without a layout that `ty` holds by value, however indirectly.
fn held_by_value(db: &dyn Db, ty: Ty) -> FxHashSet<Ty> {
    let mut waiting = vec![ty];
    let mut seen = FxHashSet::default();
    while let Some(ty) = waiting.pop().filter(|ty| !ty.is_too_complex()) {
        let parts: Vec<Ty> = match (ty.kind(), ty.declared(db)) {
            (TyKind::Array(_, element), _) => vec![*element],
            (_, Some((_, Shape::Struct(fields), arguments))) => fields
                .iter()
                .map(|field| field.ty.substitute(arguments))
                .collect(),
            (_, Some((_, Shape::Union(cases), arguments))) => cases
                .iter()
                .flat_map(|case| &case.fields)
                .map(|field| field.ty.substitute(arguments))
                .collect(),
            _ => Vec::new(),
        };
        waiting.extend(
            parts
                .into_iter()
                .filter(|&part| crate::types::extent(db, part).is_err() && seen.insert(part)),
        );
    }
    seen
}

#[salsa::tracked(returns(as_ref))]
pub(super) fn syntax_problem(db: &dyn Db, def: Def) -> Option<(Code, TextRange, String)> {
    items::syntax_problem(item_syntax(db, def)?.element())
}

/// Whether a top-level form is miswritten or has any problem but a warning.
pub fn has_errors(db: &dyn Db, def: Def) -> bool {
    syntax_problem(db, def).is_some()
        || item_problems(db, def)
            .problems
            .iter()
            .any(|problem| problem.severity != Severity::Warning)
}

fn names_one_library(link: &Form) -> bool {
    match link.children() {
        [_, name] => name.string().is_some_and(|name| !name.is_empty()),
        _ => false,
    }
}
