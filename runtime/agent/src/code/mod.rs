//! What the program is running: its types, globals, cells, literals and modules.
//!
//! Each has an id that it keeps for life. Keys lead to ids only through [`Names`], which a save rewires, so loaded code
//! goes on meaning what it meant whatever is renamed.

mod blank;
mod cells;
mod commit;
mod frame;
mod globals;
pub mod initialise;
mod literals;
pub mod load;
mod names;
mod optimised;
pub mod resume;
pub mod sites;
mod source;
mod stage;
mod types;
mod unload;
mod version;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Weak};

pub use cells::{CellId, CellState, Cells};
use flan_abi::units::Cast;
use flan_wire::manifest::Manifest;
use flan_wire::messages::Hints;
pub use frame::{Frame, StackLocal, all_frames, frames, innermost};
pub use globals::{Global, GlobalId, Globals};
pub use literals::Literal;
use names::Names;
pub use optimised::Optimised;
use rustc_hash::{FxHashMap, FxHashSet};
pub use source::CallOfC;
pub use stage::{Changes, Stage};
pub use types::{Declared, Type, Types};
pub use unload::sweep;
pub use version::{Dependency, Version};

use crate::heap::TypeId;
use crate::sys::library::Library;
use crate::sys::lock;
use crate::sys::memory::Storage;

pub type ModuleId = u64;

#[derive(Default)]
pub struct Program {
    pub manifest: Manifest,
    pub hints: Hints,
    pub texts: source::Texts,
    pub types: Types,
    pub globals: Globals,
    pub cells: Cells,
    pub literals: literals::Literals,
    pub initialisers: initialise::Initialisers,
    /// All that any code so far has made. They tell a view of another type from a pointer that only dangles.
    pub casts: FxHashSet<Cast<TypeId>>,
    pub calls_of_c: source::CallsOfC,
    /// The retired functions that a value may still hold.
    pub maybe_stored: Vec<CellId>,
    /// A thread that has been given up is still in C, which may write to any global that it was given.
    pub keeps_old_globals: bool,
    modules: FxHashMap<ModuleId, Module>,
    /// The modules that have lost a use since they were last looked at, or that may be free to go later.
    unloadable: FxHashSet<ModuleId>,
    /// The modules of optimised code that cells hold.
    optimised: Vec<ModuleId>,
    /// The version whose site table starts at each address.
    site_tables: BTreeMap<usize, Weak<Version>>,
}

thread_local!(static IS_LOCKED_HERE: Cell<bool> = const { Cell::new(false) });

pub struct Locked(MutexGuard<'static, Program>);

pub fn program() -> Locked {
    static PROGRAM: LazyLock<Mutex<Program>> = LazyLock::new(Mutex::default);
    let program = lock(&PROGRAM);
    IS_LOCKED_HERE.set(true);
    Locked(program)
}

/// Whether this very thread has the program's tables, so that a fault is the agent's own.
pub fn is_locked_here() -> bool {
    IS_LOCKED_HERE.get()
}

impl Drop for Locked {
    fn drop(&mut self) {
        IS_LOCKED_HERE.set(false);
    }
}

impl Deref for Locked {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Program {
        &mut self.0
    }
}

pub struct Module {
    _library: Library,
    _data: Vec<Storage>,
    code: Range<usize>,
    versions: Vec<Arc<Version>>,
    /// The cells that it calls through or fills, once each.
    cells: Vec<CellId>,
    globals: Vec<GlobalImport>,
    /// Set when optimised code must stop relying on what it inlined or keeps in registers.
    invalidated: Box<AtomicU32>,
    /// For optimised code: the versions that it was made from, its own first. It shares their site tables.
    sources: Vec<Arc<Version>>,
    /// How many modules have one of its versions among their sources.
    dependants: u32,
}

impl Program {
    /// The struct that the copies of each stored `fn` are, for those that have any.
    pub fn copies(&self) -> FxHashMap<CellId, TypeId> {
        let mut all = FxHashMap::default();
        for (id, cell) in self.cells.iter() {
            if let cells::CellName::Fn(own) = cell.name
                && let Some(ty) = self.types.find(&own.copies_type())
            {
                all.insert(id, ty);
            }
        }
        all
    }
}

/// The entry of an import table that has a global's address.
#[derive(Clone, Copy)]
struct GlobalImport {
    entry: usize,
    global: GlobalId,
}
