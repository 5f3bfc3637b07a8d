//! The cells after a patch, and the versions that go in them.

use std::hash::BuildHasher;
use std::sync::Arc;

use flan_abi::outline::FnId;
use flan_abi::units::{Cast, Use};
use flan_abi::{Convention, FunctionKey, FunctionType, TypeKey, UnitKey};
use flan_wire::patch::Unit;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Stage;
use crate::code::cells::CellName;
use crate::code::load::Opened;
use crate::code::version::Links;
use crate::code::{CellId, CellState, Dependency, Version};

impl Stage<'_> {
    fn cell_id(&self, name: &CellName) -> Option<CellId> {
        let names = &self.program.cells.names;
        self.changes.cell_names.get(names, name)
    }

    pub(super) fn unit_cell(&self, key: &UnitKey) -> Option<CellId> {
        self.cell_id(&CellName::Unit(key.clone()))
    }

    /// Whether the patch puts new code in a cell.
    pub fn fills(&self, id: CellId) -> bool {
        self.changes.filled.contains_key(&id)
    }

    /// The version that the saved program has of what is in a cell.
    pub fn newest(&self, id: CellId) -> Option<&Arc<Version>> {
        match self.changes.filled.get(&id) {
            Some(&index) => Some(&self.changes.versions[index]),
            None if self.changes.retiring_cells.binary_search(&id).is_ok() => None,
            None => self.program.cells.newest(id),
        }
    }

    pub(super) fn rename_cells(&mut self) {
        if self.succession.keeps_names() {
            return;
        }
        let (cells, succession) = (&self.program.cells, &self.succession);
        let new_name = |name: &CellName| match name {
            CellName::Unit(key) => Some(CellName::Unit(key.map(&|path| succession.rename(path))?)),
            CellName::Fn(_) => Some(name.clone()),
        };
        let mut renamed = self.changes.cell_names.rename(&cells.names, new_name);
        renamed.sort_by_key(|renamed| renamed.id);
        for renamed in &renamed {
            if let CellName::Unit(key) = &renamed.from
                && let Some(passing) = key.path().and_then(|path| succession.passing(path))
                && let Some(guess) = passing.ground.guess()
                && cells[renamed.id].is_value
            {
                self.doubts.push((guess, &passing.to));
            }
        }
        self.changes.renamed_cells = renamed;
    }

    fn cell_to_fill(&mut self, name: CellName, version: usize) -> CellId {
        let id = self.cell_id(&name).unwrap_or_else(|| {
            let id = self.program.cells.upcoming(self.changes.new_cells.len());
            self.changes.cell_names.insert(name.clone(), id);
            self.changes.new_cells.push(name);
            id
        });
        self.changes.filled.insert(id, version);
        id
    }

    pub(super) fn stage_versions(&mut self, module: &Opened) {
        let units = &self.patch.code.units;
        let fns: FxHashMap<(&UnitKey, usize), FnId> = (self.patch.fns.iter())
            .map(|stored| ((&stored.unit, stored.outline.part as usize), stored.id))
            .collect();
        // Every cell comes first, since any unit may use any other.
        let mut all_cells = Vec::new();
        for (index, unit) in units.iter().enumerate() {
            let key = &unit.description.key;
            let own = self.cell_to_fill(CellName::Unit(key.clone()), index);
            let mut cells = vec![Some(own)];
            for part in 1..unit.description.parts.len() {
                let name = fns.get(&(key, part)).map(|&id| CellName::Fn(id));
                cells.push(name.map(|name| self.cell_to_fill(name, index)));
            }
            all_cells.push((own, cells));
        }
        let respelled: FxHashSet<&UnitKey> = self.patch.respelled.iter().collect();
        let mut addresses = module.parts.iter().copied();
        for (unit, (own, cells)) in units.iter().zip(all_cells) {
            let code = addresses.by_ref().take(cells.len()).collect();
            let mut links = self.links(unit, cells, &fns);
            if let Some(running) = self.program.cells.newest(own) {
                links.local_identities = self.local_identities(running);
                if respelled.contains(&unit.description.key) {
                    links.meaning = running.links.meaning;
                }
            }
            let version = Version::new(unit.clone(), own, links, module.library.id, code);
            self.changes.versions.push(version);
        }
    }

    /// Those of the version that follows `running`.
    fn local_identities(&self, running: &Version) -> FxHashMap<String, String> {
        let description = &running.unit.description;
        let all = self.patch.plan.locals.iter();
        let renamed = all.filter(|own| Some(&own.function) == description.key.path());
        let mut identities = running.links.local_identities.clone();
        for passing in renamed.clone() {
            let locals = description.parts.iter().flat_map(|part| &part.locals);
            // Whatever has the old name from now on is another local, unless there were several.
            if locals.filter(|local| *local.name == *passing.from).count() == 1 {
                let fresh = format!("{} {}", passing.from, self.patch.generation);
                identities.insert(passing.from.to_string(), fresh);
            }
        }
        for passing in renamed {
            let identity = running.local_identity(&passing.from);
            identities.insert(passing.to.to_string(), identity.into());
        }
        identities
    }

    fn links(
        &mut self,
        unit: &Unit,
        cells: Vec<Option<CellId>>,
        fns: &FxHashMap<(&UnitKey, usize), FnId>,
    ) -> Links {
        let description = &unit.description;
        for cast in &description.casts {
            let cast = Cast {
                from: self.type_id(&cast.from),
                to: self.type_id(&cast.to),
            };
            self.changes.casts.push(cast);
        }
        let mut dependencies = Vec::new();
        for used in &description.uses {
            dependencies.push(match used {
                Use::Type(key) => Some(Dependency::Type(self.type_id(key))),
                Use::Global(path) => self.global_id(path).map(Dependency::Global),
                Use::Unit(key) => self.unit_cell(key).map(Dependency::Cell),
                &Use::Copies(part) => fns
                    .get(&(&description.key, part as usize))
                    .map(|id| Dependency::Type(self.type_id(&id.copies_type()))),
            });
        }
        let mut locals = Vec::new();
        for part in &description.parts {
            let types = (part.locals.iter()).map(|local| self.declared(&local.ty, &local.tables));
            locals.push(types.collect());
        }
        Links {
            local_identities: FxHashMap::default(),
            meaning: FxBuildHasher.hash_one((description.code, &dependencies)),
            cells,
            dependencies,
            locals,
        }
    }

    /// Finds the cells that had code of a unit which the patch replaces or removes, and that get none.
    pub(super) fn retire_cells(&mut self) {
        let cells = &self.program.cells;
        let mut replaced: Vec<CellId> = (self.changes.versions.iter())
            .map(|version| version.cell)
            .collect();
        replaced.extend((self.patch.removed.units.iter()).filter_map(|key| cells.find(key)));
        for renamed in &self.changes.renamed_cells {
            replaced.push(renamed.id);
            // A function that was pasted into its new file first gives way to the original, and follows it.
            if let (CellName::Unit(key), None) = (&renamed.from, &renamed.to)
                && let Some(heir) = key.map(&|path| self.succession.heir(path))
                && let Some(heir) = self.unit_cell(&heir).filter(|&heir| self.fills(heir))
            {
                self.changes.merged_cells.push((renamed.id, heir));
            }
        }
        let mut retiring = Vec::new();
        for version in replaced.into_iter().filter_map(|id| cells.newest(id)) {
            let own = version.cells().map(|(_, id)| id);
            retiring.extend(own.filter(|&id| !self.fills(id)));
        }
        retiring.sort_unstable();
        retiring.dedup();
        self.changes.retiring_cells = retiring;
    }

    /// What a stored function becomes when its holder's type is `wanted`: the one of its name, or in its place, that
    /// has that signature.
    pub fn resigned(&self, stub: usize, wanted: &TypeKey) -> Option<CellId> {
        let TypeKey::Function(function) = wanted else {
            return None;
        };
        let signature = TypeKey::Function(Arc::new(FunctionType {
            convention: Convention::Flan,
            ..FunctionType::clone(function)
        }));
        let cell = &self.program.cells[self.program.cells.of_stub(stub)?];
        let name = match &cell.name {
            CellName::Unit(key) => {
                let renamed = key.map(&|path| self.succession.heir(path))?;
                let new = Arc::new(FunctionKey {
                    signature: Some(signature),
                    ..FunctionKey::clone(renamed.function()?)
                });
                CellName::Unit(match function.convention {
                    Convention::C => UnitKey::Callback(new),
                    _ => UnitKey::Function(new),
                })
            }
            CellName::Fn(id) => {
                let mut resigned = self.patch.plan.resigned.iter();
                let new = resigned.find(|resigned| resigned.from == *id)?.to;
                let stored = self.patch.fns.iter().find(|stored| stored.id == new)?;
                (stored.outline.signature == *wanted).then_some(CellName::Fn(new))?
            }
        };
        self.cell_id(&name).filter(|&id| self.newest(id).is_some())
    }

    /// The retired cells that have code, with those that are about to be retired.
    pub fn retired(&self) -> Vec<CellId> {
        let cells = self.program.cells.iter();
        let retired =
            cells.filter(|(id, cell)| cell.state == CellState::Retired && !self.fills(*id));
        let retiring = self.changes.retiring_cells.iter().copied();
        retired.map(|(id, _)| id).chain(retiring).collect()
    }
}
