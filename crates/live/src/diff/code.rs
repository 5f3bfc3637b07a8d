//! A patch's machine code, and the executable that carries a program's first patch.

use std::path::Path;
use std::sync::Arc;

use flan_analysis::keys::{Source, file_key};
use flan_analysis::lower::Start;
use flan_analysis::lower::{self, Mode, form_name};
use flan_analysis::types::Instance;
use flan_analysis::{Database, File, program};
use flan_codegen::Backend;
use flan_codegen::link::{self, Kind, LinkError};
use flan_mir::Unit;
use flan_wire::manifest::Manifest;
use flan_wire::messages::Hints;
use flan_wire::outcome::News;
use flan_wire::patch::{self, Code};

use super::links::first_links;
use super::needs::{MadeFrom, Needed};
use super::{Differ, text_change};
use crate::build::{self, Failure};
use crate::linked::examine;

/// Compiles units whose records have been spelled out.
pub(crate) fn assemble(
    units: &[Unit],
    described: Vec<Arc<patch::Unit>>,
    backend: Backend,
) -> Result<Code, Failure> {
    if units.is_empty() {
        return Ok(Code::default());
    }
    let image = flan_codegen::compile(units, backend)?;
    Ok(Code {
        object: image.shared_object(flan_wire::MARKER)?,
        imports: image.imports.into_iter().collect(),
        units: described,
    })
}

/// Writes a dev executable of a program that has no errors: the agent, and the whole program as its first patch.
pub fn dev_executable(
    db: &Database,
    path: &Path,
    start: &Start,
    backend: Backend,
    out: &Path,
) -> Result<(), Failure> {
    let root = File::at(db, path);
    let manifest = Manifest::default();
    let differ = Differ {
        db,
        root,
        manifest: &manifest,
        hints: &Hints::default(),
        answers: &[],
        backend,
    };
    let libraries = build::libraries(db, root);
    let (patch, examined) = std::thread::scope(|scope| {
        let examining = scope.spawn(|| {
            let all = libraries.iter();
            Vec::from_iter(all.map(|(_, library)| examine(library, None)))
        });
        (differ.whole_from(start), examining.join())
    });
    let mut patch = patch?;
    let examined = examined.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    patch.links = Some(first_links(&examined));
    let failure = |about: &[_], error: LinkError| build::link_failure(db, root, about, error);
    let mut inputs = Vec::new();
    for (index, own) in examined.into_iter().enumerate() {
        let input = own
            .input
            .map_err(|error| failure(&libraries[index..], error))?;
        inputs.push(crate::vendor::provide(&input)?);
    }
    patch.news = News::default();
    for file in program::user_files(db, root) {
        patch.texts.extend(text_change(db, &manifest, file, None));
    }
    // With its links unresolved, so that the program follows one that is replaced.
    let path = std::path::absolute(path).unwrap_or_else(|_| root.path(db).into());
    patch.origin.root = path.to_string_lossy().into();
    let folder = std::env::current_dir().unwrap_or_default();
    patch.origin.folder = folder.to_string_lossy().into();

    let text = flan_wire::packed::pack(&patch).map_err(Failure::Other)?;
    let host = flan_codegen::dev_host_object(text.as_bytes(), &patch.code.imports)?;
    link::executable(&[host], &inputs, Kind::Dev, out).map_err(|error| failure(&libraries, error))
}

impl Differ<'_> {
    /// Compiles units for the quick tier.
    pub(super) fn code(self, units: &[Needed]) -> Result<Code, Failure> {
        let sources = units.iter().filter_map(|unit| unit.source()).collect();
        program::prefetch(self.db, sources, |db, source| _ = lower::places(db, source));
        let mut spelled_out = Vec::new();
        let mut described = Vec::new();
        for &needed in units {
            let mut unit = needed.lowered.unit.clone();
            flan_mir::frames::link_records(&mut unit);
            spelled_out.push(unit);
            described.push(Arc::new(self.describe(needed)));
        }
        assemble(&spelled_out, described, self.backend)
    }

    fn describe(self, unit: Needed) -> patch::Unit {
        let db = self.db;
        let description = unit.lowered.description.clone();
        let Some(source) = unit.source() else {
            return patch::Unit {
                description,
                name: unit.lowered.unit.name.clone(),
                ..patch::Unit::default()
            };
        };
        let def = source.instance().def(db);
        let origin = def.origin(db);
        patch::Unit {
            description,
            name: self.name(def),
            file: file_key(db, def.file(db)).clone(),
            form: form_name(&origin.name(db), origin.duplicate(db)).into(),
            places: lower::places(db, source).clone(),
        }
    }

    /// The code of `main` alone.
    pub fn sample_code(self) -> Option<Code> {
        let main = program::main(self.db, self.root).ok()?;
        let source = Source::Body(Instance::plain(self.db, main));
        let unit = Needed {
            lowered: lower::lower(self.db, source, Mode::Dev)?,
            made_from: MadeFrom::Source(source),
        };
        self.code(&[unit]).ok()
    }
}
