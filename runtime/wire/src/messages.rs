//! The conversation between a client and a program's agent.

use flan_abi::outline::Rename;
use flan_abi::{DefPath, Name, TypeKey, UnitKey};
use serde::{Deserialize, Serialize};

use crate::manifest::{Local, Manifest};
use crate::memory::{Leak, Note};
use crate::outcome::{Outcome, Stale};
use crate::packed;
use crate::patch::{Code, Patch};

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
    Redefine(#[serde(with = "packed")] Box<Patch>),
    /// The object of a patch that is likely to come, so that it is open by then. It replaces any earlier one.
    #[serde(rename = "flan/preload")]
    Preload(#[serde(with = "packed")] Code),
    /// Offers faster code for a unit, which was made from these versions of it and of what it inlines.
    #[serde(rename = "flan/optimise")]
    Optimise {
        #[serde(with = "packed")]
        code: Code,
        sources: Vec<UnitVersion>,
    },
    #[serde(rename = "flan/hint")]
    Hint(Hint),
    /// Takes back hints whose renames have been undone.
    #[serde(rename = "flan/withdrawHints")]
    WithdrawHints { ids: Vec<u64> },
    /// Replies with the text that the program is running of each of these files.
    #[serde(rename = "flan/texts")]
    Texts { files: Vec<Name> },
    /// Replies with the [`Outcome`] of the last save, if that was unasked and this is the first time.
    #[serde(rename = "flan/claim")]
    Claim {},
    /// Replies with [`Evaluated`].
    #[serde(rename = "flan/eval")]
    Evaluate(#[serde(with = "packed")] Box<Evaluation>),
    #[serde(rename = "$/cancelRequest")]
    Cancel { id: u64 },
    #[serde(rename = "flan/pause")]
    Pause {},
    /// Replies with [`Variable`]s.
    #[serde(rename = "flan/locals")]
    Locals { thread: u32, frame: usize },
    /// Takes a restart that has no parameters. Replies with nothing, like the rest.
    #[serde(rename = "flan/invokeRestart")]
    InvokeRestart {
        thread: u32,
        index: usize,
        frame: Option<usize>,
    },
    /// Unwinds `main`, and replies once the program is parked.
    #[serde(rename = "flan/park")]
    Park {},
    #[serde(rename = "flan/rerun")]
    Rerun { reset: bool },
    /// Gives one global its initial value again.
    #[serde(rename = "flan/reset")]
    Reset { global: DefPath },
    /// Replies with a [`HeapRow`](crate::memory::HeapRow) for each line and type that has live blocks, the largest first.
    #[serde(rename = "flan/heap")]
    Heap {},
}

/// From the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", content = "params")]
pub enum Event {
    #[serde(rename = "flan/didRedefine")]
    Redefined(Outcome),
    /// A patch is waiting for another thread than `main`'s.
    #[serde(rename = "flan/didPostpone")]
    Postponed {
        id: u64,
        reason: String,
        /// The world has been stopped, so the reason is what stands in the way, and not only a slow thread.
        is_examined: bool,
    },
    /// Other old code can run than was last said.
    #[serde(rename = "flan/didChangeStale")]
    StaleChanged { stale: Vec<Stale> },
    /// Other lines leak than was last said, or they have moved.
    #[serde(rename = "flan/didChangeLeaks")]
    LeaksChanged { leaks: Vec<Leak> },
    #[serde(rename = "flan/didHint")]
    Hinted(Hints),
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
    Sampled { hot: Vec<UnitKey> },
    /// Whether the program is waiting for a line of input.
    #[serde(rename = "flan/didAwaitInput")]
    AwaitsInput { waiting: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub root: String,
    pub state: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Running,
    Stopped,
    Parked,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Phase::Running => "running",
            Phase::Stopped => "stopped",
            Phase::Parked => "parked",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitVersion {
    pub key: UnitKey,
    pub fingerprint: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attached {
    #[serde(with = "packed")]
    pub manifest: Manifest,
    pub hints: Hints,
    pub stale: Vec<Stale>,
    pub leaks: Vec<Leak>,
    /// The stop or the parking that the program is in.
    pub state: Option<Event>,
}

/// An editor's rename. The program keeps it, since another client may be the one to send the save.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    pub id: u64,
    pub rename: Rename,
    /// A hash of the text that the definition's file had on disk. The hint ends when other text is installed.
    pub saved: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hints {
    /// Counts changes to the list.
    pub version: u64,
    /// Oldest first.
    pub list: Vec<Hint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    /// The code, types and library's globals that the program lacks. It joins the manifest only if it has `prompts`.
    pub patch: Patch,
    pub expressions: Vec<Expression>,
    /// The frame whose locals the expressions capture: all that [`Frame::locals`] lists, in order.
    pub frame: Option<InStop>,
    /// The restart to pass the values to, instead of printing them.
    pub restart: Option<InStop>,
    /// A watch, which does not end an `agent/wait`.
    pub is_quiet: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expression {
    /// `(context, result)`
    pub unit: UnitKey,
    pub ty: TypeKey,
}

/// A frame or a restart of one stop.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InStop {
    pub stop: u64,
    pub thread: u32,
    pub index: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Evaluated {
    /// One for each expression, or none if they went to a restart.
    Values(Vec<Variable>),
    /// The manifest has moved on, so the expressions must be compiled again.
    Outdated,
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
    pub reason: Reason,
    pub condition: String,
    /// For a memory mistake: where the memory came from, and where it went.
    pub notes: Vec<Note>,
    /// The id of the marked thread. The program marks the one that stopped it, and a client may mark another.
    pub thread: u32,
    /// `main`'s first, and then each other that is in Flan code.
    pub threads: Vec<StoppedThread>,
}

impl Stop {
    pub fn find_thread(&self, id: u32) -> Option<&StoppedThread> {
        self.threads.iter().find(|thread| thread.id == id)
    }

    /// The marked thread's.
    pub fn frames(&self) -> &[Frame] {
        let marked = self.find_thread(self.thread);
        marked.map_or(&[], |thread| &thread.frames)
    }

    /// The marked thread's.
    pub fn restarts(&self) -> &[Restart] {
        let marked = self.find_thread(self.thread);
        marked.map_or(&[], |thread| &thread.restarts)
    }
}

pub const MAIN_THREAD: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoppedThread {
    /// It is never used again in the process.
    pub id: u32,
    pub name: String,
    /// What it has stopped at or is doing, such as its error, `waiting` or `in C`.
    pub state: String,
    pub restarts: Vec<Restart>,
    /// Innermost first, and cut short if there are very many. Those of a helper with a `parallel-for` go on with
    /// those of the thread that started it.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    #[default]
    Error,
    Breakpoint,
    Pause,
    Fault,
}

impl Reason {
    /// Whether the program has gone wrong, rather than been asked to stop.
    pub fn is_failure(self) -> bool {
        matches!(self, Reason::Error | Reason::Fault)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub name: String,
    pub report: Option<String>,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// As it is written.
    pub type_name: String,
    pub ty: TypeKey,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub name: String,
    pub file: Name,
    /// From 1, in characters.
    pub line: u32,
    pub column: u32,
    /// Those that can be read, outermost first.
    pub locals: Vec<Local>,
}
