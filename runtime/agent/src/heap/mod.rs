//! The registry of a dev program's allocations, each with its element type.

mod arrays;
pub mod pools;

use std::sync::{LazyLock, Mutex, MutexGuard};

use flan_protocol::Key;
use rustc_hash::FxHashMap;

use self::arrays::Arrays;
use self::pools::{MAX_CELL_BYTES, Pools};
use crate::memory::Storage;

/// A type's identity in the running program. `Symbol::Type` is its address, which a rename keeps.
#[derive(Debug)]
pub struct Kind(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub kind: u32,
    pub count: usize,
    pub bytes: usize,
}

/// What has been handed out of one chunk of an arena.
#[derive(Default)]
pub struct ArenaChunk {
    pub blocks: Vec<(usize, Block)>,
    /// The memory of those that a migration has moved out of the chunk. It goes when the chunk does.
    pub moved: FxHashMap<usize, Storage>,
}

#[derive(Default)]
pub struct Heap {
    /// The key and the present size of each kind.
    pub kinds: Vec<(Key, usize)>,
    identities: FxHashMap<Key, &'static Kind>,
    pub pools: Pools,
    pub arrays: Arrays,
    /// What is on C's heap.
    pub blocks: FxHashMap<usize, Block>,
    pub arenas: FxHashMap<usize, ArenaChunk>,
}

pub fn heap() -> MutexGuard<'static, Heap> {
    static HEAP: LazyLock<Mutex<Heap>> = LazyLock::new(Mutex::default);
    crate::lock(&HEAP)
}

impl Heap {
    pub fn identity(&mut self, key: &Key) -> &'static Kind {
        self.identities.entry(key.clone()).or_insert_with(|| {
            self.kinds.push((key.clone(), 0));
            Box::leak(Box::new(Kind(self.kinds.len() as u32 - 1)))
        })
    }

    /// Makes `new` another name for the type that `old` is, or with `None` a type of its own again.
    pub fn alias(&mut self, old: Option<&Key>, new: &Key) {
        match old.map(|old| self.identity(old)) {
            Some(kind) => _ = self.identities.insert(new.clone(), kind),
            None if self.identities.get(new).is_some_and(|kind| self.kinds[kind.0 as usize].0 != *new) => {
                _ = self.identities.remove(new)
            }
            None => {}
        }
    }

    pub fn describe(&mut self, key: &Key, size: u32) {
        let kind = self.identity(key).0;
        self.kinds[kind as usize] = (key.clone(), size as usize);
    }

    pub fn block(&self, kind: u32, count: usize) -> Block {
        Block { kind, count, bytes: count * self.kinds[kind as usize].1 }
    }

    #[inline]
    pub fn allocate_one(&mut self, kind: u32) -> Option<usize> {
        match self.kinds[kind as usize].1 {
            size @ ..=MAX_CELL_BYTES => self.pools.allocate(kind, Pools::stride(size)),
            bytes => self.allocate_block(Block { kind, count: 1, bytes }),
        }
    }

    pub fn allocate_block(&mut self, block: Block) -> Option<usize> {
        Heap::zeroed(block.bytes).inspect(|&address| _ = self.blocks.insert(address, block))
    }

    /// Memory on C's heap, not yet registered.
    pub fn zeroed(bytes: usize) -> Option<usize> {
        // SAFETY: any size may be asked for.
        Some(unsafe { libc::calloc(bytes.max(1), 1) } as usize).filter(|&address| address != 0)
    }

    /// Frees a cell or a small array, or says whether this was a block, which the caller must then `free`.
    #[inline]
    pub fn forget(&mut self, address: usize) -> bool {
        if let Some(pools) = [&mut self.pools, &mut self.arrays.pools].into_iter().find(|pools| pools.holds(address)) {
            pools.release(address);
            return false;
        }
        self.blocks.remove(&address).is_some()
    }
}

/// Blocks of C's heap that the registry does not have. Dropping this frees them.
pub struct Forgotten(pub Vec<usize>);

impl Drop for Forgotten {
    fn drop(&mut self) {
        // SAFETY: each came from C's heap, and nothing else owns it.
        self.0.iter().for_each(|&address| unsafe { libc::free(address as *mut _) });
    }
}
