//! Builds programs, and keeps a running one up to date with its saved files.
//!
//! A [`Session`] is one client of one program. It never blocks on the program: its owner feeds it what arrives, and
//! passes on the notices that it gives.

pub mod build;
mod connection;
mod diff;
pub mod disk;
mod optimiser;
pub mod session;
pub mod vendor;
mod watcher;

pub use connection::{Incoming, programs};
pub use diff::dev_executable;
pub use session::{Notice, Report, Session, Status};

/// No lock here guards anything that a panic could leave half updated.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
