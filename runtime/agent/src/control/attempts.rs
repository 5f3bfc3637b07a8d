//! Trying a patch, and trying it again if the program's threads are not where it can go in.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use flan_wire::messages::Event;
use flan_wire::outcome::{Outcome, Verdict};

use super::clients::clients;
use super::queue::{self, Waiting};
use super::{break_loop, endings, gathering, install, safe_point};
use crate::code::load::LoadedPatch;
use crate::code::{self, initialise, program};
use crate::debug;
use crate::migrate::Delay;
use crate::sys::threads::dispose;
use crate::world::{self, Member, Patience, Thread, World};

/// How long the world is first kept waiting for one thread to come to a safe point. It doubles a few times.
const FIRST_PATIENCE: Duration = Duration::from_millis(4);
const DOUBLINGS: u32 = 3;
/// Trying again unasked takes at most one part in this many of the program's time.
const SHARE_OF_TIME: u32 = 10;
/// How often one try waits for threads to come to rest, since others may be in the way by then.
const ROUNDS: u32 = 3;
/// With other threads, the world is not stopped only to unload fewer modules than this.
const WORTH_UNLOADING: usize = 16;

fn stop_world(thread: Thread, waiting: &Waiting) -> Result<World, &'static Member> {
    if waiting.loaded.patch.reset && thread.member.is_main() && code::frames(thread).is_empty() {
        return Ok(endings::stop_for_reset(thread));
    }
    let patience = match waiting.misses {
        _ if break_loop::is_in_progress() => Patience::Endless,
        0 => Patience::Polite(FIRST_PATIENCE),
        misses if misses <= DOUBLINGS => Patience::Polite(FIRST_PATIENCE * (1 << misses)),
        _ => Patience::Firm(FIRST_PATIENCE * (1 << DOUBLINGS)),
    };
    safe_point::try_to_stop_world(thread, patience)
}

/// Says whether the patch was installed, and changed what the program does.
pub(super) fn try_patch(thread: Thread, mut waiting: Waiting) -> bool {
    let first_started = Instant::now();
    let mut reason = String::new();
    let mut is_examined = true;
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let world = match stop_world(thread, &waiting) {
            Ok(world) => world,
            Err(running) => {
                waiting.misses += 1;
                is_examined = false;
                reason = format!("thread {} has not come to a loop or a call", running.id());
                gathering::turn_on(true);
                break;
            }
        };
        let mut delay = match install::install(&world, &mut waiting.loaded) {
            Ok(outcome) => return conclude(world, waiting.loaded, outcome, started),
            Err(delay) => delay,
        };
        if abandon_doomed(&delay) {
            continue;
        }
        waiting.needs_checkpoint |= delay.is_for_main;
        waiting.is_wanted_at_checkpoint = delay.is_for_main;
        let members = ask_to_rest(&world, &delay);
        reason = delay
            .others
            .drain(..)
            .next()
            .map(|first| first.reason)
            .unwrap_or_default();
        if delay.is_for_main || !world.is_outermost() || break_loop::is_in_progress() {
            gathering::turn_on(true);
            break;
        }
        let is_worth_waiting = gathering::ask(&members);
        drop(world);
        if !is_worth_waiting || !gathering::await_rest(thread, &members) {
            break;
        }
    }
    waiting.due = first_started + first_started.elapsed() * SHARE_OF_TIME;
    if !reason.is_empty() && reason != waiting.reason {
        let id = waiting.loaded.patch.id;
        waiting.reason.clone_from(&reason);
        clients().broadcast(&Event::Postponed {
            id,
            reason,
            is_examined,
        });
    }
    queue::update(|queue| queue.postpone(waiting));
    false
}

/// A thread that is still in C from an earlier run of `main` would only run its defers, so it gives way, unless it
/// would leave a `Mutex` locked. Says whether any has.
fn abandon_doomed(delay: &Delay) -> bool {
    let mut has_any = false;
    for thread in delay.others.iter().map(|awaited| awaited.thread) {
        let member = thread.member;
        if member.must_end.load(Relaxed)
            && member.seat.locks.load(Relaxed) == 0
            && !member.is_abandoned.load(Relaxed)
        {
            endings::abandon(thread);
            program().keeps_old_globals = true;
            has_any = true;
        }
    }
    has_any
}

