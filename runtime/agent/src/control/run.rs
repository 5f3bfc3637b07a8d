//! Runs `main`, and parks between its runs.

use std::sync::atomic::Ordering;

use flan_abi::UnitKey;

use super::clients::{State, clients};
use super::endings::{self, Whom};
use super::jobs::{self, Next};
use super::queue::{self, Command, PASSED_BOUNDARY};
use super::{attempts, fork, stale};
use crate::code::{initialise, program};
use crate::sys::flush_output;
use crate::world::{Member, Purpose, Thread};

/// Gives the status to exit with. A program that `parks` never does.
///
/// # Safety
///
/// This must be the main thread, and running, with no context.
pub unsafe fn run_for_good(main: &'static Member, arguments: [usize; 3], mut parks: bool) -> i32 {
    let enter = |work: &mut dyn FnMut(Thread)| {
        // SAFETY: the caller's promise.
        unsafe { main.enter(Purpose::Main, work) };
        main.is_lasting.store(false, Ordering::Relaxed);
        program().abandon_initialisers();
    };
    loop {
        let mut status = None;
        enter(&mut |thread| status = run(thread, arguments));
        // Somebody who chose `abort` means to go on working with it.
        if fork::is_child() || !parks && status.is_some() && !queue::queue().wants_park() {
            return status.unwrap_or(0);
        }
        parks = true;
        flush_output();
        let mut is_rerun = false;
        while !is_rerun {
            enter(&mut |thread| is_rerun = park(thread, status));
        }
    }
}

/// Initialises the globals that need it and runs `main`. Gives no status if it was aborted.
fn run(thread: Thread, arguments: [usize; 3]) -> Option<i32> {
    queue::update(|_| PASSED_BOUNDARY.store(false, Ordering::Relaxed));
    program().retry_abandoned(thread.memory, |_| true);
    initialise::run(thread);
    thread.stop_keeping();
    let entry = program().cells.find(&UnitKey::Entry);
    let entry = entry.filter(|_| !thread.is_transferring())?;
    let returned = thread.call(entry.stub(), arguments) as i32;
    (!thread.is_transferring()).then_some(returned)
}

/// Takes patches and evaluations, and says whether `main` is to run again. If not, a stop has been aborted, and the
/// program is still parked.
fn park(thread: Thread, status: Option<i32>) -> bool {
    queue::update(|queue| queue.is_aborting = false);
    stale::update(thread);
    clients().announce(State::Parked(status));
    attempts::retry(thread);
    loop {
        match jobs::next(thread, None) {
            Next::Transfer | Next::HandOver => return false,
            Next::Park => {
                if !thread.is_keeping() {
                    endings::end_others(thread, Whom::OfMain);
                }
                queue::update(|queue| queue.is_aborting = false);
                for reply in queue::update(|queue| std::mem::take(&mut queue.parking)) {
                    reply.send(Ok(()));
                }
            }
            Next::Command(Command::Rerun { reset }, reply) => {
                if reset {
                    let world = endings::stop_for_reset(thread);
                    world.keep();
                    program().reset_globals(&world, None);
                    stale::update(thread);
                }
                clients().announce(State::Running);
                queue::queue().is_between_runs = false;
                crate::world::rouse();
                reply.send(Ok(()));
                return true;
            }
            Next::Command(_, reply) => reply.fail("the program is parked, not stopped"),
        }
    }
}
