//! Cells: the words through which every call goes, each with a stub that jumps through it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flan_protocol::Key;
use rustc_hash::FxHashMap;

use super::{ModuleId, Version};
use crate::memory;

const PAGE: usize = 4096;
/// `jmp [rip + 4090]`, which reaches the word a page after itself, and padding.
const STUB: [u8; 8] = [0xff, 0x25, 0xfa, 0x0f, 0, 0, 0xcc, 0xcc];

pub struct Cell {
    word: &'static AtomicUsize,
    pub key: Key,
    /// Its quick code and which part that is, once it has any.
    pub code: Option<(Arc<Version>, usize)>,
    /// The module whose faster code it holds instead, with the address of each part.
    pub optimised: Option<(ModuleId, Vec<usize>)>,
    /// The saved program no longer has it.
    pub is_retired: bool,
    /// Its code is for layouts that are gone, and it raises `StaleFunction` instead.
    pub is_trapped: bool,
    /// Its stub has been given out, so any value may hold it.
    pub is_value: bool,
    /// How many modules call through it.
    pub callers: u32,
    /// The cells of its anonymous functions, by part, followed by those that earlier versions had.
    pub anonymous: Vec<usize>,
    /// The cells that it had under earlier names.
    pub aliases: Vec<usize>,
}

impl Cell {
    pub fn address(&self) -> usize {
        self.word.as_ptr() as usize
    }

    pub fn stub(&self) -> usize {
        self.address() - PAGE
    }

    /// Its stub, for a value to hold.
    pub fn give_out(&mut self) -> usize {
        self.is_value = true;
        self.stub()
    }

    pub fn target(&self) -> usize {
        self.word.load(Ordering::Relaxed)
    }

    pub fn version(&self) -> Option<&Arc<Version>> {
        self.code.as_ref().map(|code| &code.0)
    }
}

/// Cells are known by their addresses.
#[derive(Default)]
pub struct Cells {
    all: FxHashMap<usize, Cell>,
    by_key: FxHashMap<Key, usize>,
    free: Vec<&'static AtomicUsize>,
}

impl std::ops::Index<usize> for Cells {
    type Output = Cell;

    fn index(&self, address: usize) -> &Cell {
        &self.all[&address]
    }
}

impl Cells {
    pub fn get(&self, key: &str) -> Option<&Cell> {
        self.all.get(self.by_key.get(key)?)
    }

    /// The version of a unit that the saved program has.
    pub fn newest(&self, key: &str) -> Option<&Arc<Version>> {
        self.get(key).filter(|cell| !cell.is_retired)?.version()
    }

    pub fn at(&mut self, address: usize) -> Option<&mut Cell> {
        self.all.get_mut(&address)
    }

    pub fn of_stub(&self, stub: usize) -> Option<&Cell> {
        self.all.get(&stub.wrapping_add(PAGE))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Cell> {
        self.all.values()
    }

    /// The cell of a unit, made empty if there is none.
    pub fn named(&mut self, key: &Key) -> Option<&mut Cell> {
        let address = self
            .by_key
            .get(key)
            .copied()
            .or_else(|| self.unnamed(key))?;
        self.by_key.entry(key.clone()).or_insert(address);
        self.at(address)
    }

    /// A new cell that `key` does not find.
    pub fn unnamed(&mut self, key: &Key) -> Option<usize> {
        if self.free.is_empty() {
            self.free.extend(new_page()?.iter().rev());
        }
        let (word, (code, optimised, anonymous, aliases)) = (self.free.pop()?, Default::default());
        let cell = Cell {
            word,
            key: key.clone(),
            code,
            optimised,
            is_retired: true,
            is_trapped: false,
            is_value: false,
            callers: 0,
            anonymous,
            aliases,
        };
        Some(*self.all.entry(cell.address()).insert_entry(cell).key())
    }

    /// Sends every later call through the cell at `address` to `code`.
    pub fn point(&self, address: usize, code: usize) {
        self[address].word.store(code, Ordering::Release);
        self[address]
            .aliases
            .iter()
            .for_each(|&alias| self[alias].word.store(code, Ordering::Release));
    }

    /// Lets `key` name a new cell from now on.
    pub fn unname(&mut self, key: &str) {
        self.by_key.remove(key);
    }

    pub fn remove(&mut self, address: usize) {
        if let Some(cell) = self.all.remove(&address) {
            if self.by_key.get(&cell.key) == Some(&address) {
                self.by_key.remove(&cell.key);
            }
            self.free.push(cell.word);
        }
    }
}

/// Maps a page of stubs followed by a page of words.
fn new_page() -> Option<&'static [AtomicUsize]> {
    let stubs = memory::map(2 * PAGE)?;
    // SAFETY: the two pages are fresh, aligned and never unmapped, and nothing else refers to them.
    unsafe {
        std::slice::from_raw_parts_mut(stubs as *mut [u8; 8], PAGE / 8).fill(STUB);
        let is_executable =
            libc::mprotect(stubs as *mut _, PAGE, libc::PROT_READ | libc::PROT_EXEC) == 0;
        is_executable
            .then(|| std::slice::from_raw_parts((stubs + PAGE) as *const AtomicUsize, PAGE / 8))
    }
}
