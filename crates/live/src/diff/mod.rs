//! The patch that takes a program from its manifest to its source.

mod changes;
mod code;
mod evaluation;
mod identity;
mod links;
mod needs;
mod news;
mod positions;
mod prompts;

pub(crate) use code::assemble;
pub use code::dev_executable;
pub(crate) use evaluation::Typing;
use flan_abi::outline::History;
use flan_abi::{DefPath, TypeKey, UnitKey};
use flan_analysis::check::{PartKind, body};
use flan_analysis::items::{Def, ItemKind, View, scope};
use flan_analysis::keys::{Source, def_path};
use flan_analysis::library::{self, known};
use flan_analysis::lower::{self, Mode, Start};
use flan_analysis::types::{Instance, Ty, declaration, signature};
use flan_analysis::{Database, File, outline, program};
use flan_codegen::Backend;
use flan_plan::Answer;
use flan_wire::manifest::{Manifest, Origin};
use flan_wire::messages::Hints;
use flan_wire::patch::{EditedBody, Patch, Removed};
pub(crate) use positions::{text_change, text_hash};
use rustc_hash::FxHashSet;

use self::needs::{Needed, Needs};
use crate::build::{self, Failure};

/// What a diff is of.
#[derive(Clone, Copy)]
pub(crate) struct Differ<'a> {
    pub db: &'a Database,
    pub root: File,
    pub manifest: &'a Manifest,
    pub hints: &'a Hints,
    pub answers: &'a [Answer],
    pub backend: Backend,
}

fn is_users(path: &DefPath) -> bool {
    !path.is_library()
}

/// Whether a unit names nothing of the user's, so that what it stands for can never change.
fn is_fixed(key: &UnitKey) -> bool {
    key.path().is_some() && !key.mentions(&is_users)
}

impl<'a> Differ<'a> {
    /// A definition as reports name it: qualified as the root file would, unless it is the root file's own.
    pub fn name(self, def: Def) -> String {
        let db = self.db;
        let file = def.file(db);
        let name = def.name(db);
        if file == self.root {
            return name.to_string();
        }
        let mut imports = scope(db, View::whole(db, self.root)).imports.iter();
        match imports.find_map(|import| import.alias.filter(|_| import.file == Some(file))) {
            Some(alias) => format!("{alias}/{name}"),
            None => {
                let stem = file.path(db).file_stem().unwrap_or_default();
                format!("{}/{name}", stem.display())
            }
        }
    }

    /// Looks at the whole program, but for its links.
    pub fn whole(self) -> Result<Patch, Failure> {
        self.whole_from(&Start::Main(program::main(self.db, self.root)?))
    }

    fn whole_from(self, start: &Start) -> Result<Patch, Failure> {
        let db = self.db;
        let entry = build::glue(lower::entry_unit(db, start, Mode::Dev))?;
        let initialised = program::initialised_globals(db, self.root);
        let saved = outline::outline(db, self.root);
        let planned = self.plan(&saved);
        let prompts = self.follow_prompts(&planned);
        let expressions: Vec<_> = prompts
            .iter()
            .filter_map(|own| self.recompile(own))
            .collect();

        let mut needs = Needs::new(self, false);
        needs.add_bodies(initialised.iter().copied());
        needs.add_bodies([known(db).stale_function]);
        // Tests take no saves and no evaluations, so they need only what they reach.
        match start {
            Start::Main(_) => self.add_definitions(&mut needs),
            Start::Tests(_) => {
                for &global in &initialised {
                    needs.add_global(global);
                }
            }
        }
        needs.add_unit(Needed::glue(&entry));
        for compiled in &expressions {
            needs.add_unit(Needed::expression(compiled));
        }
        needs.close()?;

        let mut patch = self.blank_patch();
        patch.hints = Some(self.hints.version);
        patch.spent_hints = self.spent_hints();
        patch.removed = self.removed(&needs);
        patch.plan = planned.plan;
        self.add_changes(&mut patch, &needs)?;
        self.add_copies(&mut patch);
        self.add_news(&mut patch, &saved, planned.passed);
        self.add_history(&mut patch, &needs, planned.history);
        self.add_outline(&mut patch, saved);
        self.add_lines(&mut patch, program::user_files(db, self.root));

        let order: Vec<DefPath> = (initialised.into_iter())
            .map(|def| def_path(db, def).clone())
            .collect();
        patch.initialised = (order != self.manifest.initialised).then_some(order);
        patch.prompts = (prompts != self.manifest.prompts).then_some(prompts);
        Ok(patch)
    }

