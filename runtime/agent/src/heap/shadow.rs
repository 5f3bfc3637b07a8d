//! The byte that each granule of the heap has.
//!
//! | byte | the granule is |
//! | --- | --- |
//! | `1100rrrr` | the first of a live block, which has `r` bytes in its last granule |
//! | `10000000` | any other of a live block |
//! | `0h00eeee` | dead. `e` picks one of its chunk's ends, and `h` says that an arena still lists the block |
//! | 0 | not handed out yet, or in a chunk that has been given back |
//!
//! A block always has room past its last value, so the address just past that is as live as the block.
//!
//! Only a block's owner writes its bytes. A sweep may read them meanwhile, and copes with seeing some of the change.

use flan_abi::heap::{GRANULE_BITS, SHADOW, START};

use super::contains;

pub(super) const GRANULE: usize = 1 << GRANULE_BITS;
const LIVE: u8 = 0x80;
const FIRST: u8 = 0xc0;
pub(super) const LISTED: u8 = 0x40;
const LOW_BITS: u8 = 0x0f;

/// All the addresses given to this module's functions, but for `is_dead`, must be in the heap.
#[inline(always)]
pub(super) fn address_of(address: usize) -> usize {
    SHADOW + ((address - START) >> GRANULE_BITS)
}

#[inline(always)]
pub(super) fn get(address: usize) -> u8 {
    // SAFETY: the whole shadow stays mapped.
    unsafe { (address_of(address) as *const u8).read_volatile() }
}

#[inline(always)]
pub(super) fn set(address: usize, byte: u8) {
    // SAFETY: the whole shadow stays mapped, and holds nothing else.
    unsafe { (address_of(address) as *mut u8).write_volatile(byte) }
}

/// A copy of the bytes of the granules from `start` on.
#[inline]
pub(super) fn read<const COUNT: usize>(start: usize) -> [u8; COUNT] {
    // SAFETY: the whole shadow stays mapped.
    unsafe { (address_of(start) as *const [u8; COUNT]).read() }
}

/// The room that a block of this size takes.
#[inline(always)]
pub(super) fn room_for(bytes: usize) -> usize {
    (bytes / GRANULE + 1) * GRANULE
}

#[inline(always)]
fn fill(start: usize, room: usize, first: u8, others: u8) {
    // Most blocks are one or two granules, and not worth a call.
    if room > 2 * GRANULE {
        let second = address_of(start + GRANULE) as *mut u8;
        // SAFETY: the whole shadow stays mapped, and holds nothing else.
        unsafe { second.write_bytes(others, room / GRANULE - 1) };
    }
    if room > GRANULE {
        set(start + room - GRANULE, others);
    }
    // Last, since a sweep goes by this one.
    set(start, first);
}

#[inline(always)]
pub(super) fn mark_live(start: usize, bytes: usize) {
    let first = FIRST | (bytes % GRANULE) as u8;
    fill(start, room_for(bytes), first, LIVE);
}

/// `end` is from 1 to 15.
#[inline(always)]
pub(super) fn mark_dead(start: usize, room: usize, end: u8, is_listed: bool) {
    let first = if is_listed { end | LISTED } else { end };
    fill(start, room, first, end);
}

#[inline(always)]
pub(super) fn is_live(byte: u8) -> bool {
    byte & LIVE != 0
}

#[inline(always)]
pub(super) fn is_first(byte: u8) -> bool {
    byte >= FIRST
}

/// Whether its chunk must be kept for it.
#[inline(always)]
pub(super) fn is_in_use(byte: u8) -> bool {
    byte >= LISTED
}

/// Which of its chunk's ends a dead granule met.
pub(super) fn end_of(byte: u8) -> u8 {
    byte & LOW_BITS
}

/// Where the live block starts that `address` is in.
#[inline]
pub(super) fn start_of(address: usize) -> usize {
    let mut start = address - address % GRANULE;
    while get(start) == LIVE {
        start -= GRANULE;
    }
    start
}

/// The size of the live block that starts here.
#[inline]
pub(super) fn bytes_at(start: usize) -> usize {
    let mut last = start;
    while get(last + GRANULE) == LIVE {
        last += GRANULE;
    }
    last - start + usize::from(get(start) & LOW_BITS)
}

/// Whether an address is in the heap, but in no live block.
pub fn is_dead(address: usize) -> bool {
    contains(address) && !is_live(get(address))
}
