//! Does the queue's jobs on the program's thread: at frame boundaries and polls, and while it is stopped or parked.

use std::sync::atomic::Ordering;

use flan_wire::messages::Reason;

use super::clients::Reply;
use super::queue::{self, Command, HAS_WORK, Job, PASSED_BOUNDARY, Queue, queue};
use super::{evaluate, install, stale, stop, window};
use crate::code::{self, Optimised, initialise, program};
use crate::debug;
use crate::sys::threads::dispose;
use crate::world::{self, ABORT, Thread};

/// What a stopped or parked program must see to itself.
pub enum Next {
    Command(Command, Reply),
    Park,
    /// A job has started a transfer that leaves the stop.
    Transfer,
}

enum Done {
    /// Nothing that the program can see has changed.
    Quietly,
    Changed,
    Command(Command, Reply),
}

/// A frame boundary. Says whether anything was installed or evaluated.
#[inline]
pub fn boundary(thread: Thread) -> bool {
    if !world::is_main() {
        return false;
    }
    world::set_resting(false);
    stale::watch(thread);
    if !HAS_WORK.load(Ordering::Acquire) {
        PASSED_BOUNDARY.store(true, Ordering::Relaxed);
        return false;
    }
    PASSED_BOUNDARY.fetch_or(queue().evaluation.is_none(), Ordering::Relaxed);
    attend(thread, true)
}

/// A loop's poll or a function's prologue.
pub fn poll(thread: Thread, is_in_while: bool) {
    if world::is_main() && world::wants_attention() {
        attend(
            thread,
            is_in_while && !PASSED_BOUNDARY.load(Ordering::Relaxed),
        );
    }
}

#[cold]
fn attend(thread: Thread, takes_jobs: bool) -> bool {
    let mut locked = queue();
    if let Some(evaluation) = &locked.evaluation {
        if evaluation.is_cancelled && evaluation.context == thread.context {
            thread.transfer(ABORT);
        }
        return false;
    }
    let wants_pause = std::mem::take(&mut locked.wants_pause);
    let wants_park = !locked.parking.is_empty();
    let optimised = std::mem::take(&mut locked.optimised);
    locked.publish();
    drop(locked);
    take_optimised(thread, optimised);
    let mut has_changed = false;
    while takes_jobs
        && !thread.is_transferring()
        && let Some(job) = queue::update(|queue| queue.jobs.pop_front())
    {
        match perform(thread, job) {
            Done::Quietly => {}
            Done::Changed => has_changed = true,
            Done::Command(Command::Rerun { .. }, reply) => reply.fail("the program is not parked"),
            Done::Command(_, reply) => reply.fail("the program is not stopped"),
        }
    }
    if wants_park && debug::may_abort(thread) {
        thread.transfer(ABORT);
    } else if wants_pause && !thread.is_transferring() {
        stop::stop(thread, Reason::Pause, "paused".into());
    }
    has_changed
}

fn take_optimised(thread: Thread, all: Vec<Optimised>) {
    for mut optimised in all {
        program().accept(thread.memory, &mut optimised);
        dispose((optimised, code::sweep(thread)));
    }
}

fn perform(thread: Thread, job: Job) -> Done {
    let has_changed = match job {
        Job::Patch(patch) => install::try_patch(thread, patch, None),
        Job::Evaluate(evaluating) => {
            let is_quiet = evaluating.is_quiet;
            let reply = evaluating.reply.clone();
            let choice = evaluate::evaluate(thread, *evaluating);
            dispose(code::sweep(thread));
            if let Some(choice) = choice {
                return Done::Command(Command::Restart(choice), reply);
            }
            !is_quiet
        }
        Job::Reset(path, reply) => {
            let mut program = program();
            if let Some(id) = program.globals.find(&path) {
                program.reset_globals(thread.memory, Some(id));
            }
            drop(program);
            reply.send(Ok(()));
            initialise::run(thread);
            stale::update(thread);
            true
        }
        Job::Command(command, reply) => return Done::Command(command, reply),
    };
    if has_changed {
        Done::Changed
    } else {
        Done::Quietly
    }
}

/// While stopped or parked: does jobs as they come, until one is a command or starts a transfer.
pub fn next(thread: Thread) -> Next {
    while !thread.is_transferring() {
        world::set_resting(true);
        let is_idle = |queue: &mut Queue| {
            queue.jobs.is_empty() && queue.optimised.is_empty() && queue.parking.is_empty()
        };
        let mut queue = window::wait_while(is_idle, stop::has_faulted());
        let job = queue.jobs.pop_front();
        let optimised = std::mem::take(&mut queue.optimised);
        queue.wants_pause = false;
        queue.publish();
        drop(queue);
        if job.is_none() && optimised.is_empty() {
            return Next::Park;
        }
        take_optimised(thread, optimised);
        if let Some(Done::Command(command, reply)) = job.map(|job| perform(thread, job)) {
            return Next::Command(command, reply);
        }
    }
    Next::Transfer
}
