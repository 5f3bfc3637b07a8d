//! The word that every loop's poll reads.

use std::sync::atomic::{AtomicU8, Ordering};

#[repr(align(128))]
struct Word([AtomicU8; 4]);

/// Byte 0 is set by the library's signal handler.
static WORD: Word = Word([const { AtomicU8::new(0) }; 4]);

/// Why polls should call the agent. Each has a byte of its own.
#[derive(Clone, Copy)]
pub enum Reason {
    /// A client wants something of the program.
    Jobs = 1,
    /// The world is being stopped.
    Holding = 2,
}

/// What `Symbol::Attention` is.
pub fn attention_address() -> usize {
    WORD.0.as_ptr() as usize
}

pub fn set_attention(reason: Reason, is_wanted: bool) {
    // A store that changes nothing would still take the word from every other core's cache.
    if wants_attention(reason) != is_wanted {
        WORD.0[reason as usize].store(is_wanted.into(), Ordering::Relaxed);
    }
}

pub fn wants_attention(reason: Reason) -> bool {
    WORD.0[reason as usize].load(Ordering::Relaxed) != 0
}
