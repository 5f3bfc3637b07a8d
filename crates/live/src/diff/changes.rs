//! Which of the needed units, types and globals the program does not have as they are.

use flan_abi::outline::{FnId, StoredFn};
use flan_abi::plan::{Plan, Succession};
use flan_abi::types::TypeDescription;
use flan_abi::{DefPath, Symbol, UnitKey};
use flan_analysis::keys::type_key;
use flan_analysis::lower;
use flan_plan::{FnPlan, NewFn, plan_fns, plan_locals};
use flan_wire::manifest::Global;
use flan_wire::patch::{MovedUnit, Patch};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Differ;
use super::needs::{Needed, Needs};
use crate::build::Failure;

/// Tells what reads as it did but means something else, because a name in it has passed to another definition.
struct Rebinding<'a>(Succession<'a>);

impl Rebinding<'_> {
    fn test(&self) -> impl Fn(&DefPath) -> bool {
        |path| self.0.rebinds(path)
    }

    fn affects_type(&self, ty: &TypeDescription) -> bool {
        let indices = ty.shape.fields().flat_map(|field| &field.tables);
        let mut inside = ty.shape.mentions().chain(indices.map(|own| &own.index));
        !self.0.keeps_names()
            && (ty.key.mentions(&self.test()) || inside.any(|key| key.mentions(&self.test())))
    }

    fn affects_global(&self, global: &Global) -> bool {
        let mut tables = global.tables.iter();
        self.0.rebinds(&global.path)
            || global.ty.mentions(&self.test())
            || tables.any(|table| table.index.mentions(&self.test()))
    }

    fn affects_unit(&self, differ: Differ, unit: Needed) -> bool {
        if self.0.keeps_names() {
            return false;
        }
        let test = self.test();
        let mut types = unit.lowered.types.iter();
        let is_rebound = |symbol: &Symbol| match symbol {
            Symbol::Global(path) => test(path),
            Symbol::Type(key) => key.mentions(&test),
            _ => symbol.unit().is_some_and(|key| key.mentions(&test)),
        };
        unit.key().mentions(&test)
            || unit.refers_to(is_rebound)
            || types.any(|&ty| type_key(differ.db, ty).mentions(&test))
    }
}

