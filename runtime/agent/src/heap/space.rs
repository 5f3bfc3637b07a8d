//! Which chunks are in use. New ones are taken in order, round and round the range.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{self, CHUNK_BYTES, Chunk, GROUP_CHUNKS};
use super::history::History;
use super::{Class, SiteId, loans, shadow};
use crate::sys::lock;
use crate::sys::memory::{self, PAGE};

/// A program that gets through a group this quickly is given the next as one huge page, which costs a fraction of the time.
const BUSY_WITHIN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Space {
    /// Where the search for a free chunk starts.
    next: usize,
    /// Once the search has gone round: the free chunks before this one have been cleaned on this round.
    cleaned: Option<usize>,
    /// When the search last went on to another group.
    entered_at: Option<Instant>,
    /// For each group that has been reached, a bit for each of its chunks that is in use.
    used: Vec<u32>,
    pub open: FxHashSet<usize>,
    /// Those that the next sweep must look at.
    pub dirty: Vec<usize>,
    /// How many have been taken, or freed whole, since the last sweep.
    pub turnover: usize,
    /// How many blocks from each site are live, as of the last sweep.
    pub live: FxHashMap<SiteId, usize>,
    pub history: History,
}

pub(super) fn space() -> MutexGuard<'static, Space> {
    static SPACE: LazyLock<Mutex<Space>> = LazyLock::new(Mutex::default);
    lock(&SPACE)
}

pub(super) fn addresses(chunks: &Range<usize>) -> Range<usize> {
    chunk::start_of(chunks.start)..chunk::start_of(chunks.end)
}

pub(super) fn shadow_of(addresses: &Range<usize>) -> Range<usize> {
    shadow::address_of(addresses.start)..shadow::address_of(addresses.end)
}

fn bit(index: usize) -> u32 {
    1 << (index % GROUP_CHUNKS)
}

impl Space {
    fn is_used(&self, index: usize) -> bool {
        let group = self.used.get(index / GROUP_CHUNKS);
        group.is_some_and(|group| group & bit(index) != 0)
    }

    pub fn used_chunks(&self) -> Vec<usize> {
        let groups = (0..self.used.len()).filter(|&group| self.used[group] != 0);
        let all = groups.flat_map(|group| group * GROUP_CHUNKS..(group + 1) * GROUP_CHUNKS);
        all.filter(|&index| self.is_used(index)).collect()
    }

    fn find_free(&self, from: usize, count: usize) -> Option<usize> {
        let mut first = from;
        for index in from..chunk::count() {
            if self.is_used(index) {
                first = index + 1;
            } else if index + 1 - first == count {
                return Some(first);
            }
        }
        None
    }

    /// C may have been lent what was in a free chunk, and may have written to it since.
    fn clean_up_to(&mut self, end: usize) {
        let Some(start) = self.cleaned else { return };
        for index in (start..end).filter(|&index| !self.is_used(index)) {
            memory::discard(addresses(&(index..index + 1)));
        }
        self.cleaned = Some(start.max(end));
    }

    /// Gives the index of the first of `count` chunks, side by side and all zeros.
    pub fn take(&mut self, count: usize, class: Class) -> Option<usize> {
        self.turnover += count;
        // A block that can fill a huge page starts on one, so that the system clears it in one go.
        let from = if count >= GROUP_CHUNKS {
            self.next.next_multiple_of(GROUP_CHUNKS)
        } else {
            self.next
        };
        let first = self.find_free(from, count).or_else(|| {
            let first = self.find_free(0, count)?;
            self.cleaned = Some(0);
            Some(first)
        })?;
        let chunks = first..first + count;
        self.next = chunks.end;
        let groups = chunks.end.div_ceil(GROUP_CHUNKS);
        self.used.resize(self.used.len().max(groups), 0);
        self.clean_up_to(chunks.end);
        loans::clear(addresses(&chunks));
        for index in chunks {
            self.used[index / GROUP_CHUNKS] |= bit(index);
            Chunk::at(index).give_to(class);
        }
        Some(first)
    }

    /// Takes a chunk for a thread to allocate small blocks from.
    pub fn open(&mut self, class: Class) -> Option<usize> {
        let index = self.take(1, class)?;
        Chunk::at(index).is_open.store(true, Relaxed);
        self.open.insert(index);
        Some(index)
    }

    /// The memory that should be asked for ahead, now that this chunk has been taken.
    pub fn wanted_next(&mut self, index: usize) -> Option<Range<usize>> {
        if !index.is_multiple_of(GROUP_CHUNKS) {
            return None;
        }
        let before = self.entered_at.replace(Instant::now())?;
        let next = index + GROUP_CHUNKS..index + 2 * GROUP_CHUNKS;
        let is_free = next.end <= chunk::count() && !next.clone().any(|index| self.is_used(index));
        if !is_free || before.elapsed() >= BUSY_WITHIN {
            return None;
        }
        self.clean_up_to(next.end);
        Some(addresses(&next))
    }

    pub fn close(&mut self, index: usize) {
        Chunk::at(index).is_open.store(false, Release);
        self.open.remove(&index);
        self.mark_dirty(index);
    }

    pub fn mark_dirty(&mut self, index: usize) {
        if !Chunk::at(index).is_dirty.swap(true, Relaxed) {
            self.dirty.push(index);
        }
    }

    /// Lets chunks whose pages are gone be taken again. A group that is then empty gives back its page table and headers.
    pub fn give_back(&mut self, chunks: Range<usize>) {
        loans::clear(addresses(&chunks));
        for index in chunks.clone() {
            self.used[index / GROUP_CHUNKS] &= !bit(index);
        }
        for group in chunks.start / GROUP_CHUNKS..chunks.end.div_ceil(GROUP_CHUNKS) {
            if self.used[group] == 0 {
                let first = group * GROUP_CHUNKS;
                let start = chunk::start_of(first);
                memory::map_afresh(start..start + GROUP_CHUNKS * CHUNK_BYTES);
                let headers = std::ptr::from_ref(Chunk::at(first)) as usize;
                memory::discard(headers..headers + PAGE);
            }
        }
    }
}
