//! Opens a patch's shared objects and finds its C functions. It runs on one of the agent's threads, and touches nothing
//! of the program's.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use flan_abi::{Name, Symbol, module};
use flan_wire::MARKER;
use flan_wire::links::Relink;
use flan_wire::outcome::{Refusal, Subject, Way};
use flan_wire::patch::{Code, Patch};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::sys::library::{self, Library};
use crate::sys::lock;

/// The address of each C function that the executable was linked with.
pub static LINKED: OnceLock<FxHashMap<Name, usize>> = OnceLock::new();

/// Those of the last patch that changed the links.
static EXCEPTIONS: Mutex<Option<Arc<Exceptions>>> = Mutex::new(None);

static PRELOADED: Mutex<Option<Preloaded>> = Mutex::new(None);

/// A module that has been opened ahead of its patch. None of its code can be reached.
struct Preloaded {
    object: Vec<u8>,
    library: Library,
}

/// The names for which the loader would not find what a fresh build's linker would.
#[derive(Default)]
struct Exceptions {
    /// Defined by the libraries of saves, in place of the C library's own.
    overrides: FxHashMap<String, usize>,
    /// Defined only by libraries that are no longer linked.
    withdrawn: FxHashSet<String>,
}

/// The C that a patch can call.
pub(super) struct OpenedLinks {
    /// Its new libraries.
    library: Option<Library>,
    exceptions: Arc<Exceptions>,
}

/// A module whose import table has only its C functions so far.
pub struct Opened {
    pub(super) library: Library,
    pub(super) code: Range<usize>,
    /// The address of every part of every unit, in order.
    pub(super) parts: Vec<usize>,
    /// The address of its import table.
    pub(super) imports: usize,
}

pub struct LoadedPatch {
    pub patch: Patch,
    pub module: Option<Opened>,
    /// They are kept only if the patch is installed.
    pub(super) links: Option<OpenedLinks>,
}

pub fn load(mut patch: Patch) -> Result<LoadedPatch, Box<Refusal>> {
    let mut links = OpenedLinks {
        library: None,
        exceptions: lock(&EXCEPTIONS).clone().unwrap_or_default(),
    };
    if let Some(relink) = &mut patch.links {
        links.change(relink)?;
    }
    let module = if patch.code.units.is_empty() {
        None
    } else {
        Some(open(&patch.code, &links)?)
    };
    patch.code.object = Vec::new();
    Ok(LoadedPatch {
        links: patch.links.is_some().then_some(links),
        patch,
        module,
    })
}

/// If it cannot be opened, its patch will be refused with the reason.
pub fn preload(object: Vec<u8>) {
    let opened = Library::open(&object).ok();
    let earlier = std::mem::replace(
        &mut *lock(&PRELOADED),
        opened.map(|library| Preloaded { object, library }),
    );
    drop(earlier);
}

/// A refusal that only a new process gets round.
pub fn needs_restart(reason: String) -> Box<Refusal> {
    Box::new(Refusal {
        reason,
        ways: vec![Way::Restart],
        ..Refusal::default()
    })
}

fn open(code: &Code, links: &OpenedLinks) -> Result<Opened, Box<Refusal>> {
    let preloaded = lock(&PRELOADED).take_if(|preloaded| preloaded.object == code.object);
    let opened = match preloaded {
        Some(preloaded) => Ok(preloaded.library),
        None => Library::open(&code.object),
    };
    let library = opened.map_err(|why| match why.split_once("undefined symbol: flan_abi_") {
        Some((_, theirs)) => needs_restart(format!(
            "this patch is for the ABI flan_abi_{theirs}, but the program has {MARKER}; \
                 build the program again with the same Flan as the server"
        )),
        None => Refusal::new(format!("cannot load the patch: {why}")),
    })?;
    let units = code.units.iter();
    let part_count: usize = units.map(|unit| unit.description.parts.len()).sum();
    let (exports, imports) = (library.symbol(module::EXPORTS))
        .zip(library.symbol(module::IMPORTS))
        .filter(|(exports, imports)| exports + 8 * (1 + part_count) == *imports)
        .ok_or_else(|| Refusal::new("this is not a Flan patch"))?;
    // SAFETY: the two tables are adjacent in the library's data, with these lengths. The first starts with the marker.
    let (parts, table) = unsafe {
        (
            std::slice::from_raw_parts((exports + 8) as *const usize, part_count),
            std::slice::from_raw_parts_mut(imports as *mut usize, code.imports.len()),
        )
    };
    for (entry, import) in table.iter_mut().zip(&code.imports) {
        if let Symbol::C(name) = import {
            *entry = links.c_function(name)?;
        }
    }
    Ok(Opened {
        library,
        code: parts.iter().copied().min().unwrap_or(imports)..imports,
        parts: parts.to_vec(),
        imports,
    })
}

impl OpenedLinks {
    fn change(&mut self, relink: &mut Relink) -> Result<(), Box<Refusal>> {
        let object = std::mem::take(&mut relink.object);
        let mut overrides = self.exceptions.overrides.clone();
        if !object.is_empty() {
            let refuse = |why| Refusal::new(format!("cannot load the newly linked C code: {why}"));
            let library = Library::open(&object).map_err(refuse)?;
            for name in &relink.overrides {
                if let Some(address) = library.symbol(name) {
                    overrides.insert(name.clone(), address);
                }
            }
            self.library = Some(library);
        }
        self.exceptions = Arc::new(Exceptions {
            overrides,
            withdrawn: relink.withdrawn.iter().cloned().collect(),
        });
        Ok(())
    }

    pub(super) fn keep(self) {
        if let Some(library) = self.library {
            library.keep();
        }
        *lock(&EXCEPTIONS) = Some(self.exceptions);
    }

    fn find(&self, name: &Name) -> Option<usize> {
        if self.exceptions.withdrawn.contains(&**name) {
            return None;
        }
        let overriding = self.exceptions.overrides.get(&**name);
        let known = overriding.or_else(|| LINKED.get()?.get(name));
        known
            .copied()
            .or_else(|| library::global_symbol(name))
            .or_else(|| self.library.as_ref()?.symbol(name))
            .or_else(|| library::unshared_symbol(name))
    }

    fn c_function(&self, name: &Name) -> Result<usize, Box<Refusal>> {
        self.find(name).ok_or_else(|| {
            Box::new(Refusal {
                reason: format!("no linked library has a C function named `{name}`"),
                subject: Some(Subject::CFunction(name.clone())),
                ..Refusal::default()
            })
        })
    }
}
