//! Ending the other threads when `main` is left, since it will start them again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::break_loop;
use super::safe_point::stop_world;
use super::stop::troubles;
use crate::code::{self, program, resume};
use crate::debug;
use crate::world::{self, Activity, Entry, Kind, Member, Purpose, Thread, World};

/// How often the main thread looks whether they have ended.
const LOOK_INTERVAL: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Whom {
    /// Not those that a global's initialiser started.
    OfMain,
    All,
}

/// Tells the threads to unwind. `kinds` are those that it is for.
fn doom(world: &World, whom: Whom, kinds: &[Kind]) {
    let is_spared = |thread: Thread| {
        whom == Whom::OfMain && !thread.member.is_main() && thread.member.is_lasting.load(Relaxed)
    };
    for thread in world
        .threads()
        .filter(|thread| kinds.contains(&thread.member.kind()))
    {
        let is_doomed = match thread.member.kind() {
            Kind::Pool => {
                debug::leader_of(world, thread).is_some_and(|(leader, _)| !is_spared(leader))
            }
            _ => !is_spared(thread),
        };
        if is_doomed && !thread.member.must_end.swap(true, Relaxed) {
            troubles().retain(|trouble| trouble.member != thread.member);
            thread.member.give_orders();
        }
    }
}

pub(super) fn doom_others(world: &World, whom: Whom) {
    doom(world, whom, &[Kind::Spawned, Kind::Pool, Kind::Foreign]);
}

/// Whether a thread will go on unwinding by itself. One that is in C, or waits in a defer, does so when it can.
fn is_ending(thread: Thread) -> bool {
    let member = thread.member;
    member.must_end.load(Relaxed)
        && match member.activity() {
            Activity::Held => true,
            Activity::Waiting => member.bell.has_rung(),
            Activity::InC => !member.is_in_c(),
        }
}

/// On the main thread, before its own defers free what the others use.
pub(super) fn end_others(thread: Thread, whom: Whom) {
    doom_others(&stop_world(thread), whom);
    // A stop in progress is being left.
    thread.stop_keeping();
    thread.let_go();
    loop {
        let world = stop_world(thread);
        // C may call back at any time, so only those that have been started meanwhile are added.
        doom(&world, whom, &[Kind::Spawned, Kind::Pool]);
        if !world.threads().skip(1).any(is_ending) {
            drop(world);
            return thread.let_go();
        }
        drop(world);
        thread.let_go();
        thread.outside(|| std::thread::sleep(LOOK_INTERVAL));
    }
}

/// Whether an initialiser is running whose global some thread that outlasts `main` would see half made.
pub(super) fn must_finish_initialiser() -> bool {
    let outlasts = |member: &Member| match member.kind() {
        Kind::Foreign => true,
        Kind::Spawned => member.is_lasting.load(Relaxed),
        Kind::Main | Kind::Pool => false,
    };
    world::main().is_lasting.load(Relaxed) && world::find(outlasts).is_some()
}

/// Leaves `main` from one of its defers, without the rest of them.
pub(super) fn cut_main_short(thread: Thread) {
    if thread.purpose() == Some(Purpose::Main)
        && !break_loop::is_in_progress()
        && let Some(entry) = outermost(thread)
    {
        end_others(thread, Whom::OfMain);
        escape(thread, entry);
    }
}

/// Ends the other threads, and stops the world until the globals have been initialised again.
pub(super) fn stop_for_reset(thread: Thread) -> World {
    if !thread.is_keeping() {
        end_others(thread, Whom::All);
    }
    let world = stop_world(thread);
    for other in world.threads().skip(1) {
        if !code::frames(other).is_empty() {
            abandon(other);
        }
    }
    let is_abandoned = |thread: &Thread| thread.member.is_abandoned.load(Relaxed);
    program().keeps_old_globals = world.all().iter().any(is_abandoned);
    world
}

/// Makes a held thread leave Flan code with no defers, as soon as it goes on.
pub(super) fn abandon(thread: Thread) {
    resume::abandon(&code::frames(thread));
    thread.member.is_abandoned.store(true, Relaxed);
    thread.member.give_orders();
}

/// What such a thread then does. Its frames must not be looked at.
pub(super) fn give_up(thread: Thread) {
    if let Some(outermost) = outermost(thread) {
        thread.member.keep_orders();
        thread.escape(outermost);
    }
}

/// Gives up this thread's frames inside one of its entries, with no defers.
pub(super) fn escape(thread: Thread, entry: Entry) -> ! {
    let entries = thread.entries();
    let inside = entries.iter().position(|own| own.context == entry.context);
    let inside = &entries[..inside.map_or(0, |index| index + 1)];
    let mut frames = code::frames(thread);
    frames.retain(|frame| inside.iter().any(|own| own.context == frame.thread.context));
    resume::abandon(&frames);
    thread.escape(entry)
}

/// The entry that has all of a thread's frames of the user's code.
pub(super) fn outermost(thread: Thread) -> Option<Entry> {
    thread
        .entries()
        .into_iter()
        .rfind(|entry| entry.purpose != Purpose::Pool)
}
