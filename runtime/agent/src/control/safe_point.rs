//! What any thread does at a safe point: it is held if the world is stopped, and then carries out its orders.

use std::sync::atomic::Ordering::Relaxed;

use super::{break_loop, endings, jobs};
use crate::debug;
use crate::world::{self, ABORT, Member, Passed, Patience, Thread, Unstopped, World};

#[inline]
pub fn reach(thread: Thread) {
    if thread.member.wants_attention() {
        pass(thread);
        obey(thread);
    }
}

/// Waits while another thread has the world stopped. The main thread takes a stop over, since what is evaluated there
/// may need its window.
#[cold]
pub(super) fn pass(thread: Thread) {
    loop {
        let offer = break_loop::offer_to_attend(thread);
        let passed = thread.pass();
        drop(offer);
        match passed {
            Passed::Freely => return,
            Passed::AsHolder => break_loop::take_over(thread),
        }
    }
}

pub(super) fn obey(thread: Thread) {
    let member = thread.member;
    if !member.take_orders() {
        return;
    }
    if member.is_abandoned.load(Relaxed) {
        endings::give_up(thread);
    } else if member.is_main() {
        jobs::attend(thread, false);
    } else if member.must_end.load(Relaxed) {
        member.keep_orders();
        if debug::may_leave(thread) {
            thread.transfer(ABORT);
        }
    }
}

/// Stops the world, once any other thread that has stopped it has let it go on. Otherwise gives the thread that is not
/// at a safe point yet.
pub(super) fn try_to_stop_world(
    thread: Thread,
    patience: Patience,
) -> Result<World, &'static Member> {
    loop {
        match world::stop_world(thread, patience) {
            Ok(world) => return Ok(world),
            Err(Unstopped::Taken) => pass(thread),
            Err(Unstopped::WaitingFor(running)) => return Err(running),
        }
    }
}

pub fn stop_world(thread: Thread) -> World {
    loop {
        if let Ok(world) = try_to_stop_world(thread, Patience::Endless) {
            return world;
        }
    }
}
