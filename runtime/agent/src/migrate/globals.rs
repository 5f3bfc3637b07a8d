//! Which global takes its value from which: after a change of type, a rename or a move to another file.

use flan_protocol::Key;
use flan_protocol::patch::{Patch, is_library, split_key};
use rustc_hash::FxHashSet;

use super::plan::Planner;
use super::spans::{Owner, Span};
use super::{Migration, is_same_type};
use crate::code::{Global, LoadedPatch, Program};
use crate::memory::{Memory, Storage};

pub(super) struct Heir {
    pub old: Key,
    pub new: Key,
    pub old_type: Key,
    pub new_type: Key,
    /// Only its name links it to the old one, so it is no heir if the types do not allow it.
    pub is_guess: bool,
    /// The user has said that its new type replaces the old, so it starts afresh.
    pub is_replaced: bool,
}

/// A global's key, the name that it may have had, and the name that it has.
pub(super) type Guess = (Key, String, String);

fn name_of(key: &str) -> &str {
    split_key(key).map_or(key, |parts| parts.0)
}

/// The globals that take values from others, and the renames among them that the user has yet to confirm.
pub(super) fn heirs(
    memory: Memory,
    program: &Program,
    new: &LoadedPatch,
) -> (Vec<Heir>, Vec<Guess>) {
    let (patch, mut heirs, mut guesses) = (&new.patch, Vec::<Heir>::new(), Vec::new());
    let heir = |old: &Key, new: &Key, new_type: &Key, is_guess| Heir {
        old: old.clone(),
        new: new.clone(),
        old_type: program.globals[old].ty.clone(),
        new_type: new_type.clone(),
        is_guess,
        is_replaced: false,
    };
    let mut gone: Vec<&Key> = patch
        .removed
        .iter()
        .filter(|key| program.manifest.globals.contains_key(*key) && !is_library(key))
        .collect();
    let mut added = Vec::new();
    for (key, global) in patch.globals.iter().filter(|global| !is_library(&global.0)) {
        match program.manifest.globals.get(key) {
            Some(old) if old.ty != global.ty => heirs.push(heir(key, key, &global.ty, false)),
            Some(_) => {}
            None => added.push((key, global)),
        }
    }
    if program.manifest.generation == 0 {
        return (heirs, guesses);
    }
    // A global that was pasted into another file before it was cut from the first has not been used yet.
    let units = || {
        new.loaded
            .iter()
            .flat_map(|loaded| &loaded.module.versions)
            .map(|version| &version.unit.description)
    };
    let used: FxHashSet<&Key> = units()
        .filter(|unit| !unit.key.starts_with("value "))
        .flat_map(|unit| &unit.uses)
        .collect();
    let is_waiting = |key: &&Key| {
        program
            .globals
            .get(*key)
            .is_some_and(|global| !global.is_used)
            && !is_library(key)
            && !gone.contains(key)
    };
    let twins = program
        .manifest
        .globals
        .keys()
        .take(if gone.is_empty() { 0 } else { usize::MAX })
        .filter(|key| gone.iter().any(|old| name_of(old) == name_of(key)));
    let waiting: FxHashSet<&Key> = used
        .iter()
        .copied()
        .chain(twins)
        .filter(is_waiting)
        .filter(|key| heirs.iter().all(|heir| heir.new != **key))
        .collect();
    let waiting = waiting
        .into_iter()
        .filter_map(|key| program.manifest.globals.get_key_value(key));
    let falls_out_of_use = |old: &Key| {
        let replaced: FxHashSet<&Key> = units()
            .map(|unit| &unit.key)
            .chain(&patch.removed)
            .collect();
        let mut users = program
            .cells
            .iter()
            .filter(|cell| !cell.is_retired && !cell.key.starts_with("value "))
            .filter_map(|cell| cell.version())
            .filter(|version| version.unit.description.uses.contains(old))
            .peekable();
        !used.contains(old)
            && users.peek().is_some()
            && users.all(|version| replaced.contains(version.key()))
    };
    for (key, global) in added.iter().copied().chain(waiting) {
        let is_donor = |(old, value): &(&Key, &Global)| {
            let is_deleted = gone.contains(old) || !program.manifest.globals.contains_key(*old);
            let has_moved = name_of(old) == name_of(key)
                && (is_deleted || used.contains(key) && falls_out_of_use(old));
            let is_renamed =
                gone.contains(old) && program.is_hinted(None, name_of(old), name_of(key));
            *old != key
                && !value.name.is_empty()
                && !is_library(old)
                && (has_moved || is_renamed)
                && heirs.iter().all(|heir| heir.old != **old)
        };
        if let Some((old, _)) = program.globals.iter().find(is_donor) {
            heirs.push(heir(old, key, &global.ty, name_of(old) == name_of(key)));
        }
    }
    gone.retain(|key| heirs.iter().all(|heir| heir.old != **key));
    added.retain(|(key, _)| {
        patch.rename != Some(false) && heirs.iter().all(|heir| heir.new != **key)
    });
    for (key, global) in added {
        let holds_values =
            |old: &Global| global.initialiser.is_some() || !old.storage.is_zero(memory);
        let is_alike = |old: &&Key| {
            program
                .globals
                .get(*old)
                .is_some_and(|old| is_same_type(&old.ty, &global.ty) && holds_values(old))
        };
        if let Some(old) = gone
            .iter()
            .position(is_alike)
            .map(|index| gone.remove(index))
        {
            heirs.push(heir(old, key, &global.ty, false));
            guesses.extend(patch.rename.is_none().then(|| {
                (
                    key.clone(),
                    program.globals[old].name.clone(),
                    global.name.clone(),
                )
            }));
        }
    }
    (heirs, guesses)
}

