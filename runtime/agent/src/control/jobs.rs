//! Does the queue's jobs at the main thread's frame boundaries and polls, and while the program is stopped or parked.

use std::sync::atomic::Ordering;

use flan_wire::messages::Reason;

use super::clients::Reply;
use super::endings::{self, Whom};
use super::queue::{self, Command, HAS_WORK, Job, PASSED_BOUNDARY, Queue, WANTS_PAUSE, queue};
use super::{attempts, evaluate, frames, leaks, safe_point, stale, stop, window};
use crate::code::{initialise, program, resume};
use crate::debug;
use crate::world::{self, ABORT, Attention, Thread, World};

/// What a stopped or parked program must see to itself.
pub enum Next {
    Command(Command, Reply),
    Park,
    /// A job has started a transfer that leaves the stop.
    Transfer,
    /// The main thread can take the stop over.
    HandOver,
}

enum Done {
    /// Nothing that the program can see has changed.
    Quietly,
    Changed,
    Command(Command, Reply),
}

/// A frame boundary. Says whether anything was installed or evaluated.
#[inline]
pub fn boundary(thread: Thread, is_again: bool) -> bool {
    safe_point::reach(thread);
    let has_changed = thread.member.is_main() && main_boundary(thread, is_again);
    resume::leave_wait(thread);
    has_changed
}

#[inline]
fn main_boundary(thread: Thread, is_again: bool) -> bool {
    thread.member.is_resting.store(false, Ordering::Relaxed);
    stale::watch(thread);
    if !is_again && let Some(frame) = frames::count(thread) {
        leaks::watch(thread, frame);
    }
    if !HAS_WORK.load(Ordering::Acquire) {
        PASSED_BOUNDARY.store(true, Ordering::Relaxed);
        return false;
    }
    PASSED_BOUNDARY.fetch_or(queue().evaluation.is_none(), Ordering::Relaxed);
    attend(thread, true)
}

/// The same before a wait for another thread, which says nothing of how the program paces its frames.
pub fn before_wait(thread: Thread) {
    if thread.member.is_main() {
        stale::watch(thread);
        if HAS_WORK.load(Ordering::Acquire) {
            attend(thread, true);
        }
    }
}

/// A loop's poll, a function's prologue or a wait.
#[inline]
pub fn poll(thread: Thread, is_in_while: bool) {
    safe_point::reach(thread);
    if !world::wants_attention(Attention::Jobs) {
        return;
    }
    if thread.member.is_main() {
        attend(
            thread,
            is_in_while && !PASSED_BOUNDARY.load(Ordering::Relaxed),
        );
    } else if thread.purpose() == Some(world::Purpose::Evaluation) {
        attend(thread, false);
    } else if WANTS_PAUSE.load(Ordering::Relaxed) {
        pause_for_main(thread);
    }
}

/// The main thread may be in C for good, as when it joins the others there.
#[cold]
fn pause_for_main(thread: Thread) {
    let main = world::main();
    let is_out_of_reach = main.is_in_c() && !main.is_resting.load(Ordering::Relaxed);
    if is_out_of_reach
        && !thread.is_transferring()
        && queue::update(|queue| std::mem::take(&mut queue.wants_pause))
    {
        stop::stop(thread, Reason::Pause, "paused".into());
    }
}

#[cold]
pub(super) fn attend(thread: Thread, takes_jobs: bool) -> bool {
    let mut locked = queue();
    if let Some(evaluation) = &locked.evaluation {
        if evaluation.is_cancelled && evaluation.context == thread.context {
            thread.transfer(ABORT);
        }
        return false;
    }
    let wants_pause = std::mem::take(&mut locked.wants_pause);
    locked.publish();
    drop(locked);
    let mut has_changed = false;
    while takes_jobs
        && !thread.is_transferring()
        && let Some(job) = queue::update(|queue| queue.jobs.pop_front())
    {
        match perform(thread, job, None) {
            Done::Quietly => {}
            Done::Changed => has_changed = true,
            Done::Command(Command::Rerun { .. }, reply) => reply.fail("the program is not parked"),
            Done::Command(_, reply) => reply.fail("the program is not stopped"),
        }
    }
    let is_insistent = queue::update(|queue| queue.is_aborting || queue.parking.len() > 1);
    let must_leave = is_insistent
        || queue::update(|queue| queue.wants_park()) && !endings::must_finish_initialiser();
    if must_leave && debug::may_abort(thread) {
        endings::end_others(thread, Whom::OfMain);
        thread.transfer(ABORT);
    } else if queue().parking.len() > 1 {
        // The defer that it is in has outlasted the user's patience.
        endings::cut_main_short(thread);
    } else if wants_pause && !thread.is_transferring() {
        stop::stop(thread, Reason::Pause, "paused".into());
    }
    has_changed
}

/// `stopped` is the world, if the program is at a stop.
fn perform(thread: Thread, job: Job, stopped: Option<&World>) -> Done {
    let has_changed = match job {
        Job::Patch(patch) => attempts::try_patch(thread, queue::Waiting::new(patch)),
        Job::Retry => attempts::retry(thread),
        Job::Evaluate(evaluating) => {
            let is_quiet = evaluating.is_quiet;
            let reply = evaluating.reply.clone();
            let choice = evaluate::evaluate(thread, *evaluating, stopped);
            attempts::tidy(thread);
            if let Some(choice) = choice {
                return Done::Command(Command::Restart(choice), reply);
            }
            !is_quiet
        }
        Job::Reset(path, reply) => {
            let world = safe_point::stop_world(thread);
            let mut program = program();
            if let Some(id) = program.globals.find(&path) {
                program.reset_globals(&world, Some(id));
            }
            drop(program);
            reply.send(Ok(()));
            initialise::run(thread);
            stale::update(thread);
            true
        }
        Job::Heap(reply) => {
            reply.send(Ok(leaks::report(&safe_point::stop_world(thread))));
            false
        }
        Job::Command(command, reply) => return Done::Command(command, reply),
    };
    if has_changed {
        world::rouse();
        Done::Changed
    } else {
        Done::Quietly
    }
}

/// While stopped or parked: does jobs as they come, until one is a command or starts a transfer.
pub(super) fn next(thread: Thread, stopped: Option<&World>) -> Next {
    let member = thread.member;
    let may_hand_over = !member.is_main() && stopped.is_some_and(World::is_outermost);
    while !thread.is_transferring() {
        member.is_resting.store(true, Ordering::Relaxed);
        let is_idle = |queue: &mut Queue| {
            let is_wanted = stopped.is_none() && member.wants_attention()
                || may_hand_over && queue.main_is_held;
            queue.jobs.is_empty() && !queue.wants_park() && !is_wanted
        };
        window::wait_while(thread, is_idle, stop::has_faulted());
        member.is_resting.store(false, Ordering::Relaxed);
        if stopped.is_none() && member.wants_attention() {
            safe_point::pass(thread);
            member.take_orders();
            continue;
        }
        let mut queue = queue();
        if may_hand_over && queue.main_is_held {
            return Next::HandOver;
        }
        let job = queue.jobs.pop_front();
        let wants_park = queue.wants_park();
        queue.wants_pause = false;
        queue.publish();
        drop(queue);
        match job.map(|job| perform(thread, job, stopped)) {
            Some(Done::Command(command, reply)) => return Next::Command(command, reply),
            None if wants_park => return Next::Park,
            _ => {}
        }
    }
    Next::Transfer
}
