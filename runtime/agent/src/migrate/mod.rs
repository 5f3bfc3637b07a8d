//! Rewrites live values when their types change.
//!
//! New values are built aside, from the globals and the frames outwards. A pointer is followed only into memory that
//! is live and of its type, so a dangling one is left alone. Nothing changes until the commit.

mod built;
mod census;
mod conversions;
mod frames;
mod functions;
mod loans;
mod locate;
mod maps;
mod numbers;
mod obstacle;
mod references;
mod roots;
mod run;
mod spans;
mod steps;
mod threads;

use flan_abi::UnitKey;
use flan_wire::outcome::{Refusal, Way};
use flan_wire::patch::Patch;
use rustc_hash::FxHashSet;

use self::built::Built;
pub use self::census::Usage;
use self::conversions::{Conversions, Purpose};
use self::frames::Promise;
use self::obstacle::question;
use self::roots::Deleted;
use self::run::Run;
use self::spans::Span;
pub use self::threads::Delay;
use crate::code::{self, CellId, Dependency, Frame, GlobalId, Program, Stage};
use crate::world::{Thread, World};

/// Where the program is when a patch is tried.
#[derive(Clone, Copy)]
pub struct Moment<'m> {
    pub threads: &'m [Thread],
    /// Each thread's are together, innermost first.
    pub frames: &'m [Frame<'m>],
}

pub enum Obstruction {
    Wait(Delay),
    Refused(Box<Refusal>),
}

/// Everything that a commit needs, already checked.
#[derive(Default)]
pub struct Migration {
    /// What old code must not use again.
    changed: FxHashSet<Dependency>,
    /// Deleted globals that stood in the way, and that nothing points into.
    discarded: Vec<GlobalId>,
    promises: Vec<Promise>,
    built: Built,
}

/// What is left to do once the patch itself is in.
pub struct Committed {
    /// The retired functions whose code is for layouts that are gone.
    pub unsafe_cells: Vec<CellId>,
    pub rehashes: Vec<Rehash>,
    pub dropped: Vec<String>,
}

/// A map whose keys have changed, and the unit that hashes them again.
pub struct Rehash {
    pub unit: UnitKey,
    pub map: usize,
}

/// Checks a staged patch against the program's state, and builds what is to replace that.
pub fn prepare(stage: &mut Stage, moment: Moment) -> Result<Migration, Obstruction> {
    if stage.patch.reset {
        return prepare_reset(stage, moment);
    } else if !may_change_values(stage) {
        return match question(&stage.doubts) {
            Some(refusal) => Err(Obstruction::Refused(refusal)),
            None => Ok(Migration::default()),
        };
    }
    let mut conversions = Conversions::new(stage, Purpose::Migration);
    let mut refusal = match attempt(&mut conversions, moment) {
        Err(Obstruction::Refused(refusal)) if refusal.question.is_none() => refusal,
        other => return other,
    };
    // Whether a rerun will do is only known by trying what it would leave.
    if !moment.frames.is_empty() {
        let parked = Moment {
            frames: &[],
            threads: &[],
        };
        match attempt(&mut conversions, parked) {
            Ok(_) => refusal.ways.push(Way::Rerun),
            Err(Obstruction::Refused(other)) => refusal = other,
            Err(Obstruction::Wait(_)) => {}
        }
    }
    refusal.ways.push(Way::Reset);
    Err(Obstruction::Refused(refusal))
}

fn may_change_values(stage: &Stage) -> bool {
    let plan = &stage.patch.plan;
    let guesses = plan.passings.iter().any(|own| own.ground.guess().is_some());
    let gives_way = !stage.succession.keeps_names() && stage.succession.has_copies();
    stage.redescribed().next().is_some()
        || stage.retypes_global()
        || !plan.parts.is_empty()
        || guesses
        || gives_way
}

fn prepare_reset(stage: &Stage, moment: Moment) -> Result<Migration, Obstruction> {
    if moment
        .frames
        .iter()
        .any(|frame| frame.thread.member.is_main())
    {
        let reason = "the program must be parked before its globals are reset";
        return Err(Obstruction::Refused(Refusal::new(reason)));
    }
    let globals = stage.program.globals.ids();
    let discarded: Vec<GlobalId> = globals.filter(|&id| stage.is_deleted(id)).collect();
    let mut changed: FxHashSet<Dependency> = stage.redescribed().map(Dependency::Type).collect();
    for id in stage.program.globals.ids() {
        if stage.is_deleted(id) || *stage.new_declared(id) != stage.program.globals[id].declared {
            changed.insert(Dependency::Global(id));
        }
    }
    frames::add_retired_users(stage, &mut changed);
    Ok(Migration {
        changed,
        discarded,
        ..Migration::default()
    })
}

