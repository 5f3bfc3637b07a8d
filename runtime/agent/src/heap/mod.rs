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
            None if self
                .identities
                .get(new)
                .is_some_and(|kind| self.kinds[kind.0 as usize].0 != *new) =>
            {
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
        Block {
            kind,
            count,
            bytes: count * self.kinds[kind as usize].1,
        }
    }

    #[inline]
    pub fn allocate_one(&mut self, kind: u32) -> Option<usize> {
        match self.kinds[kind as usize].1 {
            size @ ..=MAX_CELL_BYTES => self.pools.allocate(kind, Pools::stride(size)),
            bytes => self.allocate_block(Block {
                kind,
                count: 1,
                bytes,
            }),
        }
    }

    fn allocate_block(&mut self, block: Block) -> Option<usize> {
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
        if let Some(pools) = [&mut self.pools, &mut self.arrays.pools]
            .into_iter()
            .find(|pools| pools.holds(address))
        {
            pools.release(address);
            return false;
        }
        self.blocks.remove(&address).is_some()
    }
}

/// Gives room for `count` values that starts with what `old` held, or 0 if there is no memory.
///
/// # Safety
///
/// `old` must be 0, or have come from this function.
#[inline]
pub unsafe fn reallocate(old: usize, kind: u32, count: usize, is_vec: bool) -> usize {
    let mut locked = heap();
    let (block, small) = (locked.block(kind, count), locked.arrays.find(old));
    // A stale copy of a small `Vec` points at storage that is not C's to resize.
    let old = if locked.arrays.pools.holds(old) {
        0
    } else {
        old
    };
    let fresh = (is_vec && old == 0)
        .then(|| locked.arrays.allocate(block))
        .flatten();
    if fresh.is_some() || small.is_some() {
        let Some(address) = fresh.or_else(|| locked.allocate_block(block)) else {
            return 0;
        };
        if let Some((start, before)) = small {
            // SAFETY: both are live and have these sizes, and the new one is fresh.
            unsafe {
                std::ptr::copy_nonoverlapping(
                    start as *const u8,
                    address as *mut u8,
                    before.bytes.min(block.bytes),
                )
            };
            locked.arrays.pools.release(start);
        }
        return address;
    }
    let before = locked.blocks.remove(&old);
    drop(locked);
    // SAFETY: the caller's promise. No lock is held, so a bad pointer is a fault like any other.
    let address = unsafe { libc::realloc(old as *mut _, block.bytes.max(1)) } as usize;
    let entry = if address == 0 {
        before.map(|before| (old, before))
    } else {
        Some((address, block))
    };
    heap().blocks.extend(entry);
    address
}

/// Frees what the registry has at `address`, if anything.
#[inline]
pub fn release(address: usize) {
    let is_block = address != 0 && heap().forget(address);
    if is_block {
        // SAFETY: the registry had it, so it is a live block of C's heap.
        unsafe { libc::free(address as *mut _) };
    }
}

/// Blocks of C's heap that the registry does not have. Dropping this frees them.
pub struct Forgotten(pub Vec<usize>);

impl Drop for Forgotten {
    fn drop(&mut self) {
        // SAFETY: each came from C's heap, and nothing else owns it.
        self.0
            .iter()
            .for_each(|&address| unsafe { libc::free(address as *mut _) });
    }
}
