//! The parts of the registry, each with a lock of its own. Only [`Heap`](super::Heap) takes more than one at a time.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::arrays::Arrays;
use super::pools::{Pools, Space};
use super::{ArenaChunk, Block};
use crate::sys::lock;

/// A prime, so that `malloc`'s evenly spaced heaps fall in different tables.
pub(super) const SHARD_COUNT: usize = 61;
/// The size of each of those heaps.
const C_HEAP_BYTES: usize = 64 << 20;

pub(super) static VALUES: Space = Space::new(&OWNERS);
static OWNERS: super::pools::Owners = super::pools::no_owners();

#[repr(align(128))]
pub(super) struct Shard {
    pub values: Pools,
    pub arrays: Arrays,
}

/// What is on C's heap.
#[repr(align(128))]
pub(super) struct Table {
    pub blocks: FxHashMap<usize, Block>,
    pub arenas: FxHashMap<usize, ArenaChunk>,
}

const fn new_shard(index: usize) -> Mutex<Shard> {
    Mutex::new(Shard {
        values: Pools::new(&VALUES, index as u8),
        arrays: Arrays::new(index as u8),
    })
}

static SHARDS: [Mutex<Shard>; SHARD_COUNT] = {
    let mut all = [const { new_shard(0) }; SHARD_COUNT];
    let mut index = 1;
    while index < SHARD_COUNT {
        std::mem::forget(std::mem::replace(&mut all[index], new_shard(index)));
        index += 1;
    }
    all
};

static TABLES: [Mutex<Table>; SHARD_COUNT] = [const {
    Mutex::new(Table {
        blocks: FxHashMap::with_hasher(FxBuildHasher),
        arenas: FxHashMap::with_hasher(FxBuildHasher),
    })
}; SHARD_COUNT];

thread_local!(static OWN: Cell<usize> = const { Cell::new(0) });

/// Chooses the one that this thread allocates from.
pub fn use_shard(index: usize) {
    OWN.set(index % SHARD_COUNT);
}

#[inline]
pub(super) fn own_index() -> usize {
    OWN.get()
}

#[inline]
pub(super) fn shard(index: usize) -> MutexGuard<'static, Shard> {
    lock(&SHARDS[index])
}

pub(super) fn table_index(address: usize) -> usize {
    address / C_HEAP_BYTES % SHARD_COUNT
}

pub(super) fn table(index: usize) -> MutexGuard<'static, Table> {
    lock(&TABLES[index])
}

pub(super) fn table_for(address: usize) -> MutexGuard<'static, Table> {
    table(table_index(address))
}
