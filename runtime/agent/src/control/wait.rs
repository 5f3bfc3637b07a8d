//! The library's waits: for a lock, a channel, another thread or a time.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use flan_wire::messages::Reason;

use super::{break_loop, endings, jobs, queue, stop};
use crate::code::resume;
use crate::world::{self, Kind, Member, Purpose, Seated, Thread, lot};

/// What a wait is for.
pub struct Wait<'a> {
    /// It lasts while this is `expected`.
    pub word: Option<&'a AtomicI32>,
    pub expected: i32,
    pub longest: Option<Duration>,
    /// The thread that will end it, if that is known.
    pub owner: Option<&'static Member>,
}

pub fn wait(thread: Thread, wait: Wait) {
    let member = thread.member;
    attend(thread);
    if wait.longest.is_none() && !thread.is_transferring() {
        give_way_to_user(thread, &wait);
    }
    if thread.is_transferring()
        || wait
            .word
            .is_some_and(|word| !lot::join(member, word, wait.expected))
    {
        return;
    }
    let is_stuck = wait.longest.is_none() && !make_way(thread, wait.owner);
    if !is_stuck {
        thread.sleep(wait.longest);
    }
    if wait.word.is_some() {
        lot::leave(member);
    }
    if is_stuck {
        stop::stop(
            thread,
            Reason::Error,
            "this would wait for a thread that is stopped".into(),
        );
    }
    attend(thread);
}

/// A wait with no end in sight must not keep the program from being paused or run again.
fn give_way_to_user(thread: Thread, wait: &Wait) {
    if thread.purpose() == Some(Purpose::Evaluation) {
        let is_wanted = queue::update(|queue| queue.wants_pause || queue.wants_park());
        if is_wanted {
            stop::stop(thread, Reason::Error, "its wait was interrupted".into());
        }
    } else if thread.member.is_main() && wait.owner.is_none() && queue::queue().wants_park() {
        // A defer may be waiting to hear from threads that have been unwound.
        let may_answer = |other: &Member| {
            matches!(other.kind(), Kind::Spawned | Kind::Foreign) && !other.must_end.load(Relaxed)
        };
        let is_unchanged = |word: &AtomicI32| word.load(SeqCst) == wait.expected;
        if world::find(may_answer).is_none() && wait.word.is_some_and(is_unchanged) {
            endings::cut_main_short(thread);
        }
    }
}

fn attend(thread: Thread) {
    jobs::poll(thread, false);
    resume::leave_wait(thread);
}

/// An initialiser or an evaluation may be about to wait for a thread that is held. Lets that go on, unless the user has
/// it stopped. Says whether the wait can end.
fn make_way(thread: Thread, owner: Option<&'static Member>) -> bool {
    let member = thread.member;
    let Some(holder) = world::holder().filter(|_| !member.must_hold()) else {
        return true;
    };
    let may_help = |other: &Member| other != holder && other.kind() != Kind::Pool;
    let is_alone = || {
        !world::members()
            .iter()
            .any(|other| may_help(other) && !other.must_hold())
    };
    let is_blocked = match owner {
        Some(owner) => owner.must_hold(),
        None => member == holder && is_alone(),
    };
    if break_loop::is_in_progress() {
        return !is_blocked || member != holder;
    }
    match owner {
        _ if member == holder && stop::is_anyone_troubled() => thread.let_go(),
        Some(owner) if is_blocked => owner.excuse(),
        // It waits for the helpers of its `parallel-for`, which a stop in that has left held.
        Some(owner) if owner == member && member.seat.leads.load(Relaxed) != 0 => {
            for other in world::members() {
                if other.kind() == Kind::Pool && other.must_hold() {
                    other.release();
                }
            }
        }
        None if is_blocked => thread.let_go(),
        _ => {}
    }
    true
}

pub fn wake(word: usize, count: usize) {
    lot::wake(word, count);
    // It was let go only to give up a lock.
    if let Some(member) = world::own()
        && member.is_excused.load(Relaxed)
        && member.seat.locks.load(Relaxed) == 0
    {
        member.recall();
    }
}
