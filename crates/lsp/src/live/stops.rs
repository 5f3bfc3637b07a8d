//! A stop as the client is told of it: its threads, their frames and their restarts.

use std::path::{Path, PathBuf};

use flan_analysis::File;
use flan_live::Session;
use flan_wire::memory::Place;
use flan_wire::messages::{Frame, Restart, Stop, StoppedThread};
use serde_json::{Value, json};
use tower_lsp::lsp_types::{Command, DiagnosticSeverity, Location};

use super::notices::{Placed, command, diagnostic};
use super::worker::Worker;

/// The functions that are sure to have no call in progress, on any thread, after this one's `retry-call`. The program
/// tells of any others later, as when it retries several threads that failed alike.
pub(super) fn unwound_by_retry(stop: &Stop, thread: u32, frame: Option<usize>) -> Vec<String> {
    let Some(retried) = stop.find_thread(thread) else {
        return Vec::new();
    };
    let is_users = |frame: &Frame| Path::new(&*frame.file).is_absolute();
    let frame = frame.or_else(|| retried.frames.iter().position(is_users));
    let (inner, outer) = frame
        .and_then(|frame| retried.frames.split_at_checked(frame.checked_add(1)?))
        .unwrap_or_default();
    let others = stop.threads.iter().filter(|other| other.id != thread);
    let remaining: Vec<&Frame> = others
        .flat_map(|other| &other.frames)
        .chain(outer)
        .collect();
    let has_ended = |frame: &&Frame| remaining.iter().all(|other| other.name != frame.name);
    inner
        .iter()
        .filter(has_ended)
        .map(|frame| frame.name.to_string())
        .collect()
}

/// Words that name the thread that stopped the program, or none if it is the only one.
pub(super) fn in_thread(stop: &Stop) -> String {
    match stop.find_thread(stop.thread) {
        Some(thread) if stop.threads.len() > 1 => {
            format!(" in thread {} ({})", thread.id, thread.name)
        }
        _ => String::new(),
    }
}

fn restart_params(restart: &Restart) -> Value {
    let params: Vec<Value> = restart
        .parameters
        .iter()
        .map(|own| json!({"name": own.name, "type": own.type_name}))
        .collect();
    json!({"name": restart.name, "params": params, "report": restart.report})
}

fn restart_command(thread: u32, index: usize, restart: &Restart) -> Command {
    // A code action cannot ask for arguments, so it passes zeros, and says so.
    let arguments: Vec<String> = restart
        .parameters
        .iter()
        .map(|own| format!("(zeroed {})", own.type_name))
        .collect();
    let mut title = format!("Restart {}", restart.name);
    if !arguments.is_empty() {
        title += &format!(" with {}", arguments.join(" "));
    }
    if let Some(report) = &restart.report {
        title += &format!(" - {report}");
    }
    let params = json!({"name": restart.name, "index": index, "args": arguments, "thread": thread});
    command(&title, "invokeRestart", params)
}

/// The innermost of these frames that has a source, or else the top of the root file.
fn innermost(session: &Session, frames: &[Frame]) -> Frame {
    match frames.iter().find(|frame| !frame.file.is_empty()) {
        Some(frame) => frame.clone(),
        None => Frame {
            file: session.root.name(&session.db).as_str().into(),
            line: 1,
            column: 1,
            ..Frame::default()
        },
    }
}

impl Worker {
    fn locate(&self, session: &Session, frames: &[Frame]) -> Location {
        let frame = innermost(session, frames);
        let place = Place {
            file: frame.file,
            line: frame.line,
            column: frame.column,
        };
        self.locate_place(session, &place)
    }

    pub(super) fn locate_place(&self, session: &Session, place: &Place) -> Location {
        let tree = File::named(&session.db, &place.file).tree(&session.db);
        let encoding = self.settings.encoding;
        let range = tree.map(|tree| encoding.range_at(tree, place.line, place.column));
        Location {
            uri: self.outbox.url(Path::new(&*place.file)),
            range: range.unwrap_or_default(),
        }
    }

    fn thread_params(&self, session: &Session, thread: &StoppedThread) -> Value {
        let mut frames = Vec::new();
        for frame in &thread.frames {
            let location = self.locate(session, std::slice::from_ref(frame));
            frames.push(json!({"name": frame.name, "location": location}));
        }
        let restarts: Vec<Value> = thread.restarts.iter().map(restart_params).collect();
        json!({
            "id": thread.id,
            "name": thread.name,
            "state": thread.state,
            "location": self.locate(session, &thread.frames),
            "frames": frames,
            "restarts": restarts,
        })
    }

    /// The parameters of `flan/didStop`, and the stop as a diagnostic whose code actions are its thread's restarts.
    pub(super) fn stopped(&self, session: &Session, stop: &Stop) -> (Value, Placed) {
        let location = self.locate(session, stop.frames());
        let mut params = json!({
            "pid": session.pid,
            "reason": stop.reason,
            "condition": stop.condition,
            "notes": self.note_params(&stop.notes),
            "location": location,
            "restarts": [],
            "frames": [],
            "thread": stop.thread,
        });
        let mut threads = Vec::new();
        for thread in &stop.threads {
            let own = self.thread_params(session, thread);
            if thread.id == stop.thread {
                params["restarts"] = own["restarts"].clone();
                params["frames"] = own["frames"].clone();
            }
            threads.push(own);
        }
        params["threads"] = Value::Array(threads);

        let mut commands = Vec::new();
        for (index, restart) in stop.restarts().iter().enumerate() {
            commands.push(restart_command(stop.thread, index, restart));
        }
        let message = format!(
            "The program is stopped here{}: {}",
            in_thread(stop),
            stop.condition
        );
        let mut shown = diagnostic(DiagnosticSeverity::ERROR, "stopped", message, commands);
        shown.range = location.range;
        shown.related_information = self.related_information(&stop.notes);
        let file = innermost(session, stop.frames()).file;
        (params, (PathBuf::from(&*file), shown))
    }
}
