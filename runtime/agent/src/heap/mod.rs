//! The one heap that holds a dev program's state: its globals, boxes, blocks and arenas.
//!
//! Addresses are handed out in order, and not again until the whole range has gone by, so a stale pointer leads to
//! memory that is still marked as dead. Pages go back to the system instead.
//!
//! The range is cut into chunks. A chunk holds blocks of one [`Class`], side by side, and a large block has chunks of
//! its own. Where each block starts and ends is in its shadow. Allocating and freeing only write shadow bytes, with no
//! lock; a sweep later reads the shadow of the chunks that have changed, and gives back what is dead.

mod allocate;
mod blocks;
mod chunk;
mod class;
mod history;
pub mod ledger;
pub mod loans;
mod owned;
mod shadow;
mod space;
mod sweep;
mod types;

pub use allocate::Allocator;
pub use blocks::{
    Live, Slot, each_live, find, find_value, free, free_moved, free_moved_values, is_in, live_in,
};
pub use chunk::{CHUNK_BYTES, contains, reserve};
pub use class::{Class, End, Kind, SiteId, Way};
pub use history::{Fate, fate};
pub use owned::Owned;
pub use shadow::is_dead;
pub use sweep::{Sweep, live_counts};
pub use types::{Identity, TypeId};

/// Values of one type, side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub ty: TypeId,
    pub count: usize,
    pub bytes: usize,
}

/// Every lock of the heap's, for as long as the result lives.
pub fn lock_all() -> impl Sized {
    (owned::allocator(), space::space(), loans::loans())
}
