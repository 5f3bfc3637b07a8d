//! The patch that takes a program from its manifest to its source.

mod needs;

use std::path::Path;

use flan_analysis::items::{Def, ItemKind, View, scope, written};
use flan_analysis::keys::{Keyed, Source, global_key, instance_key, keyed};
use flan_analysis::library::{self, known};
use flan_analysis::lower::{self, Lowered, Mode, Start, form_name};
use flan_analysis::types::{Instance, Ty, declaration};
use flan_analysis::{Database, Db, File, program};
use flan_codegen::Backend;
use flan_codegen::link::{self, Kind, Library};
use flan_mir::{Key, Unit};
use flan_protocol::patch::{self, Code, Link, Manifest, Origin, Patch};
use indexmap::IndexSet;
pub(crate) use needs::Needs;
use rustc_hash::FxHashSet;

use crate::build::{self, Failure};

/// What a diff is of.
#[derive(Clone, Copy)]
pub(crate) struct Differ<'a> {
    pub db: &'a Database,
    pub root: File,
    pub manifest: &'a Manifest,
    pub backend: Backend,
}

/// Compiles units whose records have been spelled out.
pub(crate) fn assemble(
    units: &[Unit],
    described: Vec<patch::Unit>,
    backend: Backend,
) -> Result<Code, Failure> {
    if units.is_empty() {
        return Ok(Code::default());
    }
    let image = flan_codegen::compile(units, backend)?;
    Ok(Code {
        object: image.shared_object(flan_protocol::abi::MARKER)?,
        imports: image.imports.into_iter().collect(),
        units: described,
    })
}

/// Writes a dev executable of a program that has no errors: the agent, and the whole program as its first patch.
pub fn dev_executable(
    db: &Database,
    path: &Path,
    backend: Backend,
    out: &Path,
) -> Result<(), Failure> {
    let root = File::at(db, path);
    // With its links unresolved, so that the program follows one that is replaced.
    let path = std::path::absolute(path).unwrap_or_else(|_| root.path(db).into());
    let folder = std::env::current_dir()
        .unwrap_or_default()
        .display()
        .to_string();
    let origin = Origin {
        root: path.to_string_lossy().into(),
        folder,
        library: library::fingerprint(),
    };
    let mut patch = Differ {
        db,
        root,
        manifest: &Manifest {
            origin,
            ..Manifest::default()
        },
        backend,
    }
    .whole()?;
    patch.names.clear();
    let text = serde_json::to_vec(&patch).map_err(|error| Failure::Other(error.to_string()))?;
    build::link(
        db,
        root,
        &[flan_codegen::dev_host_object(&text, &patch.code.imports)?],
        Kind::Dev,
        out,
    )
}

/// Whether a key names nothing of the user's, so that what it stands for can never change.
fn is_fixed(key: &str) -> bool {
    key.split("@\"").skip(1).all(library::is_library_name)
}

impl<'a> Differ<'a> {
    /// A definition as reports name it: qualified as the root file would, unless it is the root file's own.
    pub fn name(self, def: Def) -> String {
        let (db, file) = (self.db, def.file(self.db));
        if file == self.root {
            return def.name(db).to_string();
        }
        let alias = scope(db, View::whole(db, self.root))
            .imports
            .iter()
            .find_map(|import| import.alias.filter(|_| import.file == Some(file)));
        format!(
            "{}/{}",
            alias.map_or_else(
                || file
                    .path(db)
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy(),
                |alias| alias.as_str().into()
            ),
            def.name(db)
        )
    }

