//! Flan's front end: from the text of files to diagnostics and MIR.
//!
//! Everything is a salsa query over [`Database`], cut off per definition. There is no I/O here, no LLVM and no LSP.

pub mod check;
mod db;
pub mod diagnostics;
pub mod edits;
pub mod evaluate;
pub mod expand;
pub mod form;
pub mod interactive;
pub mod items;
pub mod keys;
pub mod library;
pub mod lower;
mod names;
pub mod outline;
pub mod program;
pub mod types;
pub mod wasm;

pub use db::{Database, Db, File, Loader, NoDisk, Unreadable};
pub use salsa::Cancelled;

/// The stack of every thread that runs queries. Nesting is bounded, but a chain of constants or types is only as
/// long as the source. Untouched stack costs nothing.
pub const STACK_BYTES: usize = 1 << 30;

/// Runs `work` on a thread with a stack that is large enough for queries.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work);
        thread
            .expect("a thread can be started")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