/// A span for each global, with the type that its value is to have.
pub(super) fn roots(planner: &mut Planner, migration: &mut Migration) -> Vec<Span> {
    let globals = planner.program.globals.iter().map(|(key, global)| {
        (
            key.clone(),
            global.ty.clone(),
            global.storage.address(),
            global.storage.size,
        )
    });
    let mut spans = Vec::new();
    for (key, ty, start, size) in globals.collect::<Vec<_>>() {
        let is_overwritten = migration
            .heirs
            .iter()
            .any(|heir| heir.new == key && heir.old != key);
        let heir = migration.heirs.iter_mut().find(|heir| heir.old == key);
        let is_deleted = heir.is_none()
            && (!planner.program.manifest.globals.contains_key(&key)
                || planner.patch.removed.contains(&key));
        let new_type = heir.as_ref().map_or(&ty, |heir| &heir.new_type).clone();
        if let Some(heir) = heir.filter(|_| planner.is_replaced(&ty, &new_type)) {
            heir.is_replaced = true;
            migration.changed.insert(key);
            continue;
        }
        let pair = planner.pair(&ty, &new_type);
        if !planner.plans[pair].is_identity || is_overwritten {
            migration.changed.insert(key.clone());
        }
        // Values that no code in the saved program can reach must not stand in the way of its changes.
        match is_overwritten || is_deleted && planner.leads_to_change(&ty) {
            true => migration.discarded.extend(is_deleted.then_some(key)),
            false => spans.push(Span::new(
                start,
                1,
                size,
                ty,
                Owner::Global(key),
                Some(pair),
            )),
        }
    }
    // A global that has never been used is no obstacle, wherever it goes.
    migration.changed.retain(|key| {
        planner.program.globals.get(key).is_none_or(|global| {
            global.is_used
                || migration
                    .heirs
                    .iter()
                    .all(|heir| heir.new != *key || heir.old == *key)
        })
    });
    migration
        .changed
        .extend(migration.discarded.iter().cloned());
    spans
}

/// Gives each heir its predecessor's memory, so that whatever points there goes on doing so.
pub(super) fn hand_over(memory: Memory, program: &mut Program, patch: &Patch, heirs: &[Heir]) {
    for heir in heirs.iter().filter(|heir| !heir.is_replaced) {
        let Some(old) = program.globals.remove(&heir.old) else {
            continue;
        };
        let name = patch
            .globals
            .iter()
            .find(|global| global.0 == heir.new)
            .map(|global| &global.1)
            .or(program.manifest.globals.get(&heir.new));
        let global = Global {
            ty: heir.new_type.clone(),
            name: name.map(|global| global.name.clone()).unwrap_or_default(),
            is_used: true,
            ..old
        };
        let (address, size) = (
            global.storage.address(),
            program
                .types
                .get(&heir.old_type)
                .map_or(0, |ty| ty.size as usize)
                .max(global.storage.size),
        );
        if let Some(unused) = program.globals.insert(heir.new.clone(), global) {
            program.redirect_global(memory, unused.storage.address(), address);
        }
        // The one that it was copied from is still defined. Loaded code goes on meaning the heir by that name.
        if let Some(left) = program
            .manifest
            .globals
            .get(&heir.old)
            .filter(|_| heir.old != heir.new && !patch.removed.contains(&heir.old))
        {
            let size = patch
                .types
                .iter()
                .find(|ty| ty.key == left.ty)
                .map_or(size, |ty| ty.size as usize);
            let global = Global {
                storage: Storage::small(size),
                ty: left.ty.clone(),
                name: left.name.clone(),
                is_used: true,
            };
            program.globals.insert(heir.old.clone(), global);
        }
    }
}
