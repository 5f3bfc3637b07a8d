//! Tells the client what the program has done: as `flan/` notifications, and in ways that need no plug-in.

use std::path::{Path, PathBuf};

use flan_analysis::File;
use flan_analysis::diagnostics::Span;
use flan_live::{Notice, Report, Session, Status};
use flan_protocol::messages::{Frame, Stop};
use serde_json::{Value, json};
use tower_lsp::lsp_types::{
    Command, Diagnostic, DiagnosticSeverity, Location, MessageType, NumberOrString, Range,
};

use super::worker::Worker;

type Placed = (PathBuf, Diagnostic);

/// The diagnostics about the running program.
#[derive(Default)]
pub(super) struct Shown {
    refusal: Option<Placed>,
    /// By the name of the function or global.
    stale: Vec<(String, Placed)>,
    kept: Vec<(String, Placed)>,
    stop: Option<Placed>,
    /// The functions that will have no call in progress once the restart that was asked for is taken.
    pub unwinding: Vec<String>,
    is_published: bool,
}

/// The functions whose every call `retry-call` unwinds.
pub(super) fn unwound_by_retry(stop: &Stop, frame: Option<usize>) -> Vec<String> {
    let frame = frame.or_else(|| {
        stop.frames
            .iter()
            .position(|frame| Path::new(&*frame.file).is_absolute())
    });
    let (inner, outer) = frame
        .and_then(|frame| stop.frames.split_at_checked(frame.checked_add(1)?))
        .unwrap_or_default();
    let has_ended = |frame: &&Frame| outer.iter().all(|other| other.name != frame.name);
    inner
        .iter()
        .filter(has_ended)
        .map(|frame| frame.name.to_string())
        .collect()
}

pub(super) fn reload_params(pid: u32, report: &Report) -> Value {
    let stale: Vec<&String> = report.stale.iter().map(|stale| &stale.0).collect();
    let mut params = json!({
        "pid": pid,
        "status": report.status.name(),
        "names": report.names,
        "stale": stale,
        "kept": report.kept,
        "micros": report.took.as_micros() as u64,
        "pauseMicros": report.pause.as_secs_f64() * 1e6,
    });
    report
        .reason
        .iter()
        .for_each(|reason| params["reason"] = json!(reason));
    report
        .question
        .iter()
        .for_each(|question| params["question"] = json!(question));
    params
}

fn command(title: &str, request: &str, params: Value) -> Command {
    Command {
        title: title.into(),
        command: format!("flan.server.{request}"),
        arguments: Some(vec![params]),
    }
}

fn rerun_commands() -> Vec<Command> {
    vec![
        command("Rerun main, keeping the globals", "rerun", json!({})),
        command(
            "Rerun main, resetting the globals",
            "rerun",
            json!({"reset": true}),
        ),
    ]
}

fn diagnostic(
    range: Range,
    severity: DiagnosticSeverity,
    code: &str,
    message: String,
    commands: Vec<Command>,
) -> Diagnostic {
    let (code, source) = (
        Some(NumberOrString::String(code.into())),
        Some("flan live".into()),
    );
    Diagnostic {
        range,
        severity: Some(severity),
        code,
        source,
        message,
        data: Some(json!(commands)),
        ..Diagnostic::default()
    }
}

