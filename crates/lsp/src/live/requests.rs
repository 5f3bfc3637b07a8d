//! The `flan/` requests, each a call on the session.
//!
//! None marks a thread, so one that names no thread always means the one that stopped the program.

use std::path::PathBuf;

use flan_analysis::File;
use flan_live::session::Expression;
use flan_live::{Notice, Session, Status};
use flan_wire::messages::Variable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tower_lsp::jsonrpc;
use tower_lsp::lsp_types::{MessageType, TextDocumentIdentifier, Url};

use super::notices::reload_params;
use super::stops::unwound_by_retry;
use super::worker::Worker;

pub(super) struct Reply(oneshot::Sender<jsonrpc::Result<Value>>);

impl Reply {
    pub fn send(self, result: Result<impl Serialize, String>) {
        self.0
            .send(result.map(|value| json!(value)).map_err(crate::refused))
            .ok();
    }

    pub fn fail(self, why: String) {
        self.send(Err::<(), _>(why));
    }

    fn then<T: Serialize>(self) -> impl FnOnce(&mut Session, Result<T, String>) + Send + 'static {
        |_, result| self.send(result)
    }
}

#[derive(Deserialize)]
#[serde(
    tag = "name",
    content = "params",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum Request {
    Programs {},
    Attach {
        pid: u32,
    },
    Detach {},
    Eval {
        code: String,
        uri: Option<Url>,
        thread: Option<u32>,
        frame: Option<usize>,
    },
    /// The server's own, for a global's value.
    Hover {
        code: String,
        path: PathBuf,
    },
    RedefineForm {
        text_document: TextDocumentIdentifier,
        form: Option<String>,
    },
    Answer {
        /// Yes or no, under the name of the question.
        #[serde(alias = "letGo")]
        rename: bool,
    },
    Pause {},
    Heap {},
    Locals {
        thread: Option<u32>,
        frame: usize,
    },
    InvokeRestart {
        name: Option<String>,
        index: Option<usize>,
        args: Option<Vec<String>>,
        thread: Option<u32>,
        frame: Option<usize>,
    },
    Rerun {
        reset: Option<bool>,
    },
    Reset {
        name: String,
    },
    Watch {
        expressions: Vec<String>,
        uri: Option<Url>,
    },
    SetBreakpoints {
        uri: Url,
        lines: Vec<u32>,
    },
}

fn parse<T: DeserializeOwned>(value: Value) -> jsonrpc::Result<T> {
    serde_json::from_value(value).map_err(|error| jsonrpc::Error::invalid_params(error.to_string()))
}

fn without_name(variable: Variable) -> Value {
    let mut value = json!(variable);
    if let Some(fields) = value.as_object_mut() {
        fields.remove("name");
    }
    value
}

fn restart_name(session: &Session, thread: Option<u32>, index: usize) -> Option<&str> {
    let thread = session.stopped_thread(thread).ok()?;
    Some(&thread.restarts.get(index)?.name)
}

/// An index may be from an earlier stop, so it counts only if it agrees with the name.
fn choose_restart(
    session: &Session,
    thread: Option<u32>,
    name: Option<&str>,
    index: Option<usize>,
) -> Result<usize, String> {
    match index {
        Some(index) if name.is_none() || name == restart_name(session, thread, index) => Ok(index),
        _ => session.find_restart(thread, name.unwrap_or_default()),
    }
}

impl Worker {
    pub fn request(
        &mut self,
        number: u64,
        name: &str,
        params: Value,
        reply: oneshot::Sender<jsonrpc::Result<Value>>,
    ) {
        let request = match parse(json!({"name": name, "params": params})) {
            Ok(request) => request,
            Err(error) => return drop(reply.send(Err(error))),
        };
        let reply = Reply(reply);
        match request {
            Request::Programs {} => reply.send(Ok(flan_live::programs())),
            Request::Attach { pid } => match self.attach(pid) {
                Ok(()) => self.attaching = Some(reply),
                Err(why) => reply.fail(why),
            },
            Request::Detach {} => {
                self.detach();
                reply.send(Ok(()));
            }
            other => self.ask_program(number, other, reply),
        }
    }

