//! From a checked program to an executable.

use std::path::Path;

use flan_analysis::check::body;
use flan_analysis::diagnostics::{Code, Diagnostic, Problem};
use flan_analysis::form::Pos;
use flan_analysis::items::{Def, ItemKind};
use flan_analysis::keys::{Source, def_at, instance_key, source_key};
use flan_analysis::library::known;
use flan_analysis::lower::{self, Lowered, Mode, Release, Start};
use flan_analysis::types::{Instance, extent, signature};
use flan_analysis::{Database, Db, File, program, wasm};
use flan_codegen::link::{self, Kind, Library, LinkError};
use flan_codegen::{Backend, Program};
use flan_mir::Symbol;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub backend: Backend,
    pub release: Release,
}

/// Why there is no executable or patch.
#[derive(Debug)]
pub enum Failure {
    Diagnostics(Vec<Diagnostic>),
    /// The source is fine, but only a new process can have this definition.
    NeedsRestart(Def, String),
    Other(String),
}

impl From<Box<Diagnostic>> for Failure {
    fn from(diagnostic: Box<Diagnostic>) -> Failure {
        Failure::Diagnostics(vec![*diagnostic])
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        Failure::Other(format!("{error:#}"))
    }
}

pub(crate) fn glue(lowered: Option<Lowered>) -> Result<Lowered, Failure> {
    lowered.ok_or_else(|| Failure::Other("the library cannot start this program".into()))
}

/// The tests of `root` and its imports that are named `filter`, or else those whose names contain it.
pub fn tests(db: &dyn Db, root: File, filter: &str) -> Vec<Def> {
    let tests = program::user_items(db, root)
        .filter(|item| item.kind == ItemKind::Test)
        .map(|item| item.def);
    let (exact, others): (Vec<Def>, Vec<Def>) = tests
        .filter(|test| test.test_name(db).contains(filter))
        .partition(|test| test.test_name(db) == filter);
    if exact.is_empty() { others } else { exact }
}

/// The MIR of a release build of a program that has no errors.
pub fn release_program(
    db: &Database,
    root: File,
    start: &Start,
    release: Release,
) -> Result<Program, Failure> {
    let mode = Mode::Release(release);
    let glue = [
        glue(lower::entry_unit(db, start, mode))?,
        glue(lower::main_unit(db, root, mode))?,
    ];
    let thread_creator = release
        .threads
        .then(|| Source::Callback(Instance::plain(db, known(db).create_thread)));
    // It comes first, so that its name is defined before an `extern` can declare it.
    let mut roots = Vec::from_iter(thread_creator);
    for lowered in &glue {
        roots.extend(program::needs(db, lowered, |_| false));
    }
    let reached = program::reachable(db, roots, mode, |_| false)?;
    let mut needed = release;
    for (source, _) in &reached {
        let def = source.instance().def(db);
        needed.polls |= def == known(db).set_handler;
        let is_for_signals =
            def == known(db).note_signal || def.file(db) == known(db).watch_faults.file(db);
        let is_callback = matches!(source, Source::Callback(_)) && !is_for_signals;
        needed.threads |= is_callback && !release.wasm;
    }
    if needed != release {
        return release_program(db, root, start, needed);
    }
    if release.wasm {
        let refusals = wasm::refusals(db, root, reached.iter().map(|unit| unit.0));
        if !refusals.is_empty() {
            return Err(Failure::Diagnostics(refusals));
        }
    }
    let mut program = Program {
        wasm: release.wasm,
        thread_creator: thread_creator.map(|source| source_key(db, source)),
        ..Program::default()
    };
    program.units = glue
        .iter()
        .chain(reached.iter().map(|unit| unit.1))
        .map(|lowered| lowered.unit.clone())
        .collect();
    // Inlined into C's `main`, a large frame would be made before the stack has been widened.
    program.units[0].parts[0].out_of_line = true;
    for (unit, (source, _)) in program.units[glue.len()..].iter_mut().zip(&reached) {
        unit.parts[0].out_of_line |= source.instance().def(db).kind(db) == ItemKind::Global;
    }
    for symbol in program.units.iter().flat_map(|unit| &unit.symbols) {
        if let Symbol::Global(path) = symbol {
            let ty = signature(db, def_at(db, path)).result();
            let (size, _) = extent(db, ty).unwrap_or_default();
            program.globals.insert(path.clone(), size);
        }
    }
    let has_targets = reached.iter().any(|(source, _)| match source {
        Source::Body(instance) => body(db, *instance).has_restarts(),
        Source::Callback(_) => false,
    });
    let source = instance_key(db, Instance::plain(db, known(db).start_transfer));
    flan_mir::transfers::drop_dead_checks(&mut program.units, has_targets.then_some(source));
    // C calls the thread creator, which therefore counts as a way in.
    flan_mir::rarity::mark(&mut program.units, |key| {
        key.is_library() && program.thread_creator.as_ref() != Some(key)
    });
    program.debug = release
        .debug
        .then(|| lower::debug_tables(db, &program.units));
    Ok(program)
}

