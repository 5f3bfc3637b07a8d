//! A whole program: the files that a root file reaches, their diagnostics, and the units to compile.

use std::sync::{LazyLock, Mutex};

use flan_mir::UnitKey;
use rustc_hash::FxHashSet;

use crate::check::{ExprKind, body};
use crate::db::{Database, Db, File, lock};
use crate::diagnostics::{
    Code, Diagnostic, Problem, Severity, Span, file_diagnostics, item_problems,
};
use crate::form::Pos;
use crate::items::{Def, Item, ItemKind, View, scope};
use crate::keys::{Source, source_of};
use crate::lower::{Lowered, Mode, lower};
use crate::types::{Instance, signature};

/// The user's files and the library packages that they import, each after those that it imports.
#[salsa::tracked]
pub fn files(db: &dyn Db, root: File) -> Vec<File> {
    fn visit(db: &dyn Db, file: File, seen: &mut FxHashSet<File>, order: &mut Vec<File>) {
        if seen.insert(file) {
            // Only a vendored package has anything of its own to link.
            if !file.name(db).starts_with("core:") {
                let imports = scope(db, View::whole(db, file))
                    .imports
                    .iter()
                    .filter_map(|import| import.file);
                for imported in imports {
                    visit(db, imported, seen, order);
                }
            }
            order.push(file);
        }
    }
    let mut order = Vec::new();
    visit(db, root, &mut FxHashSet::default(), &mut order);
    order
}

pub fn user_files(db: &dyn Db, root: File) -> impl Iterator<Item = File> {
    files(db, root)
        .iter()
        .copied()
        .filter(|file| !file.is_library(db))
}

/// The top-level forms of the user's files, in the order of initialisation.
pub fn user_items(db: &dyn Db, root: File) -> impl Iterator<Item = Item> {
    user_files(db, root).flat_map(|file| scope(db, View::whole(db, file)).items.iter().copied())
}

/// Below this many jobs, waking other threads costs more than it saves.
const MIN_PARALLEL_JOBS: usize = 64;

/// Does `work` for each job on all cores, for the sake of what the database remembers of it.
pub fn prefetch<T: Send>(db: &Database, jobs: Vec<T>, work: impl Fn(&Database, T) + Sync) {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new()
            .stack_size(crate::STACK_BYTES)
            .build()
            .ok()
    });
    let Some(pool) = (jobs.len() >= MIN_PARALLEL_JOBS)
        .then(|| POOL.as_ref())
        .flatten()
    else {
        return;
    };
    let jobs = Mutex::new(jobs.into_iter());
    let snapshots = Mutex::new(vec![db.clone(); pool.current_num_threads()]);
    pool.broadcast(|_| {
        let Some(db) = lock(&snapshots).pop() else {
            return;
        };
        while let Some(job) = { lock(&jobs).next() } {
            work(&db, job);
        }
    });
}

/// Reads the files that `root` reaches, and checks their definitions, on all cores.
fn prefetch_program(db: &Database, root: File) {
    let mut seen = FxHashSet::from_iter([root]);
    let mut level = vec![root];
    while !level.is_empty() {
        let imports = level
            .iter()
            .flat_map(|&file| crate::items::imported_files(db, file))
            .copied();
        level = imports
            .filter(|&file| !file.is_library(db) && seen.insert(file))
            .collect();
        // A file is many jobs' worth of work.
        let jobs = level
            .iter()
            .cycle()
            .take(if level.len() > 1 {
                level.len().max(MIN_PARALLEL_JOBS)
            } else {
                0
            })
            .copied()
            .collect();
        prefetch(db, jobs, |db, file| _ = crate::items::outline(db, file));
    }
    prefetch(db, user_items(db, root).collect(), |db, item| {
        _ = item_problems(db, item.def)
    });
}

/// Everything wrong with the program that `root` starts.
pub fn diagnostics(db: &Database, root: File) -> Vec<Diagnostic> {
    prefetch_program(db, root);
    let mut all: Vec<Diagnostic> = user_files(db, root)
        .flat_map(|file| file_diagnostics(db, file).iter().cloned())
        .collect();
    if !all.iter().any(Diagnostic::is_error) {
        all.extend(run_time_forms(db, root));
    }
    settle_consequences(&mut all);
    all
}

/// Drops the errors that another explains, or makes them errors like any other if there is none.
pub fn settle_consequences(diagnostics: &mut Vec<Diagnostic>) {
    let has_cause = diagnostics
        .iter()
        .any(|diagnostic| diagnostic.severity == Severity::Error);
    diagnostics.retain(|diagnostic| !has_cause || diagnostic.severity != Severity::Consequence);
    for diagnostic in diagnostics
        .iter_mut()
        .filter(|diagnostic| diagnostic.is_error())
    {
        diagnostic.severity = Severity::Error;
    }
}

/// Whether the running program may run an item's body.
fn may_run(item: &Item) -> bool {
    item.kind.is_function() || matches!(item.kind, ItemKind::Global | ItemKind::Test)
}

/// Whether a file works on forms anywhere but in its macros and constants.
pub fn has_form_functions(db: &dyn Db, file: File) -> bool {
    let mut items = scope(db, View::whole(db, file))
        .items
        .iter()
        .copied()
        .filter(may_run);
    items.any(|item| {
        body(db, Instance::template(db, item.def))
            .uses_forms
            .is_some()
    })
}

