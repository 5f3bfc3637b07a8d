//! The threads that are waiting for a word to change. Each sleeps on its own bell, which the agent can ring too.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::Member;
use crate::sys::lock;

pub struct Waiter {
    word: usize,
    member: &'static Member,
}

/// Oldest first.
pub fn waiters() -> MutexGuard<'static, Vec<Waiter>> {
    static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());
    lock(&WAITERS)
}

/// Says whether the word is as expected, in which case the member is woken when it is said to have changed.
pub fn join(member: &'static Member, word: &AtomicI32, expected: i32) -> bool {
    let mut waiters = waiters();
    let is_unchanged = word.load(Ordering::SeqCst) == expected;
    if is_unchanged {
        let word = word.as_ptr() as usize;
        waiters.push(Waiter { word, member });
    }
    is_unchanged
}

pub fn leave(member: &'static Member) {
    waiters().retain(|waiter| waiter.member != member);
}

pub fn wake(word: usize, count: usize) {
    let mut waiters = waiters();
    let woken = waiters.extract_if(.., |waiter| waiter.word == word);
    let woken: Vec<Waiter> = woken.take(count).collect();
    drop(waiters);
    for waiter in woken {
        waiter.member.bell.ring();
    }
}
