//! Installs a loaded patch, on the program's thread: checks everything, builds migrated state aside, then commits.

use std::sync::Arc;
use std::time::Instant;

use flan_protocol::Key;
use flan_protocol::messages::{Outcome, Refusal, Verdict};
use flan_protocol::patch::{Patch, is_library, split_key};

use super::{Global, Loaded, LoadedPatch, Program, load, program, resume};
use crate::heap::heap;
use crate::memory::{Memory, Storage};
use crate::migrate::{self, Obstruction};
use crate::thread::{Frame, Thread};
use crate::{lock, thread};

pub enum Attempt {
    /// What is left of the patch is for another thread to free.
    Done(Outcome, Box<LoadedPatch>),
    /// A migration that must wait for a frame loop's next iteration.
    Waiting(Box<LoadedPatch>),
}

/// With `checkpoint`, the innermost frame is at that frame loop's test.
pub fn install(thread: Thread, mut new: Box<LoadedPatch>, checkpoint: Option<u32>) -> Attempt {
    let started = Instant::now();
    let mut outcome = Outcome {
        id: new.patch.id,
        ..Outcome::default()
    };
    let others = thread::exclude_others();
    let mut program = program();
    let frames = thread.frames();
    let migration = match new.patch.generation == program.manifest.generation {
        true => migrate::prepare(
            thread,
            &mut program,
            &new,
            &frames,
            checkpoint,
            others.is_some(),
        )
        .map_err(Some),
        false => Err(None),
    };
    let mut rehashes = Vec::new();
    match migration.and_then(|migration| {
        Ok((
            new_globals(&program, &new.patch, &migration)
                .map_err(|why| Some(Obstruction::Refused(why)))?,
            migration,
        ))
    }) {
        Err(Some(Obstruction::Wait)) => return Attempt::Waiting(new),
        Err(Some(Obstruction::Refused(refusal))) => outcome.verdict = Verdict::Refused(refusal),
        Err(None) => outcome.verdict = Verdict::Outdated,
        Ok((fresh, migration)) => {
            let committed = migration.commit(thread, &mut program, &new.patch);
            program.add_globals(thread.memory, &new.patch, fresh);
            program.commit(thread.memory, &mut new);
            outcome.generation = program.manifest.generation;
            outcome.texts = std::mem::take(&mut new.patch.texts);
            let trapped = program.trap(&committed.changed);
            outcome.stale = program.stale(thread, &frames, &new.patch, &trapped);
            let mended =
                program.retry_abandoned(thread.memory, |name| new.patch.kept.contains(name));
            new.patch.kept.retain(|name| !mended.contains(name));
            new.patch.names.extend(mended);
            let code =
                |(key, address): (Key, usize)| Some((program.cells.get(&key)?.stub(), address));
            rehashes = committed.rehashes.into_iter().filter_map(code).collect();
            (outcome.names, outcome.kept, outcome.dropped) = (
                std::mem::take(&mut new.patch.names),
                std::mem::take(&mut new.patch.kept),
                committed.dropped,
            );
        }
    }
    drop(program);
    rehashes
        .into_iter()
        .for_each(|(code, map)| _ = thread.call(code, [map, 0, 0]));
    outcome.pause_nanos = started.elapsed().as_nanos() as u64;
    Attempt::Done(outcome, new)
}

/// Memory for each global that the patch adds and that takes no values from another.
fn new_globals(
    program: &Program,
    patch: &Patch,
    migration: &migrate::Migration,
) -> Result<Vec<(Key, Global)>, Refusal> {
    let is_new = |key: &Key| match is_library(key) {
        true => !program.globals.contains_key(key),
        false => {
            (patch.reset || migration.replaces(key) || !program.manifest.globals.contains_key(key))
                && !migration.provides(key)
        }
    };
    let sizes: rustc_hash::FxHashMap<&Key, u32> =
        patch.types.iter().map(|ty| (&ty.key, ty.size)).collect();
    let all = patch.globals.iter().map(|global| (&global.0, &global.1));
    let unchanged = program
        .manifest
        .globals
        .iter()
        .take(if patch.reset { usize::MAX } else { 0 })
        .filter(|(key, _)| {
            !patch.removed.contains(key) && patch.globals.iter().all(|global| global.0 != **key)
        });
    let global = |(key, global): (&Key, &flan_protocol::patch::Global)| {
        let size = sizes
            .get(&global.ty)
            .copied()
            .or_else(|| Some(program.types.get(&global.ty)?.size));
        let storage = size
            .and_then(|size| Storage::new(size as usize))
            .ok_or_else(|| format!("there is no memory for `{}`", global.name))?;
        Ok((
            key.clone(),
            Global {
                storage,
                ty: global.ty.clone(),
                name: global.name.clone(),
                is_used: false,
            },
        ))
    };
    unchanged
        .chain(all)
        .filter(|(key, _)| is_new(key))
        .map(global)
        .collect()
}