/// Refuses a function that works on forms if the running program can reach it.
pub fn run_time_forms(db: &dyn Db, root: File) -> Option<Diagnostic> {
    user_files(db, root).find(|&file| has_form_functions(db, file))?;
    let bodies = || user_items(db, root).filter(may_run);
    let mut waiting: Vec<Def> = bodies()
        .filter(|item| !item.kind.is_function())
        .map(|item| item.def)
        .chain(main(db, root).ok())
        .collect();
    let mut seen = FxHashSet::default();
    while let Some(def) = waiting.pop() {
        let body = body(db, Instance::template(db, def));
        if let Some(at) = body.uses_forms {
            let problem = Problem::new(
                Code::CompileTimeOnly,
                at,
                "forms exist only at compile time, but the running program reaches this",
            );
            return Some(
                problem
                    .with_help(
                        "use it from a `defmacro`; a quoted name is only for `invoke-restart` and `find-restart`",
                    )
                    .place(db, def),
            );
        }
        for expr in &body.exprs {
            if let ExprKind::Call(callee, _)
            | ExprKind::Function(callee)
            | ExprKind::Callback(callee) = &expr.kind
            {
                waiting.extend(
                    Some(callee.def).filter(|def| !def.is_library(db) && seen.insert(*def)),
                );
            }
        }
    }
    None
}

/// The root file's `main`.
pub fn main(db: &dyn Db, root: File) -> Result<Def, Box<Diagnostic>> {
    match scope(db, View::whole(db, root))
        .names
        .get(&ustr::ustr("main"))
    {
        Some(item) if item.kind.is_function() => Ok(item.def),
        _ => {
            let span = Span {
                file: root,
                range: Default::default(),
            };
            let message = "this file has no `main` function, so there is nothing to run".into();
            let help = Some("add `(defn main [] Unit …)`".into());
            Err(Box::new(Diagnostic {
                help,
                ..Diagnostic::error(Code::BadMain, span, message)
            }))
        }
    }
}

/// The globals that have an initial value, in the order in which they get it.
pub fn initialised_globals(db: &dyn Db, root: File) -> Vec<Def> {
    let globals = user_items(db, root)
        .filter(|item| item.kind == ItemKind::Global)
        .map(|item| item.def);
    globals
        .filter(|&def| !body(db, Instance::plain(db, def)).parts.is_empty())
        .collect()
}

/// What each `link` form names, with the form.
pub fn links(db: &dyn Db, root: File) -> Vec<(Def, &str)> {
    let files = files(db, root)
        .iter()
        .filter(|file| !file.name(db).starts_with("core:"));
    let items = files
        .flat_map(|&file| &scope(db, View::whole(db, file)).items)
        .filter(|item| item.kind == ItemKind::Link);
    items
        .filter_map(|item| Some((item.def, &**item.def.form(db).children().get(1)?.string()?)))
        .collect()
}

/// The user's `extern`s of a C function.
pub(crate) fn externs_of(db: &dyn Db, root: File, name: &str) -> impl Iterator<Item = Def> {
    let externs = user_items(db, root)
        .filter(|item| item.kind == ItemKind::Extern)
        .map(|item| item.def);
    externs.filter(move |&def| signature(db, def).c_name.as_deref() == Some(name))
}

/// Reports a C function as missing, on its `extern`.
pub fn missing_c_function(db: &dyn Db, root: File, name: &str) -> Option<Diagnostic> {
    let def = externs_of(db, root, name).next()?;
    let problem = Problem::new(
        Code::MissingCFunction,
        def.name_pos(db),
        format!("no linked library has a C function named `{name}`"),
    );
    Some(
        problem
            .with_help("check its spelling, and name its library or C file with `(link \"…\")`")
            .place(db, def),
    )
}

/// The units that `lowered` calls or holds as values, but for those that are `is_present`.
pub fn needs(db: &dyn Db, lowered: &Lowered, is_present: impl Fn(&UnitKey) -> bool) -> Vec<Source> {
    let mut needed = Vec::new();
    for symbol in &lowered.unit.symbols {
        symbol.walk(&mut |symbol| {
            let key = symbol.unit().filter(|key| !is_present(key));
            needed.extend(key.and_then(|key| source_of(db, key)));
        });
    }
    needed
}

/// Lowers `roots` and all that they need, leaving out what `is_present` and whatever only that needs.
pub fn reachable(
    db: &Database,
    roots: Vec<Source>,
    mode: Mode,
    is_present: impl Fn(&UnitKey) -> bool,
) -> Result<Vec<(Source, &Lowered)>, Box<Diagnostic>> {
    let mut seen = FxHashSet::default();
    let mut level: Vec<Source> = roots
        .into_iter()
        .filter(|&root| seen.insert(root))
        .collect();
    let mut units = Vec::new();
    // Looking a key up here is quicker than finding what it stands for.
    let mut keys = FxHashSet::default();
    while !level.is_empty() {
        prefetch(db, level.clone(), |db, source| _ = lower(db, source, mode));
        for source in std::mem::take(&mut level) {
            let lowered = lower(db, source, mode).ok_or_else(|| not_lowered(db, source))?;
            keys.insert(&lowered.unit.key);
            let needed = needs(db, lowered, |key| keys.contains(key) || is_present(key));
            level.extend(needed.into_iter().filter(|&source| seen.insert(source)));
            units.push((source, lowered));
        }
    }
    Ok(units)
}

/// Why a unit of a program that has been checked has no code: a field's default fails for these type arguments.
fn not_lowered(db: &dyn Db, source: Source) -> Diagnostic {
    let instance = source.instance();
    let def = source.instance().def(db);
    let problem = signature(db, def)
        .report
        .errors()
        .chain(body(db, instance).report.errors())
        .next()
        .cloned();
    let fallback = || {
        Problem::new(
            Code::TypeMismatch,
            Pos::default(),
            format!(
                "`{}` uses a type that does not work with its arguments",
                def.name(db)
            ),
        )
    };
    Diagnostic {
        severity: Severity::Error,
        ..problem.unwrap_or_else(fallback).place(db, def)
    }
}
