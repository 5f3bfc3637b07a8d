//! Work that clients ask for and that only the program's own thread may do, and how that thread is told of it.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard};

use flan_abi::{Context, DefPath};
use flan_wire::messages::Event;
use flan_wire::outcome::{Outcome, Verdict};

use super::clients::{Client, Reply, clients};
use super::evaluate::Evaluating;
use crate::code::Optimised;
use crate::code::load::LoadedPatch;
use crate::debug::Choice;
use crate::sys::lock;
use crate::world;

/// These repeat what is in the queue, for the program to read without a lock.
pub(super) static HAS_WORK: AtomicBool = AtomicBool::new(false);
static HAS_WAITING_PATCH: AtomicBool = AtomicBool::new(false);
/// Until then, patches are taken between the iterations of any `while`.
pub(super) static PASSED_BOUNDARY: AtomicBool = AtomicBool::new(false);
pub(super) static ARRIVED: Condvar = Condvar::new();

pub enum Job {
    Patch(Box<LoadedPatch>),
    Evaluate(Box<Evaluating>),
    Reset(DefPath, Reply),
    Command(Command, Reply),
}

/// A request that only the stop or the parking in progress can answer.
pub enum Command {
    Locals { frame: usize },
    Restart(Choice),
    Rerun { reset: bool },
}

pub(super) struct InProgress {
    pub reply: Reply,
    pub context: usize,
    pub is_cancelled: bool,
}

#[derive(Default)]
pub struct Queue {
    pub jobs: VecDeque<Job>,
    /// A migration that is waiting for a frame loop's test.
    pub(super) waiting: Option<Box<LoadedPatch>>,
    /// Optimised code changes nothing that the program can see, so any poll takes it.
    pub optimised: Vec<Optimised>,
    pub wants_pause: bool,
    /// Those who wait for `main` to be unwound.
    pub parking: Vec<Reply>,
    pub(super) evaluation: Option<InProgress>,
}

pub fn queue() -> MutexGuard<'static, Queue> {
    static QUEUE: LazyLock<Mutex<Queue>> = LazyLock::new(Mutex::default);
    lock(&QUEUE)
}

/// What wakes a program that is blocked at a frame boundary.
struct Wake {
    reader: UnixStream,
    writer: UnixStream,
}

static WAKE: LazyLock<Option<Wake>> = LazyLock::new(|| {
    let (reader, writer) = UnixStream::pair().ok()?;
    reader.set_nonblocking(true).ok()?;
    writer.set_nonblocking(true).ok()?;
    Some(Wake { reader, writer })
});

pub fn wake_descriptor() -> i32 {
    match &*WAKE {
        Some(wake) if world::is_main() => wake.reader.as_raw_fd(),
        _ => -1,
    }
}

pub fn drain_wakes() {
    if let Some(wake) = &*WAKE {
        _ = (&wake.reader).read(&mut [0; 256]);
    }
}

pub fn has_waiting_patch() -> bool {
    HAS_WAITING_PATCH.load(Ordering::Relaxed)
}

/// Changes the queue from one of the agent's threads, and tells the program.
pub fn submit(change: impl FnOnce(&mut Queue)) {
    update(change);
    ARRIVED.notify_all();
    if let Some(wake) = &*WAKE {
        _ = (&wake.writer).write(&[0]);
    }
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
        let interrupts = self.wants_pause || !self.parking.is_empty() || !self.optimised.is_empty();
        let has_jobs = !self.jobs.is_empty();
        let is_urgent = match &self.evaluation {
            Some(evaluation) => evaluation.is_cancelled,
            None => interrupts || has_jobs && !PASSED_BOUNDARY.load(Ordering::Relaxed),
        };
        world::set_attention(is_urgent);
        HAS_WAITING_PATCH.store(self.waiting.is_some(), Ordering::Relaxed);
        HAS_WORK.store(is_urgent || has_jobs, Ordering::Release);
        if interrupts && self.evaluation.is_none() {
            world::interrupt_calls();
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
            supersede(&earlier);
        }
        self.jobs.push_back(Job::Patch(patch));
    }

    /// Keeps a migration for a frame loop's test, unless a later save has come meanwhile.
    pub(super) fn postpone(&mut self, patch: Box<LoadedPatch>) {
        if self.jobs.iter().any(|job| matches!(job, Job::Patch(_))) {
            supersede(&patch);
        } else {
            self.waiting = Some(patch);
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
            evaluation.is_cancelled = true;
            let context = evaluation.context as *mut Context;
            // SAFETY: the context lives until its evaluation has left the queue, whose lock is held. This reaches a
            // recursion that has no loop to poll in.
            unsafe { (&raw mut (*context).stack_limit).write_volatile(usize::MAX) };
        }
    }
}

fn supersede(loaded: &LoadedPatch) {
    clients().broadcast(&Event::Redefined(Outcome {
        id: loaded.patch.id,
        verdict: Verdict::Superseded,
        ..Outcome::default()
    }));
}