/// Has the threads that are in the way call the agent at their checkpoints. Gives those other than the main one.
fn ask_to_rest(world: &World, delay: &Delay) -> Vec<&'static Member> {
    let mut threads: Vec<Thread> = world
        .threads()
        .filter(|thread| delay.is_for_main && thread.member.is_main())
        .collect();
    for awaited in &delay.others {
        // A helper is done before its leader is.
        let leader = debug::leader_of(world, awaited.thread);
        threads.push(leader.map_or(awaited.thread, |(leader, _)| leader));
    }
    for &thread in &threads {
        if ask_for_checkpoint(thread) && thread.member != world.own().member {
            thread.member.bell.ring();
        }
    }
    let members = threads.iter().map(|thread| thread.member);
    members.filter(|member| !member.is_main()).collect()
}

/// Says whether it is in a wait that it will leave for that.
fn ask_for_checkpoint(thread: Thread) -> bool {
    let frames = code::frames(thread);
    for frame in frames
        .iter()
        .filter(|frame| frame.at().frame_loop.is_some())
    {
        frame.version.ask_for_checkpoints();
    }
    frames.first().is_some_and(|frame| frame.at().is_wait)
}

fn conclude(
    world: World,
    loaded: Box<LoadedPatch>,
    mut outcome: Outcome,
    started: Instant,
) -> bool {
    let is_installed = outcome.verdict == Verdict::Installed;
    let has_changed = is_installed && loaded.patch.changes_program();
    if is_installed && loaded.patch.reset {
        world.keep();
    }
    // The others go on before the clients are told, unless they must not see a new global yet.
    let is_alone = world.all().len() == 1;
    outcome.pause_nanos = started.elapsed().as_nanos() as u64;
    let mut modules = Vec::new();
    let mut world = Some(world);
    gathering::end();
    if !is_alone && !program().has_due_initialisers() {
        modules = world
            .take()
            .map(|world| code::sweep(&world))
            .unwrap_or_default();
        outcome.pause_nanos = started.elapsed().as_nanos() as u64;
    }
    if outcome.news.is_news() {
        clients().unclaimed = loaded.patch.is_unasked.then(|| outcome.clone());
    }
    install::publish(outcome);
    modules.extend(world.iter().flat_map(code::sweep));
    dispose((loaded, modules));
    if let Some(world) = &world {
        initialise::run(world.own());
    }
    has_changed
}

/// Tries the waiting patch again, or has that done at the main thread's next checkpoint.
pub(super) fn retry(thread: Thread) -> bool {
    let is_in_loop = code::frames(thread)
        .iter()
        .any(|frame| frame.at().frame_loop.is_some());
    let mut queue = queue::queue();
    let Some(waiting) = &mut queue.waiting else {
        return false;
    };
    if waiting.needs_checkpoint && is_in_loop {
        waiting.is_wanted_at_checkpoint = true;
        drop(queue);
        ask_for_checkpoint(thread);
        return false;
    }
    let waiting = queue.waiting.take();
    drop(queue);
    waiting.is_some_and(|waiting| try_patch(thread, waiting))
}

/// The main thread is at a checkpoint.
pub fn retry_at_checkpoint(thread: Thread) {
    let waiting = queue::update(|queue| match queue.evaluation {
        Some(_) => None,
        None => queue
            .waiting
            .take_if(|waiting| waiting.is_wanted_at_checkpoint),
    });
    if let Some(mut waiting) = waiting {
        waiting.is_wanted_at_checkpoint = false;
        if try_patch(thread, waiting) {
            world::rouse();
        }
    }
}

/// Unloads what evaluations have left.
pub(super) fn tidy(thread: Thread) {
    static LEFT: AtomicUsize = AtomicUsize::new(0);
    let is_alone = world::members().len() == 1;
    let count = program().unloadable_count();
    if (is_alone || count >= LEFT.load(Relaxed) + WORTH_UNLOADING)
        && let Ok(world) = safe_point::try_to_stop_world(thread, Patience::Polite(FIRST_PATIENCE))
    {
        dispose(code::sweep(&world));
        LEFT.store(program().unloadable_count(), Relaxed);
    }
    LEFT.fetch_min(count, Relaxed);
}
