//! The old code that can still run, because a call is in it or a value holds it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use flan_abi::UnitKey;
use flan_wire::messages::Event;
use flan_wire::outcome::Stale;

use super::clients::clients;
use super::queue::queue;
use super::safe_point;
use crate::code::{self, CellId, CellState, Frame, Program, Version, program, resume};
use crate::migrate::{self, Moment};
use crate::sys::lock;
use crate::world::{Patience, Thread, World};

/// Looking again at frame boundaries takes at most one part in this many of the program's time.
const SHARE_OF_TIME: u32 = 200;

/// A look that cannot stop the world this soon is put off.
const PATIENCE: Patience = Patience::Polite(Duration::from_millis(2));

/// Whether there is old code that may come to its end, and when to look again.
static IS_ANY: AtomicBool = AtomicBool::new(false);
static NEXT_LOOK: Mutex<Option<Instant>> = Mutex::new(None);

fn is_stale(program: &Program, frame: &Frame) -> bool {
    let version = frame.version;
    let own = frame.cell();
    if own == version.cell && matches!(version.unit.description.key, UnitKey::Evaluation(_)) {
        return false;
    }
    let is_same_fn = |newest: &Version| {
        version
            .fn_code(own)
            .is_some_and(|code| newest.fn_code(own) == Some(code))
    };
    match program.cells.newest(own) {
        Some(newest) if newest.links.meaning != version.links.meaning && !is_same_fn(newest) => {
            !resume::takes_over_whole(frame, newest)
        }
        // The save that changes the code before a frame loop says so, even once the loop has been taken over.
        Some(_) => resume::call_of(frame)
            .is_some_and(|call| call.skipped_in.get() == Some(program.manifest.saves)),
        None => true,
    }
}

/// Whether a retired callback leads to old code. It only calls its function's cell.
fn is_stale_callback(program: &Program, id: CellId) -> Option<bool> {
    let Some(UnitKey::Callback(function)) = program.cells[id].key() else {
        return None;
    };
    let target = program.cells.find(&UnitKey::Function(function.clone()));
    let is_current = target.is_some_and(|target| program.cells.newest(target).is_some());
    Some(!is_current || program.cells[id].state == CellState::Trapped)
}

/// The retired functions that a value holds. Only C knows whether it still has a callback, so that is assumed.
fn stored(program: &mut Program, moment: Moment, runs_old_code: bool) -> Vec<CellId> {
    let mut retired = std::mem::take(&mut program.maybe_stored);
    retired.sort_unstable();
    retired.dedup();
    retired.retain(|&id| {
        let state = program.cells.get(id).map(|cell| cell.state);
        matches!(state, Some(CellState::Retired | CellState::Trapped))
    });
    let (callbacks, mut others): (Vec<CellId>, Vec<CellId>) =
        (retired.into_iter()).partition(|&id| is_stale_callback(program, id).is_some());
    let mut held: Vec<CellId> = callbacks.clone();
    held.retain(|&id| is_stale_callback(program, id) == Some(true));
    if !others.is_empty() {
        let found = migrate::find_stored(program, moment, &others);
        held.extend(others.iter().filter(|id| found.contains(id)));
        // Only old code can store an old function again, but a half-evaluated expression may have one in hand.
        let is_settled = !moment.frames.iter().any(|frame| frame.at().holds_address);
        if held.is_empty() && !runs_old_code && is_settled {
            others.clear();
        }
    }
    program.maybe_stored = [callbacks, others].concat();
    held
}

pub fn find(world: &World) -> Vec<Stale> {
    let started = Instant::now();
    let mut program = program();
    let frames = code::all_frames(world);
    let mut all: Vec<Stale> = Vec::new();
    let mut add = |program: &Program, name: &str, id: CellId| {
        if all.iter().all(|known| known.name != name) {
            let cell = &program.cells[id];
            let own = cell
                .version()
                .map_or(cell, |version| &program.cells[version.cell]);
            let path = own.key().and_then(UnitKey::path).cloned();
            let name = name.into();
            let is_trapped = cell.state == CellState::Trapped;
            all.push(Stale {
                name,
                path,
                is_trapped,
            });
        }
    };
    let mut runs_old_code = false;
    for frame in frames.iter().filter(|frame| is_stale(&program, frame)) {
        runs_old_code = true;
        add(&program, &frame.version.unit.name, frame.version.cell);
    }
    let threads: Vec<Thread> = world.threads().collect();
    let moment = Moment {
        threads: &threads,
        frames: &frames,
    };
    for id in stored(&mut program, moment, runs_old_code) {
        add(&program, &program.cells[id].label, id);
    }
    IS_ANY.store(!all.is_empty(), Ordering::Relaxed);
    put_off(started);
    all
}

/// Has the next update look, though there has been no save.
pub fn suspect() {
    IS_ANY.store(true, Ordering::Relaxed);
}

fn put_off(started: Instant) {
    *lock(&NEXT_LOOK) = Some(started + started.elapsed() * SHARE_OF_TIME);
}

/// Tells the clients if other old code can run than they were last told.
pub fn update(thread: Thread) {
    if !IS_ANY.load(Ordering::Relaxed) {
        return;
    }
    let started = Instant::now();
    let stale = safe_point::try_to_stop_world(thread, PATIENCE).map(|world| find(&world));
    put_off(started);
    let Ok(stale) = stale else { return };
    let mut clients = clients();
    if clients.stale != stale {
        clients.stale.clone_from(&stale);
        clients.broadcast(&Event::StaleChanged { stale });
    }
}

/// The same at a frame boundary, now and then.
#[inline]
pub fn watch(thread: Thread) {
    let is_due = || lock(&NEXT_LOOK).is_some_and(|next| next <= Instant::now());
    if IS_ANY.load(Ordering::Relaxed) && is_due() && queue().evaluation.is_none() {
        update(thread);
    }
}
