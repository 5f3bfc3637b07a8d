//! The heap's range, and the header that each of its chunks has in a table beside it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicUsize};

use flan_abi::heap::{GRANULE_BITS, RANGE_BITS, SHADOW, SHADOW_BYTES, START};

use super::{Class, End, Kind, SiteId, TypeId};
use crate::sys::memory::{self, Access, PAGE};

/// A chunk's shadow is one page.
pub const CHUNK_BYTES: usize = PAGE << GRANULE_BITS;
/// A block that takes more room has chunks of its own.
pub(super) const MAX_SMALL_BYTES: usize = CHUNK_BYTES / 4;
/// Chunks that share a page of headers, and one of the processor's page tables.
pub(super) const GROUP_CHUNKS: usize = PAGE / size_of::<Chunk>();

/// A shadow byte has room for one more, which stands for any that did not fit.
pub(super) const MAX_ENDS: usize = 14;

const HEADERS: usize = START / 2;
const LEAST_BYTES: usize = 64 << 20;

static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Maps the range, or under a limit on memory as much of it as is allowed. Says whether it could.
pub fn reserve() -> bool {
    let mut bytes = 1 << RANGE_BITS;
    while bytes >= LEAST_BYTES {
        let headers = HEADERS..HEADERS + bytes / CHUNK_BYTES * size_of::<Chunk>();
        // The page after the shadow ends the scan of a block at the very end.
        let written = SHADOW..SHADOW + (bytes >> GRANULE_BITS) + PAGE;
        let only_read = written.end..SHADOW + SHADOW_BYTES + 2 * PAGE;
        let parts = [
            (START..START + bytes, Access::Write),
            (headers, Access::Write),
            (written, Access::Write),
            (only_read, Access::Read),
        ];
        if memory::map_all(&parts) {
            BYTES.store(bytes, Relaxed);
            return true;
        }
        bytes /= 2;
    }
    false
}

#[inline(always)]
pub fn contains(address: usize) -> bool {
    address.wrapping_sub(START) < BYTES.load(Relaxed)
}

pub(super) fn count() -> usize {
    BYTES.load(Relaxed) / CHUNK_BYTES
}

#[inline(always)]
pub(super) fn index_of(address: usize) -> usize {
    (address - START) / CHUNK_BYTES
}

pub(super) fn start_of(index: usize) -> usize {
    START + index * CHUNK_BYTES
}

/// All zeros while its chunk is not in use.
#[repr(C, align(128))]
pub(super) struct Chunk {
    site: AtomicU32,
    ty: AtomicU32,
    size: AtomicU32,
    /// 1 plus its kind's number.
    kind: AtomicU32,
    /// The address and the size of the large block that it is part of.
    pub large_start: AtomicUsize,
    pub large_bytes: AtomicUsize,
    /// How many live blocks start in it, as of the last sweep.
    pub live: AtomicU16,
    /// A bit for each page that has been given back.
    pub discarded: AtomicU16,
    /// A thread may still allocate from it.
    pub is_open: AtomicBool,
    /// It is listed for the next sweep.
    pub is_dirty: AtomicBool,
    ends: [AtomicU32; MAX_ENDS],
}

impl Chunk {
    /// `index` must be below [`count`].
    #[inline(always)]
    pub fn at(index: usize) -> &'static Chunk {
        // SAFETY: the table stays mapped, and any bytes are a header.
        unsafe { &*(HEADERS as *const Chunk).add(index) }
    }

    /// `address` must be in the heap.
    #[inline(always)]
    pub fn of(address: usize) -> &'static Chunk {
        Chunk::at(index_of(address))
    }

    #[inline(always)]
    pub fn class(&self) -> Option<Class> {
        let kind = self.kind.load(Acquire).checked_sub(1)?;
        Some(Class {
            site: SiteId(self.site.load(Relaxed)),
            ty: TypeId(self.ty.load(Relaxed)),
            size: self.size.load(Relaxed),
            kind: *Kind::ALL.get(kind as usize)?,
        })
    }

    #[inline(always)]
    pub fn is(&self, kind: Kind) -> bool {
        self.kind.load(Relaxed) == kind as u32 + 1
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.large_start.load(Relaxed) != 0
    }

    pub fn give_to(&self, class: Class) {
        self.site.store(class.site.0, Relaxed);
        self.ty.store(class.ty.0, Relaxed);
        self.size.store(class.size, Relaxed);
        self.kind.store(class.kind as u32 + 1, Release);
    }

    pub fn clear(&self) {
        self.kind.store(0, Relaxed);
        self.large_start.store(0, Relaxed);
        self.discarded.store(0, Relaxed);
        for end in &self.ends {
            end.store(0, Relaxed);
        }
    }

    /// What the shadow of a block that meets this end is to hold.
    #[inline(always)]
    pub fn number_of(&self, end: End) -> u8 {
        let packed = end.pack();
        for (number, known) in (1..).zip(&self.ends) {
            let mut found = known.load(Relaxed);
            if found == 0 {
                let taken = known.compare_exchange(0, packed, Relaxed, Relaxed);
                found = taken.map_or_else(|other| other, |_| packed);
            }
            if found == packed {
                return number;
            }
        }
        MAX_ENDS as u8 + 1
    }

    /// In the order of their numbers, which count from 1.
    pub fn ends(&self) -> Vec<End> {
        let all = self.ends.iter();
        all.map_while(|end| End::unpack(end.load(Relaxed)))
            .collect()
    }
}
