//! What the program would be with a patch in, worked out beside what it is.
//!
//! A stage only reads the program. It answers what each key will mean, gives ids to what is new, and fills the new
//! module's import table, which nothing can reach yet. What comes of it is [`Changes`], whose commit cannot fail.

mod cells;
mod globals;
mod imports;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use flan_abi::plan::{Guess, Passing, Succession};
use flan_abi::units::Cast;
use flan_abi::{DefPath, TypeKey};
use flan_wire::outcome::Refusal;
use flan_wire::patch::Patch;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cells::CellName;
use super::literals::{Contents, Literal};
use super::load::LoadedPatch;
use super::names::{Renamed, Renaming};
use super::{CellId, Declared, Global, GlobalId, GlobalImport, Program, Type, Version};
use crate::heap::{Owned, TypeId};
use crate::sys::memory::{Memory, Storage};
use crate::sys::read_only;

pub struct Stage<'a> {
    pub memory: Memory,
    pub program: &'a Program,
    pub patch: &'a Patch,
    pub succession: Succession<'a>,
    /// The guesses that the value of a global or a stored function would pass through, each with its subject.
    pub doubts: Vec<(&'a Guess, &'a DefPath)>,
    pub changes: Changes,
    /// For new constants, and for those that migrate.
    pub writer: read_only::Writer,
}

#[derive(Default)]
pub struct Changes {
    pub(super) type_names: Renaming<TypeKey, TypeId>,
    /// The new types, and those that are described anew.
    pub(super) types: BTreeMap<TypeId, Arc<Type>>,
    pub(super) new_type_count: u32,

    pub(super) global_names: Renaming<DefPath, GlobalId>,
    pub(super) new_globals: Vec<Global>,
    pub(super) continued_globals: FxHashMap<GlobalId, ContinuedGlobal>,
    pub(super) deleted_globals: FxHashSet<GlobalId>,

    pub(super) cell_names: Renaming<CellName, CellId>,
    pub(super) renamed_cells: Vec<Renamed<CellName, CellId>>,
    pub(super) new_cells: Vec<CellName>,
    /// Each cell that gives way, and the one that it follows from now on.
    pub(super) merged_cells: Vec<(CellId, CellId)>,
    pub retiring_cells: Vec<CellId>,
    /// The cells whose stubs are given out.
    pub stored_cells: Vec<CellId>,

    pub(super) literals: FxHashMap<Contents, Literal>,
    pub casts: Vec<Cast<TypeId>>,

    /// The new module's parts.
    pub(super) versions: Vec<Arc<Version>>,
    /// The version that the patch puts in each cell.
    pub(super) filled: FxHashMap<CellId, usize>,
    pub(super) called_cells: Vec<CellId>,
    pub(super) global_imports: Vec<GlobalImport>,
    pub(super) data: Vec<Storage>,
    pub(super) invalidated: Box<AtomicU32>,
}

/// A global that keeps its id, as the patch describes it.
pub(super) struct ContinuedGlobal {
    pub path: DefPath,
    pub name: String,
    pub declared: Declared,
    pub has_initialiser: bool,
    /// After a reset.
    pub fresh: Option<Owned>,
}

impl<'a> Stage<'a> {
    /// One that changes nothing yet.
    pub fn empty(memory: Memory, program: &'a Program, patch: &'a Patch) -> Stage<'a> {
        // A guess that would only hand on a zero must not keep a new global from being initialised.
        let is_idle = |passing: &Passing| {
            let global = program.globals.find(&passing.from);
            passing.ground.guess().is_some()
                && global
                    .is_some_and(|id| !program.globals[id].holds_values(memory, &program.types))
        };
        Stage {
            memory,
            program,
            patch,
            succession: Succession::filtered(&patch.plan, |passing| !is_idle(passing)),
            doubts: Vec::new(),
            changes: Changes::default(),
            writer: read_only::writer(),
        }
    }

    /// The program must have reserved a cell for each part of the patch's code.
    pub fn new(
        memory: Memory,
        program: &'a Program,
        loaded: &'a LoadedPatch,
    ) -> Result<Stage<'a>, Box<Refusal>> {
        let mut stage = Stage::empty(memory, program, &loaded.patch);
        stage.stage_types();
        stage.stage_globals()?;
        stage.rename_cells();
        if let Some(module) = &loaded.module {
            stage.stage_versions(module);
            stage.fill_imports(module)?;
        }
        stage.retire_cells();
        Ok(stage)
    }
}
