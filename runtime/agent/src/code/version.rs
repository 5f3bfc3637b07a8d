//! One compilation of a unit, and the site tables by which a frame record leads to it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use flan_abi::Name;
use flan_abi::units::{PartDescription, Places, Role, UseSet, use_bit};
use flan_wire::patch::Unit;
use rustc_hash::FxHashMap;

use super::{CellId, Declared, GlobalId, ModuleId};
use crate::heap::{SiteId, TypeId};
use crate::sys::lock;
use crate::sys::memory::Memory;

/// What code relies on: a type's layout, a global, or a function that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dependency {
    Type(TypeId),
    Global(GlobalId),
    Cell(CellId),
}

/// What a unit's keys meant when it was installed.
pub struct Links {
    /// The cell of each part that has one: the first, and each `fn`.
    pub cells: Vec<Option<CellId>>,
    /// One for each of its uses.
    pub dependencies: Vec<Option<Dependency>>,
    /// For each part, the type of each local.
    pub locals: Vec<Vec<Declared>>,
    /// The same for all versions that do the same, whatever things were called when each was compiled.
    pub meaning: u64,
    /// What its locals are known by, for those that have been renamed or that have the name of one which was.
    pub local_identities: FxHashMap<String, String>,
}

/// Where a version is in the source, as that now stands.
pub struct Position {
    pub file: Name,
    pub form: Name,
    /// If they differ from the unit's own.
    pub places: Option<Places>,
}

pub struct Version {
    pub unit: Arc<Unit>,
    pub cell: CellId,
    pub links: Links,
    pub position: Mutex<Position>,
    pub module: ModuleId,
    /// The address of each part's quick code.
    pub code: Vec<usize>,
    /// For each part: this version's address, the part's index, the checkpoint's flag, and a word for each site. That has
    /// the site's index in its low half, and its [`SiteId`] in its high half once it has one.
    tables: Vec<Box<[AtomicUsize]>>,
    callers: Mutex<Callers>,
}

/// The calls in progress of a version's frame loops, which on several threads reach their checkpoints one by one.
#[derive(Default)]
struct Callers {
    count: usize,
    /// Counts the times that they have been asked to, and how many have since the last.
    round: u64,
    heard: usize,
}

const TABLE_HEADER: usize = 2;

/// One of a version's sites.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub version: &'a Version,
    pub part: usize,
    pub index: usize,
}

impl Site<'_> {
    pub fn id(self) -> SiteId {
        let word = &self.version.tables[self.part][TABLE_HEADER + 1 + self.index];
        let known = word.load(Ordering::Relaxed) >> u32::BITS;
        if known != 0 {
            return SiteId(known as u32);
        }
        let id = super::sites::number(self);
        word.store((id.0 as usize) << u32::BITS | self.index, Ordering::Relaxed);
        id
    }
}

impl Version {
    pub(super) fn new(
        unit: Arc<Unit>,
        cell: CellId,
        links: Links,
        module: ModuleId,
        code: Vec<usize>,
    ) -> Arc<Version> {
        Arc::new_cyclic(|own| {
            let table = |(index, part): (usize, &PartDescription)| {
                let header = [own.as_ptr() as usize, index, 0];
                let words = header.into_iter().chain(0..part.sites.len());
                words.map(AtomicUsize::new).collect()
            };
            let parts = unit.description.parts.iter().enumerate();
            Version {
                tables: parts.map(table).collect(),
                position: Mutex::new(Position {
                    file: unit.file.clone(),
                    form: unit.form.clone(),
                    places: None,
                }),
                unit,
                cell,
                links,
                module,
                code,
                callers: Mutex::default(),
            }
        })
    }

    pub fn part(&self, index: usize) -> &PartDescription {
        &self.unit.description.parts[index]
    }

    pub fn fingerprint(&self) -> u64 {
        self.unit.description.fingerprint
    }

    /// What a local is known by in every version of its function.
    pub fn local_identity<'a>(&'a self, name: &'a str) -> &'a str {
        self.links
            .local_identities
            .get(name)
            .map_or(name, String::as_str)
    }

    /// Each part that has a cell, with that cell.
    pub fn cells(&self) -> impl Iterator<Item = (usize, CellId)> {
        let parts = self.links.cells.iter().enumerate();
        parts.filter_map(|(part, &cell)| Some((part, cell?)))
    }

    /// A hash of the code of the `fn` that is in a cell.
    pub fn fn_code(&self, cell: CellId) -> Option<u64> {
        let mut codes = self.unit.description.fn_codes.iter();
        let own = codes.find(|&&(part, _)| self.links.cells[part as usize] == Some(cell));
        own.map(|&(_, code)| code)
    }

