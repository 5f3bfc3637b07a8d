//! Runs `main`, and parks between its runs.

use std::sync::atomic::Ordering;

use flan_abi::{Context, UnitKey, offset};

use super::clients::{State, clients};
use super::jobs::{self, Next};
use super::queue::{self, Command, PASSED_BOUNDARY};
use super::{faults, install, stale};
use crate::code::{initialise, program};
use crate::sys::flush_output;
use crate::world::Thread;

/// Gives the status to exit with. A program that `parks` never does.
pub fn run_for_good(thread: Thread, arguments: [usize; 3], mut parks: bool) -> i32 {
    loop {
        let status = run(thread, arguments);
        // Somebody who chose `abort` means to go on working with it.
        parks |= status.is_none() || !queue::queue().parking.is_empty();
        if !parks {
            return status.unwrap_or(0);
        }
        flush_output();
        while !park(thread, status) {}
    }
}

/// Initialises the globals that need it and runs `main`. Gives no status if it was aborted.
fn run(thread: Thread, arguments: [usize; 3]) -> Option<i32> {
    queue::update(|_| PASSED_BOUNDARY.store(false, Ordering::Relaxed));
    program().retry_abandoned(thread.memory, |_| true);
    let mut status = None;
    faults::guard(|| {
        initialise::run(thread);
        let entry = program().cells.find(&UnitKey::Entry);
        if let Some(entry) = entry.filter(|_| !thread.is_transferring()) {
            let returned = thread.call(entry.stub(), arguments) as i32;
            status = (!thread.is_transferring()).then_some(returned);
        }
    });
    clear(thread);
    status
}

fn clear(thread: Thread) {
    thread.memory.zero(thread.context, size_of::<Context>());
    thread.set(offset!(Context.stack_limit), thread.stack_limit());
    program().abandon_initialisers();
}

/// Takes patches and evaluations, and says whether `main` is to run again. If not, a new global's initialiser has
/// stopped and been aborted, and the program is still parked.
fn park(thread: Thread, status: Option<i32>) -> bool {
    stale::update(thread);
    clients().announce(State::Parked(status));
    let mut is_rerun = false;
    faults::guard(|| {
        install::retry_waiting(thread, None);
        is_rerun = await_rerun(thread);
    });
    clear(thread);
    is_rerun
}

fn await_rerun(thread: Thread) -> bool {
    loop {
        match jobs::next(thread) {
            Next::Transfer => return false,
            Next::Park => {
                for reply in queue::update(|queue| std::mem::take(&mut queue.parking)) {
                    reply.send(Ok(()));
                }
            }
            Next::Command(Command::Rerun { reset }, reply) => {
                if reset {
                    program().reset_globals(thread.memory, None);
                    stale::update(thread);
                }
                clients().announce(State::Running);
                reply.send(Ok(()));
                return true;
            }
            Next::Command(_, reply) => reply.fail("the program is parked, not stopped"),
        }
    }
}