/// Deleted globals are migrated like any other, but values that the saved program cannot reach must not stand in the way
/// of its changes.
fn attempt(conversions: &mut Conversions, moment: Moment) -> Result<Migration, Obstruction> {
    let outcome = attempt_with(conversions, moment, Deleted::Kept);
    let stage = &conversions.stage;
    let has_deleted = || stage.program.globals.ids().any(|id| stage.is_deleted(id));
    if matches!(outcome, Err(Obstruction::Refused(_))) && has_deleted() {
        return attempt_with(conversions, moment, Deleted::Dropped);
    }
    outcome
}

fn attempt_with(
    conversions: &mut Conversions,
    moment: Moment,
    deleted: Deleted,
) -> Result<Migration, Obstruction> {
    let mut spans = roots::globals(conversions);
    let handovers = frames::handovers(conversions, moment);
    conversions.finish();
    let mut migration = Migration::default();
    if !conversions.changes_any() {
        return match question(&conversions.stage.doubts) {
            Some(refusal) => Err(Obstruction::Refused(refusal)),
            None => Ok(migration),
        };
    }
    let changed = &mut migration.changed;
    changed.extend(conversions.changed_types().map(Dependency::Type));
    let doomed = roots::judge_globals(conversions, &mut spans, deleted, changed);
    frames::add_retired_users(conversions.stage, changed);
    migration.promises = frames::check(conversions, moment, &handovers, changed)?;
    spans.extend(roots::frames(conversions, moment, &handovers));
    conversions.finish();
    let run = Run::new(conversions, moment);
    migration.built = run.convert(spans)?;
    // The pointers in a constant that stays where it is may have to be redirected.
    conversions.stage.writer.open_all();
    let is_unreached = |&id: &GlobalId| !migration.built.has_reached(id);
    migration.discarded = doomed.into_iter().filter(is_unreached).collect();
    (conversions.stage.changes.stored_cells).append(&mut migration.built.stored_cells);
    Ok(migration)
}

impl Migration {
    /// Swaps the new values in. The patch's own commit must follow at once.
    pub fn commit(mut self, world: &World, program: &mut Program) -> Committed {
        self.built.commit(world.own(), program);
        for id in self.discarded {
            program.globals.discard(id);
        }
        for promise in self.promises {
            promise.make();
        }
        if !self.changed.is_empty() {
            program.withdraw_all();
            for frame in code::all_frames(world) {
                frame.version.ask_for_checkpoints();
            }
        }
        let cells = self.changed.iter().filter_map(|changed| match changed {
            Dependency::Cell(id) => Some(*id),
            Dependency::Type(_) | Dependency::Global(_) => None,
        });
        Committed {
            unsafe_cells: cells.collect(),
            rehashes: std::mem::take(&mut self.built.rehashes),
            dropped: std::mem::take(&mut self.built.dropped),
        }
    }
}

/// Walks from the roots of a program in which nothing changes.
fn inspect<T>(
    program: &Program,
    moment: Moment,
    purpose: Purpose,
    walk: impl FnOnce(Run, Vec<Span>) -> T,
) -> T {
    let patch = Patch::default();
    let mut stage = Stage::empty(moment.threads[0].memory, program, &patch);
    let mut conversions = Conversions::new(&mut stage, purpose);
    let mut spans = roots::globals(&mut conversions);
    let handovers = frames::handovers(&mut conversions, moment);
    spans.extend(roots::frames(&mut conversions, moment, &handovers));
    conversions.finish();
    roots::leave_deleted(conversions.stage, &mut spans);
    walk(Run::new(&conversions, moment), spans)
}

/// Which of these cells a value holds that the program can reach.
pub fn find_stored(program: &Program, moment: Moment, cells: &[CellId]) -> FxHashSet<CellId> {
    inspect(program, moment, Purpose::Search, |run, roots| {
        run.search(roots, cells)
    })
}

/// What the program has allocated, and how much of that it cannot reach.
pub fn take_census(program: &Program, moment: Moment) -> Vec<Usage> {
    inspect(program, moment, Purpose::Census, |run, roots| {
        run.census(roots)
    })
}
