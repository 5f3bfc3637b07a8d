//! Installs a loaded patch, with the world stopped: stages it, builds migrated state aside, and then commits both.

use flan_wire::messages::Event;
use flan_wire::outcome::{Outcome, Refusal, Verdict};
use flan_wire::patch::Patch;

use super::clients::clients;
use super::{stale, trap};
use crate::code::load::LoadedPatch;
use crate::code::{self, Program, Stage, program};
use crate::migrate::{self, Committed, Delay, Moment, Obstruction};
use crate::sys::read_only;
use crate::world::{Thread, World};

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
    world: &World,
    program: &mut Program,
    loaded: &mut LoadedPatch,
) -> Result<Committed, Obstruction> {
    let threads: Vec<Thread> = world.threads().collect();
    let frames = code::all_frames(world);
    let moment = Moment {
        threads: &threads,
        frames: &frames,
    };
    let mut stage = stage(world.own(), program, loaded).map_err(Obstruction::Refused)?;
    let migration = migrate::prepare(&mut stage, moment)?;
    let changes = stage.changes;
    let committed = migration.commit(world, program);
    program.commit(world, changes, loaded);
    for &id in &committed.unsafe_cells {
        program.trap(id, trap::raise as *const () as usize);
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

pub fn install(world: &World, loaded: &mut LoadedPatch) -> Result<Outcome, Delay> {
    let thread = world.own();
    let mut program = program();
    let id = loaded.patch.id;
    let failed = |verdict| {
        Ok(Outcome {
            id,
            verdict,
            ..Outcome::default()
        })
    };
    if is_outdated(&program, &loaded.patch) {
        return failed(Verdict::Outdated);
    }
    // A constant `Map` that migrates is hashed again after the commit.
    let _writer = read_only::writer();
    let committed = match commit(world, &mut program, loaded) {
        Ok(committed) => committed,
        Err(Obstruction::Wait(delay)) => return Err(delay),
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
    // A map cannot be used until this is done. It calls none of the user's code.
    let target = thread.target();
    thread.transfer(0);
    for (code, map) in rehashes {
        thread.call(code, [map, 0, 0]);
    }
    thread.transfer(target);
    outcome.stale = stale::find(world);
    Ok(outcome)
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
