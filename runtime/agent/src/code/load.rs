//! Loads a shared object and resolves its import table, without changing anything that the program can see.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use flan_protocol::abi::{MARKER, module};
use flan_protocol::messages::{Refusal, Verdict};
use flan_protocol::patch::{Code, Patch, split_key};
use flan_protocol::tables::Role;
use flan_protocol::{Data, Key, Symbol};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Module, ModuleId, Program, Version, program};
use crate::heap::heap;
use crate::memory::Storage;

/// A module that no cell names yet. Its entries for globals are filled when it is installed.
pub struct Loaded {
    pub id: ModuleId,
    pub module: Module,
    /// For each unit, its own cell and then the cell of each other part that is an anonymous function, or 0.
    pub cells: Vec<Vec<usize>>,
    /// The cells whose stubs it holds.
    pub values: Vec<usize>,
}

pub struct LoadedPatch {
    /// Its code's units are in `loaded`.
    pub patch: Patch,
    pub loaded: Option<Loaded>,
    /// The new libraries. They are kept only if the patch is installed.
    pub libraries: Vec<Library>,
}

/// Descriptors from here on are left for the program's own use.
const MAX_HELD_DESCRIPTOR: i32 = 256;

/// Gives a module a path to be loaded from, with the file that must stay open for that path to work.
fn store(bytes: &[u8], id: ModuleId) -> std::io::Result<(String, Option<File>)> {
    // A profiler reads symbols from real files, after the program has ended.
    static KEPT_IN: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("FLAN_KEEP_PATCHES").ok());
    if let Some(folder) = &*KEPT_IN {
        std::fs::create_dir_all(folder)?;
        let path =
            std::path::absolute(folder)?.join(format!("flan-patch-{}-{id}.so", std::process::id()));
        std::fs::write(&path, bytes)?;
        return Ok((path.display().to_string(), None));
    }
    // SAFETY: the name ends in a NUL, and a descriptor that is not -1 is new and ours.
    let mut file = match unsafe { libc::memfd_create(c"flan-patch".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(std::io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(bytes)?;
    // `dlopen` knows a library by its path, so the id is spelled in the path, a bit to each separator.
    let unique: String = (0..=id.ilog2())
        .map(|bit| if id >> bit & 1 == 1 { "./" } else { "/" })
        .collect();
    Ok((
        format!(
            "/proc/{}/fd/{unique}{}",
            std::process::id(),
            file.as_raw_fd()
        ),
        Some(file),
    ))
}

/// The file is for a debugger that attaches later, which reads the module's symbols through it.
fn open(bytes: &[u8]) -> Result<(Library, ModuleId, Option<File>), String> {
    static OPENED: AtomicU64 = AtomicU64::new(1);
    let id = OPENED.fetch_add(1, Ordering::Relaxed);
    let (path, file) = store(bytes, id).map_err(|error| error.to_string())?;
    // SAFETY: it comes from this user's compiler. A patch has no constructors, and a C library's are the user's own.
    let library =
        unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
            let cause =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            cause.replace(&format!("{path}: "), "")
        })?;
    Ok((
        library,
        id,
        file.filter(|file| file.as_raw_fd() < MAX_HELD_DESCRIPTOR),
    ))
}

fn symbol(library: &Library, name: &str) -> Option<usize> {
    // SAFETY: only its address is taken.
    unsafe { library.get::<*const u8>(name.as_bytes()) }
        .ok()
        .map(|found| *found as usize)
        .filter(|&address| address != 0)
}

/// Makes a library's symbols visible to later ones, and keeps it for good.
pub(super) fn keep(library: Library) {
    let handle = library.into_raw();
    let mut map: *const [*const libc::c_char; 2] = std::ptr::null();
    // SAFETY: the handle is open. A link map's second word is the path that the library was opened by.
    unsafe {
        if libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0 {
            libc::dlopen((*map)[1], RTLD_NOW | RTLD_GLOBAL | libc::RTLD_NOLOAD);
        }
    }
}

pub fn load_patch(mut patch: Patch) -> Result<LoadedPatch, Verdict> {
    {
        let program = program();
        let manifest = &program.manifest;
        if patch.generation != manifest.generation {
            return Err(Verdict::Outdated);
        } else if patch.origin.library != manifest.origin.library {
            return Err(Verdict::Refused(
                "the program was built with another version of Flan's library; build it again"
                    .to_string()
                    .into(),
            ));
        }
        crate::migrate::alias_renamed_types(&program, &patch);
    }
    let mut libraries = Vec::new();
    for link in patch
        .links
        .iter_mut()
        .filter(|link| !link.object.is_empty())
    {
        let refuse = |why| Verdict::Refused(format!("cannot load `{}`: {why}", link.name).into());
        libraries.push(open(&link.object).map_err(refuse)?.0);
        link.object = Vec::new();
    }
    let (code, new_globals) = (
        std::mem::take(&mut patch.code),
        patch.globals.iter().map(|global| &global.0).collect(),
    );
    let loaded = (!code.units.is_empty())
        .then(|| load(code, &libraries, &new_globals, false))
        .transpose()
        .map_err(Verdict::Refused)?;
    // All that the manifest needs of them.
    let summary = |version: &Arc<Version>| flan_protocol::patch::Unit {
        description: flan_protocol::tables::UnitDescription {
            key: version.key().clone(),
            fingerprint: version.unit.description.fingerprint,
            ..Default::default()
        },
        places_hash: version.unit.places_hash,
        ..Default::default()
    };
    patch.code.units = loaded
        .iter()
        .flat_map(|loaded| &loaded.module.versions)
        .map(summary)
        .collect();
    Ok(LoadedPatch {
        patch,
        loaded,
        libraries,
    })
}

