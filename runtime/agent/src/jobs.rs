//! Work that clients ask for and that only the program's own thread may do, and how that thread is told of it.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard};

use flan_protocol::Key;
use flan_protocol::messages::{Event, Outcome, Verdict};

use crate::code::{self, Attempt, LoadedPatch, Offer, program};
use crate::debug::{self, Evaluating};
use crate::lock;
use crate::server::{self, Reply};
use crate::thread::{self, Thread};

#[repr(align(4))]
pub struct Attention(pub [AtomicU8; 4]);

/// What polls read, as one word. Byte 0 is set by the library's signal handler, and byte 1 by the agent.
pub static ATTENTION: Attention = Attention([const { AtomicU8::new(0) }; 4]);
static HAS_WORK: AtomicBool = AtomicBool::new(false);
/// Until then, patches are taken between the iterations of any `while`.
static PASSED_BOUNDARY: AtomicBool = AtomicBool::new(false);
static HAS_WAITING_PATCH: AtomicBool = AtomicBool::new(false);
static LOADED: AtomicUsize = AtomicUsize::new(0);
static ARRIVED: Condvar = Condvar::new();

/// Counts code that has been loaded and not yet installed or dropped, whose cells must not be reused meanwhile.
pub struct Loading(());

impl Loading {
    pub fn start() -> Loading {
        LOADED.fetch_add(1, Ordering::SeqCst);
        Loading(())
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        LOADED.fetch_sub(1, Ordering::SeqCst);
    }
}

pub fn has_loaded_code() -> bool {
    LOADED.load(Ordering::SeqCst) > 0
}

pub enum Job {
    Patch(Box<LoadedPatch>, Loading),
    Evaluate(Box<Evaluating>, Loading),
    Reset(Key, Reply),
    Locals(usize, Reply),
    Restart(usize, Option<usize>, Reply),
    Rerun(bool, Reply),
}

/// A request that the stop or the parking in progress must answer.
pub enum Command {
    Locals(usize, Reply),
    Restart(usize, Option<usize>, Reply),
    /// A restart whose arguments have been evaluated.
    Apply(usize, Vec<crate::memory::Storage>, Reply),
    Rerun(bool, Reply),
    Park,
}

#[derive(Default)]
pub struct Queue {
    pub jobs: VecDeque<Job>,
    /// A migration that is waiting for a frame loop's test.
    waiting: Option<(Box<LoadedPatch>, Loading)>,
    /// Optimised code changes nothing that the program can see, so any poll takes it.
    offers: Vec<(Offer, Loading)>,
    pub pause: bool,
    /// Those who wait for `main` to be unwound.
    pub parking: Vec<Reply>,
    /// The evaluation in progress, its context, and whether it has been cancelled.
    pub evaluating: Option<(Reply, usize, bool)>,
}

pub fn queue() -> MutexGuard<'static, Queue> {
    static QUEUE: LazyLock<Mutex<Queue>> = LazyLock::new(Mutex::default);
    lock(&QUEUE)
}

/// The two ends of what wakes a program that is blocked at a frame boundary.
static WAKE: LazyLock<Option<(UnixStream, UnixStream)>> = LazyLock::new(|| {
    UnixStream::pair().ok().filter(|(read, write)| {
        read.set_nonblocking(true)
            .and(write.set_nonblocking(true))
            .is_ok()
    })
});

pub fn wake_descriptor() -> i32 {
    WAKE.as_ref()
        .filter(|_| thread::is_main())
        .map_or(-1, |ends| ends.0.as_raw_fd())
}

pub fn drain_wakes() {
    WAKE.iter()
        .for_each(|(read, _)| _ = (&*read).read(&mut [0; 256]));
}