    fn ask_program(&mut self, number: u64, request: Request, reply: Reply) {
        let Some(session) = &mut self.session else {
            return reply.fail("no program is attached; start one with `flan dev`".into());
        };
        let path = |uri: Option<Url>| uri.map(|uri| self.outbox.path(&uri));
        match request {
            Request::Eval {
                code,
                uri,
                thread,
                frame,
            } => {
                let outbox = self.outbox.clone();
                let is_shown = !self.settings.plugin;
                let expression = Expression {
                    code,
                    file: path(uri),
                    frame,
                    thread,
                    is_quiet: false,
                };
                let ticket = session.evaluate(expression, move |_, result| {
                    if is_shown && let Ok(variable) = &result {
                        outbox.show(MessageType::INFO, variable.value.clone());
                    }
                    reply.send(result.map(without_name));
                });
                self.tickets.insert(number, ticket);
            }
            Request::Hover { code, path } if session.has_file(&path) => {
                let expression = Expression {
                    code,
                    file: Some(path),
                    frame: None,
                    thread: None,
                    is_quiet: true,
                };
                let ticket = session.evaluate(expression, reply.then());
                self.tickets.insert(number, ticket);
            }
            Request::RedefineForm {
                text_document,
                form: Some(form),
            } => {
                let file = File::at(&session.db, &self.outbox.path(&text_document.uri));
                let live = self.live.clone();
                session.send_forms(file, vec![form], move |session, report| {
                    reply.send(Ok(reload_params(session.pid, &report)));
                    if report.status == Status::Errors {
                        live.queue(|worker| worker.tell(Notice::Reloaded(report)));
                    }
                });
            }
            Request::RedefineForm { .. } => reply.fail("there is no top-level form here".into()),
            Request::Answer { rename } => session.answer(rename, |session, report| {
                reply.send(report.map(|report| reload_params(session.pid, &report)))
            }),
            Request::Pause {} => session.pause(reply.then()),
            Request::Heap {} => {
                let live = self.live.clone();
                session.heap(move |_, rows| {
                    live.queue(|worker| reply.send(rows.map(|rows| worker.heap_params(&rows))))
                });
            }
            Request::Locals { thread, frame } => session.locals(thread, frame, reply.then()),
            Request::InvokeRestart {
                name,
                index,
                args,
                thread,
                frame,
            } => {
                let index = match choose_restart(session, thread, name.as_deref(), index) {
                    Ok(index) => index,
                    Err(why) => return reply.fail(why),
                };
                self.shown.unwinding.clear();
                if let Some(stop) = &session.stop
                    && restart_name(session, thread, index) == Some("retry-call")
                {
                    self.shown.unwinding =
                        unwound_by_retry(stop, thread.unwrap_or(stop.thread), frame);
                }
                let live = self.live.clone();
                let args = args.unwrap_or_default();
                session.invoke_restart(thread, index, args, frame, move |_, result| {
                    if result.is_err() {
                        live.queue(|worker| worker.shown.unwinding.clear());
                    }
                    reply.send(result);
                });
            }
            Request::Rerun { reset } => {
                let live = self.live.clone();
                let reset = reset.unwrap_or(false);
                session.rerun(reset, move |_, result| {
                    if reset && result.is_ok() {
                        live.queue(|worker| worker.forget_kept(None));
                    }
                    reply.send(result);
                });
            }
            Request::Reset { name } => {
                session.reset(&name, reply.then());
                self.forget_kept(Some(&name));
            }
            Request::Watch { expressions, uri } => {
                let file = path(uri);
                session.watch(
                    expressions
                        .into_iter()
                        .map(|code| Expression {
                            code,
                            file: file.clone(),
                            ..Expression::default()
                        })
                        .collect(),
                );
                reply.send(Ok(()));
            }
            Request::SetBreakpoints { uri, lines } => {
                let file = File::at(&session.db, &self.outbox.path(&uri));
                let lines = lines.iter().map(|line| line.saturating_add(1)).collect();
                session.set_breakpoints(file, lines, |_, placed| {
                    let from_zero = |line: Option<u32>| Some(line? - 1);
                    let lines: Vec<_> = placed.into_iter().map(from_zero).collect();
                    reply.send(Ok(json!({"lines": lines})));
                });
            }
            Request::Hover { .. }
            | Request::Programs {}
            | Request::Attach { .. }
            | Request::Detach {} => reply.send(Ok(())),
        }
    }
}
