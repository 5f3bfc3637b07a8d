//! Callbacks that C makes on threads other than the main one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// How long a patch waits for callbacks on other threads to return.
const PATIENCE: Duration = Duration::from_millis(2);

/// The callbacks in progress, and in the top bit whether more are being kept out.
static OTHERS: AtomicUsize = AtomicUsize::new(0);
const EXCLUDED: usize = 1 << 63;

pub(super) fn enter() {
    let admit = |count: usize| (count < EXCLUDED).then_some(count + 1);
    while (OTHERS.fetch_update(Ordering::Acquire, Ordering::Relaxed, admit)).is_err() {
        std::thread::yield_now();
    }
}

pub(super) fn leave() {
    OTHERS.fetch_sub(1, Ordering::Release);
}

pub fn are_running() -> bool {
    OTHERS.load(Ordering::Acquire) & !EXCLUDED != 0
}

/// While this lives, no callback runs on another thread.
pub struct Exclusion(());

/// Keeps callbacks out of other threads, unless one there is taking long.
pub fn exclude() -> Option<Exclusion> {
    OTHERS.fetch_or(EXCLUDED, Ordering::Acquire);
    let exclusion = Exclusion(());
    let mut started = None;
    while are_running() {
        if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return None;
        }
        std::thread::yield_now();
    }
    Some(exclusion)
}

impl Drop for Exclusion {
    fn drop(&mut self) {
        OTHERS.fetch_and(!EXCLUDED, Ordering::Release);
    }
}
