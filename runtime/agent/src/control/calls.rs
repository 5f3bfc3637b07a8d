//! The calls of Flan code that start on any thread: C's callbacks, spawned functions, and help with a `parallel-for`.

use std::sync::atomic::Ordering::Relaxed;

use super::{gathering, safe_point, watchman};
use crate::heap::TypeId;
use crate::world::{self, Kind, Member, Passed, Purpose, Seated, Thread};

/// The registry's place for a thread that this one is about to start.
pub fn expect_thread(is_pool: bool) -> &'static Member {
    watchman::start();
    let kind = if is_pool { Kind::Pool } else { Kind::Spawned };
    Member::register(kind, world::own())
}

/// Calls `work` in a context of its own, and says whether it returned.
///
/// # Safety
///
/// `work` may use the thread as a hook may. Unless it is new, this thread must be outside or at a safe point.
#[inline]
pub unsafe fn call_back(mut work: impl FnMut(Thread)) -> bool {
    let member = world::own().unwrap_or_else(register_foreign);
    let place = member.place().load(Relaxed);
    let outer = member.context();
    let mut passed = Passed::Freely;
    if member.come_in(outer) {
        passed = member.pass_at_door();
        // Its caller has a lock that the holder is waiting for, and the program is in no state to be run.
        if member.recall() {
            member.go_outside(place);
            return false;
        }
    }
    let run = |thread: Thread| {
        if passed == Passed::AsHolder {
            super::break_loop::take_over(thread);
            safe_point::reach(thread);
        }
        if !thread.is_transferring() {
            work(thread);
        }
        if outer == 0 {
            gathering::rest(thread);
        }
    };
    // SAFETY: it has come in.
    let has_finished = unsafe { member.enter(Purpose::Callback, run) };
    if outer == 0 && member.wants_attention() {
        forget_orders(member);
    }
    member.recall();
    member.go_outside(place);
    has_finished
}

#[cold]
fn register_foreign() -> &'static Member {
    watchman::start();
    let member = Member::register(Kind::Foreign, None);
    member.adopt();
    member
}

/// They were for frames that are gone now.
fn forget_orders(member: &Member) {
    member.take_orders();
    member.must_end.store(false, Relaxed);
    member.is_abandoned.store(false, Relaxed);
}

/// # Safety
///
/// This must be the new thread that `member` was expecting, and `code` Flan code that takes one word.
pub unsafe fn run_thread(
    member: &'static Member,
    kept: Option<TypeId>,
    code: usize,
    argument: usize,
) {
    member.adopt();
    let purpose = kept.map_or(Purpose::Pool, Purpose::Task);
    // SAFETY: it has counted as running since it was expected.
    unsafe { member.enter(purpose, |thread| _ = thread.call(code, [argument, 0, 0])) };
    forget_orders(member);
    gathering::forget(member);
    member.go_outside(0);
}

pub fn help(thread: Thread, code: usize, argument: usize) {
    let member = thread.member;
    // SAFETY: it is in a hook.
    unsafe {
        member.enter(Purpose::Help, |thread| {
            _ = thread.call(code, [argument, 0, 0])
        })
    };
    if member.wants_attention() {
        forget_orders(member);
    }
}
