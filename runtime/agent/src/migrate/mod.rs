//! Rewrites live values when their types change.
//!
//! New values are built aside, from the globals and the frames outwards. A pointer is followed only into memory that
//! the agent's own registry vouches for, so a dangling one is left alone. Nothing changes until the commit.

mod frames;
mod globals;
mod maps;
mod names;
mod plan;
mod pointers;
mod run;
mod spans;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use flan_protocol::Key;
use flan_protocol::messages::{Question, Refusal};
use flan_protocol::patch::{Patch, is_library, split_key};
pub use names::{alias_renamed_types, is_same_type};
use rustc_hash::FxHashSet;

use self::globals::{Guess, Heir};
use self::plan::Planner;
use self::run::{Built, Run};
use self::spans::Owner;
use crate::code::resume::Call;
use crate::code::{Global, LoadedPatch, Program, Version};
use crate::heap::heap;
use crate::memory::Storage;
use crate::thread::{Frame, Thread};

pub enum Obstruction {
    /// Until a frame loop's next iteration.
    Wait,
    Refused(Refusal),
}

/// Everything that a commit needs, already checked.
#[derive(Default)]
pub struct Migration {
    heirs: Vec<Heir>,
    /// The types and globals that old code must not use again, and the retired functions that use them.
    changed: FxHashSet<Key>,
    /// Deleted globals whose values are for layouts that are gone.
    discarded: Vec<Key>,
    promises: Vec<(Rc<Call>, Arc<Version>)>,
    built: Built,
}

#[derive(Default)]
pub struct Committed {
    pub changed: FxHashSet<Key>,
    /// The unit that hashes a map again, and the map.
    pub rehashes: Vec<(Key, usize)>,
    pub dropped: Vec<String>,
}

/// The addresses of a frame's record and description, and a local's index.
type LocalIdentity = (usize, usize, usize);

thread_local! {
    /// Locals on the stack that were left in an old layout, since their frames never use them again.
    static OUTDATED: RefCell<FxHashSet<LocalIdentity>> = RefCell::default();
}

fn local_identity(frame: &Frame, local: usize) -> LocalIdentity {
    (
        frame.record,
        std::ptr::from_ref(frame.description()) as usize,
        local,
    )
}

pub fn is_outdated(frame: &Frame, local: usize) -> bool {
    OUTDATED.with_borrow(|outdated| outdated.contains(&local_identity(frame, local)))
}

fn refusal(subject: &Key, reason: String) -> Refusal {
    Refusal {
        reason,
        subject: Some(subject.clone()),
        question: None,
    }
}

/// Asks whether each guess is a rename. One answer settles them all.
fn question(subject: &Key, guesses: &[Guess]) -> Refusal {
    let list = |side: fn(&Guess) -> &str| guesses.iter().map(side).collect::<Vec<_>>().join(", ");
    let (from, to) = (list(|guess| &guess.1), list(|guess| &guess.2));
    let clauses: Vec<String> = guesses
        .iter()
        .map(|(_, old, new)| format!("`{old}` is gone and `{new}` is new"))
        .collect();
    let reason = format!(
        "{}, with the same type: is that a rename, which keeps the values, or a replacement?",
        clauses.join("; ")
    );
    Refusal {
        question: Some(Question { from, to }),
        ..refusal(subject, reason)
    }
}

/// Checks a patch against the program's state and builds what is to replace it. With `checkpoint` the innermost frame
/// is at that frame loop's test. `is_alone` says that no other thread is in Flan code.
pub fn prepare(
    thread: Thread,
    program: &mut Program,
    new: &LoadedPatch,
    frames: &[Frame],
    checkpoint: Option<u32>,
    is_alone: bool,
) -> Result<Migration, Obstruction> {
    let patch = &new.patch;
    let redescribed: Vec<Key> = patch
        .types
        .iter()
        .filter(|ty| program.types.get(&ty.key).is_some_and(|old| **old != **ty))
        .map(|ty| ty.key.clone())
        .collect();
    if patch.reset {
        let refuse = || {
            Obstruction::Refused(
                "the program must be parked before its globals are reset"
                    .to_string()
                    .into(),
            )
        };
        return frames
            .is_empty()
            .then(|| Migration {
                changed: redescribed.into_iter().collect(),
                ..Migration::default()
            })
            .ok_or_else(refuse);
    }
    let (heirs, guesses) = globals::heirs(thread.memory, program, new);
    let loses_type = patch.removed.iter().any(|key| {
        program.manifest.types.contains_key(key) && !is_library(key) && split_key(key).is_some()
    });
    if redescribed.is_empty() && heirs.is_empty() && !loses_type {
        return Ok(Migration::default());
    }
    let mut planner = Planner::new(program, patch);
    let mut migration = Migration {
        heirs,
        ..Migration::default()
    };
    migration
        .heirs
        .retain(|heir| !heir.is_guess || planner.is_convertible(&heir.old_type, &heir.new_type));
    let mut roots = globals::roots(&mut planner, &mut migration);
    // Any type may hold one that has changed.
    planner
        .program
        .types
        .keys()
        .filter(|_| !redescribed.is_empty())
        .cloned()
        .collect::<Vec<_>>()
        .iter()
        .for_each(|key| _ = planner.pair(key, key));
    let handovers = frames::handovers(thread, &mut planner, new, frames, checkpoint);
    planner.finish();
    migration.changed.extend(
        planner
            .plans
            .iter()
            .filter(|plan| !plan.is_identity && split_key(&plan.old.key).is_some())
            .map(|plan| plan.old.key.clone()),
    );
    if !migration.changed.is_empty() || planner.plans.iter().any(|plan| !plan.is_identity) {
        refuse_exposed(planner.program, &migration.changed).map_err(Obstruction::Refused)?;
        frames::add_retired_users(planner.program, patch, &mut migration.changed);
        migration.promises = frames::check(
            planner.program,
            frames,
            &handovers,
            checkpoint,
            &migration.changed,
            is_alone,
        )?;
        roots.extend(frames::roots(thread, &mut planner, frames, &handovers));
        planner.finish();
        let mut heap = heap();
        migration.built = Run::new(thread.memory, &planner, &mut heap, guesses)
            .convert(roots)
            .map_err(Obstruction::Refused)?;
    } else if let Some((subject, ..)) = guesses.first() {
        return Err(Obstruction::Refused(question(subject, &guesses)));
    }
    Ok(migration)
}

