//! Which of a running program's definitions each saved one continues. `flan-plan` decides, and the agent obeys.
//!
//! Whatever a plan does not mention is continued by what has the same file and name.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::outline::{FnId, Part};
use crate::{DefPath, Name};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub passings: Vec<Passing>,
    pub parts: Vec<PartPassing>,
    pub locals: Vec<LocalPassing>,
    /// Definitions that start afresh, though one of their name was there before.
    pub replaced: Vec<DefPath>,
    /// Types whose fields, cases or members have changed.
    pub reshaped: Vec<DefPath>,
    /// The `fn`s whose signatures have changed. A stored one becomes the new one if its holder's type changes too.
    pub resigned: Vec<Resigned>,
}

/// A definition hands its identity, and so its values, to one of another file or name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passing {
    pub from: DefPath,
    pub to: DefPath,
    pub ground: Ground,
}

/// The same for a field, a case or a member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartPassing {
    /// The type, as the program knows it before the save.
    pub owner: DefPath,
    pub from: Part,
    /// With `None` its values are dropped, though its name is still there.
    pub to: Option<Name>,
    pub ground: Ground,
}

/// The same for a local, which a frame loop may carry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalPassing {
    /// As the program knows it before the save.
    pub function: DefPath,
    pub from: Name,
    pub to: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resigned {
    pub from: FnId,
    pub to: FnId,
}

/// Why values may pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ground {
    FileMoved,
    Moved,
    /// The same text was saved in its new file first. That copy gives way, unless it has values of its own by now.
    MovedOntoCopy(Guess),
    Renamed,
    Answered,
    /// No value may pass this way until the user has said so.
    Guessed(Guess),
}

/// A pairing that only the user can confirm, as a question names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Guess {
    pub from: String,
    pub to: String,
}

impl Ground {
    pub fn guess(&self) -> Option<&Guess> {
        match self {
            Ground::Guessed(guess) => Some(guess),
            _ => None,
        }
    }
}

/// A plan, arranged for looking things up.
#[derive(Debug, Default)]
pub struct Succession<'p> {
    passings: FxHashMap<&'p DefPath, &'p Passing>,
    /// The names that now belong to another definition than before, with whether the earlier one was its copy.
    taken: FxHashMap<&'p DefPath, bool>,
    parts: FxHashMap<(&'p DefPath, &'p Part), &'p PartPassing>,
    /// By the old type, the old case and the new name.
    taken_parts: FxHashSet<(&'p DefPath, Option<&'p Name>, &'p Name)>,
}

/// What a field, a case or a member is called after a save.
pub struct PartHeir<'p> {
    pub name: Name,
    pub guess: Option<&'p Guess>,
}

impl<'p> Succession<'p> {
    pub fn new(plan: &'p Plan) -> Succession<'p> {
        Succession::filtered(plan, |_| true)
    }

    /// Only with the passings that pass `test`.
    pub fn filtered(plan: &'p Plan, test: impl Fn(&Passing) -> bool) -> Succession<'p> {
        let mut succession = Succession::default();
        for passing in plan.passings.iter().filter(|passing| test(passing)) {
            succession.passings.insert(&passing.from, passing);
            let is_copy = matches!(passing.ground, Ground::MovedOntoCopy(_));
            succession.taken.insert(&passing.to, is_copy);
        }
        for path in &plan.replaced {
            succession.taken.insert(path, false);
        }
        for part in &plan.parts {
            succession.parts.insert((&part.owner, &part.from), part);
            if let Some(name) = &part.to {
                let case = part.from.case.as_ref();
                succession.taken_parts.insert((&part.owner, case, name));
            }
        }
        succession
    }

    pub fn passing(&self, from: &DefPath) -> Option<&'p Passing> {
        self.passings.get(from).copied()
    }

    /// Whether a copy gives way to its original.
    pub fn has_copies(&self) -> bool {
        self.taken.values().any(|&is_copy| is_copy)
    }

    /// Whether every name means what it meant before.
    pub fn keeps_names(&self) -> bool {
        self.taken.is_empty()
    }

    /// Whether a name means something else than before, or nothing.
    pub fn rebinds(&self, path: &DefPath) -> bool {
        self.passings.contains_key(path) || self.taken.contains_key(path)
    }

    /// What a definition is called after the save. It has no name if another has taken it.
    pub fn rename(&self, path: &DefPath) -> Option<DefPath> {
        match self.passing(path) {
            Some(passing) => Some(passing.to.clone()),
            None if self.taken.contains_key(path) => None,
            None => Some(path.clone()),
        }
    }

    /// The definition that can take a definition's values. A copy that gives way has the one that it gives way to.
    pub fn heir(&self, path: &DefPath) -> Option<DefPath> {
        let is_copy = self.taken.get(path) == Some(&true);
        self.rename(path).or_else(|| is_copy.then(|| path.clone()))
    }

    /// The name under which a part of the type `owner` goes on, if the new type has that name.
    pub fn part(&self, owner: &DefPath, part: &Part) -> Option<PartHeir<'p>> {
        if let Some(passing) = self.parts.get(&(owner, part)) {
            return Some(PartHeir {
                name: passing.to.clone()?,
                guess: passing.ground.guess(),
            });
        }
        let name = (owner, part.case.as_ref(), &part.name);
        (!self.taken_parts.contains(&name)).then(|| PartHeir {
            name: part.name.clone(),
            guess: None,
        })
    }
}
