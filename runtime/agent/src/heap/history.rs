//! What was in the chunks that have been given back, in a bounded amount of memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::chunk::{self, CHUNK_BYTES, Chunk};
use super::shadow::{self, GRANULE};
use super::space::space;
use super::{Class, End, contains};

/// Past this, the oldest chunks keep their ends, but not which block met which.
const MAX_DETAIL_BYTES: usize = 8 << 20;
/// About what the tables take for each chunk that has runs.
const ENTRY_BYTES: usize = 64;

const GRANULES: usize = CHUNK_BYTES / GRANULE;

/// What is known of a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fate {
    pub class: Class,
    /// None if it is live. If there are several, it met one of them.
    pub ends: Vec<End>,
}

/// Granules that met one end: the first of them in the high bits, and the end's number in the low four.
type Run = u16;

#[derive(Default)]
pub(super) struct History {
    fates: Vec<Fate>,
    numbers: FxHashMap<Fate, u32>,
    /// For each chunk that has been reached, 1 plus the index of its fate, or 0.
    by_chunk: Vec<u32>,
    /// For the chunks whose blocks met different ends.
    runs: FxHashMap<usize, Box<[Run]>>,
    oldest_first: VecDeque<usize>,
    run_bytes: usize,
}

impl History {
    /// The chunks' shadow must still be there.
    pub fn record(&mut self, chunks: Range<usize>, class: Class, ends: Vec<End>) {
        for index in chunks.clone() {
            self.forget_runs(index);
        }
        if ends.len() > 1 {
            self.keep_runs(chunks.start);
        }
        let number = *self
            .numbers
            .entry(Fate { class, ends })
            .or_insert_with_key(|fate| {
                self.fates.push(fate.clone());
                self.fates.len() as u32
            });
        self.by_chunk.resize(self.by_chunk.len().max(chunks.end), 0);
        self.by_chunk[chunks].fill(number);
    }

    fn forget_runs(&mut self, index: usize) {
        if let Some(runs) = self.runs.remove(&index) {
            self.run_bytes -= size_of_val(&*runs);
        }
    }

    fn keep_runs(&mut self, index: usize) {
        let bytes: [u8; GRANULES] = shadow::read(chunk::start_of(index));
        let mut runs = Vec::new();
        let mut granule = 0;
        for same in bytes.chunk_by(|a, b| a == b) {
            runs.push(granule << 4 | Run::from(shadow::end_of(same[0])));
            granule += same.len() as Run;
        }
        self.run_bytes += size_of_val(&*runs);
        self.runs.insert(index, runs.into());
        self.oldest_first.push_back(index);
        while self.run_bytes + ENTRY_BYTES * self.oldest_first.len() > MAX_DETAIL_BYTES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.forget_runs(oldest);
        }
    }

    fn find(&self, address: usize) -> Option<Fate> {
        let index = chunk::index_of(address);
        let number = self.by_chunk.get(index)?.checked_sub(1)?;
        let mut fate = self.fates[number as usize].clone();
        if let Some(runs) = self.runs.get(&index) {
            let granule = (address % CHUNK_BYTES / GRANULE) as Run;
            let run = runs.iter().rfind(|&&run| run >> 4 <= granule)?;
            fate.narrow(shadow::end_of(*run as u8));
        }
        Some(fate)
    }
}

impl Fate {
    /// Keeps only the end with this number, if it is among them.
    fn narrow(&mut self, number: u8) {
        let end = usize::from(number)
            .checked_sub(1)
            .and_then(|index| self.ends.get(index));
        self.ends = Vec::from_iter(end.copied());
    }
}

/// The fate of the block that an address is or was in.
pub fn fate(address: usize) -> Option<Fate> {
    if !contains(address) {
        return None;
    }
    let space = space();
    let mut chunk = Chunk::of(address);
    let Some(class) = chunk.class() else {
        return space.history.find(address);
    };
    if chunk.is_large() {
        chunk = Chunk::of(chunk.large_start.load(Relaxed));
    }
    let byte = shadow::get(address);
    let mut fate = Fate {
        class,
        ends: Vec::new(),
    };
    if !shadow::is_live(byte) {
        fate.ends = chunk.ends();
        fate.narrow(shadow::end_of(byte));
    }
    Some(fate)
}
