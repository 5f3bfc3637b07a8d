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

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use c_locks::flush_output;

/// A panic ends the process, so no lock is ever poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
