//! Stopping the world.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::attention::{Reason, set_attention};
use super::gate::Unclosed;
use super::member::{GATE, Member};
use super::thread::Thread;

/// A thread that has a core is at a poll within microseconds. After this the holder gives up its own.
const SPIN: Duration = Duration::from_micros(100);

/// How long to wait for a thread that is still running. It decides only when something is done, never whether.
#[derive(Clone, Copy)]
pub enum Patience {
    /// For one that comes to a loop's poll, so that no thread is held in the middle of a plain expression.
    Polite(Duration),
    /// For one that calls any function too.
    Firm(Duration),
    Endless,
}

pub enum Unstopped {
    /// Another thread has stopped it. This one must pass before it tries again.
    Taken,
    /// This thread has not come to a safe point yet, and the world has gone on.
    WaitingFor(&'static Member),
}

/// While this lives, no other thread runs Flan code, but for those that this one starts or excuses.
pub struct World {
    /// The holder first.
    threads: Vec<Thread>,
}

pub fn holder() -> Option<&'static Member> {
    GATE.state().holder
}

/// For as long as the result lives, no thread joins or leaves the registry.
pub fn lock_members() -> impl Sized {
    GATE.state()
}

pub fn stop_world(own: Thread, patience: Patience) -> Result<World, Unstopped> {
    let mut started = None;
    let keep_waiting = |running: &&'static Member| {
        set_attention(Reason::Holding, true);
        let waited = started.get_or_insert_with(Instant::now).elapsed();
        if waited < SPIN {
            std::thread::yield_now();
            return true;
        } else if !matches!(patience, Patience::Polite(_)) {
            running.interrupt_calls();
        }
        std::thread::sleep(SPIN / 4);
        match patience {
            Patience::Polite(longest) | Patience::Firm(longest) => waited < longest,
            Patience::Endless => true,
        }
    };
    let places = match GATE.close(&own.member, keep_waiting) {
        Err(Unclosed::Taken) => return Err(Unstopped::Taken),
        Err(Unclosed::WaitingFor(running)) => Err(Unstopped::WaitingFor(running)),
        Ok(places) => Ok(places),
    };
    set_attention(Reason::Holding, false);
    own.with_entries(|entries| entries.holds += 1);
    let mut world = World { threads: vec![own] };
    for (member, context) in places? {
        member.is_excused.store(false, Relaxed);
        if context != 0 {
            // SAFETY: it is outside, and will be held if it comes in.
            world.threads.push(unsafe { Thread::held(context) });
        }
    }
    Ok(world)
}

impl World {
    /// The thread that has stopped it.
    pub fn own(&self) -> Thread {
        self.threads[0]
    }

    /// Every thread that is in Flan code, even one that will run no more of it.
    pub fn all(&self) -> &[Thread] {
        &self.threads
    }

    /// Those whose frames count.
    pub fn threads(&self) -> impl Iterator<Item = Thread> {
        let all = self.threads.iter().copied();
        all.filter(|thread| !thread.member.is_abandoned.load(Relaxed))
    }

    /// Whether it will go on when this is dropped.
    pub fn is_outermost(&self) -> bool {
        self.own()
            .with_entries(|entries| entries.holds == 1 && !entries.is_keeping)
    }

    /// Keeps it stopped after this is dropped, until [`Thread::stop_keeping`].
    pub fn keep(&self) {
        self.own().with_entries(|entries| entries.is_keeping = true);
    }

    /// Makes a held thread the holder. This thread must pass next.
    pub fn hand_over(self, next: &'static Member) {
        GATE.hand_over(&self.own().member, &next);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let own = self.own();
        own.let_go_until(own.with_entries(|entries| entries.holds) - 1);
    }
}

impl Thread {
    pub(super) fn let_go_until(self, holds: u32) {
        let is_keeping = self.with_entries(|entries| {
            entries.holds = holds;
            entries.is_keeping
        });
        if holds == 0 && !is_keeping {
            GATE.open(&self.member);
        }
    }

    pub fn is_keeping(self) -> bool {
        self.with_entries(|entries| entries.is_keeping)
    }

    pub fn stop_keeping(self) {
        let holds = self.with_entries(|entries| {
            entries.is_keeping = false;
            entries.holds
        });
        self.let_go_until(holds);
    }

    /// Lets the world go on for good, though this thread has stopped it. Its [`World`]s must not be looked into again.
    pub fn let_go(self) {
        GATE.open(&self.member);
    }
}

impl Member {
    /// Lets it go on while the world is stopped, until [`Member::recall`].
    pub fn excuse(&'static self) {
        self.is_excused.store(true, Relaxed);
        GATE.excuse(&self);
    }

    /// Lets it go on until the world is next stopped.
    pub fn release(&'static self) {
        GATE.excuse(&self);
    }

    /// Says whether it had been excused.
    #[inline]
    pub fn recall(&'static self) -> bool {
        let is_excused = self.is_excused.load(Relaxed) && self.is_excused.swap(false, Relaxed);
        if is_excused {
            GATE.recall(&self);
            self.interrupt_calls();
        }
        is_excused
    }
}
