//! How one thread holds all the others. `tests/gate.rs` checks every interleaving of it.
//!
//! Each thread shows a place, which says whether it is running Flan code. It may go outside at any time, with no more
//! than a store. To come in it says so first, and then looks whether it must be held. The holder asks first, and then
//! looks who is running. With a fence between each pair, one of the two sees the other, and the holder pays for both.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use flan_abi::RUNNING;

use crate::sys::sync::{AtomicUsize, Condvar, Mutex, heavy_fence, light_fence};

/// The bit of a thread's attention which says that it must be held. It changes only under the gate's lock.
pub const HOLD: usize = 1;
/// The bit which says that it has been made the holder.
pub const HANDED: usize = 2;

pub trait Seated: Clone + PartialEq {
    fn place(&self) -> &AtomicUsize;
    fn attention(&self) -> &AtomicUsize;

    fn must_hold(&self) -> bool {
        self.attention().load(Acquire) & HOLD != 0
    }

    /// `place` has no `RUNNING`. From here on the thread must leave the program alone.
    #[inline]
    fn go_outside(&self, place: usize) {
        self.place().store(place, Release);
    }

    /// Says whether it must [`Gate::pass`] before it touches the program.
    #[inline]
    fn come_in(&self, place: usize) -> bool {
        self.place().store(place | RUNNING, Release);
        light_fence();
        self.attention().load(Acquire) != 0
    }
}

pub struct State<T> {
    pub threads: Vec<T>,
    pub holder: Option<T>,
}

pub struct Gate<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Passed {
    Freely,
    /// The thread now holds the others, and must [`Gate::open`] in the end.
    AsHolder,
}

pub enum Unclosed<T> {
    /// Another thread is the holder, so this one must pass first.
    Taken,
    /// The wait for this thread was given up.
    WaitingFor(T),
}

impl<T: Seated> Gate<T> {
    pub fn new() -> Gate<T> {
        Gate {
            state: Mutex::new(State {
                threads: Vec::new(),
                holder: None,
            }),
            changed: Condvar::new(),
        }
    }

    pub fn state(&self) -> impl std::ops::DerefMut<Target = State<T>> {
        self.state.lock().unwrap()
    }

    /// A thread that has a sponsor is held only if that is, so that the holder can start one and wait for it.
    pub fn add(&self, thread: T, sponsor: Option<&T>) {
        let mut state = self.state();
        if sponsor.map_or(state.holder.is_some(), Seated::must_hold) {
            thread.attention().fetch_or(HOLD, Relaxed);
        }
        state.threads.push(thread);
    }

    /// Waits at `place` for as long as the thread must be held.
    pub fn pass(&self, thread: &T, place: usize) -> Passed {
        let mut state = self.state.lock().unwrap();
        while thread.must_hold() {
            thread.go_outside(place);
            state = self.changed.wait(state).unwrap();
        }
        thread.place().store(place | RUNNING, Relaxed);
        if thread.attention().fetch_and(!HANDED, Relaxed) & HANDED != 0 {
            return Passed::AsHolder;
        }
        Passed::Freely
    }

    /// Holds every other thread, and gives each with its place. The holder may do so again, to hold those that it has
    /// let go. `keep_waiting` is called with a thread that is still running. If it gives up, the caller is the holder
    /// all the same.
    pub fn close(
        &self,
        own: &T,
        mut keep_waiting: impl FnMut(&T) -> bool,
    ) -> Result<Vec<(T, usize)>, Unclosed<T>> {
        let mut state = self.state();
        if state.holder.get_or_insert_with(|| own.clone()) != own {
            own.attention().fetch_or(HOLD, Relaxed);
            return Err(Unclosed::Taken);
        } else if own.attention().load(Relaxed) & HANDED != 0 {
            return Err(Unclosed::Taken);
        } else if state.threads.len() == 1 {
            return Ok(Vec::new());
        }
        for other in state.threads.iter().filter(|other| *other != own) {
            other.attention().fetch_or(HOLD, Relaxed);
        }
        drop(state);
        heavy_fence();
        loop {
            // Under the lock, so that no thread is missed which another has just started.
            let state = self.state();
            let others = state.threads.iter().filter(|other| *other != own);
            let places: Vec<(T, usize)> = others
                .map(|other| (other.clone(), other.place().load(Acquire)))
                .collect();
            drop(state);
            match places.iter().find(|(_, place)| place & RUNNING != 0) {
                None => return Ok(places),
                Some((running, _)) if keep_waiting(running) => {}
                Some((running, _)) => return Err(Unclosed::WaitingFor(running.clone())),
            }
        }
    }

    /// Lets all go on, if `own` is the holder.
    pub fn open(&self, own: &T) {
        let mut state = self.state();
        if state.holder.as_ref() != Some(own) {
            return;
        }
        state.holder = None;
        let has_others = state.threads.len() > 1;
        for thread in &state.threads {
            thread.attention().fetch_and(!HOLD, Release);
        }
        drop(state);
        if has_others {
            self.changed.notify_all();
        }
    }

    /// Makes a held thread the holder, as it will hear when it passes. `own` must pass next.
    pub fn hand_over(&self, own: &T, next: &T) {
        let mut state = self.state();
        own.attention().fetch_or(HOLD, Relaxed);
        next.attention().fetch_or(HANDED, Relaxed);
        next.attention().fetch_and(!HOLD, Release);
        state.holder = Some(next.clone());
        self.changed.notify_all();
    }

    /// Lets one thread go on that the holder is waiting for.
    pub fn excuse(&self, thread: &T) {
        let _state = self.state();
        thread.attention().fetch_and(!HOLD, Release);
        self.changed.notify_all();
    }

    /// Holds such a thread again, at its next safe point.
    pub fn recall(&self, thread: &T) {
        let state = self.state();
        if state.holder.as_ref().is_some_and(|holder| holder != thread) {
            thread.attention().fetch_or(HOLD, Relaxed);
        }
    }
}
