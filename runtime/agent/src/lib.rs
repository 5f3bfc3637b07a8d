//! The part of Flan that runs inside a dev program.
//!
//! The agent owns cells, stubs, globals, literals and types; a module owns only code. It decides nothing about which
//! definition is which: a patch brings a plan, and the agent carries that out on live memory.
//!
//! The modules are layers, in the order in which they are declared here, and each knows only those before it.
//!
//! # Rules
//!
//! - The agent's own threads listen, open modules and close them. All that the program can see changes on one of its own
//!   threads, in one of the [`hooks`], and with the world stopped. That is the main thread, unless it is in C at a stop.
//! - A patch is staged and its values are built beside the program's, and only then is anything committed. A refusal
//!   drops what was staged.
//! - Locks are taken in the order of the program, the heap, the queue, the clients and the threads. None is held while Flan
//!   code runs, or by a thread that is held.

// The operating system.
mod sys;

// The program's memory.
mod heap;

// The program's threads.
mod world;

// What the program is running.
mod code;

// Its values, when their types change.
mod migrate;

// Its frames and values, as a user sees them.
mod debug;

// What clients ask of it, and its run state.
mod control;

// The ways in.
mod hooks;
mod server;
mod start;

/// Apart from C's heap, so that a program which corrupts that, or faults while holding its lock, can still be read.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// Every patch refers to this by name, so one for another ABI fails in `dlopen`, before any of it runs.
#[unsafe(export_name = flan_wire::abi_marker!())]
static MARKER: u8 = 0;
