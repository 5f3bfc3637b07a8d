//! The operating system and the machine, with nothing of Flan's in it.

pub mod bell;
pub mod c_locks;
pub mod jump;
pub mod library;
pub mod memory;
pub mod read_only;
pub mod socket;
pub mod stacks;
pub mod sync;
pub mod threads;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use c_locks::flush_output;

/// A panic ends the process, so no lock is ever poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same text, for as long as the process lasts.
pub fn intern(text: String) -> &'static str {
    static ALL: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut all = lock(&ALL);
    let kept = all.get(&*text).copied().unwrap_or_else(|| text.leak());
    all.insert(kept);
    kept
}
