//! The registry of a dev program's allocations, each with its element type.
//!
//! Threads seldom meet at a lock. Each allocates small things from a shard of its own, and what is on C's heap is kept
//! in the table for its address, where `malloc` has already set the threads apart.

mod allocate;
mod arrays;
pub mod loans;
pub mod pools;
mod shards;
mod types;
mod whole;

pub use allocate::{
    Forgotten, allocate_one, forget_arena_blocks, note_arena_block, reallocate, release, zeroed,
};
use rustc_hash::FxHashMap;
pub use shards::use_shard;
pub use types::{Identity, TypeId};
pub use whole::Heap;

use crate::sys::memory::Storage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub ty: TypeId,
    pub count: usize,
    pub bytes: usize,
}

pub struct ArenaBlock {
    pub start: usize,
    pub block: Block,
}

/// What has been handed out of one chunk of an arena.
#[derive(Default)]
pub struct ArenaChunk {
    pub blocks: Vec<ArenaBlock>,
    /// The memory of those that a migration has moved out of the chunk. It goes when the chunk does.
    pub moved: FxHashMap<usize, Storage>,
}
