//! The operating system and the machine, with nothing of Flan's in it.

pub mod jump;
pub mod library;
pub mod memory;
pub mod socket;
pub mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the process, so no lock is ever poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn flush_output() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}
