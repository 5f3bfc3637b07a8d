//! Which new type is which old one, going by their keys.

use flan_protocol::Key;
use flan_protocol::patch::{Patch, is_library, split_key};

use crate::code::Program;
use crate::heap::heap;

/// The name and the whole text of each named type in a key, without its arguments.
fn named_types(key: &str) -> impl Iterator<Item = (&str, String)> {
    let mut rest = key;
    std::iter::from_fn(move || {
        let (name, file, after) = split_key(rest)?;
        rest = after;
        Some((name, format!("{name}@\"{file}\"")))
    })
}

pub fn is_same_type(a: &Key, b: &Key) -> bool {
    a == b || {
        let mut heap = heap();
        heap.identity(a).0 == heap.identity(b).0
    }
}

/// The user's named types that a patch removes, and those that it adds.
fn comings_and_goings<'a>(program: &Program, patch: &'a Patch) -> [Vec<(&'a str, String)>; 2] {
    let heads = |keys: &mut dyn Iterator<Item = &'a Key>| {
        let named = keys.filter(|key| {
            !is_library(key)
                && !key.starts_with('[')
                && !key.starts_with("(Ptr ")
                && !key.starts_with("(Fn ")
        });
        named
            .filter_map(|key| named_types(key).next())
            .collect::<Vec<_>>()
    };
    let gone = heads(
        &mut patch
            .removed
            .iter()
            .filter(|key| program.manifest.types.contains_key(*key)),
    );
    let added = heads(
        &mut patch
            .types
            .iter()
            .map(|ty| &ty.key)
            .filter(|key| !program.manifest.types.contains_key(*key)),
    );
    // Another instance of a generic type is not a new type.
    let remains = |token: &String| {
        program
            .manifest
            .types
            .keys()
            .any(|key| key.contains(&**token) && !patch.removed.contains(key))
    };
    [
        gone.into_iter().filter(|head| !remains(&head.1)).collect(),
        added.into_iter().filter(|head| !remains(&head.1)).collect(),
    ]
}

/// Gives a type that has moved, or that an editor has renamed, the identity that it had, so that handlers already
/// pushed go on matching it and its blocks need not move.
pub fn alias_renamed_types(program: &Program, patch: &Patch) {
    let [gone, added] = if patch.removed.is_empty() {
        Default::default()
    } else {
        comings_and_goings(program, patch)
    };
    let mut renames = Vec::new();
    for (name, token) in &added {
        renames.extend(
            gone.iter()
                .find(|old| old.0 == *name || program.is_hinted(None, old.0, name))
                .map(|old| (token, &old.1)),
        );
    }
    let mut heap = heap();
    for new in patch
        .types
        .iter()
        .map(|ty| &ty.key)
        .filter(|key| !program.manifest.types.contains_key(*key))
    {
        let swap = |token: String| {
            renames
                .iter()
                .find(|rename| *rename.0 == token)
                .map(|rename| (token, rename.1))
        };
        let old = named_types(new)
            .filter_map(|named| swap(named.1))
            .fold(new.to_string(), |key, (new, old)| {
                key.replacen(&new, old, 1)
            });
        heap.alias(
            program
                .manifest
                .types
                .get_key_value(&*old)
                .map(|entry| entry.0),
            new,
        );
    }
}

pub(super) enum Relation {
    /// The same names in the same places, or names known to be the same.
    Same,
    /// This name is gone and that one is new in its place.
    Guess(String, String),
    Different,
}

pub(super) struct Names {
    gone: Vec<String>,
    added: Vec<String>,
}

impl Names {
    pub fn new(program: &Program, patch: &Patch) -> Names {
        let [gone, added] = comings_and_goings(program, patch)
            .map(|heads| heads.into_iter().map(|head| head.1).collect());
        Names { gone, added }
    }

    pub fn relate(&self, program: &Program, old: &str, new: &str) -> Relation {
        let differs = |((old, _), (new, _)): &((&str, String), (&str, String))| {
            old != new && !program.is_hinted(None, old, new)
        };
        match named_types(old).zip(named_types(new)).find(differs) {
            None => Relation::Same,
            Some((old, new)) if self.gone.contains(&old.1) && self.added.contains(&new.1) => {
                Relation::Guess(old.0.into(), new.0.into())
            }
            Some(_) => Relation::Different,
        }
    }
}
