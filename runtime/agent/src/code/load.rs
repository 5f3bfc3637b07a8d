//! Opens a patch's shared objects and finds its C functions. It runs on one of the agent's threads, and touches nothing
//! of the program's.

use std::ops::Range;
use std::sync::OnceLock;

use flan_abi::{Name, Symbol, module};
use flan_wire::MARKER;
use flan_wire::outcome::{Refusal, Subject, Way};
use flan_wire::patch::{Code, Patch};
use rustc_hash::FxHashMap;

use crate::sys::library::{self, Library};

/// The address of each C function that the executable was linked with.
pub static LINKED: OnceLock<FxHashMap<Name, usize>> = OnceLock::new();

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
    /// The new C libraries. They are kept only if the patch is installed.
    pub(super) libraries: Vec<Library>,
}

pub fn load(mut patch: Patch) -> Result<LoadedPatch, Box<Refusal>> {
    let mut libraries = Vec::new();
    for link in &mut patch.links {
        let object = std::mem::take(&mut link.object);
        if !object.is_empty() {
            let refuse = |why| Refusal::new(format!("cannot load `{}`: {why}", link.name));
            libraries.push(Library::open(&object).map_err(refuse)?);
        }
    }
    let module = if patch.code.units.is_empty() {
        None
    } else {
        Some(open(&patch.code, &libraries)?)
    };
    patch.code.object = Vec::new();
    Ok(LoadedPatch {
        patch,
        module,
        libraries,
    })
}

/// A refusal that only a new process gets round.
pub fn needs_restart(reason: String) -> Box<Refusal> {
    Box::new(Refusal {
        reason,
        ways: vec![Way::Restart],
        ..Refusal::default()
    })
}

fn open(code: &Code, libraries: &[Library]) -> Result<Opened, Box<Refusal>> {
    let library = Library::open(&code.object).map_err(|why| {
        match why.split_once("undefined symbol: flan_abi_") {
            Some((_, theirs)) => needs_restart(format!(
                "this patch is for the ABI flan_abi_{theirs}, but the program has {MARKER}; \
                 build the program again with the same Flan as the server"
            )),
            None => Refusal::new(format!("cannot load the patch: {why}")),
        }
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
            *entry = c_function(name, libraries)?;
        }
    }
    Ok(Opened {
        library,
        code: parts.iter().copied().min().unwrap_or(imports)..imports,
        parts: parts.to_vec(),
        imports,
    })
}

fn c_function(name: &Name, libraries: &[Library]) -> Result<usize, Box<Refusal>> {
    let linked = LINKED.get().and_then(|linked| linked.get(name)).copied();
    let address = linked
        .or_else(|| library::global_symbol(name))
        .or_else(|| libraries.iter().find_map(|library| library.symbol(name)));
    address.ok_or_else(|| {
        Box::new(Refusal {
            reason: format!("no linked library has a C function named `{name}`"),
            subject: Some(Subject::CFunction(name.clone())),
            ..Refusal::default()
        })
    })
}