impl Queue {
    /// Sets the flags that the program reads from what is in the queue.
    pub fn publish(&self) {
        let is_urgent = match self.evaluating {
            Some((_, _, cancelled)) => cancelled,
            None => {
                self.pause
                    || !self.parking.is_empty()
                    || !self.offers.is_empty()
                    || !self.jobs.is_empty() && !PASSED_BOUNDARY.load(Ordering::Relaxed)
            }
        };
        ATTENTION.0[1].store(is_urgent.into(), Ordering::Relaxed);
        HAS_WAITING_PATCH.store(self.waiting.is_some(), Ordering::Relaxed);
        HAS_WORK.store(is_urgent || !self.jobs.is_empty(), Ordering::Release);
        if is_urgent
            && self.evaluating.is_none()
            && (self.pause || !self.parking.is_empty() || !self.offers.is_empty())
        {
            thread::interrupt_calls();
        }
    }

    /// Puts a save's patch in the place of any that has not been installed yet.
    pub fn add_patch(&mut self, patch: Box<LoadedPatch>, loading: Loading) {
        let queued = self
            .jobs
            .iter()
            .position(|job| matches!(job, Job::Patch(..)));
        let queued = queued.and_then(|index| {
            if let Job::Patch(earlier, _) = self.jobs.remove(index)? {
                Some(earlier)
            } else {
                None
            }
        });
        for earlier in queued
            .into_iter()
            .chain(self.waiting.take().map(|waiting| waiting.0))
        {
            server::broadcast(&Event::Redefined(Outcome {
                id: earlier.patch.id,
                verdict: Verdict::Superseded,
                ..Outcome::default()
            }));
        }
        self.jobs.push_back(Job::Patch(patch, loading));
    }

    pub fn add_offer(&mut self, offer: Offer, loading: Loading) {
        self.offers.push((offer, loading));
    }
}

/// Changes the queue from one of the agent's threads, and tells the program.
pub fn submit(change: impl FnOnce(&mut Queue)) {
    let mut queue = queue();
    change(&mut queue);
    queue.publish();
    drop(queue);
    ARRIVED.notify_all();
    WAKE.iter().for_each(|(_, write)| _ = (&*write).write(&[0]));
}

pub fn has_waiting_patch() -> bool {
    HAS_WAITING_PATCH.load(Ordering::Relaxed)
}

pub fn start_run() {
    PASSED_BOUNDARY.store(false, Ordering::Relaxed);
    queue().publish();
}

/// A frame boundary. Says whether anything was installed or evaluated.
#[inline]
pub fn boundary(thread: Thread) -> bool {
    if !thread::is_main() {
        return false;
    }
    thread::set_resting(false);
    if !HAS_WORK.load(Ordering::Acquire) {
        PASSED_BOUNDARY.store(true, Ordering::Relaxed);
        return false;
    }
    PASSED_BOUNDARY.fetch_or(queue().evaluating.is_none(), Ordering::Relaxed);
    attend(thread, true)
}

/// A loop's poll or a function's prologue.
pub fn poll(thread: Thread, in_while: bool) {
    if thread::is_main() && ATTENTION.0[1].load(Ordering::Relaxed) != 0 {
        attend(thread, in_while && !PASSED_BOUNDARY.load(Ordering::Relaxed));
    }
}

#[cold]
fn attend(thread: Thread, takes_jobs: bool) -> bool {
    let mut queue = queue();
    if let Some((_, context, cancelled)) = queue.evaluating {
        if cancelled && context == thread.context {
            thread.transfer(thread::ABORT);
        }
        return false;
    }
    let (pause, park, offers) = (
        std::mem::take(&mut queue.pause),
        !queue.parking.is_empty(),
        std::mem::take(&mut queue.offers),
    );
    queue.publish();
    drop(queue);
    take_offers(thread, offers);
    let mut changed = false;
    while takes_jobs
        && !thread.is_transferring()
        && let Some(job) = next_job()
    {
        match perform(thread, job, &mut changed) {
            Some(
                Command::Locals(_, reply) | Command::Restart(.., reply) | Command::Apply(.., reply),
            ) => reply.fail("the program is not stopped"),
            Some(Command::Rerun(_, reply)) => reply.fail("the program is not parked"),
            Some(Command::Park) | None => {}
        }
    }
    if park && debug::may_abort(thread) {
        thread.transfer(thread::ABORT);
    } else if pause && !thread.is_transferring() {
        debug::stop(thread, debug::Reason::Pause, "paused".into());
    }
    changed
}

