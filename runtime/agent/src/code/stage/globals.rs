//! The globals after a patch.

use flan_abi::DefPath;
use flan_abi::plan::Ground;
use flan_wire::manifest;
use flan_wire::outcome::Refusal;
use rustc_hash::FxHashSet;

use super::{ContinuedGlobal, Stage};
use crate::code::{Declared, Global, GlobalId};
use crate::heap::Owned;

impl Stage<'_> {
    pub(super) fn global_id(&self, path: &DefPath) -> Option<GlobalId> {
        let names = &self.program.globals.names;
        self.changes.global_names.get(names, path)
    }

    /// The type that a global's value is to have.
    pub fn new_declared(&self, id: GlobalId) -> &Declared {
        match self.changes.continued_globals.get(&id) {
            Some(continued) => &continued.declared,
            None => &self.program.globals[id].declared,
        }
    }

    /// Whether the saved program lacks a global.
    pub fn is_deleted(&self, id: GlobalId) -> bool {
        !self.changes.continued_globals.contains_key(&id)
            && (self.program.globals[id].is_deleted || self.changes.deleted_globals.contains(&id))
    }

    pub fn retypes_global(&self) -> bool {
        let mut continued = self.changes.continued_globals.iter();
        continued.any(|(&id, new)| new.declared.ty != self.program.globals[id].declared.ty)
    }

    pub(super) fn stage_globals(&mut self) -> Result<(), Box<Refusal>> {
        let (program, patch) = (self.program, self.patch);
        let removed = patch.removed.globals.iter();
        let removed = removed.filter_map(|path| program.globals.find(path));
        self.changes.deleted_globals.extend(removed);
        let passed = self.rename_globals();
        for global in &patch.globals {
            // One that was deleted lends a new global of its name nothing.
            let goes_on = |id: &GlobalId| passed.contains(id) || !program.globals[*id].is_deleted;
            match self.global_id(&global.path).filter(goes_on) {
                Some(id) => self.continue_global(id, global)?,
                None => self.add_global(global)?,
            }
        }
        if patch.reset {
            for global in program.manifest.globals.values() {
                if let Some(id) = program.globals.find(&global.path)
                    && !self.is_deleted(id)
                    && !self.changes.continued_globals.contains_key(&id)
                {
                    self.continue_global(id, global)?;
                }
            }
        }
        Ok(())
    }

    /// Gives those that pass to another name.
    fn rename_globals(&mut self) -> FxHashSet<GlobalId> {
        let mut passed = FxHashSet::default();
        if self.succession.keeps_names() {
            return passed;
        }
        let (globals, succession) = (&self.program.globals, &self.succession);
        let names = &mut self.changes.global_names;
        let mut renamed = names.rename(&globals.names, |path| succession.rename(path));
        renamed.sort_by_key(|renamed| renamed.id);
        for renamed in renamed {
            self.changes.deleted_globals.insert(renamed.id);
            let Some(passing) = succession.passing(&renamed.from) else {
                continue;
            };
            passed.insert(renamed.id);
            let has_own_values =
                |copy: GlobalId| globals[copy].pristine != Some(globals[copy].hash(self.memory));
            let guess = match &passing.ground {
                Ground::MovedOntoCopy(guess) => {
                    Some(guess).filter(|_| globals.find(&passing.to).is_some_and(has_own_values))
                }
                ground => ground.guess(),
            };
            if let Some(guess) = guess {
                self.doubts.push((guess, &passing.to));
            }
        }
        passed
    }

    fn storage(&self, global: &manifest::Global, ty: &Declared) -> Result<Owned, Box<Refusal>> {
        let storage = Owned::global(ty.ty, self.new_type(ty.ty).size)
            .ok_or_else(|| Refusal::new(format!("there is no memory for `{}`", global.name)))?;
        if let Some(bytes) = self.blank(ty.ty) {
            self.memory
                .copy(storage.address(), bytes.as_ptr() as usize, bytes.len());
        }
        Ok(storage)
    }

    fn continue_global(
        &mut self,
        id: GlobalId,
        global: &manifest::Global,
    ) -> Result<(), Box<Refusal>> {
        let declared = self.declared(&global.ty, &global.tables);
        let fresh = if self.patch.reset && !global.path.is_library() {
            Some(self.storage(global, &declared)?)
        } else {
            None
        };
        let continued = ContinuedGlobal {
            path: global.path.clone(),
            name: global.name.clone(),
            declared,
            has_initialiser: global.has_initialiser,
            fresh,
        };
        self.changes.continued_globals.insert(id, continued);
        Ok(())
    }

    fn add_global(&mut self, global: &manifest::Global) -> Result<(), Box<Refusal>> {
        let declared = self.declared(&global.ty, &global.tables);
        let storage = self.storage(global, &declared)?;
        let changes = &mut self.changes;
        let id = GlobalId((self.program.globals.all.len() + changes.new_globals.len()) as u32);
        changes.global_names.insert(global.path.clone(), id);
        changes.new_globals.push(Global {
            path: global.path.clone(),
            name: global.name.clone(),
            declared,
            has_initialiser: global.has_initialiser,
            storage,
            is_deleted: false,
            pristine: None,
        });
        Ok(())
    }
}