impl Program {
    fn add_globals(&mut self, memory: Memory, patch: &Patch, fresh: Vec<(Key, Global)>) {
        let mut added = Vec::new();
        for (key, global) in fresh {
            let address = global.storage.address();
            if let Some(old) = self.globals.insert(key.clone(), global) {
                // Code still running may be using a deleted global of this name, at its old type.
                match self.manifest.globals.contains_key(&key) {
                    true => self.redirect_global(memory, old.storage.address(), address),
                    false => {
                        _ = self.globals.insert(
                            format!("{key} before {}", self.manifest.generation).into(),
                            Global {
                                name: String::new(),
                                ..old
                            },
                        )
                    }
                }
            }
            added.push(key);
        }
        if !added.is_empty() && !patch.reset {
            let wanted: rustc_hash::FxHashSet<Key> = added
                .into_iter()
                .chain(self.uninitialised.drain(..))
                .collect();
            let order = patch
                .initialised
                .as_ref()
                .unwrap_or(&self.manifest.initialised);
            self.uninitialised = order
                .iter()
                .rev()
                .filter(|key| wanted.contains(*key))
                .cloned()
                .collect();
        }
    }

    /// Adds the types and the library's globals that an expression needs. The manifest does not list them.
    pub fn add_for_evaluation(&mut self, evaluation: &flan_protocol::messages::Evaluation) {
        self.add_types(&evaluation.types);
        for (key, global) in &evaluation.globals {
            let size = self.types.get(&global.ty).map_or(0, |ty| ty.size as usize);
            self.globals.entry(key.clone()).or_insert_with(|| Global {
                storage: Storage::small(size),
                ty: global.ty.clone(),
                name: global.name.clone(),
                is_used: true,
            });
        }
    }

    fn add_types(&mut self, types: &[flan_protocol::tables::TypeDescription]) {
        for ty in types {
            heap().describe(&ty.key, ty.size);
            self.types.insert(ty.key.clone(), Arc::new(ty.clone()));
        }
    }

    /// Gives all loaded code a global's new address.
    pub fn redirect_global(&self, memory: Memory, old: usize, new: usize) {
        let entries = self
            .modules
            .values()
            .flat_map(|module| &module.globals)
            .map(|global| global.0);
        entries
            .filter(|&entry| memory.read::<usize>(entry) == old)
            .for_each(|entry| memory.write(entry, new));
    }

    fn commit(&mut self, memory: Memory, new: &mut LoadedPatch) {
        let patch = &new.patch;
        new.libraries.drain(..).for_each(load::keep);
        self.add_types(&patch.types);
        if let Some(loaded) = new.loaded.take() {
            self.adopt(memory, loaded, true);
        }
        for key in &patch.removed {
            self.retire(key, patch);
        }
        for (key, places, _) in &patch.moved {
            let version = self.cells.get(key).and_then(|cell| cell.version());
            version
                .into_iter()
                .for_each(|version| lock(&version.places).clone_from(places));
        }
        self.manifest.apply(patch);
    }

    /// Makes a loaded module part of the program. Its units take their cells if it `is_current`; its anonymous
    /// functions always do.
    pub fn adopt(&mut self, memory: Memory, loaded: Loaded, is_current: bool) {
        let Loaded {
            id,
            module,
            cells,
            values,
        } = loaded;
        for (entry, key) in &module.globals {
            self.globals
                .get(key)
                .into_iter()
                .for_each(|global| memory.write(*entry, global.storage.address()));
        }
        module.callees.iter().for_each(|&cell| {
            self.cells
                .at(cell)
                .into_iter()
                .for_each(|cell| cell.callers += 1)
        });
        values.iter().for_each(|&cell| {
            self.cells
                .at(cell)
                .into_iter()
                .for_each(|cell| cell.is_value = true)
        });
        for (version, cells) in module.versions.iter().zip(cells) {
            self.invalidate(Some(version.key()));
            let mut earlier = self
                .cells
                .at(cells[0])
                .map(|own| std::mem::take(&mut own.anonymous))
                .unwrap_or_default();
            earlier.retain(|cell| *cell != 0 && !cells.contains(cell));
            earlier.iter().for_each(|&cell| {
                self.cells
                    .at(cell)
                    .into_iter()
                    .for_each(|cell| cell.is_retired = true)
            });
            for (part, &address) in cells.iter().enumerate() {
                let Some(cell) = self.cells.at(address) else {
                    continue;
                };
                if let Some((old, _)) = cell.code.replace((version.clone(), part)) {
                    old.set_checkpoints(true);
                    self.doubtful.insert(old.module);
                }
                (cell.is_retired, cell.is_trapped) = (part == 0 && !is_current, false);
                if part == 0 && cells.len() + earlier.len() > 1 {
                    cell.anonymous = [&[0], &cells[1..], &earlier].concat();
                }
                self.cells.point(address, version.code[part]);
            }
            self.site_tables.extend(
                version
                    .table_starts()
                    .map(|start| (start, Arc::downgrade(version))),
            );
            self.exposed
                .extend(version.unit.description.exposes.iter().cloned());
            let own = version.key().strip_prefix("value ");
            for key in version.unit.description.uses.iter().filter(|key| {
                key.strip_prefix("global ")
                    .is_some_and(|name| Some(name) != own)
            }) {
                self.globals
                    .get_mut(key)
                    .into_iter()
                    .for_each(|global| global.is_used = true);
            }
        }
        self.doubtful.extend((!is_current).then_some(id));
        self.modules.insert(id, module);
    }