    /// Looks only at these functions of these files, whose bodies are all that can have changed.
    pub fn bodies(self, functions: &[Def], files: &[File]) -> Result<Patch, Failure> {
        let mut needs = Needs::new(self, true);
        needs.add_bodies(functions.iter().copied());
        needs.close()?;
        let mut patch = self.blank_patch();
        patch.hints = Some(self.hints.version);
        patch.spent_hints = self.spent_hints();
        self.add_changes(&mut patch, &needs)?;
        self.add_copies(&mut patch);
        patch.news.names = self.changed_functions(&patch).into_iter().collect();
        for &def in functions {
            patch.edited.push(EditedBody {
                path: def_path(self.db, def).clone(),
                text: outline::text_hash(self.db, def),
            });
        }
        if self.manifest.history.copies.iter().any(|own| !own.is_used) {
            let history = History::clone(&self.manifest.history);
            self.add_history(&mut patch, &needs, history);
        }
        self.add_lines(&mut patch, files.iter().copied());
        Ok(patch)
    }

    fn blank_patch(self) -> Patch {
        Patch {
            id: fastrand::u64(1..1 << 53),
            generation: self.manifest.generation,
            origin: Origin {
                library: library::fingerprint(),
                ..Origin::default()
            },
            ..Patch::default()
        }
    }

    /// Adds all that the user has defined, used or not, since the prompt or a stored value may use it.
    fn add_definitions(self, needs: &mut Needs) {
        let db = self.db;
        for item in program::user_items(db, self.root) {
            let def = item.def;
            match item.kind {
                kind if kind.is_function() && signature(db, def).generics.is_empty() => {
                    needs.add_bodies([def])
                }
                ItemKind::Const => {
                    let body = body(db, Instance::plain(db, def));
                    let mut parts = body.parts.iter();
                    if body.uses_forms.is_none() && parts.any(|own| own.kind == PartKind::Anonymous)
                    {
                        needs.add_source(Source::Body(Instance::plain(db, def)));
                    }
                }
                ItemKind::Global => needs.add_global(def),
                ItemKind::Struct | ItemKind::Union | ItemKind::Enum
                    if declaration(db, def).generics.is_empty() =>
                {
                    needs.add_type(Ty::named(def, []))
                }
                _ => {}
            }
        }
    }

    /// What the program has, and the source no longer needs.
    fn removed(self, needs: &Needs) -> Removed {
        let types: FxHashSet<&TypeKey> = needs.types.iter().map(|ty| &ty.key).collect();
        let globals: FxHashSet<&DefPath> = needs.globals.iter().map(|own| &own.path).collect();
        let mut removed = Removed::default();
        for key in self.manifest.units.keys() {
            if !needs.has_unit(key) && !is_fixed(key) {
                removed.units.push(key.clone());
            }
        }
        for key in self.manifest.types.keys() {
            if !types.contains(key) && key.mentions(&is_users) {
                removed.types.push(key.clone());
            }
        }
        for path in self.manifest.globals.keys() {
            if !globals.contains(path) && is_users(path) {
                removed.globals.push(path.clone());
            }
        }
        removed.units.sort();
        removed.types.sort();
        removed.globals.sort();
        removed
    }
}
