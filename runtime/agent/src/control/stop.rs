//! The break loop: a program that has stopped where it is, with its stack intact.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;

use flan_abi::UNHANDLED_STATUS;
use flan_wire::messages::{Reason, Stop};

use super::clients::{Reply, State, clients};
use super::evaluate;
use super::jobs::{self, Next};
use super::queue::{self, Command};
use crate::code::{Frame, program};
use crate::debug::{self, Restarts, where_stopped};
use crate::sys::flush_output;
use crate::sys::jump::{self, Guard};
use crate::world::{self, ABORT, Thread};

thread_local! {
    static STOPS_SO_FAR: Cell<u64> = const { Cell::new(0) };
    /// The stops in progress, innermost last.
    static STOPS: RefCell<Vec<Stop>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn innermost() -> Option<Stop> {
    STOPS.with_borrow(|stops| stops.last().cloned())
}

/// Whether a stop in progress is for a memory fault.
pub(super) fn has_faulted() -> bool {
    STOPS.with_borrow(|stops| stops.iter().any(|stop| stop.reason == Reason::Fault))
}

/// Whether anyone can be expected to deal with a stop. If they have yet to come, says how.
fn is_attended(thread: Thread, reason: Reason, condition: &str) -> bool {
    if !clients().is_empty() {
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
    flush_output();
    if !world::is_main() {
        return stop_other_thread(thread, reason, &condition);
    } else if evaluate::intercept(thread, reason, &condition) {
        return true;
    } else if STOPS.with_borrow(Vec::is_empty) && !is_attended(thread, reason, &condition) {
        return false;
    }
    let frames = debug::shown_frames(thread);
    let restarts = Restarts::new(thread, reason);
    STOPS_SO_FAR.set(STOPS_SO_FAR.get() + 1);
    let stop = Stop {
        number: STOPS_SO_FAR.get(),
        reason,
        condition,
        restarts: restarts.describe(thread),
        frames: frames
            .iter()
            .map(|frame| debug::describe(thread, frame))
            .collect(),
    };
    STOPS.with_borrow_mut(|stops| stops.push(stop.clone()));
    clients().announce(State::Stopped(stop));
    let reply = await_restart(thread, &restarts, &frames);
    STOPS.with_borrow_mut(Vec::pop);
    let state = match innermost() {
        Some(outer) if !thread.is_transferring() => State::Stopped(outer),
        _ => State::Running,
    };
    if thread.is_transferring() {
        // A frame loop in optimised code would stay on that code's slow path.
        program().withdraw_all();
    }
    clients().announce(state);
    if let Some(reply) = reply {
        reply.send(Ok(()));
    }
    world::set_resting(false);
    // No transfer can get out of here, so `main` is given up without its defers.
    if thread.target() == ABORT && (reason == Reason::Fault || !debug::may_abort(thread)) {
        STOPS.take();
        jump::escape(Guard::Outermost);
    }
    true
}

/// Gives who chose it, unless something else has started a transfer.
fn await_restart(thread: Thread, restarts: &Restarts, frames: &[Frame]) -> Option<Reply> {
    loop {
        let (command, reply) = match jobs::next(thread) {
            Next::Command(command, reply) => (command, reply),
            Next::Park => {
                thread.transfer(ABORT);
                return None;
            }
            Next::Transfer => return None,
        };
        match command {
            Command::Locals { frame } => {
                let locals = frames.get(frame).map(|frame| debug::locals(thread, frame));
                reply.send(locals.ok_or_else(|| format!("there is no frame {frame}")));
            }
            Command::Restart(choice) => match restarts.take(thread, &choice, frames) {
                Ok(()) => return Some(reply),
                Err(why) => reply.fail(&why),
            },
            Command::Rerun { .. } => reply.fail("the program is not parked"),
        }
    }
}

/// A callback on another thread has no break loop. The program pauses instead, with its state, and the thread stays.
fn stop_other_thread(thread: Thread, reason: Reason, condition: &str) -> bool {
    if !reason.is_failure() || clients().is_empty() {
        return false;
    }
    eprintln!(
        "{}: unhandled error on another thread, which cannot go on: {condition}",
        where_stopped(thread)
    );
    queue::submit(|queue| queue.wants_pause = true);
    loop {
        std::thread::park();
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
