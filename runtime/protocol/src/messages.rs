//! The conversation between a client and a program's agent.

use serde::{Deserialize, Serialize};

use crate::Key;
use crate::patch::{Code, Global, Manifest, Patch};
use crate::tables::TypeDescription;

/// The error that an evaluation gets if the manifest has moved on, and it should be compiled again.
pub const OUTDATED: &str = "outdated";

/// From a client. Those with a reply are JSON-RPC requests, and the rest notifications.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum Request {
    /// Replies with a [`Status`].
    #[serde(rename = "flan/status")]
    Status {},
    /// Replies with an [`Attached`]. From then on the client gets every [`Event`], and an error waits for it.
    #[serde(rename = "flan/attach")]
    Attach {},
    #[serde(rename = "flan/redefine")]
    Redefine(Box<Patch>),
    /// Offers faster code for a unit, which was made from these versions of it and of what it inlines.
    #[serde(rename = "flan/optimise")]
    Optimise {
        code: Code,
        sources: Vec<(Key, u64)>,
    },
    #[serde(rename = "flan/hint")]
    Hint(Rename),
    /// Replies with a [`Variable`] for each expression.
    #[serde(rename = "flan/eval")]
    Evaluate(Box<Evaluation>),
    #[serde(rename = "$/cancelRequest")]
    Cancel { id: u64 },
    #[serde(rename = "flan/pause")]
    Pause {},
    /// Replies with [`Variable`]s.
    #[serde(rename = "flan/locals")]
    Locals { frame: usize },
    /// Takes a restart that has no parameters. Replies with nothing, like the rest.
    #[serde(rename = "flan/invokeRestart")]
    InvokeRestart { index: usize, frame: Option<usize> },
    /// Unwinds `main`, and replies once the program is parked.
    #[serde(rename = "flan/park")]
    Park {},
    #[serde(rename = "flan/rerun")]
    Rerun { reset: bool },
    /// Gives one global its initial value again.
    #[serde(rename = "flan/reset")]
    Reset { global: Key },
}

/// From the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", content = "params")]
pub enum Event {
    #[serde(rename = "flan/didRedefine")]
    Redefined(Outcome),
    #[serde(rename = "flan/didStop")]
    Stopped(Stop),
    #[serde(rename = "flan/didResume")]
    Resumed {},
    #[serde(rename = "flan/didPark")]
    Parked { status: Option<i32> },
    #[serde(rename = "flan/didExit")]
    Exited { status: Option<i32> },
    /// The units that are taking the most time in quick code, hottest first. Only one client is told.
    #[serde(rename = "flan/didSample")]
    Sampled { hot: Vec<Key> },
    /// Whether the program is waiting for a line of input.
    #[serde(rename = "flan/didAwaitInput")]
    AwaitsInput { waiting: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub root: String,
    /// `running`, `stopped` or `parked`.
    pub state: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attached {
    pub manifest: Manifest,
    /// The stop or the parking that the program is in.
    pub state: Option<Event>,
}

/// A rename made through an editor. It takes effect with the save that removes `old` and adds `new`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    /// The type, or `Type.Case`, of a field, case or member.
    pub owner: Option<String>,
    pub old: String,
    pub new: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The patch's id.
    pub id: u64,
    pub verdict: Verdict,
    /// Of a patch that was installed: the manifest's generation since, and the patch's texts.
    pub generation: u64,
    pub texts: Vec<crate::patch::SavedText>,
    pub names: Vec<String>,
    pub kept: Vec<String>,
    /// The functions whose running calls or stored values keep their old code, with their keys.
    pub stale: Vec<(String, Key)>,
    /// The fields whose values were dropped.
    pub dropped: Vec<String>,
    /// How long the program stood still.
    pub pause_nanos: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    #[default]
    Installed,
    Refused(Refusal),
    /// The manifest has moved on since the diff, which must be made again.
    Outdated,
    /// A later patch took its place while it waited, and that one's outcome stands for both.
    Superseded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: String,
    /// The type, global or C function at fault.
    pub subject: Option<Key>,
    pub question: Option<Question>,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Refusal {
        Refusal {
            reason,
            ..Refusal::default()
        }
    }
}

/// Was `from` renamed to `to`, or replaced by it?
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub from: String,
    pub to: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    pub generation: u64,
    /// A unit for each expression, `(context, result)`, and then any others that the program lacks.
    pub code: Code,
    /// The type of each expression.
    pub results: Vec<Key>,
    /// The types and the library's globals that the program lacks.
    pub types: Vec<TypeDescription>,
    pub globals: Vec<(Key, Global)>,
    /// The stop and the frame whose locals the expressions capture: all that [`Frame::locals`] lists, in order.
    pub frame: Option<(u64, usize)>,
    /// The restart of this stop to pass the values to, instead of printing them.
    pub restart: Option<(u64, usize)>,
    /// A watch, which does not end an `agent/wait`.
    pub is_quiet: bool,
}

/// A value as printed, with the values inside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub value: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Variable>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    /// Counts stops, so that a request meant for one is never applied to the next.
    pub number: u64,
    /// `error`, `breakpoint`, `pause` or `fault`.
    pub reason: String,
    pub condition: String,
    pub restarts: Vec<Restart>,
    /// Innermost first, and cut short if there are very many.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub name: String,
    pub report: Option<String>,
    /// The name, the type as written and the type's key of each.
    pub parameters: Vec<(String, String, Key)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub name: String,
    pub file: Key,
    /// From 1, in characters.
    pub line: u32,
    pub column: u32,
    /// The name and type of each local that can be read, outermost first.
    pub locals: Vec<(String, Key)>,
}
