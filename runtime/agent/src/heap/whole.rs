//! All of the registry at once, for a walk of the program's values.

use std::sync::MutexGuard;

use super::arrays::{self, Arrays};
use super::pools::Pools;
use super::shards::{SHARD_COUNT, Shard, Table, VALUES, shard, table, table_index};
use super::{ArenaChunk, Block};

/// While it lives, no thread can allocate, and the first shard has all the others' chunks.
pub struct Heap {
    first: MutexGuard<'static, Shard>,
    others: Vec<MutexGuard<'static, Shard>>,
    tables: Vec<MutexGuard<'static, Table>>,
}

impl Heap {
    pub fn lock() -> Heap {
        let mut heap = Heap {
            first: shard(0),
            others: (1..SHARD_COUNT).map(shard).collect(),
            tables: (0..SHARD_COUNT).map(table).collect(),
        };
        heap.first.arrays.learn_classes();
        for other in &mut heap.others {
            heap.first.values.borrow(&mut other.values);
            heap.first.arrays.pools.borrow(&mut other.arrays.pools);
        }
        heap
    }

    #[inline(always)]
    pub fn pools(&self) -> &Pools {
        &self.first.values
    }

    #[inline(always)]
    pub fn pools_mut(&mut self) -> &mut Pools {
        &mut self.first.values
    }

    pub fn arrays(&self) -> &Arrays {
        &self.first.arrays
    }

    /// Whether `address` is in a pool, live or not.
    pub fn is_pooled(&self, address: usize) -> bool {
        VALUES.owner(address).is_some() || arrays::SPACE.owner(address).is_some()
    }

    /// The block of C's heap that starts at `address`.
    pub fn block(&self, address: usize) -> Option<Block> {
        self.tables[table_index(address)]
            .blocks
            .get(&address)
            .copied()
    }

    pub fn blocks(&self) -> impl Iterator<Item = (&usize, &Block)> {
        self.tables.iter().flat_map(|table| &table.blocks)
    }

    pub fn add_block(&mut self, address: usize, block: Block) {
        self.tables[table_index(address)]
            .blocks
            .insert(address, block);
    }

    pub fn arenas(&self) -> impl Iterator<Item = (&usize, &ArenaChunk)> {
        self.tables.iter().flat_map(|table| &table.arenas)
    }

    pub fn arena(&self, chunk: usize) -> Option<&ArenaChunk> {
        self.tables[table_index(chunk)].arenas.get(&chunk)
    }

    pub fn arena_mut(&mut self, chunk: usize) -> Option<&mut ArenaChunk> {
        self.tables[table_index(chunk)].arenas.get_mut(&chunk)
    }

    /// Frees a small array, or says whether this was a block, which the caller must then `free`.
    pub fn forget(&mut self, address: usize) -> bool {
        if arrays::SPACE.owner(address).is_some() {
            self.first.arrays.pools.release(address);
            return false;
        }
        self.tables[table_index(address)]
            .blocks
            .remove(&address)
            .is_some()
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        for other in &mut self.others {
            self.first.values.give_back(&mut other.values);
            self.first.arrays.pools.give_back(&mut other.arrays.pools);
        }
    }
}
