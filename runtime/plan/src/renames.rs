//! What an editor's renames, one after another, have made of the names that the program knows.

use std::collections::BTreeMap;

use flan_abi::outline::{Content, Outline, Part, Rename};
use flan_abi::plan::LocalPassing;
use flan_abi::{DefPath, Name};
use rustc_hash::FxHashMap;

use crate::files::FileMove;

/// The present names, by the running program's.
#[derive(Default)]
pub struct Renames {
    definitions: FxHashMap<DefPath, Name>,
    parts: FxHashMap<DefPath, FxHashMap<Part, Name>>,
}

/// What has `name` now, among those that `is_beside` picks. It is `unchanged` unless that has been renamed, and then the
/// name belongs to something that the program does not have yet.
fn original<K: Clone + Eq + std::hash::Hash>(
    renamed: &FxHashMap<K, Name>,
    unchanged: K,
    name: &Name,
    is_beside: impl Fn(&K) -> bool,
) -> Option<K> {
    let mut holders = renamed.iter();
    match holders.find(|(key, present)| *present == name && is_beside(key)) {
        Some((key, _)) => Some(key.clone()),
        None => (!renamed.contains_key(&unchanged)).then_some(unchanged),
    }
}

/// The locals of the running program's functions that have been renamed.
pub fn plan_locals(running: &Outline, renames: &[Rename]) -> Vec<LocalPassing> {
    let mut passings = Vec::new();
    for (function, locals) in Renames::new(renames, &BTreeMap::new()).parts {
        let file = running.get(function.file());
        let definition = file.and_then(|file| file.definitions.get(function.name()));
        if definition.is_some_and(|own| own.content == Content::Function) {
            passings.extend(locals.into_iter().map(|(local, to)| LocalPassing {
                function: function.clone(),
                from: local.name,
                to,
            }));
        }
    }
    passings
}

impl Renames {
    pub fn new(renames: &[Rename], moves: &BTreeMap<Name, FileMove>) -> Renames {
        let mut all = Renames::default();
        for rename in renames {
            // The file may have moved before the rename was made.
            let mut file = rename.path.file();
            if let Some((from, _)) = moves.iter().find(|(_, moved)| moved.to == *file) {
                file = from;
            }
            all.add(file, rename);
        }
        all
    }

    fn add(&mut self, file: &Name, rename: &Rename) -> Option<()> {
        let name = rename.path.name();
        let path = DefPath::new(file.clone(), name.clone());
        let path = original(&self.definitions, path, name, |other| other.file() == file)?;
        let Some(part) = &rename.part else {
            self.definitions.insert(path, rename.to.clone());
            return Some(());
        };
        let parts = self.parts.entry(path).or_default();
        let find = |case: Option<Name>, name: &Name| {
            let unchanged = Part {
                case: case.clone(),
                name: name.clone(),
            };
            original(parts, unchanged, name, |other| other.case == case)
        };
        let case = match &part.case {
            Some(case) => Some(find(None, case)?.name),
            None => None,
        };
        let part = find(case, &part.name)?;
        parts.insert(part, rename.to.clone());
        Some(())
    }

    pub fn definition(&self, path: &DefPath) -> Option<&Name> {
        self.definitions.get(path)
    }

    pub fn has_parts(&self, owner: &DefPath) -> bool {
        self.parts.contains_key(owner)
    }

    pub fn part(&self, owner: &DefPath, part: &Part) -> Option<&Name> {
        self.parts.get(owner)?.get(part)
    }
}
