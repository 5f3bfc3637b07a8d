//! What became of a patch.

use flan_abi::plan::Guess;
use flan_abi::{DefPath, Name};
use serde::{Deserialize, Serialize};

use crate::patch::SavedText;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The patch's id.
    pub id: u64,
    pub verdict: Verdict,
    /// Of a patch that was installed: the manifest's generation since, and the saves that it brought in.
    pub generation: u64,
    pub texts: Vec<SavedText>,
    pub news: News,
    /// All the old code that can still run, whichever save left it.
    pub stale: Vec<Stale>,
    /// How long the program stood still.
    pub pause_nanos: u64,
}

/// What a patch means to the user. The sender writes it, and the program adds what only live values show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct News {
    /// The definitions replaced or added.
    pub names: Vec<String>,
    pub removed: Vec<String>,
    /// The globals whose new initial values are not applied.
    pub kept: Vec<String>,
    /// The fields whose new defaults only new values get.
    pub defaults: Vec<String>,
    pub passed: Vec<Passed>,
    /// The fields and the entries of tables whose values were dropped.
    pub dropped: Vec<String>,
}

impl News {
    pub fn is_news(&self) -> bool {
        *self != News::default()
    }
}

/// Values have passed from one definition, field or file to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Passed {
    pub from: String,
    pub to: String,
}

/// A function whose old code a call in progress or a stored value still runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stale {
    pub name: String,
    pub path: Option<DefPath>,
    /// That code is for layouts that are gone, so a call of it raises `StaleFunction`.
    pub is_trapped: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    #[default]
    Installed,
    Refused(Box<Refusal>),
    /// The manifest has moved on since the diff, which must be made again.
    Outdated,
    /// A later patch took its place while it waited, and that one's outcome stands for both.
    Superseded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: String,
    pub subject: Option<Subject>,
    pub question: Option<Question>,
    /// Only those that will work.
    pub ways: Vec<Way>,
}

/// What a refusal is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Definition(DefPath),
    CFunction(Name),
}

/// A way to get a refused save in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    /// Change or let go of the value that stands in the way, and save again.
    ChangeValue,
    /// Leave `main`, and run it again.
    Rerun,
    /// The same, with the globals initialised afresh.
    Reset,
    /// Start the program again.
    Restart,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// Is each of these a rename or a move, which keeps the values?
    Rename(Vec<Guess>),
    /// Has C let go of the pointers that it was given?
    LetGo,
}

impl Refusal {
    /// One that nothing but another edit gets round.
    pub fn new(reason: impl Into<String>) -> Box<Refusal> {
        Box::new(Refusal {
            reason: reason.into(),
            ..Refusal::default()
        })
    }
}