/// Optimised code `shares_sites` with the versions that it was made from.
pub fn load(
    code: Code,
    libraries: &[Library],
    new_globals: &FxHashSet<&Key>,
    shares_sites: bool,
) -> Result<Loaded, Refusal> {
    let (library, id, _file) = open(&code.object).map_err(|why| match why.split_once("undefined symbol: flan_abi_") {
        Some((_, theirs)) => format!("this patch is for the ABI flan_abi_{theirs}, but the program has {MARKER}; build the program again with the same Flan as the server"),
        None => format!("cannot load the patch: {why}"),
    })?;
    let tables = symbol(&library, module::EXPORTS).zip(symbol(&library, module::IMPORTS));
    let part_count: usize = code
        .units
        .iter()
        .map(|unit| unit.description.parts.len())
        .sum();
    let (exports, imports) = tables
        .filter(|(exports, imports)| exports + 8 * (1 + part_count) == *imports)
        .ok_or("this is not a Flan patch".to_string())?;
    // SAFETY: the two tables are adjacent in the library's data, with these lengths.
    let (exports, table) = unsafe {
        (
            std::slice::from_raw_parts(exports as *const usize, 1 + part_count),
            std::slice::from_raw_parts_mut(imports as *mut usize, code.imports.len()),
        )
    };
    let mut addresses = exports[1..].iter().copied();
    let version = |unit: flan_protocol::patch::Unit| {
        let code = addresses
            .by_ref()
            .take(unit.description.parts.len())
            .collect();
        Version::new(unit, id, code)
    };
    let versions: Vec<Arc<Version>> = code.units.into_iter().map(version).collect();
    let (callees, globals, _data, invalidated, sources) = Default::default();
    let start = exports[1..].iter().copied().min().unwrap_or(imports);
    let module = Module {
        _library: library.into(),
        _file,
        code: start..imports,
        versions,
        callees,
        globals,
        _data,
        invalidated,
        sources,
        dependants: 0,
    };
    let mut loaded = Loaded {
        id,
        module,
        cells: Vec::new(),
        values: Vec::new(),
    };
    let mut program = program();
    let mut own = FxHashMap::default();
    for (index, version) in loaded
        .module
        .versions
        .iter()
        .enumerate()
        .filter(|_| !shares_sites)
    {
        loaded.cells.push(
            program
                .match_cells(version)
                .ok_or("there is no memory for more functions".to_string())?,
        );
        own.insert(version.key().clone(), index);
    }
    let mut resolver = Resolver {
        program: &mut program,
        loaded: &mut loaded,
        own,
        libraries,
    };
    for (entry, import) in table.iter_mut().zip(&code.imports) {
        match import {
            Symbol::Global(key)
                if new_globals.contains(key) || resolver.program.globals.contains_key(key) =>
            {
                resolver
                    .loaded
                    .module
                    .globals
                    .push((std::ptr::from_mut(entry) as usize, key.clone()));
            }
            _ => *entry = resolver.resolve(import)?,
        }
    }
    Ok(loaded)
}

struct Resolver<'a> {
    program: &'a mut Program,
    loaded: &'a mut Loaded,
    /// The index of each of the module's own units.
    own: FxHashMap<Key, usize>,
    libraries: &'a [Library],
}