/// What each `link` form names, once each.
pub(crate) fn libraries(db: &dyn Db, root: File) -> Vec<(Def, Library)> {
    let mut libraries: Vec<(Def, Library)> = Vec::new();
    for (def, name) in program::links(db, root) {
        let library = Library::find(
            def.file(db).path(db).parent().unwrap_or(Path::new("/")),
            name,
        );
        if libraries.iter().all(|known| known.1 != library) {
            libraries.push((def, library));
        }
    }
    libraries
}

pub(crate) fn link_failure(
    db: &dyn Db,
    root: File,
    libraries: &[(Def, Library)],
    error: LinkError,
) -> Failure {
    match error {
        LinkError::Library(index, why) => {
            let (def, library) = &libraries[index];
            Failure::Diagnostics(vec![
                Problem::new(
                    Code::LinkError,
                    Pos::default(),
                    format!("cannot link `{library}`: {why}"),
                )
                .place(db, *def),
            ])
        }
        LinkError::Undefined(names) => {
            match names
                .iter()
                .filter_map(|name| program::missing_c_function(db, root, name))
                .collect::<Vec<_>>()
            {
                located if located.is_empty() => Failure::Other(format!(
                    "the linked C code needs {}, which no linked library has",
                    names.join(", ")
                )),
                located => Failure::Diagnostics(located),
            }
        }
        LinkError::Signature(name) => match wasm::wrong_signature(db, root, &name) {
            Some(diagnostic) => Failure::Diagnostics(vec![diagnostic]),
            None => Failure::Other(format!(
                "the linked C code calls `{name}` with the wrong types"
            )),
        },
        LinkError::Other(why) => Failure::Other(why),
    }
}

fn link(
    db: &dyn Db,
    root: File,
    objects: &[Vec<u8>],
    kind: Kind,
    out: &Path,
) -> Result<(), Failure> {
    let libraries = libraries(db, root);
    let plain = libraries
        .iter()
        .map(|library| crate::vendor::provide(&library.1))
        .collect::<Result<Vec<_>, _>>()?;
    link::executable(objects, &plain, kind, out)
        .map_err(|error| link_failure(db, root, &libraries, error))
}

/// Writes a release executable of a program that has no errors.
pub fn release(
    db: &Database,
    root: File,
    start: &Start,
    options: Options,
    out: &Path,
) -> Result<(), Failure> {
    let program = release_program(db, root, start, options.release)?;
    if let Some(name) = program
        .wasm
        .then(|| program.inconsistent_c_function())
        .flatten()
    {
        return Err(link_failure(
            db,
            root,
            &[],
            LinkError::Signature(name.to_string()),
        ));
    }
    let objects = program.objects(options.backend)?;
    let kind = if options.release.wasm {
        Kind::Wasm
    } else {
        Kind::Release {
            debug: options.release.debug,
        }
    };
    link(db, root, &objects, kind, out)
}
