//! Work that clients ask for and that only the main thread may do, or at a stop the one that attends to it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard};
use std::time::Instant;

use flan_abi::DefPath;
use flan_wire::messages::Event;
use flan_wire::outcome::{Outcome, Verdict};

use super::clients::{Client, Reply, clients};
use super::evaluate::Evaluating;
use super::gathering;
use crate::code::load::LoadedPatch;
use crate::debug::Choice;
use crate::sys::lock;
use crate::world::{self, Attention, Member};

/// These repeat what is in the queue, for the program to read without a lock.
pub(super) static HAS_WORK: AtomicBool = AtomicBool::new(false);
pub(super) static WANTS_PAUSE: AtomicBool = AtomicBool::new(false);
/// Until then, patches are taken between the iterations of any `while`.
pub(super) static PASSED_BOUNDARY: AtomicBool = AtomicBool::new(false);
pub(super) static ARRIVED: Condvar = Condvar::new();

pub enum Job {
    Patch(Box<LoadedPatch>),
    /// Try the waiting patch again.
    Retry,
    Evaluate(Box<Evaluating>),
    Reset(DefPath, Reply),
    Heap(Reply),
    Command(Command, Reply),
}

/// A request that only the stop or the parking in progress can answer.
pub enum Command {
    Locals { thread: u32, frame: usize },
    Restart(Choice),
    Rerun { reset: bool },
}

pub(super) struct InProgress {
    pub reply: Reply,
    pub member: &'static Member,
    pub context: usize,
    pub is_cancelled: bool,
    /// Why it is being unwound, unless it has only been cancelled.
    pub failure: Option<String>,
}

/// A patch that could not go in yet.
pub(super) struct Waiting {
    pub loaded: Box<LoadedPatch>,
    /// It is only worth trying at the main thread's checkpoints.
    pub needs_checkpoint: bool,
    /// It is to be tried at the next of those.
    pub is_wanted_at_checkpoint: bool,
    /// How often some thread has not come to a safe point in time.
    pub misses: u32,
    /// When to try again if nothing says to.
    pub due: Instant,
    /// What the clients have been told that it is waiting for.
    pub reason: String,
}

impl Waiting {
    pub fn new(loaded: Box<LoadedPatch>) -> Waiting {
        Waiting {
            loaded,
            needs_checkpoint: false,
            is_wanted_at_checkpoint: false,
            misses: 0,
            due: Instant::now(),
            reason: String::new(),
        }
    }
}

#[derive(Default)]
pub struct Queue {
    pub jobs: VecDeque<Job>,
    pub(super) waiting: Option<Waiting>,
    pub wants_pause: bool,
    /// Those who wait for `main` to be unwound.
    pub parking: Vec<Reply>,
    /// A client has had `main` unwound, and has yet to run it again.
    pub is_between_runs: bool,
    /// The restart `abort` has been taken, and `main` has yet to be left.
    pub(super) is_aborting: bool,
    /// It is at a safe point, where it can take a stop over from another thread.
    pub(super) main_is_held: bool,
    pub(super) evaluation: Option<InProgress>,
}

pub fn queue() -> MutexGuard<'static, Queue> {
    static QUEUE: LazyLock<Mutex<Queue>> = LazyLock::new(Mutex::default);
    lock(&QUEUE)
}

/// Changes the queue, and tells the program.
pub fn submit(change: impl FnOnce(&mut Queue)) {
    notify(change);
    world::main().wake();
}

/// Changes the queue, and tells a program that is stopped or parked.
pub(super) fn notify(change: impl FnOnce(&mut Queue)) {
    update(change);
    ARRIVED.notify_all();
}

/// Changes the queue, and the flags that repeat it.
pub(super) fn update<T>(change: impl FnOnce(&mut Queue) -> T) -> T {
    let mut queue = queue();
    let result = change(&mut queue);
    queue.publish();
    result
}

impl Queue {
    pub(super) fn publish(&self) {
        let interrupts = self.wants_pause || self.wants_park();
        let has_jobs = !self.jobs.is_empty();
        let is_urgent = match &self.evaluation {
            Some(evaluation) => evaluation.is_cancelled,
            None => interrupts || has_jobs && !PASSED_BOUNDARY.load(Ordering::Relaxed),
        };
        world::set_attention(Attention::Jobs, is_urgent);
        WANTS_PAUSE.store(self.wants_pause, Ordering::Relaxed);
        HAS_WORK.store(is_urgent || has_jobs, Ordering::Release);
        if interrupts && self.evaluation.is_none() {
            world::main().interrupt_calls();
        }
    }

    pub(super) fn wants_park(&self) -> bool {
        self.is_aborting || !self.parking.is_empty()
    }

    pub(super) fn retry(&mut self) {
        if !self.jobs.iter().any(|job| matches!(job, Job::Retry)) {
            self.jobs.push_back(Job::Retry);
        }
    }

    pub(super) fn retry_if_due(&mut self) {
        if self
            .waiting
            .as_ref()
            .is_some_and(|waiting| waiting.due <= Instant::now())
        {
            self.retry();
        }
    }

    /// Puts a save's patch in the place of any that has not been installed yet.
    pub fn add_patch(&mut self, patch: Box<LoadedPatch>) {
        let queued = self
            .jobs
            .iter()
            .position(|job| matches!(job, Job::Patch(_)));
        if let Some(Job::Patch(earlier)) = queued.and_then(|index| self.jobs.remove(index)) {
            supersede(&earlier);
        }
        if let Some(earlier) = self.waiting.take() {
            supersede(&earlier.loaded);
            gathering::end();
        }
        self.jobs.push_back(Job::Patch(patch));
    }

    /// Keeps a patch for another try, unless a later save has come meanwhile.
    pub(super) fn postpone(&mut self, waiting: Waiting) {
        if self.jobs.iter().any(|job| matches!(job, Job::Patch(_))) {
            supersede(&waiting.loaded);
            gathering::end();
        } else {
            self.waiting = Some(waiting);
        }
    }

    /// Cancels a client's evaluation with this id, or with `None` all of them.
    pub fn cancel(&mut self, client: &Arc<Client>, id: Option<u64>) {
        self.jobs.retain(|job| match job {
            Job::Evaluate(evaluating) if evaluating.reply.is_for(client, id) => {
                evaluating.reply.fail("cancelled");
                false
            }
            _ => true,
        });
        if let Some(evaluation) = &mut self.evaluation
            && evaluation.reply.is_for(client, id)
        {
            evaluation.cancel();
        }
    }
}

impl InProgress {
    pub fn cancel(&mut self) {
        self.is_cancelled = true;
        // These reach a recursion that has no loop to poll in, and a wait.
        self.member.interrupt_calls();
        self.member.wake();
    }
}

fn supersede(loaded: &LoadedPatch) {
    clients().broadcast(&Event::Redefined(Outcome {
        id: loaded.patch.id,
        verdict: Verdict::Superseded,
        ..Outcome::default()
    }));
}
