//! The registry of a dev program's allocations, each with its element type.

mod arrays;
pub mod loans;
pub mod pools;

use std::sync::{LazyLock, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use self::arrays::Arrays;
use self::loans::Loans;
use self::pools::{MAX_SLOT_BYTES, Pools};
use crate::sys::lock;
use crate::sys::memory::Storage;

/// A type's identity in the running program, which a rename, a move and a change of layout all keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct TypeId(pub u32);

impl TypeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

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

#[derive(Default)]
pub struct Heap {
    /// The present size of each type.
    sizes: Vec<usize>,
    pub pools: Pools,
    pub arrays: Arrays,
    /// What is on C's heap.
    pub blocks: FxHashMap<usize, Block>,
    pub arenas: FxHashMap<usize, ArenaChunk>,
    pub loans: Loans,
}

pub fn heap() -> MutexGuard<'static, Heap> {
    static HEAP: LazyLock<Mutex<Heap>> = LazyLock::new(Mutex::default);
    lock(&HEAP)
}

impl Heap {
    pub fn set_size(&mut self, ty: TypeId, size: u32) {
        if self.sizes.len() <= ty.index() {
            self.sizes.resize(ty.index() + 1, 0);
        }
        self.sizes[ty.index()] = size as usize;
    }

    /// Room for `count` values of a type, in its present layout.
    pub fn block(&self, ty: TypeId, count: usize) -> Block {
        Block {
            ty,
            count,
            bytes: count * self.sizes[ty.index()],
        }
    }

    #[inline]
    pub fn allocate_one(&mut self, ty: TypeId) -> Option<usize> {
        let block = self.block(ty, 1);
        if block.bytes > MAX_SLOT_BYTES {
            return self.allocate_block(block);
        }
        let address = self.pools.allocate(ty.0, Pools::stride(block.bytes))?;
        self.loans.clear(address..address + block.bytes);
        Some(address)
    }

    fn allocate_block(&mut self, block: Block) -> Option<usize> {
        let address = Heap::zeroed(block.bytes)?;
        self.blocks.insert(address, block);
        self.loans.clear(address..address + block.bytes);
        Some(address)
    }

    #[inline]
    fn allocate_array(&mut self, block: Block) -> Option<usize> {
        let address = self.arrays.allocate(block)?;
        self.loans.clear(address..address + block.bytes);
        Some(address)
    }

    pub fn add_arena_block(&mut self, chunk: usize, start: usize, block: Block) {
        let blocks = &mut self.arenas.entry(chunk).or_default().blocks;
        blocks.push(ArenaBlock { start, block });
        self.loans.clear(start..start + block.bytes);
    }

    /// Memory on C's heap, not yet registered.
    pub fn zeroed(bytes: usize) -> Option<usize> {
        // SAFETY: any size may be asked for.
        let address = unsafe { libc::calloc(bytes.max(1), 1) } as usize;
        (address != 0).then_some(address)
    }

    /// Whether `address` is in a pool, live or not.
    pub fn is_pooled(&self, address: usize) -> bool {
        self.pools.holds(address) || self.arrays.pools.holds(address)
    }

    /// Frees a single value or a small array, or says whether this was a block, which the caller must then `free`.
    #[inline]
    pub fn forget(&mut self, address: usize) -> bool {
        for pools in [&mut self.pools, &mut self.arrays.pools] {
            if pools.holds(address) {
                pools.release(address);
                return false;
            }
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
pub unsafe fn reallocate(old: usize, ty: TypeId, count: usize, is_vec: bool) -> usize {
    let mut locked = heap();
    let block = locked.block(ty, count);
    let small = locked.arrays.find(old);
    // A stale copy of a small `Vec` points at storage that is not C's to resize.
    let old = if locked.arrays.pools.holds(old) {
        0
    } else {
        old
    };
    let fresh = if is_vec && old == 0 {
        locked.allocate_array(block)
    } else {
        None
    };
    if fresh.is_some() || small.is_some() {
        let Some(address) = fresh.or_else(|| locked.allocate_block(block)) else {
            return 0;
        };
        if let Some((start, before)) = small {
            let kept = before.bytes.min(block.bytes);
            // SAFETY: both are live and have these sizes, and the new one is fresh.
            unsafe { std::ptr::copy_nonoverlapping(start as *const u8, address as *mut u8, kept) };
            locked.arrays.pools.release(start);
        }
        return address;
    }
    let before = locked.blocks.remove(&old);
    drop(locked);
    // SAFETY: the caller's promise. No lock is held, so a bad pointer is a fault like any other.
    let address = unsafe { libc::realloc(old as *mut _, block.bytes.max(1)) } as usize;
    let mut locked = heap();
    if address == 0 {
        locked.blocks.extend(before.map(|before| (old, before)));
        return 0;
    }
    locked.blocks.insert(address, block);
    if address != old {
        locked.loans.clear(address..address + block.bytes);
    }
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
        for &address in &self.0 {
            // SAFETY: each came from C's heap, and nothing else owns it.
            unsafe { libc::free(address as *mut _) };
        }
    }
}
