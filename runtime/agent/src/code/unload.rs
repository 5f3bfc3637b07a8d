//! Unloads the modules that nothing refers to any more.

use super::{Module, ModuleId, Program, program, resume};
use crate::thread::{self, Thread};

enum Fate {
    /// Until it loses another use.
    Needed,
    /// For now, by a frame or by other old code.
    Held,
    Free,
}

/// Takes out the modules that can go, for another thread to drop.
pub fn sweep(thread: Thread) -> Vec<Module> {
    let mut program = program();
    let mut freed = Vec::new();
    if program.doubtful.is_empty() || thread::others_are_running() {
        return freed;
    }
    // The library's frames have no records, so any word of the stack that points into a module holds it.
    let ranges: Vec<_> = program
        .doubtful
        .iter()
        .filter_map(|id| Some((*id, program.modules.get(id)?.code.clone())))
        .collect();
    let (low, high) = ranges
        .iter()
        .fold((usize::MAX, 0), |(low, high), (_, code)| {
            (low.min(code.start), high.max(code.end))
        });
    let mut held: Vec<ModuleId> = resume::successors();
    for word in thread
        .stack_words()
        .filter(|word| (low..high).contains(word))
    {
        held.extend(
            ranges
                .iter()
                .find(|(id, code)| code.contains(&word) && !held.contains(id))
                .map(|range| range.0),
        );
    }
    let mut waiting: Vec<ModuleId> = ranges.into_iter().map(|range| range.0).collect();
    program.doubtful.clear();
    // One going may free another, so those held are tried again until none goes.
    loop {
        let before = freed.len();
        waiting.retain(|&id| match program.fate(id) {
            Fate::Needed => false,
            Fate::Free if !held.contains(&id) => {
                freed.extend(program.remove(id));
                false
            }
            Fate::Free | Fate::Held => true,
        });
        if freed.len() == before {
            program.doubtful.extend(waiting);
            return freed;
        }
    }
}

impl Program {
    /// The cells that hold a module's quick code.
    fn cells_in(&self, id: ModuleId) -> impl Iterator<Item = &super::Cell> {
        let own = self.modules[&id]
            .versions
            .iter()
            .filter_map(|version| self.cells.get(version.key()));
        let all = own.flat_map(|own| {
            own.anonymous
                .iter()
                .filter(|&&cell| cell != 0)
                .map(|&cell| &self.cells[cell])
                .chain([own])
        });
        all.filter(move |cell| cell.version().is_some_and(|version| version.module == id))
    }

    fn fate(&self, id: ModuleId) -> Fate {
        let module = &self.modules[&id];
        let optimises = |key| {
            self.cells.get(key).is_some_and(|cell| {
                cell.optimised
                    .as_ref()
                    .is_some_and(|optimised| optimised.0 == id)
            })
        };
        if module
            .sources
            .first()
            .is_some_and(|source| optimises(&source.0))
        {
            return Fate::Needed;
        }
        let mut fate = if module.dependants > 0 {
            Fate::Held
        } else {
            Fate::Free
        };
        for cell in self.cells_in(id).filter(|cell| !cell.is_trapped) {
            if !cell.is_retired || cell.is_value {
                return Fate::Needed;
            } else if cell.callers > u32::from(module.callees.contains(&cell.address())) {
                fate = Fate::Held;
            }
        }
        fate
    }

    fn remove(&mut self, id: ModuleId) -> Option<Module> {
        let mut touched: Vec<usize> = self.cells_in(id).map(|cell| cell.address()).collect();
        touched.iter().for_each(|&cell| {
            self.cells
                .at(cell)
                .into_iter()
                .for_each(|cell| cell.code = None)
        });
        let module = self.modules.remove(&id)?;
        module.callees.iter().for_each(|&cell| {
            self.cells
                .at(cell)
                .into_iter()
                .for_each(|cell| cell.callers -= 1)
        });
        module
            .versions
            .iter()
            .flat_map(|version| version.table_starts())
            .for_each(|start| _ = self.site_tables.remove(&start));
        touched.extend(&module.callees);
        for address in touched {
            // One that a loaded patch is about to fill must stay.
            let is_unused = self.cells.at(address).is_some_and(|cell| {
                cell.code.is_none()
                    && cell.callers == 0
                    && !cell.is_value
                    && cell.anonymous.iter().all(|&part| part == 0)
            });
            if is_unused && !crate::jobs::has_loaded_code() {
                self.cells.remove(address);
            }
        }
        for (_, source) in &module.sources {
            self.modules
                .get_mut(source)
                .into_iter()
                .for_each(|source| source.dependants -= 1);
        }
        Some(module)
    }
}
