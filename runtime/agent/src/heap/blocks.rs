//! Finds live blocks, and frees them.

use std::sync::atomic::Ordering::Relaxed;

use super::chunk::{self, CHUNK_BYTES, Chunk};
use super::shadow::{self, GRANULE};
use super::space::space;
use super::sweep::sweep_if_due;
use super::{Block, Class, End, Kind, contains};

#[derive(Clone, Copy)]
pub struct Live {
    pub start: usize,
    pub block: Block,
    pub class: Class,
}

/// A live value from `mem/new`. Those of a chunk are evenly spaced.
#[derive(Clone, Copy)]
pub struct Slot {
    pub start: usize,
    pub class: Class,
    /// Which of its chunk's it is, and how many that can hold.
    pub index: u32,
    pub capacity: u32,
}

#[inline(always)]
fn bytes_at(chunk: &Chunk, start: usize) -> usize {
    if chunk.is_large() {
        chunk.large_bytes.load(Relaxed)
    } else {
        shadow::bytes_at(start)
    }
}

/// The live block that `address` is in.
#[inline]
pub fn find(address: usize) -> Option<Live> {
    if !contains(address) || !shadow::is_live(shadow::get(address)) {
        return None;
    }
    let chunk = Chunk::of(address);
    let class = chunk.class()?;
    let start = match chunk.large_start.load(Relaxed) {
        0 => shadow::start_of(address),
        large => large,
    };
    let bytes = bytes_at(chunk, start);
    // SAFETY: the heap stays mapped. A block of values with no size holds their number.
    let stored_count = || unsafe { (start as *const usize).read() };
    let count = bytes.checked_div(class.size as usize);
    let block = Block {
        ty: class.ty,
        count: count.unwrap_or_else(stored_count),
        bytes,
    };
    Some(Live {
        start,
        block,
        class,
    })
}

/// The same for a small value from `mem/new`, and quicker.
#[inline(always)]
pub fn find_value(address: usize) -> Option<Slot> {
    if !contains(address) || !shadow::is_live(shadow::get(address)) {
        return None;
    }
    let chunk = Chunk::of(address);
    let class = chunk.class()?;
    if class.kind != Kind::Value || chunk.is_large() {
        return None;
    }
    let room = shadow::room_for(class.size as usize) as u32;
    let inside = (address % CHUNK_BYTES) as u32;
    Some(Slot {
        start: address - (inside % room) as usize,
        class,
        index: inside / room,
        capacity: CHUNK_BYTES as u32 / room,
    })
}

/// The live blocks that start in the chunk which starts here.
pub fn live_in(chunk: usize) -> impl Iterator<Item = Live> {
    let granules = (chunk..chunk + CHUNK_BYTES).step_by(GRANULE);
    let starts = granules.filter(|&address| shadow::is_first(shadow::get(address)));
    starts.filter_map(find)
}

/// Visits every live block of the kinds that are wanted.
pub fn each_live(is_wanted: impl Fn(Kind) -> bool, mut visit: impl FnMut(Live)) {
    let used = space().used_chunks();
    for index in used {
        let chunk = Chunk::at(index);
        let start = chunk::start_of(index);
        if !chunk.class().is_some_and(|class| is_wanted(class.kind)) {
            continue;
        }
        if !chunk.is_large() {
            for live in live_in(start) {
                visit(live);
            }
        } else if let Some(live) = find(start).filter(|live| live.start == start) {
            visit(live);
        }
    }
}

/// Whether an address is among blocks of this kind.
#[inline(always)]
pub fn is_in(address: usize, kind: Kind) -> bool {
    contains(address) && Chunk::of(address).is(kind)
}

/// Whether a live block of this kind starts here.
#[inline(always)]
fn is_block(start: usize, kind: Kind) -> bool {
    is_in(start, kind) && start.is_multiple_of(GRANULE) && shadow::is_first(shadow::get(start))
}

/// Marks a live block as dead, and gives the room that it took.
#[inline(always)]
pub(super) fn kill(start: usize, end: End, is_listed: bool) -> usize {
    let chunk = Chunk::of(start);
    let room = shadow::room_for(bytes_at(chunk, start));
    shadow::mark_dead(start, room, chunk.number_of(end), is_listed);
    touch(start);
    room
}

/// Has the next sweep look at the chunk that an address is in.
#[inline(always)]
pub(super) fn touch(address: usize) {
    #[cold]
    fn list(address: usize) {
        space().mark_dirty(chunk::index_of(address));
    }
    if !Chunk::of(address).is_dirty.load(Relaxed) {
        list(address);
    }
}

/// Gives much memory back without waiting for more to be taken.
#[inline(always)]
pub(super) fn note_freed(room: usize) {
    if room >= CHUNK_BYTES {
        let mut space = space();
        space.turnover += room / CHUNK_BYTES;
        sweep_if_due(space);
    }
}

/// Frees the block that starts here, and says whether there was a live one of this kind. One in an arena keeps its
/// address until its ledger lets it go.
#[inline(always)]
pub fn free(start: usize, kind: Kind, end: End) -> bool {
    if !is_block(start, kind) {
        return false;
    }
    note_freed(kill(start, end, kind == Kind::InArena));
    true
}

/// Frees the live values from `mem/new` in a chunk that `has_moved` picks by their index and their address.
pub fn free_moved_values(start: usize, has_moved: impl Fn(usize, usize) -> bool) {
    let chunk = Chunk::of(start);
    let Some(class) = chunk.class() else { return };
    let room = shadow::room_for(class.size as usize);
    let mut end = None;
    for index in 0..CHUNK_BYTES / room {
        let address = start + index * room;
        if has_moved(index, address) {
            let end = *end.get_or_insert_with(|| chunk.number_of(End::REPLACED));
            shadow::mark_dead(address, room, end, false);
        }
    }
    touch(start);
}

/// Frees a live block that a migration has replaced, or has made in vain. Its pages wait for a sweep.
#[inline]
pub fn free_moved(start: usize) {
    kill(start, End::REPLACED, false);
}
