//! Builds programs, and keeps a running one up to date with its saved files.
//!
//! A [`Session`] is one client of one program. It never blocks on the program: its owner feeds it what arrives, and
//! passes on the notices that it gives. It starts from a [`Greeting`], which does wait for the program to answer.

pub mod build;
mod connection;
mod diff;
pub mod disk;
mod linked;
mod optimiser;
mod sender;
pub mod session;
pub mod vendor;
pub mod watcher;

pub use connection::{Greeting, Incoming, programs};
pub use diff::dev_executable;
pub use session::{Notice, Report, Session, StaleCode, Status, Writes};

/// No lock here guards anything that a panic could leave half updated.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
