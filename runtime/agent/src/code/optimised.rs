//! Swapping in a client's optimised code for quick code, and withdrawing it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use flan_abi::UnitKey;
use flan_wire::messages::UnitVersion;

use super::cells::FastCode;
use super::load::LoadedPatch;
use super::{CellId, CellState, Program, Stage, Version};
use crate::sys::memory::Memory;

/// Optimised code for one unit, which is the first of `sources`.
pub struct Optimised {
    pub loaded: LoadedPatch,
    pub sources: Vec<UnitVersion>,
}

impl Program {
    /// Takes the code out of `optimised`, unless anything that it was made from has been saved since.
    pub fn accept(&mut self, memory: Memory, optimised: &mut Optimised) -> Option<()> {
        let current = |source: &UnitVersion| {
            let version = self.cells.newest(self.cells.find(&source.key)?)?;
            (version.fingerprint() == source.fingerprint).then(|| version.clone())
        };
        let sources: Vec<Arc<Version>> =
            (optimised.sources.iter().map(current)).collect::<Option<_>>()?;
        let version = sources.first()?.clone();
        let loaded = &mut optimised.loaded;
        let module = loaded.module.as_ref();
        let module = module.filter(|module| module.parts.len() == version.code.len())?;
        let mut stage = Stage::empty(memory, self, &loaded.patch);
        stage.fill_imports(module).ok()?;
        let mut changes = stage.changes;

        let opened = loaded.module.take()?;
        let parts = opened.parts.clone();
        for source in &sources {
            if let Some(module) = self.modules.get_mut(&source.module) {
                module.dependants += 1;
            }
        }
        self.commit_data(&mut changes);
        let module = self.add_module(memory, opened, changes, sources);
        self.withdraw(version.cell);
        self.point_parts(&version, &parts);
        self.cells[version.cell].optimised = Some(FastCode { module, parts });
        self.optimised.push(module);
        // A frame loop that is running moves over at its next checkpoint.
        version.ask_for_checkpoints();
        Some(())
    }

    fn point_parts(&self, version: &Version, code: &[usize]) {
        for (part, id) in version.cells() {
            // A `fn` may have gone on to another unit.
            let own = self.cells[id].version();
            if own.is_some_and(|own| std::ptr::eq(&**own, version)) {
                self.cells.point(id, code[part]);
            }
        }
    }

    /// Gives a unit's cells their quick code back.
    fn withdraw(&mut self, id: CellId) {
        let Some(FastCode { module, .. }) = self.cells[id].optimised.take() else {
            return;
        };
        let withdrawn = &self.modules[&module];
        withdrawn.invalidated.store(1, Ordering::Relaxed);
        let version = withdrawn.sources[0].clone();
        self.optimised.retain(|&other| other != module);
        self.unloadable.insert(module);
        self.point_parts(&version, &version.code);
        version.ask_for_checkpoints();
    }

    /// Calls in progress notice when they next return from a call, and go on from what is in their records.
    fn withdraw_where(&mut self, is_affected: impl Fn(&Version) -> bool) {
        let mut affected = Vec::new();
        for id in &self.optimised {
            let sources = &self.modules[id].sources;
            if sources.iter().any(|source| is_affected(source)) {
                affected.push(sources[0].cell);
            }
        }
        for id in affected {
            self.withdraw(id);
        }
    }

    pub(super) fn withdraw_made_from(&mut self, id: CellId) {
        self.withdraw_where(|source| source.cell == id);
    }

    pub fn withdraw_all(&mut self) {
        self.withdraw_where(|_| true);
    }

    /// The fastest code there is for a part.
    pub(super) fn best_code(&self, version: &Version, part: usize) -> usize {
        let cell = &self.cells[version.cell];
        let is_newest = cell
            .version()
            .is_some_and(|own| std::ptr::eq(&**own, version));
        match &cell.optimised {
            Some(optimised) if is_newest => optimised.parts[part],
            _ => version.code[part],
        }
    }

    /// The unit that owns a site, if it runs quick code. A sample is read while the program runs, so it may be anything.
    pub fn quick_unit(&self, site: usize) -> Option<&UnitKey> {
        let (_, version) = self.site_tables.range(..=site).next_back()?;
        let version = version.upgrade().filter(|version| version.has_site(site))?;
        let cell = &self.cells[version.cell];
        let is_quick = cell.state == CellState::Current && cell.optimised.is_none();
        cell.key().filter(|_| is_quick)
    }
}