fn take_offers(thread: Thread, offers: Vec<(Offer, Loading)>) {
    for (offer, _loading) in offers {
        let declined = program().accept(thread.memory, offer);
        server::dispose((declined, code::sweep(thread)));
    }
}

fn next_job() -> Option<Job> {
    let mut queue = queue();
    let job = queue.jobs.pop_front();
    queue.publish();
    job
}

/// Does a job, or gives it back as a command if that depends on the state that the program is in.
fn perform(thread: Thread, job: Job, changed: &mut bool) -> Option<Command> {
    match job {
        Job::Patch(patch, loading) => {
            let changes_program = patch.patch.changes_program();
            *changed |= try_patch(thread, patch, loading, None) && changes_program;
        }
        Job::Evaluate(evaluating, loading) => {
            *changed |= !evaluating.is_quiet();
            let command = debug::evaluate(thread, *evaluating, loading);
            server::dispose(code::sweep(thread));
            return command;
        }
        Job::Reset(key, reply) => {
            crate::start::reset_globals(thread, Some(&key));
            reply.send(Ok(()));
            code::run_initialisers(thread);
            *changed = true;
        }
        Job::Locals(frame, reply) => return Some(Command::Locals(frame, reply)),
        Job::Restart(index, frame, reply) => return Some(Command::Restart(index, frame, reply)),
        Job::Rerun(reset, reply) => return Some(Command::Rerun(reset, reply)),
    }
    None
}

/// Says whether the patch was installed.
fn try_patch(
    thread: Thread,
    patch: Box<LoadedPatch>,
    loading: Loading,
    checkpoint: Option<u32>,
) -> bool {
    match code::install(thread, patch, checkpoint) {
        Attempt::Waiting(patch) => {
            thread
                .frames()
                .iter()
                .filter(|frame| frame.at().3 != 0)
                .for_each(|frame| frame.version.set_checkpoints(true));
            let mut queue = queue();
            queue.waiting = Some((patch, loading));
            queue.publish();
            false
        }
        Attempt::Done(outcome, rest) => {
            let is_installed = outcome.verdict == Verdict::Installed;
            drop(loading);
            server::broadcast(&Event::Redefined(outcome));
            server::dispose((rest, code::sweep(thread)));
            code::run_initialisers(thread);
            is_installed
        }
    }
}

/// Tries the waiting migration again, at a checkpoint or once `main` has ended.
pub fn retry_waiting(thread: Thread, checkpoint: Option<u32>) {
    let mut queue = queue();
    let waiting = if queue.evaluating.is_none() {
        queue.waiting.take()
    } else {
        None
    };
    queue.publish();
    drop(queue);
    waiting
        .into_iter()
        .for_each(|(patch, loading)| _ = try_patch(thread, patch, loading, checkpoint));
}

/// While stopped or parked: does jobs as they come, until one is a command or starts a transfer.
pub fn next_command(thread: Thread, may_park: bool) -> Option<Command> {
    while !thread.is_transferring() {
        thread::set_resting(true);
        let is_idle = |queue: &mut Queue| {
            queue.jobs.is_empty()
                && queue.offers.is_empty()
                && (queue.parking.is_empty() || !may_park)
        };
        let mut queue = crate::window::wait_while(&ARRIVED, is_idle);
        let (job, offers) = (queue.jobs.pop_front(), std::mem::take(&mut queue.offers));
        queue.pause = false;
        queue.publish();
        drop(queue);
        match job {
            Some(job) => {
                take_offers(thread, offers);
                if let Some(command) = perform(thread, job, &mut false) {
                    return Some(command);
                }
            }
            None if offers.is_empty() => return Some(Command::Park),
            None => take_offers(thread, offers),
        }
    }
    None
}