fn refuse_exposed(program: &Program, changed: &FxHashSet<Key>) -> Result<(), Refusal> {
    let (mut waiting, mut seen): (Vec<&Key>, FxHashSet<&Key>) =
        (program.exposed.iter().collect(), FxHashSet::default());
    while let Some(key) = waiting.pop() {
        let Some(ty) = program.types.get(key).filter(|_| seen.insert(key)) else {
            continue;
        };
        if changed.contains(key) && !key.starts_with(['(', '[']) {
            return Err(refusal(
                key,
                format!(
                    "`{}` cannot change: it reaches an `extern`, a `cast` or `mem/bytes-of`, so C or a pointer of another type may hold its values",
                    ty.name
                ),
            ));
        }
        waiting.extend(ty.shape.mentions());
    }
    Ok(())
}

impl Migration {
    /// Whether a global gets its value from one that the program has.
    pub fn provides(&self, key: &Key) -> bool {
        self.heirs
            .iter()
            .any(|heir| heir.new == *key && !heir.is_replaced)
    }

    /// Whether a global that the program has is to start afresh.
    pub fn replaces(&self, key: &Key) -> bool {
        self.heirs
            .iter()
            .any(|heir| heir.new == *key && heir.is_replaced)
    }

    pub fn commit(mut self, thread: Thread, program: &mut Program, patch: &Patch) -> Committed {
        let (memory, mut built) = (thread.memory, std::mem::take(&mut self.built));
        built
            .writes
            .iter()
            .for_each(|&(at, value)| memory.write(at, value));
        let mut heap = heap();
        let mut garbage = Vec::new();
        for span in std::mem::take(&mut built.spans) {
            match (span.owner, span.moved) {
                (Owner::Global(key), Some((storage, ty))) => {
                    program.redirect_global(memory, span.start, storage.address());
                    let Some(global) = program.globals.get_mut(&key) else {
                        continue;
                    };
                    garbage.push(std::mem::replace(&mut global.storage, storage));
                    global.ty = ty;
                }
                (Owner::Boxed(call, is_leftover, index), moved)
                    if moved.is_some() || span.is_outdated =>
                {
                    let mut boxes = if is_leftover {
                        call.leftovers.borrow_mut()
                    } else {
                        call.boxes.borrow_mut()
                    };
                    let (storage, ty) = moved.unwrap_or_else(|| {
                        (Storage::small(boxes[index].storage.size), "Unit".into())
                    });
                    garbage.push(std::mem::replace(&mut boxes[index].storage, storage));
                    boxes[index].ty = ty;
                    drop(boxes);
                    call.publish_boxes(thread);
                }
                (Owner::Stack { local, .. }, _) if span.is_outdated => {
                    _ = OUTDATED.with_borrow_mut(|outdated| outdated.insert(local))
                }
                (Owner::Arena(chunk, index), Some((storage, ty))) => {
                    let (kind, chunk) =
                        (heap.identity(&ty).0, heap.arenas.entry(chunk).or_default());
                    chunk.blocks[index] = (
                        storage.address(),
                        crate::heap::Block {
                            kind,
                            count: span.count,
                            bytes: storage.size,
                        },
                    );
                    garbage.extend(chunk.moved.remove(&span.start));
                    chunk.moved.insert(storage.address(), storage);
                }
                // A constant is for good, and so is its new form.
                (Owner::Literal, Some((storage, _))) => {
                    _ = program
                        .literals
                        .insert((storage.address().to_le_bytes().into(), true), storage)
                }
                _ => {}
            }
        }
        built.release_old_cells(&mut heap.pools);
        let old_blocks = crate::heap::Forgotten(
            built
                .old_blocks
                .iter()
                .copied()
                .filter(|&block| heap.forget(block))
                .collect(),
        );
        heap.blocks.extend(built.new_blocks.drain(..));
        drop(heap);
        built
            .values
            .iter()
            .for_each(|&cell| _ = program.cells.at(cell).map(|cell| cell.give_out()));
        for key in self.discarded {
            // Its address may still be in a stored value.
            program
                .globals
                .get_mut(&key)
                .into_iter()
                .for_each(|global: &mut Global| {
                    (global.name, global.ty) = (String::new(), "Unit".into())
                });
        }
        // After that, since an heir may have the key of a global that was deleted long ago.
        globals::hand_over(memory, program, patch, &self.heirs);
        self.promises
            .into_iter()
            .for_each(|(call, version)| *call.successor.borrow_mut() = Some(version));
        if !self.changed.is_empty() {
            program.invalidate(None);
            thread
                .frames()
                .iter()
                .for_each(|frame| frame.version.set_checkpoints(true));
        }
        if !garbage.is_empty() || !old_blocks.0.is_empty() {
            crate::server::dispose((garbage, old_blocks));
        }
        let (rehashes, dropped) = (
            std::mem::take(&mut built.rehashes),
            std::mem::take(&mut built.dropped),
        );
        Committed {
            changed: self.changed,
            rehashes,
            dropped,
        }
    }
}
