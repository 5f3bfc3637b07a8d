//! What the program's threads ask of the heap.

use super::pools::{MAX_SLOT_BYTES, Pools};
use super::shards::{VALUES, own_index, shard, table_for};
use super::{ArenaBlock, Block, Identity, arrays, loans};

/// Memory on C's heap, not yet registered.
pub fn zeroed(bytes: usize) -> Option<usize> {
    // SAFETY: any size may be asked for.
    let address = unsafe { libc::calloc(bytes.max(1), 1) } as usize;
    (address != 0).then_some(address)
}

fn allocate_block(block: Block) -> Option<usize> {
    let address = zeroed(block.bytes)?;
    table_for(address).blocks.insert(address, block);
    loans::clear(address..address + block.bytes);
    Some(address)
}

#[inline]
pub fn allocate_one(ty: &Identity) -> Option<usize> {
    let block = ty.block(1);
    if block.bytes > MAX_SLOT_BYTES {
        return allocate_block(block);
    }
    let stride = Pools::stride(block.bytes);
    let address = shard(own_index()).values.allocate(ty.id.0, stride)?;
    loans::clear(address..address + block.bytes);
    Some(address)
}

/// Gives room for `count` values that starts with what `old` held.
///
/// # Safety
///
/// `old` must be 0, or have come from this function.
#[inline]
pub unsafe fn reallocate(old: usize, ty: &Identity, count: usize, is_vec: bool) -> Option<usize> {
    let block = ty.block(count);
    let owner = arrays::SPACE.owner(old);
    if owner.is_none() && (old != 0 || !is_vec) {
        // SAFETY: the caller's promise.
        return unsafe { resize_block(old, block) };
    }
    let mut locked = shard(own_index());
    let small = is_vec.then(|| locked.arrays.allocate(block)).flatten();
    let address = match small {
        Some(address) if owner.is_none_or(|owner| owner == own_index()) => address,
        _ => {
            drop(locked);
            let address = small.or_else(|| allocate_block(block))?;
            locked = shard(owner.unwrap_or(own_index()));
            address
        }
    };
    // A stale copy of a small `Vec` may point at storage that is free.
    if let Some((start, before)) = locked
        .arrays
        .find(old)
        .filter(|&(start, _)| start != address)
    {
        let kept = before.bytes.min(block.bytes);
        // SAFETY: both are live and have these sizes, and the new one is fresh.
        unsafe { std::ptr::copy_nonoverlapping(start as *const u8, address as *mut u8, kept) };
        locked.arrays.pools.release(start);
    }
    drop(locked);
    loans::clear(address..address + block.bytes);
    Some(address)
}

/// # Safety
///
/// `old` must be 0, or a block of C's heap.
unsafe fn resize_block(old: usize, block: Block) -> Option<usize> {
    let before = (old != 0).then(|| table_for(old).blocks.remove(&old));
    // SAFETY: the caller's promise. No lock is held, so a bad pointer is a fault like any other.
    let address = unsafe { libc::realloc(old as *mut _, block.bytes.max(1)) } as usize;
    if address == 0 {
        table_for(old)
            .blocks
            .extend(before.flatten().map(|before| (old, before)));
        return None;
    }
    table_for(address).blocks.insert(address, block);
    if address != old {
        loans::clear(address..address + block.bytes);
    }
    Some(address)
}

/// Frees what the registry has at `address`, if anything.
#[inline]
pub fn release(address: usize) {
    if let Some(owner) = VALUES.owner(address) {
        return shard(owner).values.release(address);
    } else if let Some(owner) = arrays::SPACE.owner(address) {
        return shard(owner).arrays.pools.release(address);
    }
    let is_block = address != 0 && table_for(address).blocks.remove(&address).is_some();
    if is_block {
        // SAFETY: the registry had it, so it is a live block of C's heap.
        unsafe { libc::free(address as *mut _) };
    }
}

pub fn note_arena_block(chunk: usize, start: usize, block: Block) {
    let mut table = table_for(chunk);
    let blocks = &mut table.arenas.entry(chunk).or_default().blocks;
    blocks.push(ArenaBlock { start, block });
    drop(table);
    loans::clear(start..start + block.bytes);
}

pub fn forget_arena_blocks(chunk: usize) {
    table_for(chunk).arenas.remove(&chunk);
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
