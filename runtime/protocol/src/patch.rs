//! What a program is running, and the change from that to what has been saved.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::tables::{TypeDescription, UnitDescription};
use crate::{Key, Symbol};

/// Kept by the program, so that any client can come and go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Counts the patches installed.
    pub generation: u64,
    pub origin: Origin,
    /// The fingerprint of each unit's code, and a hash of its places.
    pub units: FxHashMap<Key, (u64, u64)>,
    pub types: FxHashMap<Key, TypeDescription>,
    pub globals: FxHashMap<Key, Global>,
    /// The globals that have initial values, in the order in which they get them.
    pub initialised: Vec<Key>,
    /// For each file, the line on which each top-level form starts.
    pub lines: FxHashMap<Key, FxHashMap<Key, u32>>,
    /// A hash of each linked file's contents, or 0 for a system library.
    pub links: BTreeMap<String, u64>,
    pub overlays: BTreeMap<String, Overlay>,
}

/// What never changes while a program runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Absolute, but with its symbolic links unresolved.
    pub root: String,
    /// Where it was built. Messages name files from here.
    pub folder: String,
    /// A hash of the compiler's library, whose functions and globals a patch shares with the program.
    pub library: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Global {
    /// As reports name it.
    pub name: String,
    pub ty: Key,
    /// The unit that gives it its initial value.
    pub initialiser: Option<Key>,
}

/// How the program differs from a file as saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlay {
    /// Top-level forms sent without saving, and a hash of the saved text that they were sent over.
    pub forms: Vec<String>,
    pub saved: u64,
    pub breakpoints: Vec<u32>,
}

/// For each part of a unit, the place of each site: lines from the start of its top-level form, and a column.
pub type Places = Vec<Vec<(u32, u32)>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    pub description: UnitDescription,
    /// As reports and backtraces name it.
    pub name: String,
    pub file: Key,
    /// The top-level form that its places count from.
    pub form: Key,
    pub places: Places,
    pub places_hash: u64,
}

/// A shared object, and what its tables must be filled with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Code {
    #[serde(with = "crate::bytes")]
    pub object: Vec<u8>,
    pub imports: Vec<Symbol>,
    /// In the order of its exports.
    pub units: Vec<Unit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    pub hash: u64,
    /// Empty if the executable was linked with it.
    #[serde(with = "crate::bytes")]
    pub object: Vec<u8>,
}

/// The parameters of `flan/redefine`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Patch {
    /// Chosen by the sender, to know its outcome by.
    pub id: u64,
    /// The manifest that it was diffed against.
    pub generation: u64,
    pub origin: Origin,
    pub code: Code,
    /// Units whose code is the same but whose places are not.
    pub moved: Vec<(Key, Places, u64)>,
    pub lines: Vec<(Key, Vec<(Key, u32)>)>,
    pub types: Vec<TypeDescription>,
    pub globals: Vec<(Key, Global)>,
    pub initialised: Option<Vec<Key>>,
    /// Units, globals and types that the saved program no longer has.
    pub removed: Vec<Key>,
    pub links: Vec<Link>,
    pub overlays: Option<BTreeMap<String, Overlay>>,
    /// Whether what looks like a rename made by hand is one. With `None` the program asks.
    pub rename: Option<bool>,
    /// Drop all values instead of migrating them. Only a parked program can.
    pub reset: bool,
    /// For the report: the definitions replaced or added, and the globals whose new initial value is not applied.
    pub names: Vec<String>,
    pub kept: Vec<String>,
    /// The saves that it brings in, unless it changes nothing that the user wrote. Its outcome repeats them.
    pub texts: Vec<SavedText>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedText {
    pub file: String,
    pub hash: u64,
}

impl Patch {
    /// Whether it changes what the program does, rather than only where its source is.
    pub fn changes_program(&self) -> bool {
        !(self.code.units.is_empty()
            && self.types.is_empty()
            && self.globals.is_empty()
            && self.removed.is_empty()
            && self.links.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        !self.changes_program()
            && self.moved.is_empty()
            && self.lines.is_empty()
            && self.initialised.is_none()
            && self.overlays.is_none()
    }
}

impl Manifest {
    /// What both ends do when a patch is installed.
    pub fn apply(&mut self, patch: &Patch) {
        self.generation += 1;
        for key in &patch.removed {
            self.units.remove(key);
            self.globals.remove(key);
            self.types.remove(key);
        }
        for unit in &patch.code.units {
            self.units.insert(
                unit.description.key.clone(),
                (unit.description.fingerprint, unit.places_hash),
            );
        }
        for (key, _, hash) in &patch.moved {
            self.units
                .entry(key.clone())
                .and_modify(|unit| unit.1 = *hash);
        }
        for (file, lines) in &patch.lines {
            let known = self.lines.entry(file.clone()).or_default();
            // Line 0 says that the form is gone.
            lines.iter().for_each(|(form, line)| {
                _ = if *line == 0 {
                    known.remove(form)
                } else {
                    known.insert(form.clone(), *line)
                }
            });
        }
        self.types.extend(
            patch
                .types
                .iter()
                .map(|description| (description.key.clone(), description.clone())),
        );
        self.globals.extend(patch.globals.iter().cloned());
        self.links.extend(
            patch
                .links
                .iter()
                .map(|link| (link.name.clone(), link.hash)),
        );
        patch
            .initialised
            .iter()
            .for_each(|order| self.initialised.clone_from(order));
        patch
            .overlays
            .iter()
            .for_each(|overlays| self.overlays.clone_from(overlays));
    }
}

/// Whether a key names something of the library's. Its type arguments may still be the user's.
pub fn is_library(key: &str) -> bool {
    split_key(key)
        .is_some_and(|(_, file, _)| file.starts_with("core:") || file.starts_with("vendor:"))
}

/// The name and the quoted file at the start of the key of a function, a global or a named type, and the rest of it.
pub fn split_key(key: &str) -> Option<(&str, &str, &str)> {
    let (before, after) = key.split_once("@\"")?;
    let mut is_escaped = false;
    let end = after.find(|c| {
        let is_end = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    })?;
    Some((
        before.rsplit([' ', '(', '[']).next()?,
        &after[..end],
        &after[end + 1..],
    ))
}
