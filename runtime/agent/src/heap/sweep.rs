//! Gives back the pages and the chunks that hold nothing live, and counts what is.

use std::ops::Range;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use rustc_hash::FxHashMap;

use super::chunk::{self, CHUNK_BYTES, Chunk};
use super::shadow::{self, GRANULE};
use super::space::{Space, addresses, shadow_of, space};
use super::{Class, SiteId};
use crate::sys::memory::{self, PAGE};

/// Giving back many chunks at once takes hardly longer than one.
const LEAST_TURNOVER: usize = 32;
/// A sweep looks at no more than this many chunks for each that has been taken.
const DIRTY_PER_TURNOVER: usize = 4;

const PAGES: usize = CHUNK_BYTES / PAGE;

/// What a small chunk's shadow says.
#[derive(Default)]
struct Survey {
    live: u16,
    /// A bit for each page that holds nothing, and never will.
    dead_pages: u16,
}

fn survey(start: usize, is_open: bool) -> Survey {
    let mut survey = Survey::default();
    for page in 0..PAGES {
        let bytes: [u8; PAGE / GRANULE] = shadow::read(start + page * PAGE);
        let least = bytes.iter().fold(u8::MAX, |least, &byte| least.min(byte));
        let most = bytes.iter().fold(0, |most, &byte| most.max(byte));
        if shadow::is_in_use(most) {
            let firsts = bytes.iter().map(|&byte| u16::from(shadow::is_first(byte)));
            survey.live += firsts.sum::<u16>();
        } else if least != 0 || !is_open {
            survey.dead_pages |= 1 << page;
        }
    }
    survey
}

/// Adds a range to a list in order, as part of the last if they touch.
fn join(ranges: &mut Vec<Range<usize>>, range: Range<usize>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}

impl Space {
    fn count(&mut self, chunk: &Chunk, class: Class, live: u16) {
        let before = chunk.live.swap(live, Relaxed);
        if before != live && class.kind.is_allocation() {
            let total = self.live.entry(class.site).or_default();
            *total = *total + usize::from(live) - usize::from(before);
        }
    }

    /// Gives the chunks that are wholly dead. They belong to no class from here on, but cannot be taken yet.
    fn find_dead(&mut self) -> Vec<Range<usize>> {
        self.turnover = 0;
        let mut dirty = std::mem::take(&mut self.dirty);
        dirty.sort_unstable();
        dirty.dedup();
        let mut dead_chunks = Vec::new();
        let mut dead_pages = Vec::new();
        for index in dirty {
            let chunk = Chunk::at(index);
            chunk.is_dirty.store(false, SeqCst);
            let Some(class) = chunk.class() else { continue };
            let start = chunk::start_of(index);
            let mut chunks = index..index + 1;
            if chunk.is_large() {
                let first = shadow::get(start);
                self.count(chunk, class, shadow::is_first(first).into());
                // A zero is a block whose owner has yet to mark it.
                if first == 0
                    || shadow::is_in_use(first)
                    || chunk.large_start.load(Relaxed) != start
                {
                    continue;
                }
                let room = shadow::room_for(chunk.large_bytes.load(Relaxed));
                chunks.end = index + room.div_ceil(CHUNK_BYTES);
            } else {
                let is_open = chunk.is_open.load(Acquire);
                let found = survey(start, is_open);
                self.count(chunk, class, found.live);
                if is_open || found.dead_pages != u16::MAX {
                    let newly = found.dead_pages & !chunk.discarded.swap(found.dead_pages, Relaxed);
                    for page in (0..PAGES).filter(|page| newly & (1 << page) != 0) {
                        let page = start + page * PAGE;
                        join(&mut dead_pages, page..page + PAGE);
                    }
                    continue;
                }
            }
            self.history.record(chunks.clone(), class, chunk.ends());
            for index in chunks.clone() {
                Chunk::at(index).clear();
            }
            join(&mut dead_chunks, chunks);
        }
        for pages in dead_pages {
            memory::discard(pages);
        }
        dead_chunks
    }
}

pub(super) fn sweep(mut locked: MutexGuard<Space>) {
    let dead = locked.find_dead();
    drop(locked);
    if dead.is_empty() {
        return;
    }
    // This is most of the work, and other threads need not wait for it.
    for range in dead.iter().map(addresses) {
        memory::discard(shadow_of(&range));
        memory::discard(range);
    }
    let mut locked = space();
    for chunks in dead {
        locked.give_back(chunks);
    }
}

pub(super) fn sweep_if_due(locked: MutexGuard<Space>) {
    if locked.turnover >= LEAST_TURNOVER.max(locked.dirty.len() / DIRTY_PER_TURNOVER) {
        sweep(locked);
    }
}

/// Sweeps when it is dropped, which another thread can do.
pub struct Sweep;

impl Drop for Sweep {
    fn drop(&mut self) {
        sweep(space());
    }
}

/// How many of each site's allocations are live. It takes time only for the chunks that may have changed.
pub fn live_counts() -> FxHashMap<SiteId, usize> {
    let mut locked = space();
    for index in Vec::from_iter(locked.open.iter().copied()) {
        locked.mark_dirty(index);
    }
    sweep(locked);
    let mut space = space();
    space.live.retain(|_, count| *count > 0);
    space.live.clone()
}