    /// Looks at the whole program.
    pub fn whole(self) -> Result<Patch, Failure> {
        let (db, root) = (self.db, self.root);
        let entry = build::glue(lower::entry_unit(
            db,
            &Start::Main(program::main(db, root)?),
            Mode::Dev,
        ))?;
        let initialised = program::initialised_globals(db, root);
        let mut needs = Needs::new(self, false);
        let mut roots: Vec<Def> = initialised
            .iter()
            .copied()
            .chain([known(db).stale_function])
            .collect();
        for item in program::user_items(db, root) {
            match item.kind {
                kind if kind.is_function()
                    && flan_analysis::types::signature(db, item.def)
                        .generics
                        .is_empty() =>
                {
                    roots.push(item.def)
                }
                ItemKind::Global => needs.add_global(item.def),
                ItemKind::Struct | ItemKind::Union | ItemKind::Enum
                    if declaration(db, item.def).generics.is_empty() =>
                {
                    needs.add_type(Ty::named(item.def, []))
                }
                _ => {}
            }
        }
        needs.add_roots(
            roots
                .into_iter()
                .map(|def| Source::Body(Instance::plain(db, def))),
        );
        needs.add_unit(None, &entry);
        needs.close()?;
        let mut patch = self.patch(&needs, program::user_files(db, root))?;
        let present: FxHashSet<&Key> = needs
            .units
            .iter()
            .map(|unit| &unit.1.unit.key)
            .chain(needs.types.iter().map(|ty| &ty.key))
            .chain(needs.globals.iter().map(|global| &global.0))
            .collect();
        let running = self
            .manifest
            .units
            .keys()
            .chain(self.manifest.types.keys())
            .chain(self.manifest.globals.keys());
        patch.removed = running
            .filter(|key| !present.contains(key) && !is_fixed(key))
            .cloned()
            .collect();
        patch.removed.sort();
        let order: Vec<Key> = initialised
            .into_iter()
            .map(|def| global_key(db, def).clone())
            .collect();
        patch.initialised = (order != self.manifest.initialised).then_some(order);
        patch.links = self.links()?;
        Ok(patch)
    }

    /// Looks only at these functions of these files, whose bodies are all that can have changed.
    pub fn bodies(
        self,
        functions: &[Def],
        files: impl Iterator<Item = File>,
    ) -> Result<Patch, Failure> {
        let mut needs = Needs::new(self, true);
        needs.add_roots(
            functions
                .iter()
                .map(|&def| Source::Body(Instance::plain(self.db, def))),
        );
        needs.close()?;
        self.patch(&needs, files)
    }

    fn patch(self, needs: &Needs, files: impl Iterator<Item = File>) -> Result<Patch, Failure> {
        let (db, manifest) = (self.db, self.manifest);
        let mut patch = Patch {
            id: fastrand::u64(1..1 << 53),
            generation: manifest.generation,
            ..Patch::default()
        };
        patch.origin = Origin {
            library: library::fingerprint(),
            ..if manifest.generation == 0 {
                manifest.origin.clone()
            } else {
                Origin::default()
            }
        };
        patch.types = needs
            .types
            .iter()
            .filter(|ty| manifest.types.get(&ty.key) != Some(ty))
            .map(|&ty| ty.clone())
            .collect();
        patch.globals = needs
            .globals
            .iter()
            .filter(|(key, global)| manifest.globals.get(key) != Some(global))
            .cloned()
            .collect();
        let (mut changed, mut names) = (Vec::new(), IndexSet::new());
        for &(source, lowered) in &needs.units {
            let (running, key) = (manifest.units.get(&lowered.unit.key), &lowered.unit.key);
            if running.is_none_or(|running| running.0 != lowered.description.fingerprint) {
                changed.push((source, lowered));
                match source
                    .map(|source| source.instance().def(db))
                    .filter(|def| !def.is_library(db))
                {
                    Some(def) if def.kind(db).is_function() => _ = names.insert(self.name(def)),
                    // Its code also changes with any layout that it uses, which is no news.
                    Some(def)
                        if def.kind(db) == ItemKind::Global
                            && manifest.globals.contains_key(global_key(db, def))
                            && patch
                                .types
                                .iter()
                                .all(|ty| !lowered.description.uses.contains(&ty.key)) =>
                    {
                        patch.kept.push(self.name(def));
                    }
                    _ => {}
                }
            } else if let Some((places, hash)) = source
                .map(|source| lower::places(db, source))
                .filter(|places| running.is_some_and(|running| running.1 != places.1))
            {
                patch.moved.push((key.clone(), places.clone(), *hash));
            }
        }
        for (key, global) in patch.globals.iter().filter(|global| !is_fixed(&global.0)) {
            match manifest.globals.get(key) {
                Some(old) if old.ty == global.ty => patch.kept.extend(
                    (old.initialiser.is_some() && global.initialiser.is_none())
                        .then(|| global.name.clone()),
                ),
                _ => _ = names.insert(global.name.clone()),
            }
        }
        // A new instance of a generic type is no news, but a changed one is.
        for ty in patch
            .types
            .iter()
            .filter(|ty| !ty.key.starts_with(['(', '[']) || manifest.types.contains_key(&ty.key))
        {
            if let Some(Keyed::Type(ty)) = keyed(db, &ty.key) {
                names.extend(
                    ty.declared(db)
                        .map(|declared| declared.0)
                        .filter(|def| !def.is_library(db))
                        .map(|def| self.name(def)),
                );
            }
        }
        patch.kept.retain(|name| !names.contains(name));
        patch.names = names.into_iter().collect();
        patch.lines = files.filter_map(|file| self.lines(file)).collect();
        patch.code = self.code(&changed)?;
        Ok(patch)
    }