    fn retire(&mut self, key: &Key, patch: &Patch) {
        let Some(cell) = self.cells.get(key) else {
            return;
        };
        let (address, is_value, anonymous) =
            (cell.address(), cell.is_value, cell.anonymous.clone());
        self.doubtful
            .extend(cell.version().map(|version| version.module));
        self.invalidate(Some(key));
        anonymous.into_iter().chain([address]).for_each(|cell| {
            self.cells
                .at(cell)
                .into_iter()
                .for_each(|cell| cell.is_retired = true)
        });
        // A stored value of a function that has only moved or been renamed goes on following it.
        let Some((name, _, signature)) = split_key(key).filter(|_| is_value) else {
            return;
        };
        let is_successor = |other: &&Key| {
            split_key(other).is_some_and(|(new, _, rest)| {
                rest == signature && (new == name || self.is_hinted(None, name, new))
            }) && other.starts_with("callback ") == key.starts_with("callback ")
                && !self.manifest.units.contains_key(*other)
        };
        let Some(successor) = patch
            .code
            .units
            .iter()
            .map(|unit| &unit.description.key)
            .find(is_successor)
            .and_then(|key| self.cell_of(key, 0))
        else {
            return;
        };
        let Some(old) = self.cells.at(address) else {
            return;
        };
        old.code = None;
        let aliases = [std::mem::take(&mut old.aliases), vec![address]].concat();
        self.cells.unname(key);
        self.cells
            .at(successor)
            .into_iter()
            .for_each(|cell| (cell.aliases, cell.is_value) = (aliases.clone(), true));
        self.cells.point(successor, self.cells[successor].target());
    }

    pub fn is_hinted(&self, owner: Option<&str>, old: &str, new: &str) -> bool {
        self.hints
            .iter()
            .any(|hint| hint.owner.as_deref() == owner && hint.old == old && hint.new == new)
    }

    /// Points the retired cells with these keys, whose code is for layouts that are gone, at a trap. Gives those that
    /// were not trapped before.
    fn trap(&mut self, changed: &rustc_hash::FxHashSet<Key>) -> Vec<usize> {
        if changed.is_empty() {
            return Vec::new();
        }
        let is_unsafe = |version: &Arc<super::Version>| {
            changed.contains(version.key())
                || version
                    .unit
                    .description
                    .uses
                    .iter()
                    .any(|key| changed.contains(key))
        };
        let cells: Vec<usize> = self
            .cells
            .iter()
            .filter(|cell| {
                cell.is_retired && !cell.is_trapped && cell.version().is_some_and(is_unsafe)
            })
            .map(|cell| cell.address())
            .collect();
        for &address in &cells {
            self.cells
                .at(address)
                .into_iter()
                .for_each(|cell| cell.is_trapped = true);
            self.cells.point(address, crate::hooks::stale_trap());
        }
        cells
    }

    /// The functions that the patch changed but whose old code is still to run.
    fn stale(
        &self,
        thread: Thread,
        frames: &[Frame],
        patch: &Patch,
        trapped: &[usize],
    ) -> Vec<(String, Key)> {
        let mut stale: Vec<(String, Key)> = Vec::new();
        let mut add = |version: &super::Version| {
            if stale.iter().all(|known| known.0 != version.unit.name) {
                stale.push((version.unit.name.clone(), version.key().clone()));
            }
        };
        let touched: rustc_hash::FxHashSet<&Key> = patch
            .code
            .units
            .iter()
            .map(|unit| &unit.description.key)
            .chain(&patch.removed)
            .collect();
        for frame in frames
            .iter()
            .filter(|frame| touched.contains(frame.version.key()))
        {
            let newest = self.cells.newest(frame.version.key());
            let is_same = newest.is_some_and(|newest| {
                newest.unit.description.fingerprint == frame.version.unit.description.fingerprint
            });
            if !is_same
                && !newest.is_some_and(|newest| resume::takes_over_whole(thread, frame, newest))
            {
                add(frame.version);
            }
        }
        let stored = patch
            .removed
            .iter()
            .filter_map(|key| self.cells.get(key))
            .filter(|cell| cell.is_value && !is_library(&cell.key));
        // Only one that lives on under its name, with another signature.
        let lives_on = |version: &&Arc<super::Version>| patch.names.contains(&version.unit.name);
        stored
            .filter_map(|cell| cell.version())
            .filter(lives_on)
            .for_each(|version| add(version));
        // A stored value of one that has been removed worked until now, and no longer can.
        let broken = trapped
            .iter()
            .map(|&cell| &self.cells[cell])
            .filter(|cell| cell.is_value && !is_library(&cell.key));
        broken
            .filter_map(|cell| cell.version())
            .for_each(|version| add(version));
        stale
    }
}
