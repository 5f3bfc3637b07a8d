//! Slots of one size, in chunks that each hold one kind: single values, or small arrays. That costs less than `malloc`,
//! and any address inside a chunk leads to its slot and its kind by arithmetic alone.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use crate::sys::memory;

pub const CHUNK_BYTES: usize = 1 << 16;
/// A larger value is an ordinary block.
pub const MAX_SLOT_BYTES: usize = CHUNK_BYTES / 16;
const MOST_BYTES: usize = 1 << 36;

/// The range that every thread's chunks of one sort come from.
pub struct Space {
    /// Its start and its size.
    range: OnceLock<Option<(usize, usize)>>,
    used: AtomicUsize,
    /// The shard that each chunk belongs to for good.
    owners: &'static Owners,
}

/// It is a static of its own, all zeros, so that it takes no room in the executable.
pub type Owners = [AtomicU8; MOST_BYTES / CHUNK_BYTES];

pub const fn no_owners() -> Owners {
    [const { AtomicU8::new(0) }; MOST_BYTES / CHUNK_BYTES]
}

impl Space {
    pub const fn new(owners: &'static Owners) -> Space {
        Space {
            range: OnceLock::new(),
            used: AtomicUsize::new(0),
            owners,
        }
    }

    /// Gives its start, and the index of a chunk that is now this shard's.
    fn take_chunk(&self, shard: u8) -> Option<(usize, usize)> {
        // A limit on address space, or valgrind, allows less.
        let reserve = || {
            let mut sizes = (0..16).map(|halvings| MOST_BYTES >> halvings);
            sizes.find_map(|size| Some((memory::map(size)?, size)))
        };
        let (base, room) = (*self.range.get_or_init(reserve))?;
        let next = |used: usize| ((used + 1) * CHUNK_BYTES <= room).then_some(used + 1);
        let index = self
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, next)
            .ok()?;
        self.owners[index].store(shard, Ordering::Relaxed);
        Some((base, index))
    }

    /// The shard that has the chunk which `address` is in.
    #[inline]
    pub fn owner(&self, address: usize) -> Option<usize> {
        let (base, _) = (*self.range.get()?)?;
        let index = address.wrapping_sub(base) / CHUNK_BYTES;
        let is_used = index < self.used.load(Ordering::Relaxed);
        is_used.then(|| self.owners[index].load(Ordering::Relaxed).into())
    }
}

/// The default stands in for one of another shard's.
#[derive(Default)]
pub struct Chunk {
    shard: u8,
    pub kind: u32,
    pub stride: u32,
    /// 2^32 / `stride`, rounded up. Multiplying by it divides any distance in a chunk exactly, and faster.
    inverse: u32,
    pub capacity: u32,
    used: u32,
    /// No word of `live` before this has a free bit.
    cursor: u32,
    is_listed: bool,
    live: Vec<u64>,
}

impl Chunk {
    #[inline]
    fn is_live(&self, slot: u32) -> bool {
        self.live
            .get(slot as usize / 64)
            .is_some_and(|word| word >> (slot % 64) & 1 != 0)
    }

    #[inline]
    fn vacate(&mut self, slot: u32) {
        self.live[slot as usize / 64] &= !(1 << (slot % 64));
        self.used -= 1;
        self.cursor = self.cursor.min(slot / 64);
    }
}

/// A live value in a pool.
#[derive(Clone, Copy)]
pub struct Slot {
    pub chunk: usize,
    /// Which of the chunk's it is.
    pub index: u32,
    pub start: usize,
}

/// One shard's.
pub struct Pools {
    space: &'static Space,
    shard: u8,
    base: usize,
    pub chunks: Vec<Chunk>,
    /// For each kind, the chunks that may have room.
    partial: Vec<Vec<u32>>,
    empty: Vec<u32>,
    /// The borrowed chunks that have gained room.
    to_relist: Vec<usize>,
}

impl Pools {
    pub const fn new(space: &'static Space, shard: u8) -> Pools {
        Pools {
            space,
            shard,
            base: 0,
            chunks: Vec::new(),
            partial: Vec::new(),
            empty: Vec::new(),
            to_relist: Vec::new(),
        }
    }

    /// Takes another shard's chunks, to look into and to free from, until [`Pools::give_back`].
    pub fn borrow(&mut self, other: &mut Pools) {
        self.base = self.base.max(other.base);
        if self.chunks.len() < other.chunks.len() {
            self.chunks.resize_with(other.chunks.len(), Chunk::default);
        }
        for (own, theirs) in self.chunks.iter_mut().zip(&mut other.chunks) {
            if theirs.capacity > 0 {
                *own = std::mem::take(theirs);
            }
        }
    }

    pub fn give_back(&mut self, other: &mut Pools) {
        for (own, theirs) in self.chunks.iter_mut().zip(&mut other.chunks) {
            if own.shard == other.shard {
                *theirs = std::mem::take(own);
            }
        }
        let is_theirs = |index: &mut usize| {
            other
                .chunks
                .get(*index)
                .is_some_and(|chunk| chunk.capacity > 0)
        };
        let mut gained: Vec<usize> = self.to_relist.extract_if(.., is_theirs).collect();
        gained.sort_unstable();
        gained.dedup();
        for index in gained {
            other.relist(index);
        }
    }

    /// Slots are 8-byte aligned, which is all that any Flan type needs.
    pub fn stride(size: usize) -> u32 {
        size.max(1).next_multiple_of(8) as u32
    }

