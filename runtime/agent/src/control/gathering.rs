//! Getting the threads that a migration waits for to rest at the same time.
//!
//! A thread comes to rest at its frame loop's checkpoint, or at the end of a callback. There it lingers until the patch
//! has been tried again, but only if each of the others has been seen to come to rest too, so that one which never does
//! keeps nobody waiting. The main thread, or one of those others, may need it to go on, which cannot be known. So it
//! lingers on a lease, which doubles each time that it runs out. Time decides when the patch goes in, and never whether.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::{queue, safe_point};
use crate::sys::lock;
use crate::world::{self, Member, Thread};

const FIRST_LEASE: Duration = Duration::from_millis(40);
/// The main thread waits this long for them itself, which is enough for a callback or a short iteration.
const PROMPT: Duration = Duration::from_millis(8);
/// The longest that a thread is left alone after it has rested in vain.
const LONGEST_RESPITE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// It has not been seen to come to rest.
    Asked,
    HasRested,
    Lingering,
}

struct Awaited {
    member: &'static Member,
    progress: Progress,
    /// It does not linger before then.
    respite: Option<Instant>,
}

pub(super) struct Gathering {
    awaited: Vec<Awaited>,
    lease: Duration,
    /// The main thread is waiting for them now.
    is_prompt: bool,
}

/// Whether a patch is waiting, for the main thread's checkpoint or for other threads.
static IS_ON: AtomicBool = AtomicBool::new(false);

fn gathering() -> MutexGuard<'static, Gathering> {
    static GATHERING: Mutex<Gathering> = Mutex::new(Gathering {
        awaited: Vec::new(),
        lease: FIRST_LEASE,
        is_prompt: false,
    });
    lock(&GATHERING)
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub(super) fn turn_on(is_on: bool) {
    IS_ON.store(is_on, Relaxed);
}

impl Gathering {
    fn find(&mut self, member: &'static Member) -> Option<&mut Awaited> {
        self.awaited.iter_mut().find(|own| own.member == member)
    }

    fn are_all(&self, is_wanted: impl Fn(Progress) -> bool) -> bool {
        self.awaited.iter().all(|own| is_wanted(own.progress))
    }

    fn release(&mut self) {
        for own in self
            .awaited
            .iter_mut()
            .filter(|own| own.progress == Progress::Lingering)
        {
            own.progress = Progress::HasRested;
            own.member.bell.ring();
        }
    }

    /// Those that have not come in time must be seen to again.
    fn expire(&mut self) {
        let respite = Instant::now() + self.lease.min(LONGEST_RESPITE);
        for own in &mut self.awaited {
            match own.progress {
                Progress::Lingering => own.respite = Some(respite),
                Progress::Asked | Progress::HasRested => own.progress = Progress::Asked,
            }
        }
        self.lease = self.lease.saturating_mul(2);
        self.release();
    }
}

/// The patch has gone in, been refused or been replaced.
pub(super) fn end() {
    if IS_ON.swap(false, Relaxed) {
        let mut gathering = gathering();
        gathering.release();
        gathering.awaited.clear();
        gathering.lease = FIRST_LEASE;
    }
}

/// An attempt has found these threads in its way. Says whether they are worth waiting for now.
pub(super) fn ask(members: &[&'static Member]) -> bool {
    turn_on(true);
    let mut gathering = gathering();
    let mut is_worth_waiting = !members.is_empty();
    let mut is_in_vain = false;
    for own in &mut gathering.awaited {
        match (members.contains(&own.member), own.progress) {
            (true, Progress::Asked) => is_worth_waiting = false,
            (true, Progress::Lingering) => is_in_vain = true,
            (true, Progress::HasRested) => is_worth_waiting &= own.respite.is_none(),
            (false, Progress::Asked) => own.progress = Progress::HasRested,
            (false, _) => {}
        }
    }
    if is_in_vain {
        gathering.expire();
    }
    for &member in members {
        if gathering.find(member).is_none() {
            gathering.awaited.push(Awaited {
                member,
                progress: Progress::Asked,
                respite: None,
            });
        }
    }
    gathering.is_prompt = is_worth_waiting && !is_in_vain;
    gathering.is_prompt
}

/// The main thread waits a moment for these. Says whether they are all lingering.
pub(super) fn await_rest(thread: Thread, members: &[&'static Member]) -> bool {
    let deadline = Instant::now() + PROMPT;
    loop {
        let mut gathering = gathering();
        let is_missing =
            |own: &Awaited| members.contains(&own.member) && own.progress != Progress::Lingering;
        let are_all_here = !gathering.awaited.iter().any(is_missing);
        let left = deadline.saturating_duration_since(Instant::now());
        if are_all_here || left.is_zero() {
            gathering.is_prompt = false;
            if !are_all_here && !gathering.are_all(|progress| progress != Progress::Asked) {
                gathering.release();
            }
            return are_all_here;
        }
        drop(gathering);
        thread.sleep(Some(left));
        if thread.member.wants_attention() {
            safe_point::pass(thread);
        }
    }
}

/// A thread has ended.
pub(super) fn forget(member: &'static Member) {
    if is_on() {
        gathering().awaited.retain(|own| own.member != member);
        queue::submit(queue::Queue::retry);
    }
}

/// A thread other than the main one has come to rest.
#[inline]
pub fn rest(thread: Thread) {
    if is_on() && !thread.member.is_main() {
        linger(thread);
    }
}

#[cold]
fn linger(thread: Thread) {
    let member = thread.member;
    let mut locked = gathering();
    let Some(own) = locked.find(member) else {
        return;
    };
    own.progress = Progress::HasRested;
    own.respite = own.respite.filter(|&until| Instant::now() < until);
    let is_spared =
        own.respite.is_some() || world::holder().is_some_and(|_| member.is_excused.load(Relaxed));
    if is_spared || !locked.is_prompt && !locked.are_all(|progress| progress != Progress::Asked) {
        return;
    }
    if let Some(own) = locked.find(member) {
        own.progress = Progress::Lingering;
    }
    let deadline = Instant::now() + locked.lease;
    drop(locked);
    queue::submit(queue::Queue::retry);
    loop {
        let mut locked = gathering();
        let is_lingering = locked
            .find(member)
            .is_some_and(|own| own.progress == Progress::Lingering);
        let left = deadline.saturating_duration_since(Instant::now());
        if !is_lingering {
            return;
        } else if left.is_zero() || thread.is_transferring() {
            return locked.expire();
        }
        drop(locked);
        thread.sleep(Some(left));
        safe_point::reach(thread);
    }
}