impl Resolver<'_> {
    fn resolve(&mut self, import: &Symbol) -> Result<usize, Refusal> {
        let found = match import {
            Symbol::Cell(key) => self
                .cell(key, 0)
                .inspect(|&cell| self.loaded.module.callees.push(cell)),
            Symbol::Function(key) | Symbol::Anonymous(key, _) => {
                let cell = self.cell(
                    key,
                    if let Symbol::Anonymous(_, part) = import {
                        *part as usize
                    } else {
                        0
                    },
                );
                self.loaded.values.extend(cell);
                cell.map(|cell| self.program.cells[cell].stub())
            }
            Symbol::Sites(key, part) => match self.own.get(key) {
                Some(&index) => self.loaded.module.versions[index].site_table(*part as usize),
                None => self
                    .program
                    .cells
                    .get(key)
                    .and_then(|cell| cell.version()?.site_table(*part as usize)),
            },
            Symbol::Global(_) => None,
            Symbol::Type(key) => Some(std::ptr::from_ref(heap().identity(key)) as usize),
            Symbol::Data(data) => Some(self.data(data)?),
            Symbol::C(name) => {
                let linked = self.program.linked.get(name).copied();
                let address = linked
                    .or_else(|| symbol(&Library::this(), name))
                    .or_else(|| {
                        self.libraries
                            .iter()
                            .find_map(|library| symbol(library, name))
                    });
                let reason = || format!("no linked library has a C function named `{name}`");
                return address.ok_or_else(|| Refusal {
                    subject: Some(name.clone()),
                    ..reason().into()
                });
            }
            Symbol::Attention => Some(crate::jobs::ATTENTION.0.as_ptr() as usize),
            Symbol::Invalidated => Some(self.loaded.module.invalidated.as_ptr() as usize),
        };
        found.ok_or_else(|| {
            let (Symbol::Cell(key)
            | Symbol::Function(key)
            | Symbol::Anonymous(key, _)
            | Symbol::Sites(key, _)
            | Symbol::Global(key)) = import
            else {
                return Refusal::default();
            };
            format!(
                "the program has no `{}` of the type that the new code expects",
                split_key(key).map_or(&**key, |parts| parts.0)
            )
            .into()
        })
    }

    fn cell(&self, key: &Key, part: usize) -> Option<usize> {
        let found = match self.own.get(key) {
            Some(&index) => self.loaded.cells[index].get(part).copied(),
            None => self.program.cell_of(key, part),
        };
        found.filter(|&cell| cell != 0)
    }

    fn data(&mut self, data: &Data) -> Result<usize, Refusal> {
        let mut bytes = data.bytes.clone();
        for (at, pointee) in &data.pointers {
            let place = bytes
                .get_mut(*at as usize..*at as usize + 8)
                .ok_or("this is not a Flan patch".to_string())?;
            place.copy_from_slice(&self.resolve(pointee)?.to_le_bytes());
        }
        Ok(match data.transient {
            true => self
                .loaded
                .module
                ._data
                .push_mut(Storage::holding(&bytes))
                .address(),
            false => self.program.literal(bytes, data.writable),
        })
    }
}

impl Program {
    pub fn literal(&mut self, bytes: Vec<u8>, writable: bool) -> usize {
        self.literals
            .entry((bytes, writable))
            .or_insert_with_key(|(bytes, _)| Storage::holding(bytes))
            .address()
    }

    /// The cell of a part of a unit that the program has.
    pub fn cell_of(&self, key: &str, part: usize) -> Option<usize> {
        let cell = self.cells.get(key).filter(|cell| !cell.is_retired)?;
        if part == 0 {
            Some(cell.address())
        } else {
            cell.anonymous.get(part).copied()
        }
    }

    /// Finds the cells that a new version is to go in. An anonymous function takes over from the one with its
    /// source, or else, if there are as many as before, from the one in its position.
    fn match_cells(&mut self, version: &Version) -> Option<Vec<usize>> {
        let own = self.cells.named(version.key())?;
        let (own, mut earlier) = (own.address(), own.anonymous.clone());
        let role = |cell: usize| {
            self.cells[cell]
                .code
                .as_ref()
                .map(|(version, part)| version.part(*part).role.clone())
        };
        let mut old: Vec<(usize, Role)> = earlier
            .drain(..)
            .filter(|&cell| cell != 0)
            .filter_map(|cell| Some((cell, role(cell)?)))
            .collect();
        let current: Vec<usize> = old
            .iter()
            .map(|old| old.0)
            .filter(|&cell| !self.cells[cell].is_retired)
            .collect();
        let parts = &version.unit.description.parts;
        let anonymous: Vec<usize> = (0..parts.len())
            .filter(|&part| matches!(parts[part].role, Role::Anonymous { .. }))
            .collect();
        let mut cells = vec![0; parts.len()];
        cells[0] = own;
        let mut take = |fits: &dyn Fn(&(usize, Role)) -> bool| {
            old.iter().position(fits).map(|index| old.remove(index).0)
        };
        for &part in &anonymous {
            cells[part] = take(&|old| old.1 == parts[part].role).unwrap_or(0);
        }
        for (position, &part) in anonymous.iter().enumerate() {
            let signature = |role: &Role| {
                if let Role::Anonymous { signature, .. } = role {
                    Some(signature.clone())
                } else {
                    None
                }
            };
            let is_in_place = |old: &(usize, Role)| {
                current.len() == anonymous.len()
                    && old.0 == current[position]
                    && signature(&old.1) == signature(&parts[part].role)
            };
            if cells[part] == 0 {
                cells[part] = take(&is_in_place).or_else(|| self.cells.unnamed(version.key()))?;
            }
        }
        Some(cells)
    }
}
