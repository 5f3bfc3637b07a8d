//! Cells: the words through which every call goes, each with a stub that jumps through it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flan_abi::UnitKey;
use flan_abi::outline::FnId;
use rustc_hash::FxHashMap;

use super::{ModuleId, Names, Version};
use crate::sys::memory;

const PAGE: usize = 4096;
/// `jmp [rip + 4090]`, which reaches the word a page after itself, and padding.
const STUB: [u8; 8] = [0xff, 0x25, 0xfa, 0x0f, 0, 0, 0xcc, 0xcc];

/// The address of a cell's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CellId(usize);

impl CellId {
    pub fn address(self) -> usize {
        self.0
    }

    /// What a value that is this function holds.
    pub fn stub(self) -> usize {
        self.0 - PAGE
    }
}

/// What a cell stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CellName {
    Unit(UnitKey),
    Fn(FnId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellState {
    /// The saved program has it.
    Current,
    /// Only old code and stored values can reach it, and it keeps the code that it had.
    Retired,
    /// It is retired, and its code is for layouts that are gone, so it raises `StaleFunction` instead.
    Trapped,
    /// It has been merged into this cell, whose code it follows.
    Alias(CellId),
}

pub struct Cell {
    word: &'static AtomicUsize,
    pub name: CellName,
    pub state: CellState,
    /// Its quick code. A trapped cell loses that when its module is unloaded.
    pub code: Option<QuickCode>,
    /// What a unit's cells hold instead of their quick code.
    pub(super) optimised: Option<FastCode>,
    /// What reports call it.
    pub label: String,
    /// Its stub has been given out, so any value may hold it.
    pub is_value: bool,
    /// How many modules call through it or have filled it.
    pub(super) users: u32,
    pub(super) aliases: Vec<CellId>,
}

#[derive(Clone)]
pub struct QuickCode {
    pub version: Arc<Version>,
    pub part: usize,
}

pub(super) struct FastCode {
    pub module: ModuleId,
    /// The address of each part.
    pub parts: Vec<usize>,
}

impl Cell {
    pub fn version(&self) -> Option<&Arc<Version>> {
        self.code.as_ref().map(|code| &code.version)
    }

    pub fn can_run(&self) -> bool {
        self.code.is_some() && self.state != CellState::Trapped
    }

    pub fn key(&self) -> Option<&UnitKey> {
        match &self.name {
            CellName::Unit(key) => Some(key),
            CellName::Fn(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Cells {
    all: FxHashMap<CellId, Cell>,
    pub(super) names: Names<CellName, CellId>,
    /// The next to be used is last.
    free: Vec<&'static AtomicUsize>,
}

impl std::ops::Index<CellId> for Cells {
    type Output = Cell;

    fn index(&self, id: CellId) -> &Cell {
        &self.all[&id]
    }
}

impl std::ops::IndexMut<CellId> for Cells {
    fn index_mut(&mut self, id: CellId) -> &mut Cell {
        let cell = self.all.get_mut(&id);
        cell.expect("a cell stays while a module or a value refers to it")
    }
}

impl Cells {
    pub fn get(&self, id: CellId) -> Option<&Cell> {
        self.all.get(&id)
    }

    pub fn find(&self, key: &UnitKey) -> Option<CellId> {
        self.names.get(&CellName::Unit(key.clone()))
    }

    /// The version that the saved program has of what is in a cell.
    pub fn newest(&self, id: CellId) -> Option<&Arc<Version>> {
        let cell = self.get(id)?;
        cell.version().filter(|_| cell.state == CellState::Current)
    }

    /// The cell that a function value calls through in the end.
    pub fn of_stub(&self, stub: usize) -> Option<CellId> {
        let id = CellId(stub.wrapping_add(PAGE));
        match self.get(id)?.state {
            CellState::Alias(target) => Some(target),
            _ => Some(id),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (CellId, &Cell)> {
        self.all.iter().map(|(&id, cell)| (id, cell))
    }

    /// Sees that `count` cells can be added, and says whether they can.
    pub fn reserve(&mut self, count: usize) -> bool {
        let mut fresh = Vec::new();
        while fresh.len() + self.free.len() < count
            && let Some(page) = new_page()
        {
            fresh.extend(page.iter().rev());
        }
        if !fresh.is_empty() {
            self.free.splice(..0, fresh);
        }
        self.free.len() >= count
    }

    /// The id that a reserved cell will have if it is added after `earlier` others.
    pub(super) fn upcoming(&self, earlier: usize) -> CellId {
        CellId(self.free[self.free.len() - 1 - earlier].as_ptr() as usize)
    }

    /// Adds the next reserved cell, which no name leads to yet.
    pub(super) fn add(&mut self, name: CellName) {
        let word = self.free.pop().expect("it has been reserved");
        let cell = Cell {
            word,
            name,
            state: CellState::Retired,
            code: None,
            optimised: None,
            label: String::new(),
            is_value: false,
            users: 0,
            aliases: Vec::new(),
        };
        self.all.insert(CellId(word.as_ptr() as usize), cell);
    }

    /// Sends every later call through a cell to `code`.
    pub(super) fn point(&self, id: CellId, code: usize) {
        self[id].word.store(code, Ordering::Release);
        for &alias in &self[id].aliases {
            self[alias].word.store(code, Ordering::Release);
        }
    }

    /// Makes `id`, and whatever followed it, follow `target`.
    pub(super) fn merge(&mut self, id: CellId, target: CellId) {
        let mut aliases = std::mem::take(&mut self[id].aliases);
        aliases.push(id);
        for &alias in &aliases {
            self[alias].state = CellState::Alias(target);
            self[alias].code = None;
        }
        self[target].aliases.extend(aliases);
        self[target].is_value = true;
        self.point(target, self[target].word.load(Ordering::Relaxed));
    }

    /// Frees a cell if nothing refers to it.
    pub(super) fn collect(&mut self, id: CellId) {
        let is_unused = |cell: &Cell| {
            let is_alias = matches!(cell.state, CellState::Alias(_));
            cell.code.is_none() && cell.users == 0 && !cell.is_value && !is_alias
        };
        if self.get(id).is_some_and(is_unused)
            && let Some(cell) = self.all.remove(&id)
        {
            self.names.remove(&cell.name, id);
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
