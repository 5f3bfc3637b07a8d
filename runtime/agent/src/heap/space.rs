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
    has_gone_round: bool,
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

fn shadow_of(addresses: &Range<usize>) -> Range<usize> {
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

    /// Gives the index of the first of `count` chunks, side by side and all zeros.
    pub fn take(&mut self, count: usize, class: Class) -> Option<usize> {
        self.turnover += count;
        self.sweep_if_due();
        let first = self.find_free(self.next, count).or_else(|| {
            self.sweep();
            let first = self.find_free(0, count)?;
            self.has_gone_round = true;
            Some(first)
        })?;
        let chunks = first..first + count;
        self.next = chunks.end;
        let groups = chunks.end.div_ceil(GROUP_CHUNKS);
        self.used.resize(self.used.len().max(groups), 0);
        // C may have been lent what was here, and may have written to it since.
        if self.has_gone_round {
            memory::discard(addresses(&chunks));
            loans::clear(addresses(&chunks));
        }
        for index in chunks {
            self.used[index / GROUP_CHUNKS] |= bit(index);
            Chunk::at(index).give_to(class);
        }
        Some(first)
    }

    /// Takes a chunk for a thread to allocate small blocks from.
    pub fn open(&mut self, class: Class) -> Option<usize> {
        let index = self.take(1, class)?;
        if index.is_multiple_of(GROUP_CHUNKS) {
            let before = self.entered_at.replace(Instant::now());
            let is_alone = self.used[index / GROUP_CHUNKS] == 1;
            if is_alone && before.is_some_and(|before| before.elapsed() < BUSY_WITHIN) {
                memory::populate_as_huge_page(addresses(&(index..index + GROUP_CHUNKS)));
            }
        }
        Chunk::at(index).is_open.store(true, Relaxed);
        self.open.insert(index);
        Some(index)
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

    /// Gives back dead chunks, and the page tables and headers of the groups that are then empty.
    pub fn give_back(&mut self, chunks: Range<usize>) {
        let range = addresses(&chunks);
        memory::discard(shadow_of(&range));
        loans::clear(range.clone());
        memory::discard(range);
        for index in chunks.clone() {
            Chunk::at(index).clear();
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
