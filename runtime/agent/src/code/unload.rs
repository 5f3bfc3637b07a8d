//! Unloads the modules that nothing refers to any more.

use std::sync::Arc;

use flan_abi::UnitKey;

use super::{CellId, CellState, Module, ModuleId, Program, Version, program, resume};
use crate::world::World;

enum Fate {
    /// Until it loses another use.
    Needed,
    /// For now, by other old code.
    Held,
    Free,
}

/// Takes out the modules that can go, for another thread to drop.
pub fn sweep(world: &World) -> Vec<Module> {
    let mut program = program();
    let mut freed = Vec::new();
    if program.unloadable.is_empty() {
        return freed;
    }
    let stacks = world.all().iter().map(|thread| thread.stack_words());
    let Some(stacks) = stacks.collect::<Option<Vec<_>>>() else {
        return freed;
    };
    let mut waiting: Vec<ModuleId> = program.unloadable.drain().collect();
    waiting.retain(|id| program.modules.contains_key(id));
    let mut running = program.on_stacks(stacks.as_flattened(), &waiting);
    running.extend(world.threads().flat_map(resume::successors));
    // One going may free another, so those held are tried again until none goes.
    loop {
        let before = freed.len();
        waiting.retain(|&id| match program.fate(id) {
            Fate::Needed => false,
            Fate::Free if !running.contains(&id) => {
                freed.extend(program.remove(id));
                false
            }
            Fate::Free | Fate::Held => true,
        });
        if freed.len() == before {
            program.unloadable.extend(waiting);
            return freed;
        }
    }
}

impl Program {
    /// How many modules may be free to go.
    pub fn unloadable_count(&self) -> usize {
        self.unloadable.len()
    }

    /// Makes a retired function call `raise` instead, once the layouts that it was compiled for are gone.
    pub fn trap(&mut self, id: CellId, raise: usize) {
        if self.cells[id].state == CellState::Retired {
            self.cells[id].state = CellState::Trapped;
            self.cells.point(id, raise);
            let version = self.cells[id].version();
            self.unloadable
                .extend(version.map(|version| version.module));
        }
    }

    /// The library's frames have no records, so any word of a stack that points into a module holds it.
    fn on_stacks(&self, stacks: &[&[usize]], ids: &[ModuleId]) -> Vec<ModuleId> {
        let code = |id: &ModuleId| self.modules[id].code.clone();
        let mut unseen: Vec<_> = ids.iter().map(|id| (*id, code(id))).collect();
        let low = ids.iter().map(|id| code(id).start).min().unwrap_or(0);
        let high = ids.iter().map(|id| code(id).end).max().unwrap_or(0);
        let mut seen = Vec::new();
        for &word in stacks.iter().copied().flatten() {
            if (low..high).contains(&word)
                && let Some(index) = unseen.iter().position(|(_, code)| code.contains(&word))
            {
                seen.push(unseen.swap_remove(index).0);
            }
        }
        seen
    }

    /// The cells that hold a module's quick code.
    fn cells_in(&self, id: ModuleId) -> impl Iterator<Item = CellId> {
        let filled = self.modules[&id].versions.iter();
        let filled = filled.flat_map(|version| version.cells().map(|(_, cell)| cell));
        filled.filter(move |&cell| {
            let version = self.cells[cell].version();
            version.is_some_and(|version| version.module == id)
        })
    }

    fn fate(&self, id: ModuleId) -> Fate {
        // A thread of C's may be on its way into a callback, which no stopping of the world can see.
        let is_callback =
            |version: &Arc<Version>| matches!(version.unit.description.key, UnitKey::Callback(_));
        if self.optimised.contains(&id) || self.modules[&id].versions.iter().any(is_callback) {
            return Fate::Needed;
        }
        let mut is_held = self.modules[&id].dependants > 0;
        for cell in self.cells_in(id).map(|cell| &self.cells[cell]) {
            match cell.state {
                CellState::Current => return Fate::Needed,
                CellState::Retired if cell.is_value => return Fate::Needed,
                CellState::Retired => is_held |= cell.users > 1,
                CellState::Trapped | CellState::Alias(_) => {}
            }
        }
        if is_held { Fate::Held } else { Fate::Free }
    }

    fn remove(&mut self, id: ModuleId) -> Option<Module> {
        for cell in self.cells_in(id).collect::<Vec<_>>() {
            self.cells[cell].code = None;
        }
        let module = self.modules.remove(&id)?;
        for &cell in &module.cells {
            self.cells[cell].users -= 1;
            self.cells.collect(cell);
        }
        for version in &module.versions {
            for start in version.table_starts() {
                self.site_tables.remove(&start);
            }
            self.calls_of_c.forget_sites(|site| version.has_site(site));
        }
        for source in &module.sources {
            if let Some(source) = self.modules.get_mut(&source.module) {
                source.dependants -= 1;
            }
        }
        Some(module)
    }
}