impl Worker {
    pub fn tell(&mut self, notice: Notice) {
        let Some(session) = &self.session else { return };
        let (pid, root) = (session.pid, session.root.name(&session.db));
        let (method, params, message) = match notice {
            Notice::Attached(report) => {
                self.outbox
                    .notify("flan/didAttach", json!({"pid": pid, "root": root.as_str()}));
                self.attaching
                    .take()
                    .into_iter()
                    .for_each(|reply| reply.send(Ok(())));
                self.say(
                    MessageType::INFO,
                    format!("Attached to {root} ({pid}): {report}"),
                );
                // Catching up is no save, unless it could not be done.
                return if matches!(report.status, Status::Installed | Status::Unchanged) {
                    self.mark(&report)
                } else {
                    self.tell(Notice::Reloaded(report))
                };
            }
            Notice::Reloaded(report) => {
                self.outbox
                    .notify("flan/didReload", reload_params(pid, &report));
                self.say_or_ask(&report);
                return self.mark(&report);
            }
            Notice::Changed(report) => return self.mark(&report),
            Notice::AwaitsInput(_) => return,
            Notice::Stopped(stop) => {
                let (params, shown) = self.stopped(session, &stop);
                self.shown.stop = Some(shown);
                (
                    "flan/didStop",
                    params,
                    Some(format!("Stopped: {}", stop.condition)),
                )
            }
            Notice::Resumed => {
                self.shown.stop = None;
                let unwound = std::mem::take(&mut self.shown.unwinding);
                self.shown.stale.retain(|stale| !unwound.contains(&stale.0));
                let stale: Vec<&String> = self.shown.stale.iter().map(|stale| &stale.0).collect();
                ("flan/didResume", json!({"pid": pid, "stale": stale}), None)
            }
            Notice::Parked(status) => {
                (self.shown.stop, self.shown.stale) = Default::default();
                (
                    "flan/didPark",
                    json!({"pid": pid, "status": status}),
                    Some("The program has parked, with its globals.".into()),
                )
            }
            Notice::Ended(status) => (
                "flan/didExit",
                json!({"pid": pid, "status": status}),
                Some("The program has ended.".into()),
            ),
            Notice::Watched(values) => {
                let row = |watched: &flan_live::session::Watched| match &watched.value {
                    Ok(variable) => {
                        json!({"expression": watched.expression, "value": variable.value, "type": variable.ty})
                    }
                    Err(why) => json!({"expression": watched.expression, "error": why}),
                };
                (
                    "flan/didWatch",
                    json!({"values": values.iter().map(row).collect::<Vec<_>>()}),
                    None,
                )
            }
        };
        self.outbox.notify(method, params);
        message.into_iter().for_each(|message| {
            self.say(
                if self.shown.stop.is_some() {
                    MessageType::ERROR
                } else {
                    MessageType::INFO
                },
                message,
            )
        });
        self.publish();
    }

    /// A plug-in shows these things its own way.
    fn say(&self, kind: MessageType, message: String) {
        if !self.settings.plugin {
            self.outbox.show(kind, message);
        }
    }

    fn say_or_ask(&self, report: &Report) {
        if report.question.is_some() && !self.settings.plugin {
            let live = self.live.clone();
            let answer = move |choice: Option<usize>| {
                choice.into_iter().for_each(|choice| {
                    live.queue(move |worker| {
                        worker
                            .session
                            .iter_mut()
                            .for_each(|session| session.answer(choice == 0, |_, _| {}))
                    })
                });
            };
            self.outbox.ask(
                report.reason.clone().unwrap_or_default(),
                vec!["Rename".into(), "Replace".into()],
                answer,
            );
        } else {
            self.say(
                if report.status.is_failure() {
                    MessageType::WARNING
                } else {
                    MessageType::INFO
                },
                format!("Flan: {report}"),
            );
        }
    }

    /// Shows on the definitions concerned what a save left undone.
    fn mark(&mut self, report: &Report) {
        let Some(session) = self
            .session
            .as_ref()
            .filter(|_| report.status != Status::Pending)
        else {
            return;
        };
        let place = |span: Option<Span>, severity, code, message, commands| {
            let span = span.unwrap_or(Span {
                file: session.root,
                range: Default::default(),
            });
            (
                span.file.path(&session.db).into(),
                diagnostic(
                    self.settings.encoding.range(&session.db, span),
                    severity,
                    code,
                    message,
                    commands,
                ),
            )
        };
        self.shown.refusal = report
            .reason
            .as_ref()
            .filter(|_| report.status == Status::Refused)
            .map(|reason| {
                let answers = [
                    ("Rename: keep the values", true),
                    ("Replace: drop the values", false),
                ]
                .map(|(title, rename)| command(title, "answer", json!({"rename": rename})));
                let commands = if report.question.is_some() {
                    answers.into()
                } else {
                    rerun_commands()
                };
                place(
                    report.subject,
                    DiagnosticSeverity::ERROR,
                    "refused",
                    format!("The save was refused: {reason}"),
                    commands,
                )
            });
        if report.status == Status::Installed {
            let stale = |(name, span): &(String, Option<Span>)| {
                let message = format!(
                    "`{name}` is stale: a call in progress or a stored value still runs its old code"
                );
                (
                    name.clone(),
                    place(
                        *span,
                        DiagnosticSeverity::WARNING,
                        "stale",
                        message,
                        rerun_commands(),
                    ),
                )
            };
            let kept = |name: &String| {
                let (message, reset) = (
                    format!("`{name}` kept its running value"),
                    command(
                        &format!("Reset `{name}` to its initial value"),
                        "reset",
                        json!({"name": name}),
                    ),
                );
                (
                    name.clone(),
                    place(
                        session.global_definition(name),
                        DiagnosticSeverity::INFORMATION,
                        "kept",
                        message,
                        vec![reset],
                    ),
                )
            };
            (self.shown.stale, self.shown.kept) = (
                report.stale.iter().map(stale).collect(),
                report.kept.iter().map(kept).collect(),
            );
        }
        self.publish();
    }

