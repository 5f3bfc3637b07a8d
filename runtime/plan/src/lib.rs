//! Decides which of a running program's definitions each saved one continues.
//!
//! Everything here is a pure function of two outlines, the editor's renames and the user's answers. It runs in the
//! client, so its faults are mended without restarting a game.
//!
//! A definition is its file and its name. It passes to another only on one of the grounds in [`Ground`], and no pairing
//! is settled by being the first that fits. What is in doubt is marked as a guess, which the program turns into a
//! question if a live value would pass through it.
//!
//! [`Ground`]: flan_abi::plan::Ground

mod definitions;
mod files;
mod fns;
mod guesses;
mod parts;
mod places;
mod renames;

use std::collections::BTreeMap;

use flan_abi::Name;
use flan_abi::outline::{History, Outline, Rename};
use flan_abi::plan::{Ground, Guess, Plan};
pub use fns::{FnPlan, NewFn, plan_fns};
pub use renames::plan_locals;

/// A save, as the planner sees it.
#[derive(Clone, Copy)]
pub struct Save<'a> {
    pub running: &'a Outline,
    pub history: &'a History,
    pub saved: &'a Outline,
    /// What has become of each running file that the saved program lacks.
    pub absences: &'a BTreeMap<Name, Absence>,
    /// Oldest first.
    pub renames: &'a [Rename],
    pub answers: &'a [Answer],
    /// Counts the saves that changed the program, this one included.
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    /// Its path is gone from the disk.
    Gone,
    /// It is still there, with definitions of these names.
    Unimported(Vec<Name>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub guess: Guess,
    pub is_right: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Planned {
    pub plan: Plan,
    /// The new path of each file that has moved.
    pub files: BTreeMap<Name, Name>,
    /// Each passing that is no guess, as a report names it.
    pub passed: Vec<Guess>,
    pub history: History,
}

pub fn plan(save: Save) -> Planned {
    let mut matching = definitions::Matching::new(save);
    matching.follow_renames();
    matching.doubt_names();
    matching.follow_names();
    matching.follow_moves();
    matching.guess();
    matching.finish()
}

impl Save<'_> {
    /// The ground that a guess stands on once any answer to it is heard. With `None` it is wrong.
    fn judge(&self, guess: Guess) -> Option<Ground> {
        match self.answers.iter().find(|answer| answer.guess == guess) {
            Some(answer) => answer.is_right.then_some(Ground::Answered),
            None => Some(Ground::Guessed(guess)),
        }
    }
}
