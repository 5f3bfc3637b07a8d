//! A thread that cannot go on, or has been asked not to. It stops the program, and waits until a restart is chosen for it.

use std::io::IsTerminal;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use flan_abi::UNHANDLED_STATUS;
use flan_wire::messages::Reason;

use super::clients::clients;
use super::endings::{self, Whom};
use super::queue::queue;
use super::{break_loop, evaluate, fork, journal, safe_point};
use crate::debug::{self, Mistake, where_stopped};
use crate::sys::{flush_output, lock};
use crate::world::{self, ABORT, Kind, Member, Patience, Thread};

#[derive(Clone)]
pub(super) struct Trouble {
    pub id: u64,
    pub member: &'static Member,
    pub reason: Reason,
    pub condition: String,
    pub mistake: Option<Mistake>,
}

/// Oldest first. Several threads may fail at once, and an initialiser may during a stop.
pub(super) fn troubles() -> MutexGuard<'static, Vec<Trouble>> {
    static TROUBLES: Mutex<Vec<Trouble>> = Mutex::new(Vec::new());
    lock(&TROUBLES)
}

pub(super) fn is_anyone_troubled() -> bool {
    !troubles().is_empty()
}

/// Whether a stop in progress is for a memory fault.
pub(super) fn has_faulted() -> bool {
    troubles()
        .iter()
        .any(|trouble| trouble.reason == Reason::Fault)
}

/// Whether anyone can be expected to deal with a stop. If they have yet to come, says how.
fn is_attended(thread: Thread, reason: Reason, condition: &str) -> bool {
    if is_anyone_troubled() || !clients().is_empty() {
        return true;
    } else if !std::io::stderr().is_terminal() {
        return false;
    }
    let what = if reason.is_failure() {
        "unhandled error: "
    } else {
        ""
    };
    eprintln!(
        "{}: {what}{condition}\n\
         The program is stopped, and waiting for an editor or `flan-lsp --attach {}`.",
        where_stopped(thread),
        std::process::id()
    );
    true
}

/// Stops until a restart is chosen, which may start a transfer. Says whether it stopped at all.
pub fn stop(thread: Thread, reason: Reason, condition: String) -> bool {
    static COUNT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    flush_output();
    if fork::is_child() {
        return false;
    } else if evaluate::intercept(thread, reason, &condition) {
        return true;
    } else if journal::is_open() {
        if reason.is_failure() {
            journal::end_with(&format!("{}: {condition}", where_stopped(thread)));
        }
        return false;
    } else if !is_attended(thread, reason, &condition) {
        return false;
    }
    let member = thread.member;
    if reason.is_failure() && gives_way_to_rerun(thread) {
        go_on(thread, reason);
        return true;
    }
    let id = COUNT.fetch_add(1, Relaxed);
    let trouble = Trouble {
        id,
        member,
        reason,
        condition,
        mistake: Mistake::being_raised(),
    };
    troubles().push(trouble.clone());
    // It may be an initialiser's, and waiting for this thread.
    if let Some(holder) = world::holder() {
        holder.bell.ring();
    }
    let is_open = || troubles().iter().any(|own| own.id == id);
    while is_open() && !thread.is_transferring() && !member.is_abandoned.load(Relaxed) {
        match world::stop_world(thread, Patience::Endless) {
            Ok(world) => break_loop::begin(world, &trouble),
            Err(_) => safe_point::pass(thread),
        }
    }
    troubles().retain(|own| own.id != id);
    if member.wants_attention() {
        safe_point::pass(thread);
    }
    go_on(thread, reason);
    true
}

/// A thread that fails again and again must not keep a rerun from being done. A callback is left, and another thread waits
/// until the rerun is over, which may have ended it. Says whether it is to unwind.
fn gives_way_to_rerun(thread: Thread) -> bool {
    let member = thread.member;
    while matches!(member.kind(), Kind::Spawned | Kind::Foreign) && queue().is_between_runs {
        if member.kind() == Kind::Foreign {
            member.must_end.store(true, Relaxed);
            member.keep_orders();
        } else if !member.must_end.load(Relaxed) {
            thread.sleep(None);
            safe_point::pass(thread);
        }
        if member.must_end.load(Relaxed) || member.is_abandoned.load(Relaxed) {
            return true;
        }
    }
    false
}

fn go_on(thread: Thread, reason: Reason) {
    let member = thread.member;
    if member.is_abandoned.load(Relaxed) {
        return endings::give_up(thread);
    }
    let has_faulted = reason == Reason::Fault;
    let is_aborted = member.is_main() && queue().wants_park();
    let mut given_up = None;
    if is_aborted || member.must_end.load(Relaxed) {
        let may_unwind = if is_aborted {
            debug::may_abort(thread)
        } else {
            debug::may_leave(thread)
        };
        if is_aborted {
            endings::end_others(thread, Whom::OfMain);
        }
        thread.transfer(ABORT);
        given_up = endings::outermost(thread).filter(|_| has_faulted || !may_unwind);
    } else if has_faulted {
        given_up = thread.entries().first().copied();
    }
    // No transfer can get out of here, so the frames are given up without their defers.
    if let Some(entry) = given_up {
        break_loop::forget_own(member);
        endings::escape(thread, entry);
    }
}

/// No handler can take this error, so it stops the program, or ends it as an unhandled error does.
pub fn overflow(thread: Thread) {
    const CONDITION: &str = "(StackOverflow {})";
    if !stop(thread, Reason::Error, CONDITION.into()) {
        eprintln!("{}: unhandled error: {CONDITION}", where_stopped(thread));
        std::process::exit(UNHANDLED_STATUS);
    }
}
