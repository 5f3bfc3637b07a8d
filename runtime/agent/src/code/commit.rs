//! Makes what has been staged part of the program. Nothing here can fail.

use std::sync::Arc;

use flan_abi::UnitKey;
use flan_wire::patch::Patch;

use super::cells::{CellName, QuickCode};
use super::load::{LoadedPatch, Opened};
use super::{CellId, CellState, Changes, GlobalId, Module, ModuleId, Program, Version};
use crate::heap::loans;
use crate::sys::lock;
use crate::sys::memory::Memory;
use crate::world::World;

impl Program {
    /// Commits a save.
    pub fn commit(&mut self, world: &World, changes: Changes, loaded: &mut LoadedPatch) {
        self.commit_patch(world.own().memory, changes, loaded, true);
    }

    /// Commits an evaluation's code, which no other thread can reach yet. It joins the manifest only if it `lasts`, and
    /// is otherwise retired at once.
    pub fn commit_evaluation(
        &mut self,
        memory: Memory,
        changes: Changes,
        loaded: &mut LoadedPatch,
        lasts: bool,
    ) {
        self.commit_patch(memory, changes, loaded, lasts);
    }

    fn commit_patch(
        &mut self,
        memory: Memory,
        mut changes: Changes,
        loaded: &mut LoadedPatch,
        lasts: bool,
    ) {
        if let Some(links) = loaded.links.take() {
            links.keep();
        }
        self.commit_data(&mut changes);
        let added = self.commit_globals(memory, &mut changes);
        self.commit_cells(&mut changes, lasts);
        if let Some(opened) = loaded.module.take() {
            let id = self.add_module(memory, opened, changes, Vec::new());
            if !lasts {
                self.unloadable.insert(id);
            }
        }
        if lasts {
            self.commit_source(&mut loaded.patch);
            self.schedule_initialisers(memory, &loaded.patch, added);
        }
    }

    /// The types, the literals and what else new code may refer to.
    pub(super) fn commit_data(&mut self, changes: &mut Changes) {
        for (id, ty) in std::mem::take(&mut changes.types) {
            self.types.describe(id, ty);
        }
        let names = std::mem::take(&mut changes.type_names);
        self.types.names.apply(names);
        for (contents, literal) in changes.literals.drain() {
            self.literals.add(contents, literal);
        }
        self.casts.extend(changes.casts.drain(..));
    }

    /// Gives the new ones.
    fn commit_globals(&mut self, memory: Memory, changes: &mut Changes) -> Vec<GlobalId> {
        let names = std::mem::take(&mut changes.global_names);
        self.globals.names.apply(names);
        for id in changes.deleted_globals.drain() {
            self.globals[id].is_deleted = true;
        }
        let mut has_moved = false;
        for (id, continued) in changes.continued_globals.drain() {
            let global = &mut self.globals[id];
            global.path = continued.path;
            global.name = continued.name;
            global.declared = continued.declared;
            global.has_initialiser = continued.has_initialiser;
            global.is_deleted = false;
            if let Some(fresh) = continued.fresh {
                let old = std::mem::replace(&mut global.storage, fresh);
                // C is not told of a reset, and may go on writing where it was lent.
                if self.keeps_old_globals || loans::any_in(old.range()) {
                    std::mem::forget(old);
                }
                has_moved = true;
            }
        }
        if has_moved {
            self.redirect_globals(memory);
        }
        let mut added = Vec::new();
        for global in changes.new_globals.drain(..) {
            added.push(GlobalId(self.globals.all.len() as u32));
            self.globals.all.push(global);
        }
        added
    }

    fn commit_cells(&mut self, changes: &mut Changes, lasts: bool) {
        for name in changes.new_cells.drain(..) {
            self.cells.add(name);
        }
        let names = std::mem::take(&mut changes.cell_names);
        self.cells.names.apply(names);
        for renamed in changes.renamed_cells.drain(..) {
            if let Some(name) = renamed.to {
                self.cells[renamed.id].name = name;
            }
        }
        for id in changes.retiring_cells.drain(..) {
            self.retire(id);
        }
        for version in &changes.versions {
            self.fill(version, lasts);
        }
        for (id, heir) in changes.merged_cells.drain(..) {
            self.cells.merge(id, heir);
        }
        for &id in &changes.stored_cells {
            self.cells[id].is_value = true;
        }
    }

    fn retire(&mut self, id: CellId) {
        self.withdraw_made_from(id);
        let cell = &mut self.cells[id];
        cell.state = CellState::Retired;
        let Some(version) = cell.version() else {
            return;
        };
        self.unloadable.insert(version.module);
        // A callback only calls its function's cell, so it is as stale as that is.
        let is_callback = matches!(cell.name, CellName::Unit(UnitKey::Callback(_)));
        if (cell.is_value || is_callback) && !version.unit.description.key.is_library() {
            self.maybe_stored.push(id);
        }
    }

    fn fill(&mut self, version: &Arc<Version>, lasts: bool) {
        self.withdraw_made_from(version.cell);
        for (part, id) in version.cells() {
            let cell = &mut self.cells[id];
            let code = QuickCode {
                version: version.clone(),
                part,
            };
            if let Some(old) = cell.code.replace(code) {
                old.version.ask_for_checkpoints();
                self.unloadable.insert(old.version.module);
                // Calls in progress are found in the file, and under the name, that their function has now.
                let mut position = lock(&old.version.position);
                if part == 0 {
                    position.file = version.unit.file.clone();
                    position.form = version.unit.form.clone();
                }
            }
            cell.label.clone_from(&version.unit.name);
            cell.state = if lasts {
                CellState::Current
            } else {
                CellState::Retired
            };
        }
        for start in version.table_starts() {
            self.site_tables.insert(start, Arc::downgrade(version));
        }
    }

    /// Completes a module's import table, and only then lets calls reach its code.
    pub(super) fn add_module(
        &mut self,
        memory: Memory,
        opened: Opened,
        changes: Changes,
        sources: Vec<Arc<Version>>,
    ) -> ModuleId {
        for import in &changes.global_imports {
            memory.write(import.entry, self.globals[import.global].storage.address());
        }
        // Callees that are new come before the old cells that may lead to them.
        let mut filled: Vec<(CellId, usize)> = Vec::new();
        for version in &changes.versions {
            filled.extend(version.cells().map(|(part, id)| (id, version.code[part])));
        }
        filled.sort_by_key(|&(id, _)| self.cells[id].users > 0);
        for &(id, code) in &filled {
            self.cells.point(id, code);
        }
        let mut cells = changes.called_cells;
        cells.extend(filled.into_iter().map(|(id, _)| id));
        cells.sort_unstable();
        cells.dedup();
        for &id in &cells {
            self.cells[id].users += 1;
        }
        let id = opened.library.id;
        let module = Module {
            _library: opened.library,
            _data: changes.data,
            code: opened.code,
            versions: changes.versions,
            cells,
            globals: changes.global_imports,
            invalidated: changes.invalidated,
            sources,
            dependants: 0,
        };
        self.modules.insert(id, module);
        id
    }

    fn commit_source(&mut self, patch: &mut Patch) {
        for moved in &patch.moved {
            let id = self.cells.find(&moved.unit);
            if let Some(version) = id.and_then(|id| self.cells[id].version()) {
                lock(&version.position).places = Some(moved.places.clone());
            }
        }
        self.manifest.apply(patch);
        for file in &patch.removed.files {
            self.texts.remove(file);
        }
        self.texts.unapplied.extend(patch.texts.iter().cloned());
    }
}