    /// One global, or else every one, has been reset.
    pub fn forget_kept(&mut self, name: Option<&str>) {
        self.shown
            .kept
            .retain(|kept| name.is_some_and(|name| kept.0 != name));
        self.publish();
    }

    fn publish(&mut self) {
        let shown = &self.shown;
        let all: Vec<Placed> = shown
            .stale
            .iter()
            .chain(&shown.kept)
            .map(|named| &named.1)
            .chain(&shown.refusal)
            .chain(&shown.stop)
            .cloned()
            .collect();
        if std::mem::replace(&mut self.shown.is_published, !all.is_empty()) || !all.is_empty() {
            self.outbox.set_live_diagnostics(all);
        }
    }

    /// The parameters of `flan/didStop`, and the stop as a diagnostic whose code actions are its restarts.
    fn stopped(&self, session: &Session, stop: &Stop) -> (Value, Placed) {
        let root = Frame {
            file: session.root.name(&session.db).as_str().into(),
            line: 1,
            column: 1,
            ..Frame::default()
        };
        let locate = |frame: &Frame| {
            let frame = if frame.file.is_empty() { &root } else { frame };
            let tree = File::named(&session.db, &frame.file).tree(&session.db);
            let range = tree
                .map(|tree| {
                    self.settings
                        .encoding
                        .range_at(tree, frame.line, frame.column)
                })
                .unwrap_or_default();
            Location {
                uri: self.outbox.url(Path::new(&*frame.file)),
                range,
            }
        };
        let (mut restarts, mut commands) = (Vec::new(), Vec::new());
        for (index, restart) in stop.restarts.iter().enumerate() {
            let params: Vec<Value> = restart
                .parameters
                .iter()
                .map(|(name, ty, _)| json!({"name": name, "type": ty}))
                .collect();
            restarts
                .push(json!({"name": restart.name, "params": params, "report": restart.report}));
            // A code action cannot ask for arguments, so it passes zeros, and says so.
            let arguments: Vec<String> = restart
                .parameters
                .iter()
                .map(|(_, ty, _)| format!("(zeroed {ty})"))
                .collect();
            let title = [
                Some(format!("Restart {}", restart.name)),
                (!arguments.is_empty()).then(|| format!("with {}", arguments.join(" "))),
                restart.report.as_ref().map(|report| format!("- {report}")),
            ];
            commands.push(command(
                &title.into_iter().flatten().collect::<Vec<_>>().join(" "),
                "invokeRestart",
                json!({"name": restart.name, "index": index, "args": arguments}),
            ));
        }
        let innermost = stop
            .frames
            .iter()
            .find(|frame| !frame.file.is_empty())
            .unwrap_or(&root);
        let frames: Vec<Value> = stop
            .frames
            .iter()
            .map(|frame| json!({"name": frame.name, "location": locate(frame)}))
            .collect();
        let params = json!({"pid": session.pid, "reason": stop.reason, "condition": stop.condition, "location": locate(innermost), "restarts": restarts, "frames": frames});
        let shown = diagnostic(
            locate(innermost).range,
            DiagnosticSeverity::ERROR,
            "stopped",
            format!("The program is stopped here: {}", stop.condition),
            commands,
        );
        (params, (PathBuf::from(&*innermost.file), shown))
    }
}
