//! What a program is running. The program keeps it, so that any client can come and go.

use std::collections::BTreeMap;
use std::sync::Arc;

use flan_abi::outline::{History, Outline, StoredFn};
use flan_abi::types::{Table, TypeDescription};
use flan_abi::{DefPath, Name, TypeKey, UnitKey};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::links::Links;
use crate::patch::Patch;

/// How many `fn`s that are no longer in the source are remembered, in case an edit is undone.
const MAX_RETIRED_FNS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Counts the patches installed.
    pub generation: u64,
    /// Counts those that changed what the user wrote.
    pub saves: u64,
    pub origin: Origin,
    pub units: FxHashMap<UnitKey, UnitState>,
    pub types: FxHashMap<TypeKey, TypeDescription>,
    pub globals: FxHashMap<DefPath, Global>,
    /// The globals that have initial values, in the order in which they get them.
    pub initialised: Vec<DefPath>,
    pub outline: Outline,
    pub history: History,
    /// The `fn`s of each unit that has any.
    pub fns: FxHashMap<UnitKey, Vec<StoredFn>>,
    /// Oldest first.
    pub retired_fns: Vec<StoredFn>,
    pub prompts: Vec<Prompt>,
    /// A hash of each file's text.
    pub texts: FxHashMap<Name, u64>,
    /// For each file, the line on which each top-level form starts.
    pub lines: FxHashMap<Name, FxHashMap<Name, u32>>,
    pub links: Links,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitState {
    pub fingerprint: u64,
    pub code: u64,
    /// A hash of its places.
    pub places: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Global {
    pub path: DefPath,
    /// As reports name it.
    pub name: String,
    pub ty: TypeKey,
    pub tables: Vec<Table>,
    pub has_initialiser: bool,
}

/// An expression that was typed at the program and made a function that a value may still hold. It is compiled with
/// each save, so that the function follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    pub key: UnitKey,
    /// The file whose names it sees.
    pub file: Name,
    pub forms: Vec<String>,
    /// The user's definitions that it names, as they are called now, by how it spells them.
    pub mentions: BTreeMap<String, DefPath>,
    /// The locals of the stopped frame that it saw.
    pub locals: Vec<Local>,
    /// The type that it had to have.
    pub wanted: Option<TypeKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Local {
    pub name: String,
    pub ty: TypeKey,
}

/// How the program differs from a file as saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlay {
    /// Top-level forms sent without saving, and a hash of the saved text that they were sent over.
    pub forms: Vec<String>,
    pub saved: u64,
    pub breakpoints: Vec<u32>,
}

impl Manifest {
    /// What both ends do when a patch is installed.
    pub fn apply(&mut self, patch: &Patch) {
        self.generation += 1;
        self.saves += u64::from(patch.news.is_news());
        self.apply_code(patch);
        self.apply_fns(patch);
        self.apply_outline(patch);
        self.apply_positions(patch);
        if let Some(relink) = &patch.links {
            self.links.clone_from(&relink.links);
        }
        if let Some(order) = &patch.initialised {
            self.initialised.clone_from(order);
        }
        if let Some(overlays) = &patch.overlays {
            self.overlays.clone_from(overlays);
        }
        if let Some(prompts) = &patch.prompts {
            self.prompts.clone_from(prompts);
        }
    }

    fn apply_code(&mut self, patch: &Patch) {
        for key in &patch.removed.units {
            self.units.remove(key);
        }
        for key in &patch.removed.types {
            self.types.remove(key);
        }
        for path in &patch.removed.globals {
            self.globals.remove(path);
        }
        for unit in &patch.code.units {
            let state = UnitState {
                fingerprint: unit.description.fingerprint,
                code: unit.description.code,
                places: unit.places.hash,
            };
            self.units.insert(unit.description.key.clone(), state);
        }
        for ty in &patch.types {
            self.types.insert(ty.key.clone(), ty.clone());
        }
        for global in &patch.globals {
            self.globals.insert(global.path.clone(), global.clone());
        }
    }

    fn apply_fns(&mut self, patch: &Patch) {
        let sent = patch.code.units.iter().map(|unit| &unit.description.key);
        let mut earlier = std::mem::take(&mut self.retired_fns);
        for key in sent.chain(&patch.removed.units) {
            earlier.extend(self.fns.remove(key).into_iter().flatten());
        }
        for stored in &patch.fns {
            let fns = self.fns.entry(stored.unit.clone()).or_default();
            fns.push(stored.clone());
        }
        if !earlier.is_empty() {
            let current: rustc_hash::FxHashSet<_> = patch.fns.iter().map(|new| new.id).collect();
            earlier.retain(|old| !current.contains(&old.id));
            earlier.drain(..earlier.len().saturating_sub(MAX_RETIRED_FNS));
        }
        self.retired_fns = earlier;
    }

    fn apply_outline(&mut self, patch: &Patch) {
        for file in &patch.removed.files {
            self.outline.remove(file);
            self.texts.remove(file);
        }
        for (file, outline) in &patch.outline {
            self.outline.insert(file.clone(), outline.clone());
        }
        for edited in &patch.edited {
            if let Some(file) = self.outline.get_mut(edited.path.file())
                && let Some(definition) =
                    Arc::make_mut(&mut file.definitions).get_mut(edited.path.name())
            {
                definition.text = edited.text;
            }
        }
        if let Some(history) = &patch.history {
            self.history.clone_from(history);
        }
        for text in &patch.texts {
            self.texts.insert(text.file.clone(), text.hash);
        }
    }

    fn apply_positions(&mut self, patch: &Patch) {
        for moved in &patch.moved {
            if let Some(unit) = self.units.get_mut(&moved.unit) {
                unit.places = moved.places.hash;
            }
        }
        for lines in &patch.lines {
            let known = self.lines.entry(lines.file.clone()).or_default();
            for form in &lines.gone {
                known.remove(form);
            }
            known.extend(lines.starts.iter().cloned());
        }
    }
}
