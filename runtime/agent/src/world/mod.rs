//! The program's threads as the agent sees them: their contexts and stacks, and how to get their attention.

pub mod others;
mod thread;

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

pub use thread::{
    ABORT, FAULTED_AT, ROOT, STACKS, Stacks, Thread, become_main, current, interrupt_calls,
    is_main, return_to, sample,
};

#[repr(align(4))]
struct Attention([AtomicU8; 4]);

/// What polls read, as one word. Byte 0 is set by the library's signal handler, and byte 1 by the agent.
static ATTENTION: Attention = Attention([const { AtomicU8::new(0) }; 4]);
static RESTING: AtomicBool = AtomicBool::new(false);

/// What `Symbol::Attention` is.
pub fn attention_address() -> usize {
    ATTENTION.0.as_ptr() as usize
}

/// Makes every loop's poll call the agent, or stop doing so.
pub fn set_attention(is_wanted: bool) {
    ATTENTION.0[1].store(is_wanted.into(), Ordering::Relaxed);
}

pub fn wants_attention() -> bool {
    ATTENTION.0[1].load(Ordering::Relaxed) != 0
}

/// Says whether the main thread is blocked in the agent or at a frame boundary.
pub fn set_resting(is_resting: bool) {
    RESTING.store(is_resting, Ordering::Relaxed);
}

pub fn is_resting() -> bool {
    RESTING.load(Ordering::Relaxed)
}