impl Differ<'_> {
    /// Adds the code, types and globals that differ. The patch must have its plan, and what it removes.
    pub(super) fn add_changes(self, patch: &mut Patch, needs: &Needs) -> Result<(), Failure> {
        let manifest = self.manifest;
        patch.plan.locals = plan_locals(&manifest.outline, &self.renames());
        let rebinding = Rebinding(Succession::new(&patch.plan));
        for &ty in &needs.types {
            if manifest.types.get(&ty.key) != Some(ty) || rebinding.affects_type(ty) {
                patch.types.push(ty.clone());
            }
        }
        for global in &needs.globals {
            let is_same = manifest.globals.get(&global.path) == Some(global);
            if !is_same || rebinding.affects_global(global) {
                patch.globals.push(global.clone());
            }
        }
        let (mut changed, mut same): (Vec<Needed>, Vec<Needed>) =
            needs.units.iter().partition(|&&unit| {
                self.has_other_code(unit)
                    || self.has_other_fns(unit)
                    || rebinding.affects_unit(self, unit)
            });
        let fn_plan = loop {
            let fn_plan = self.plan_fns(patch, &changed);
            let users = self.users_of_other_fns(&mut same, &fn_plan.fns);
            if users.is_empty() {
                break fn_plan;
            }
            changed.extend(users);
        };
        patch.respelled = self.respelled(&patch.plan, &changed);
        patch.fns = fn_plan.fns;
        patch.plan.resigned = fn_plan.resigned;
        patch.plan.parts.extend(fn_plan.copies);
        patch.moved = same.iter().filter_map(|&unit| self.moved(unit)).collect();
        patch.code = self.code(&changed)?;
        Ok(())
    }

    /// Describes the copies of the patch's `fn`s, once those have their ids.
    pub(super) fn add_copies(self, patch: &mut Patch) {
        for stored in &patch.fns {
            let described = stored.describe_copies();
            match self.manifest.types.get(&described.key) {
                None if stored.outline.copies.is_empty() => {}
                Some(running) if *running == described && patch.plan.passings.is_empty() => {}
                _ => patch.types.push(described),
            }
        }
    }

    fn has_other_code(self, unit: Needed) -> bool {
        let running = self.manifest.units.get(unit.key());
        running.is_none_or(|running| running.fingerprint != unit.lowered.description.fingerprint)
    }

    /// The same code may come of other words, which the next edit must be compared with.
    fn has_other_fns(self, unit: Needed) -> bool {
        if !unit.has_fns() || unit.key().is_library() {
            return false;
        }
        let running = self.manifest.fns.get(unit.key()).into_iter().flatten();
        !running.map(|stored| &stored.outline).eq(&unit.fns(self.db))
    }

    fn respelled(self, plan: &Plan, changed: &[Needed]) -> Vec<UnitKey> {
        if plan.passings.is_empty() && plan.parts.is_empty() {
            return Vec::new();
        }
        let succession = Succession::new(plan);
        let origins: FxHashMap<&DefPath, &DefPath> = plan
            .passings
            .iter()
            .map(|own| (&own.to, &own.from))
            .collect();
        let old_name = |path: &DefPath| match origins.get(path) {
            Some(&origin) => Some(origin.clone()),
            None => (!succession.rebinds(path)).then(|| path.clone()),
        };
        let mut respelled = Vec::new();
        for unit in changed {
            let running = unit.key().map(&old_name);
            if let Some(running) = running.and_then(|key| self.manifest.units.get(&key))
                && unit.lowered.code_hash_with(&old_name) == Some(running.code)
            {
                respelled.push(unit.key().clone());
            }
        }
        respelled
    }

    fn moved(self, unit: Needed) -> Option<MovedUnit> {
        let places = lower::places(self.db, unit.source()?);
        (self.manifest.units.get(unit.key())?.places != places.hash).then(|| MovedUnit {
            unit: unit.key().clone(),
            places: places.clone(),
        })
    }

    fn plan_fns(self, patch: &Patch, changed: &[Needed]) -> FnPlan {
        let manifest = self.manifest;
        let mut saved = Vec::new();
        for unit in changed {
            for outline in unit.fns(self.db) {
                let unit = unit.key().clone();
                saved.push(NewFn { unit, outline });
            }
        }
        let replaced = changed.iter().map(|unit| unit.key());
        let running: Vec<&StoredFn> = (replaced.chain(&patch.removed.units))
            .filter_map(|key| manifest.fns.get(key))
            .flatten()
            .collect();
        let first_id = FnId((manifest.generation + 1) << 32);
        let retired = &manifest.retired_fns;
        let renames = self.renames();
        plan_fns(&running, retired, saved, &patch.plan, &renames, first_id)
    }

    /// Takes out the units that name a constant's `fn` by a place where another now stands.
    fn users_of_other_fns<'n>(
        self,
        units: &mut Vec<Needed<'n>>,
        fns: &[StoredFn],
    ) -> Vec<Needed<'n>> {
        let mut replaced: FxHashSet<(&UnitKey, u32)> = FxHashSet::default();
        for new in fns {
            let Some(running) = self.manifest.fns.get(&new.unit) else {
                continue;
            };
            let part = new.outline.part;
            if (running.iter()).any(|old| old.outline.part == part && old.id != new.id) {
                replaced.insert((&new.unit, part));
            }
        }
        if replaced.is_empty() {
            return Vec::new();
        }
        let is_replaced = |symbol: &Symbol| match symbol {
            Symbol::Anonymous(key, part) => replaced.contains(&(key, *part)),
            _ => false,
        };
        let users = units.extract_if(.., |unit| unit.refers_to(is_replaced));
        users.collect()
    }
}