    /// Compiles units for the quick tier.
    pub fn code(self, units: &[(Option<Source>, &Lowered)]) -> Result<Code, Failure> {
        let db = self.db;
        program::prefetch(
            db,
            units.iter().filter_map(|unit| unit.0).collect(),
            |db, source| _ = lower::places(db, source),
        );
        let describe = |&(source, lowered): &(Option<Source>, &Lowered)| {
            let description = lowered.description.clone();
            let Some((source, def)) = source.map(|source| (source, source.instance().def(db)))
            else {
                return patch::Unit {
                    description,
                    name: lowered.unit.name.clone(),
                    ..patch::Unit::default()
                };
            };
            let ((places, places_hash), origin) =
                (lower::places(db, source).clone(), def.origin(db));
            let form = form_name(&origin.name(db), origin.duplicate(db)).into();
            patch::Unit {
                description,
                name: self.name(def),
                file: def.file(db).name(db).as_str().into(),
                form,
                places,
                places_hash,
            }
        };
        let spell_out = |unit: &(Option<Source>, &Lowered)| {
            let mut unit = unit.1.unit.clone();
            flan_mir::frames::link_records(&mut unit);
            unit
        };
        assemble(
            &units.iter().map(spell_out).collect::<Vec<_>>(),
            units.iter().map(describe).collect(),
            self.backend,
        )
    }

    /// The top-level forms of a file that start on other lines than the program thinks.
    fn lines(self, file: File) -> Option<(Key, Vec<(Key, u32)>)> {
        let (db, tree) = (self.db, file.tree(self.db)?);
        let (known, items) = (
            self.manifest.lines.get(file.name(db).as_str()),
            &written(db, file).items,
        );
        let now = || {
            items.iter().map(|(header, offset, _)| {
                (
                    form_name(header.name.as_str(), header.duplicate),
                    tree.line(*offset),
                )
            })
        };
        let mut lines: Vec<(Key, u32)> = now()
            .filter(|(name, line)| known.and_then(|known| known.get(&**name)) != Some(line))
            .map(|(name, line)| (name.into(), line))
            .collect();
        if let Some(known) = known.filter(|known| {
            known.len()
                + lines
                    .iter()
                    .filter(|line| !known.contains_key(&line.0))
                    .count()
                > items.len()
        }) {
            let present: FxHashSet<_> = now().map(|entry| entry.0).collect();
            lines.extend(
                known
                    .keys()
                    .filter(|name| !present.contains(&***name))
                    .map(|name| (name.clone(), 0)),
            );
        }
        (!lines.is_empty()).then(|| (file.name(db).as_str().into(), lines))
    }

    /// The libraries that the program has not loaded. This is the one thing for which a save starts a process.
    fn links(self) -> Result<Vec<Link>, Failure> {
        let mut links = Vec::new();
        for entry @ (def, library) in &build::libraries(self.db, self.root) {
            let name = library.to_string();
            let hash = if let Library::File(path) = library {
                flan_mir::fingerprint(&std::fs::read(path).unwrap_or_default())
            } else {
                0
            };
            match self.manifest.links.get(&name) {
                Some(&loaded) if loaded == hash => {}
                Some(_) => {
                    return Err(Failure::Refused(
                        *def,
                        format!(
                            "`{name}` has changed, but C code that is loaded cannot be replaced; restart the program"
                        ),
                    ));
                }
                None if self.manifest.generation == 0 => links.push(Link {
                    name,
                    hash,
                    object: Vec::new(),
                }),
                None => {
                    let object =
                        link::loadable(&crate::vendor::provide(library)?).map_err(|error| {
                            build::link_failure(
                                self.db,
                                self.root,
                                std::slice::from_ref(entry),
                                error,
                            )
                        })?;
                    links.push(Link { name, hash, object });
                }
            }
        }
        Ok(links)
    }

    pub fn global(self, def: Def) -> patch::Global {
        let (db, instance) = (self.db as &dyn Db, Instance::plain(self.db, def));
        let has_value =
            !def.is_library(db) && !flan_analysis::check::body(db, instance).parts.is_empty();
        let ty =
            flan_analysis::keys::type_key(db, flan_analysis::types::signature(db, def).result());
        patch::Global {
            name: if def.is_library(db) {
                String::new()
            } else {
                self.name(def)
            },
            ty,
            initialiser: has_value.then(|| instance_key(db, instance).clone()),
        }
    }
}
