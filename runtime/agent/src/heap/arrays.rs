//! The storage of small `Vec`s, in pools by type and capacity, so that growing one makes no entry in a table.

use std::sync::Mutex;

use super::Block;
use super::pools::{Pools, Space};
use crate::sys::lock;

const MAX_BYTES: usize = 1024;
/// One for each power of two up to `MAX_BYTES`.
const CAPACITIES: usize = MAX_BYTES.ilog2() as usize + 1;

pub static SPACE: Space = Space::new(&OWNERS);
static OWNERS: super::pools::Owners = super::pools::no_owners();
/// Taken only under a shard's lock.
static CLASSES: Mutex<Vec<Block>> = Mutex::new(Vec::new());

/// One shard's.
pub struct Arrays {
    /// Their kinds are indices into `classes`.
    pub pools: Pools,
    /// The first of [`CLASSES`].
    classes: Vec<Block>,
    /// For each type and capacity, the class that was last made for it.
    latest: Vec<[Option<u32>; CAPACITIES]>,
}

impl Arrays {
    pub const fn new(shard: u8) -> Arrays {
        Arrays {
            pools: Pools::new(&SPACE, shard),
            classes: Vec::new(),
            latest: Vec::new(),
        }
    }

    /// So that it can look into other shards' chunks.
    pub fn learn_classes(&mut self) {
        self.classes.clone_from(&lock(&CLASSES));
    }

    /// `None` if the block is not small, or its capacity is not one that growing gives.
    #[inline]
    pub fn allocate(&mut self, block: Block) -> Option<usize> {
        if !(1..=MAX_BYTES).contains(&block.bytes) || !block.count.is_power_of_two() {
            return None;
        } else if self.latest.len() <= block.ty.index() {
            self.latest.resize(block.ty.index() + 1, [None; CAPACITIES]);
        }
        let latest = &mut self.latest[block.ty.index()][block.count.ilog2() as usize];
        // A migration may have changed the type's size since, and may have changed it back.
        let current = latest.filter(|&class| self.classes[class as usize] == block);
        let class = current.unwrap_or_else(|| {
            let mut all = lock(&CLASSES);
            let known = all.iter().position(|class| *class == block);
            if known.is_none() {
                all.push(block);
            }
            self.classes.extend(&all[self.classes.len()..]);
            *latest.insert(known.unwrap_or(all.len() - 1) as u32)
        });
        self.pools.allocate(class, Pools::stride(block.bytes))
    }

    /// The live array that `address` is in, and where it starts.
    #[inline]
    pub fn find(&self, address: usize) -> Option<(usize, Block)> {
        let slot = self.pools.find(address)?;
        let class = self.pools.chunks[slot.chunk].kind;
        Some((slot.start, self.classes[class as usize]))
    }
}