    #[inline(always)]
    pub fn allocate(&mut self, kind: u32, stride: u32) -> Option<usize> {
        loop {
            let Some(&index) = self
                .partial
                .get(kind as usize)
                .and_then(|partial| partial.last())
            else {
                self.add_chunk(kind, stride)?;
                continue;
            };
            let chunk = &mut self.chunks[index as usize];
            // It is full, has been given to another kind, or is from before a migration.
            if chunk.used == chunk.capacity
                || chunk.kind != kind
                || chunk.stride != stride
                || !chunk.is_listed
            {
                if chunk.kind == kind && std::mem::take(&mut chunk.is_listed) && chunk.used == 0 {
                    self.empty.push(index);
                }
                self.partial[kind as usize].pop();
                continue;
            }
            while chunk.live[chunk.cursor as usize] == u64::MAX {
                chunk.cursor += 1;
            }
            let word = &mut chunk.live[chunk.cursor as usize];
            let slot = 64 * chunk.cursor + word.trailing_ones();
            *word |= *word + 1;
            chunk.used += 1;
            return Some(self.base + index as usize * CHUNK_BYTES + (slot * stride) as usize);
        }
    }

    #[cold]
    fn add_chunk(&mut self, kind: u32, stride: u32) -> Option<()> {
        let capacity = CHUNK_BYTES as u32 / stride;
        let chunk = Chunk {
            shard: self.shard,
            kind,
            stride,
            inverse: u32::MAX / stride + 1,
            capacity,
            used: 0,
            cursor: 0,
            is_listed: true,
            live: vec![0; capacity.div_ceil(64) as usize],
        };
        let index = match self.empty.pop() {
            Some(index) => {
                self.chunks[index as usize] = chunk;
                index
            }
            None => {
                let (base, index) = self.space.take_chunk(self.shard)?;
                self.base = base;
                // A type's first chunk may only ever hold one value.
                if self
                    .partial
                    .get(kind as usize)
                    .is_some_and(|partial| partial.capacity() > 0)
                {
                    memory::populate(base + index * CHUNK_BYTES, CHUNK_BYTES);
                }
                self.chunks.resize_with(index, Chunk::default);
                self.chunks.push(chunk);
                index as u32
            }
        };
        self.partial
            .resize(self.partial.len().max(kind as usize + 1), Vec::new());
        self.partial[kind as usize].push(index);
        Some(())
    }

    /// Makes the next slots of a kind come from chunks that hold no earlier ones.
    pub fn seal(&mut self, kind: u32) {
        for index in self
            .partial
            .get_mut(kind as usize)
            .into_iter()
            .flat_map(|partial| partial.drain(..))
        {
            let chunk = &mut self.chunks[index as usize];
            if chunk.kind == kind && std::mem::take(&mut chunk.is_listed) && chunk.used == 0 {
                self.empty.push(index);
            }
        }
    }

    pub fn chunk_of(&self, address: usize) -> usize {
        (address - self.base) / CHUNK_BYTES
    }

    /// The live value that `address` is in.
    #[inline]
    pub fn find(&self, address: usize) -> Option<Slot> {
        let distance = address.wrapping_sub(self.base);
        let chunk = self.chunks.get(distance / CHUNK_BYTES)?;
        let slot = ((distance % CHUNK_BYTES * chunk.inverse as usize) >> 32) as u32;
        let inside = (distance % CHUNK_BYTES) as u32 - slot * chunk.stride;
        chunk.is_live(slot).then(|| Slot {
            chunk: distance / CHUNK_BYTES,
            index: slot,
            start: address - inside as usize,
        })
    }

    /// Freeing a value twice, or from inside it, does nothing.
    #[inline]
    pub fn release(&mut self, address: usize) {
        if let Some(slot) = self.find(address).filter(|slot| slot.start == address) {
            self.chunks[slot.chunk].vacate(slot.index);
            self.relist(slot.chunk);
        }
    }

    /// Frees each live slot of a chunk that `is_done` picks by its number and its address.
    pub fn release_where(&mut self, index: usize, is_done: impl Fn(usize, usize) -> bool) {
        let start = self.base + index * CHUNK_BYTES;
        let chunk = &mut self.chunks[index];
        let before = chunk.used;
        for slot in 0..chunk.capacity {
            if chunk.is_live(slot) && is_done(slot as usize, start + (slot * chunk.stride) as usize)
            {
                chunk.vacate(slot);
            }
        }
        if chunk.used != before {
            self.relist(index);
        }
    }

    /// Offers a chunk that has just gained room to later allocations.
    #[inline]
    fn relist(&mut self, index: usize) {
        let chunk = &mut self.chunks[index];
        if chunk.shard != self.shard {
            return self.to_relist.push(index);
        }
        let partial = &mut self.partial[chunk.kind as usize];
        // The chunk in use is kept even when empty, or one value coming and going would make a chunk each time.
        if chunk.used == 0 && partial.last() != Some(&(index as u32)) {
            chunk.is_listed = false;
            self.empty.push(index as u32);
            if partial.len() > self.chunks.len() {
                partial.sort_unstable();
                partial.dedup();
            }
        } else if !std::mem::replace(&mut chunk.is_listed, true) {
            // Below the one in use, which should fill up first.
            partial.insert(partial.len().saturating_sub(1), index as u32);
        }
    }
}
