//! What the program is running: its cells, modules, globals and literals.

mod cells;
mod initialise;
mod install;
mod load;
mod optimised;
pub mod resume;
mod unload;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Weak};

pub use cells::{Cell, Cells};
use flan_protocol::Key;
use flan_protocol::messages::Rename;
use flan_protocol::patch::{Manifest, Places, Unit};
use flan_protocol::tables::{PartDescription, TypeDescription};
pub use initialise::run_initialisers;
pub use install::{Attempt, install};
pub use load::{Loaded, LoadedPatch, load, load_patch};
pub use optimised::{Offer, start_sampling};
use rustc_hash::{FxHashMap, FxHashSet};
pub use unload::sweep;

use crate::lock;
use crate::memory::{Memory, Storage};

pub type ModuleId = u64;

#[derive(Default)]
pub struct Program {
    pub manifest: Manifest,
    pub cells: Cells,
    pub modules: FxHashMap<ModuleId, Module>,
    /// The modules that have lost a use since they were last looked at, or that may be free to go later.
    pub doubtful: FxHashSet<ModuleId>,
    /// The modules of optimised code that cells hold.
    pub optimised: Vec<ModuleId>,
    /// The version whose site table starts at each address.
    pub site_tables: BTreeMap<usize, Weak<Version>>,
    /// With those that have been deleted, which running code may still use.
    pub globals: FxHashMap<Key, Global>,
    /// With those that the saved program no longer has.
    pub types: FxHashMap<Key, Arc<TypeDescription>>,
    /// By their bytes, and whether they may be written. They are never freed: any value may point at one.
    pub literals: FxHashMap<(Vec<u8>, bool), Storage>,
    /// The address of each C function that the executable was linked with.
    pub linked: FxHashMap<Key, usize>,
    /// The types that any code so far has cast or shared with C.
    pub exposed: FxHashSet<Key>,
    pub hints: Vec<Rename>,
    /// The new globals that are still to get their initial values, last first.
    pub uninitialised: Vec<Key>,
    /// The globals whose initialisers failed, and were left by a restart.
    abandoned: Vec<Key>,
}

static PROGRAM: LazyLock<Mutex<Program>> = LazyLock::new(Mutex::default);

pub fn program() -> MutexGuard<'static, Program> {
    lock(&PROGRAM)
}

pub struct Global {
    pub storage: Storage,
    pub ty: Key,
    pub name: String,
    /// Whether any code but its initialiser has ever used it.
    pub is_used: bool,
}

pub struct Module {
    /// Dropping it unloads the code.
    _library: libloading::Library,
    _file: Option<std::fs::File>,
    pub code: Range<usize>,
    pub versions: Vec<Arc<Version>>,
    /// The cells that it calls through.
    pub callees: Vec<usize>,
    /// Where in its import table each global's address goes.
    pub globals: Vec<(usize, Key)>,
    _data: Vec<Storage>,
    /// Set when optimised code must stop relying on what it inlined or keeps in registers.
    invalidated: Box<AtomicU32>,
    /// For optimised code: the units that it was made from, whose site tables it shares, and their modules.
    pub sources: Vec<(Key, ModuleId)>,
    /// How many modules have this one among their sources.
    pub dependants: u32,
}

/// One compilation of a unit.
pub struct Version {
    pub unit: Unit,
    pub places: Mutex<Places>,
    pub module: ModuleId,
    /// The address of each part's quick code.
    pub code: Vec<usize>,
    /// For each part: this version's address, the part's index, the checkpoint's flag, and each site's own index.
    tables: Vec<Box<[AtomicUsize]>>,
}

const TABLE_HEADER: usize = 2;

impl Version {
    fn new(mut unit: Unit, module: ModuleId, code: Vec<usize>) -> Arc<Version> {
        Arc::new_cyclic(|own| {
            let table = |(index, part): (usize, &PartDescription)| {
                [own.as_ptr() as usize, index, 0]
                    .into_iter()
                    .chain(0..part.sites.len())
                    .map(AtomicUsize::new)
                    .collect()
            };
            let tables = unit
                .description
                .parts
                .iter()
                .enumerate()
                .map(table)
                .collect();
            Version {
                places: Mutex::new(std::mem::take(&mut unit.places)),
                unit,
                module,
                code,
                tables,
            }
        })
    }

    pub fn key(&self) -> &Key {
        &self.unit.description.key
    }

    pub fn part(&self, index: usize) -> &PartDescription {
        &self.unit.description.parts[index]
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

    /// The same for one of the table's sites, with its index.
    pub fn of_site<'a>(memory: Memory, site: usize) -> (&'a Version, usize, usize) {
        let index: usize = memory.read(site);
        let (version, part) = Version::of_table(memory, site - 8 * (index + 1));
        (version, part, index)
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
        self.tables.iter().any(|table| {
            table
                .as_ptr_range()
                .contains(&(address as *const AtomicUsize))
        })
    }

    /// Makes its frame loops call the agent at their next checkpoint, or stop doing so.
    pub fn set_checkpoints(&self, wanted: bool) {
        self.tables
            .iter()
            .for_each(|table| table[TABLE_HEADER].store(wanted.into(), Ordering::Relaxed));
    }
}

impl Program {
    /// The line and column of a site, as the source now stands.
    pub fn place(&self, version: &Version, part: usize, site: usize) -> (u32, u32) {
        let start = self
            .manifest
            .lines
            .get(&version.unit.file)
            .and_then(|lines| lines.get(&version.unit.form));
        let (lines, column) = lock(&version.places)
            .get(part)
            .and_then(|places| places.get(site))
            .copied()
            .unwrap_or((0, 1));
        (start.unwrap_or(&1) + lines, column)
    }
}

/// Whether the program's tables come free soon, as they do unless this very thread holds them.
pub fn is_unlocked() -> bool {
    (0..1000).any(|attempt| {
        std::thread::sleep(std::time::Duration::from_millis(attempt.min(1)));
        PROGRAM.try_lock().is_ok()
    })
}
