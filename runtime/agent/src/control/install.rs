//! Installs a loaded patch, on the program's thread: stages it, builds migrated state aside, and then commits both.

use std::time::Instant;

use flan_wire::messages::Event;
use flan_wire::outcome::{Outcome, Refusal, Verdict};
use flan_wire::patch::Patch;

use super::clients::clients;
use super::{queue, stale};
use crate::code::load::LoadedPatch;
use crate::code::{self, Program, Stage, initialise, program};
use crate::migrate::{self, Committed, Moment, Obstruction};
use crate::sys::threads::dispose;
use crate::world::{Thread, others};

/// Whether the patch was made from a manifest, or with hints, that the program no longer has.
pub fn is_outdated(program: &Program, patch: &Patch) -> bool {
    patch.generation != program.manifest.generation
        || patch
            .hints
            .is_some_and(|seen| seen != program.hints.version)
}

/// Stages a patch, for a migration to be built on or for a commit at once.
pub fn stage<'a>(
    thread: Thread,
    program: &'a mut Program,
    loaded: &'a LoadedPatch,
) -> Result<Stage<'a>, Box<Refusal>> {
    let units = loaded.patch.code.units.len();
    if !program.cells.reserve(units + loaded.patch.fns.len()) {
        return Err(Refusal::new("there is no memory for more functions"));
    }
    Stage::new(thread.memory, program, loaded)
}

fn commit(
    program: &mut Program,
    loaded: &mut LoadedPatch,
    moment: Moment,
) -> Result<Committed, Obstruction> {
    let thread = moment.thread;
    let mut stage = stage(thread, program, loaded).map_err(Obstruction::Refused)?;
    let migration = migrate::prepare(&mut stage, moment)?;
    let changes = stage.changes;
    let committed = migration.commit(thread, program);
    program.commit(thread.memory, changes, loaded, true);
    for &id in &committed.unsafe_cells {
        program.trap(id);
    }
    Ok(committed)
}

/// The outcome of a patch that has just been committed.
pub fn installed(program: &Program, patch: &mut Patch) -> Outcome {
    Outcome {
        id: patch.id,
        generation: program.manifest.generation,
        texts: std::mem::take(&mut patch.saves),
        news: std::mem::take(&mut patch.news),
        ..Outcome::default()
    }
}

/// Gives no outcome if a migration must wait for a frame loop's next iteration. With `checkpoint`, the innermost frame
/// is at that frame loop's test.
pub fn install(
    thread: Thread,
    loaded: &mut LoadedPatch,
    checkpoint: Option<u32>,
) -> Option<Outcome> {
    let started = Instant::now();
    let exclusion = others::exclude();
    let mut program = program();
    let frames = code::frames(thread);
    let moment = Moment {
        thread,
        frames: &frames,
        checkpoint,
        is_alone: exclusion.is_some(),
    };
    let id = loaded.patch.id;
    let failed = |verdict| {
        Some(Outcome {
            id,
            verdict,
            ..Outcome::default()
        })
    };
    if is_outdated(&program, &loaded.patch) {
        return failed(Verdict::Outdated);
    }
    let committed = match commit(&mut program, loaded, moment) {
        Ok(committed) => committed,
        Err(Obstruction::Wait) => return None,
        Err(Obstruction::Refused(refusal)) => return failed(Verdict::Refused(refusal)),
    };
    let mut outcome = installed(&program, &mut loaded.patch);
    let news = &mut outcome.news;
    news.dropped = committed.dropped;
    // A global that has yet to be initialised, or whose initialiser had failed, gets its new initial value after all.
    program.retry_abandoned(thread.memory, |name| news.kept.contains(name));
    let mended = news.kept.extract_if(.., |name| program.is_due(name));
    news.names.extend(mended.collect::<Vec<_>>());
    spend_hints(&mut program, &loaded.patch.spent_hints);
    let mut rehashes = Vec::new();
    for rehash in committed.rehashes {
        if let Some(cell) = program
            .cells
            .find(&rehash.unit)
            .filter(|&id| program.cells[id].can_run())
        {
            rehashes.push((cell.stub(), rehash.map));
        }
    }
    drop(program);
    // Other threads are still kept out, since a map cannot be used until this is done. It calls none of the user's code.
    for (code, map) in rehashes {
        thread.call(code, [map, 0, 0]);
    }
    outcome.stale = stale::find(thread);
    outcome.pause_nanos = started.elapsed().as_nanos() as u64;
    Some(outcome)
}

/// Forgets these hints, and tells the clients.
pub fn spend_hints(program: &mut Program, ids: &[u64]) {
    let hints = &mut program.hints;
    if hints.list.iter().any(|hint| ids.contains(&hint.id)) {
        hints.list.retain(|hint| !ids.contains(&hint.id));
        hints.version += 1;
        clients().broadcast(&Event::Hinted(hints.clone()));
    }
}

pub fn publish(outcome: Outcome) {
    let mut clients = clients();
    if outcome.verdict == Verdict::Installed {
        clients.stale.clone_from(&outcome.stale);
    }
    clients.broadcast(&Event::Redefined(outcome));
}

/// Says whether the patch was installed, and changed what the program does.
pub fn try_patch(thread: Thread, mut loaded: Box<LoadedPatch>, checkpoint: Option<u32>) -> bool {
    let Some(outcome) = install(thread, &mut loaded, checkpoint) else {
        for frame in code::frames(thread) {
            if frame.at().frame_loop.is_some() {
                frame.version.set_checkpoints(true);
            }
        }
        queue::update(|queue| queue.postpone(loaded));
        return false;
    };
    let has_changed = outcome.verdict == Verdict::Installed && loaded.patch.changes_program();
    if outcome.news.is_news() {
        clients().unclaimed = loaded.patch.is_unasked.then(|| outcome.clone());
    }
    publish(outcome);
    dispose((loaded, code::sweep(thread)));
    initialise::run(thread);
    has_changed
}

/// Tries the waiting migration again, at a checkpoint or once `main` has ended.
pub fn retry_waiting(thread: Thread, checkpoint: Option<u32>) {
    let waiting = queue::update(|queue| match queue.evaluation {
        Some(_) => None,
        None => queue.waiting.take(),
    });
    if let Some(loaded) = waiting {
        try_patch(thread, loaded, checkpoint);
    }
}