    /// The body with frame loops of the part that is in a cell.
    pub fn resumable_part(&self, cell: CellId) -> Option<usize> {
        let (entry, _) = self.cells().find(|&(_, own)| own == cell)?;
        let mut parts = self.unit.description.parts.iter();
        parts.position(|part| part.role == Role::Resumable(entry as u32))
    }

    pub fn dependencies(&self, uses: UseSet) -> impl Iterator<Item = Dependency> {
        let all = self.links.dependencies.iter().enumerate();
        all.filter(move |(index, _)| uses & use_bit(*index) != 0)
            .filter_map(|(_, &dependency)| dependency)
    }

    /// All that a call of one of its cells may rely on.
    pub fn uses_of(&self, part: usize) -> UseSet {
        match self.part(part).role {
            Role::Anonymous(uses) => uses,
            _ => UseSet::MAX,
        }
    }

    /// What `Symbol::Sites` is.
    pub fn site_table(&self, part: usize) -> Option<usize> {
        Some(self.tables.get(part)?[TABLE_HEADER].as_ptr() as usize)
    }

    /// The version and the part that own a site table. The version lives as long as its code is on the stack.
    pub fn of_table<'a>(memory: Memory, table: usize) -> (&'a Version, usize) {
        let [version, part]: [usize; TABLE_HEADER] = memory.read(table - 8 * TABLE_HEADER);
        (memory.get(version), part)
    }

    /// The same for one of the table's sites.
    pub fn site<'a>(memory: Memory, site: usize) -> Site<'a> {
        let index = memory.read::<u32>(site) as usize;
        let (version, part) = Version::of_table(memory, site - 8 * (index + 1));
        Site {
            version,
            part,
            index,
        }
    }

    /// The id of the site at this address.
    #[inline(always)]
    pub fn site_id(memory: Memory, site: usize) -> SiteId {
        match memory.read::<u32>(site + size_of::<u32>()) {
            0 => Version::site(memory, site).id(),
            known => SiteId(known),
        }
    }

    /// The first site of a part that has a record, which stands for the whole function.
    pub fn start_of(&self, part: usize) -> Site<'_> {
        Site {
            version: self,
            part,
            index: 0,
        }
    }

    /// Where each of its site tables that has any sites starts.
    pub fn table_starts(&self) -> impl Iterator<Item = usize> {
        self.tables
            .iter()
            .filter(|table| table.len() > TABLE_HEADER + 1)
            .map(|table| table.as_ptr() as usize)
    }

    /// Whether `address` is one of this version's sites.
    pub fn has_site(&self, address: usize) -> bool {
        let address = address as *const AtomicUsize;
        let mut tables = self.tables.iter();
        tables.any(|table| table.as_ptr_range().contains(&address))
    }

    /// Makes its frame loops call the agent at their next checkpoints.
    pub fn ask_for_checkpoints(&self) {
        let mut callers = lock(&self.callers);
        callers.round += 1;
        callers.heard = 0;
        self.set_checkpoints(true);
    }

    /// Gives what the new call has heard, which is all.
    pub(super) fn add_caller(&self) -> u64 {
        let mut callers = lock(&self.callers);
        callers.count += 1;
        callers.heard += 1;
        callers.round
    }

    pub(super) fn remove_caller(&self, heard: u64) {
        let mut callers = lock(&self.callers);
        callers.count -= 1;
        callers.heard -= usize::from(heard == callers.round);
    }

    /// Whether a call has been asked for a checkpoint since it `heard`.
    pub(super) fn has_news(&self, heard: u64) -> bool {
        let is_asking = |table: &[AtomicUsize]| table[TABLE_HEADER].load(Ordering::Relaxed) != 0;
        is_asking(&self.tables[0]) && lock(&self.callers).round != heard
    }

    /// A call has reached a checkpoint. Gives what it has heard now. Once all have, they stop asking if they `may_stop`.
    pub(super) fn hear(&self, heard: u64, may_stop: bool) -> u64 {
        let mut callers = lock(&self.callers);
        callers.heard += usize::from(heard != callers.round);
        if may_stop && callers.heard == callers.count {
            self.set_checkpoints(false);
        }
        callers.round
    }

    fn set_checkpoints(&self, is_wanted: bool) {
        for table in &self.tables {
            table[TABLE_HEADER].store(is_wanted.into(), Ordering::Relaxed);
        }
    }
}
