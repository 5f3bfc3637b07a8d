//! The part of Flan that runs inside a dev program.
//!
//! The agent owns cells, stubs, globals, literals and types; a module owns only code. Its own threads listen, load and
//! unload. Everything that changes the program happens on the program's thread, when that calls one of the [`hooks`].
//! No lock is held while Flan code runs.

mod code;
mod debug;
mod heap;
mod hooks;
mod jobs;
mod memory;
mod migrate;
mod server;
mod start;
mod thread;
mod window;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Apart from C's heap, so that a program which corrupts that, or faults while holding its lock, can still be read.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// Every patch refers to this by name, so one for another ABI fails in `dlopen`, before any of it runs.
#[unsafe(export_name = flan_protocol::abi_marker!())]
static MARKER: u8 = 0;

/// A panic ends the process, so no lock is ever poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
