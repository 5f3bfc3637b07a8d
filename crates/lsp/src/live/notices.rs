//! Tells the client what the program has done: as `flan/` notifications, and in ways that need no plug-in.

use std::path::PathBuf;

use flan_analysis::diagnostics::Span;
use flan_live::session::Watched;
use flan_live::{Notice, Report, Session, StaleCode, Status};
use flan_wire::outcome::{Question, Way};
use serde_json::{Value, json};
use tower_lsp::lsp_types::{Command, Diagnostic, DiagnosticSeverity, MessageType, NumberOrString};

use super::stops::in_thread;
use super::worker::Worker;

/// A diagnostic, and the file that it is in.
pub(super) type Placed = (PathBuf, Diagnostic);

/// A diagnostic on a function or a global.
struct Mark {
    name: String,
    placed: Placed,
}

/// The diagnostics about the running program.
#[derive(Default)]
pub(super) struct Shown {
    refusal: Option<Placed>,
    stale: Vec<Mark>,
    kept: Vec<Mark>,
    leaks: Vec<Placed>,
    stop: Option<Placed>,
    /// The functions that will have no call in progress once the restart that was asked for is taken.
    pub unwinding: Vec<String>,
    is_published: bool,
}

pub(super) fn reload_params(pid: u32, report: &Report) -> Value {
    let mut params = json!({
        "pid": pid,
        "status": report.status.name(),
        "names": report.names,
        "removed": report.removed,
        "passed": report.passed,
        "stale": names_of(&report.stale),
        "kept": report.kept,
        "micros": report.took.as_micros() as u64,
        "pauseMicros": report.pause.as_secs_f64() * 1e6,
    });
    if let Some(reason) = &report.reason {
        params["reason"] = json!(reason);
    }
    if report.status == Status::Refused {
        params["ways"] = json!(report.ways);
    }
    match &report.question {
        Some(Question::Rename(guesses)) => {
            let from: Vec<&str> = guesses.iter().map(|guess| &*guess.from).collect();
            let to: Vec<&str> = guesses.iter().map(|guess| &*guess.to).collect();
            params["question"] = json!({"from": from.join(", "), "to": to.join(", ")});
        }
        Some(Question::LetGo) => params["question"] = json!({"letGo": true}),
        None => {}
    }
    params
}

fn names_of(stale: &[StaleCode]) -> Vec<&str> {
    stale.iter().map(|stale| &*stale.name).collect()
}

pub(super) fn command(title: &str, request: &str, params: Value) -> Command {
    Command {
        title: title.into(),
        command: format!("flan.server.{request}"),
        arguments: Some(vec![params]),
    }
}

fn answer_commands(question: &Question) -> Vec<Command> {
    match question {
        Question::Rename(_) => vec![
            command("Rename: keep the values", "answer", json!({"rename": true})),
            command(
                "Replace: drop the values",
                "answer",
                json!({"rename": false}),
            ),
        ],
        Question::LetGo => vec![command(
            "C has let go: migrate the values",
            "answer",
            json!({"letGo": true}),
        )],
    }
}

/// The ways on that the server can take by itself.
fn way_commands(ways: &[Way]) -> Vec<Command> {
    let offer = |way: &Way| match way {
        Way::Rerun => Some(command(
            "Rerun main, keeping the globals",
            "rerun",
            json!({}),
        )),
        Way::Reset => Some(command(
            "Rerun main, resetting the globals",
            "rerun",
            json!({"reset": true}),
        )),
        Way::ChangeValue | Way::Restart => None,
    };
    ways.iter().filter_map(offer).collect()
}

pub(super) fn diagnostic(
    severity: DiagnosticSeverity,
    code: &str,
    message: String,
    commands: Vec<Command>,
) -> Diagnostic {
    Diagnostic {
        severity: Some(severity),
        code: Some(NumberOrString::String(code.into())),
        source: Some("flan live".into()),
        message,
        data: Some(json!(commands)),
        ..Diagnostic::default()
    }
}

fn watch_row(watched: &Watched) -> Value {
    let expression = &watched.expression;
    match &watched.value {
        Ok(variable) => {
            json!({"expression": expression, "value": variable.value, "type": variable.ty})
        }
        Err(why) => json!({"expression": expression, "error": why}),
    }
}

impl Worker {
    pub fn tell(&mut self, notice: Notice) {
        let Some(session) = &self.session else { return };
        let pid = session.pid;
        match notice {
            Notice::Attached(report) => {
                let root = session.root.name(&session.db).as_str();
                self.outbox
                    .notify("flan/didAttach", json!({"pid": pid, "root": root}));
                if let Some(reply) = self.attaching.take() {
                    reply.send(Ok(()));
                }
                self.say(
                    MessageType::INFO,
                    format!("Attached to {root} ({pid}): {report}"),
                );
                // Catching up is no save, unless it could not be done.
                if matches!(report.status, Status::Installed | Status::Unchanged) {
                    self.tell(Notice::Changed(report));
                } else {
                    self.tell(Notice::Reloaded(report));
                }
            }
            Notice::Reloaded(report) => {
                self.outbox
                    .notify("flan/didReload", reload_params(pid, &report));
                self.say_or_ask(&report);
                self.mark(&report);
            }
            Notice::Changed(report) => {
                self.mark(&report);
                self.tell(Notice::Stale(report.stale));
            }
            Notice::Stale(stale) => {
                let params = json!({"pid": pid, "stale": names_of(&stale)});
                self.outbox.notify("flan/didChangeStale", params);
                self.mark_stale(&stale);
            }
            Notice::Leaks(leaks) => self.shown.leaks = self.leak_warnings(session, &leaks),
            Notice::AwaitsInput(_) => {}
            Notice::Stopped(stop) => {
                let (params, shown) = self.stopped(session, &stop);
                self.shown.stop = Some(shown);
                self.outbox.notify("flan/didStop", params);
                let message = format!("Stopped{}: {}", in_thread(&stop), stop.condition);
                self.say(MessageType::ERROR, message);
            }
            Notice::Resumed => {
                self.shown.stop = None;
                let unwound = std::mem::take(&mut self.shown.unwinding);
                self.shown
                    .stale
                    .retain(|mark| !unwound.contains(&mark.name));
                let stale: Vec<&String> = self.shown.stale.iter().map(|mark| &mark.name).collect();
                self.outbox
                    .notify("flan/didResume", json!({"pid": pid, "stale": stale}));
            }
            Notice::Parked(status) => {
                self.shown.stop = None;
                self.outbox
                    .notify("flan/didPark", json!({"pid": pid, "status": status}));
                self.say(
                    MessageType::INFO,
                    "The program has parked, with its globals.".into(),
                );
            }
            Notice::Ended(status) => {
                self.outbox
                    .notify("flan/didExit", json!({"pid": pid, "status": status}));
                let kind = match self.shown.stop {
                    Some(_) => MessageType::ERROR,
                    None => MessageType::INFO,
                };
                self.say(kind, "The program has ended.".into());
            }
            Notice::Watched(values) => {
                let rows: Vec<Value> = values.iter().map(watch_row).collect();
                self.outbox.notify("flan/didWatch", json!({"values": rows}));
            }
        }
        self.publish();
    }

    /// A plug-in shows these things its own way.
    fn say(&self, kind: MessageType, message: String) {
        if !self.settings.plugin {
            self.outbox.show(kind, message);
        }
    }

    fn say_or_ask(&self, report: &Report) {
        if report.question.is_none() || self.settings.plugin {
            let kind = if report.status.is_failure() {
                MessageType::WARNING
            } else {
                MessageType::INFO
            };
            return self.say(kind, format!("Flan: {report}"));
        }
        let live = self.live.clone();
        let answer = move |choice: Option<usize>| {
            let Some(choice) = choice else { return };
            live.queue(move |worker| {
                if let Some(session) = &mut worker.session {
                    session.answer(choice == 0, |_, _| {});
                }
            });
        };
        let question = report.reason.clone().unwrap_or_default();
        let choices = match report.question {
            Some(Question::LetGo) => ["It has let go", "It has not"],
            _ => ["Rename", "Replace"],
        };
        self.outbox
            .ask(question, choices.map(Into::into).into(), answer);
    }

    /// A diagnostic on a definition, or with none at the top of the root file.
    fn place(&self, session: &Session, span: Option<Span>, diagnostic: Diagnostic) -> Placed {
        let span = span.unwrap_or(Span {
            file: session.root,
            range: Default::default(),
        });
        let range = self.settings.encoding.range(&session.db, span);
        (
            span.file.path(&session.db).into(),
            Diagnostic {
                range,
                ..diagnostic
            },
        )
    }

    /// Shows on the definitions concerned what a save left undone.
    fn mark(&mut self, report: &Report) {
        if report.status == Status::Pending {
            return;
        }
        self.mark_stale(&report.stale);
        let Some(session) = &self.session else { return };
        self.shown.refusal = None;
        if report.status == Status::Refused
            && let Some(reason) = &report.reason
        {
            let mut commands = way_commands(&report.ways);
            commands.splice(..0, report.question.iter().flat_map(answer_commands));
            let message = format!("The save was refused: {reason}");
            let shown = diagnostic(DiagnosticSeverity::ERROR, "refused", message, commands);
            self.shown.refusal = Some(self.place(session, report.subject, shown));
        }
        if report.status != Status::Installed {
            return;
        }
        self.shown.kept.clear();
        for name in &report.kept {
            let message = format!("`{name}` kept its running value");
            let title = format!("Reset `{name}` to its initial value");
            let reset = command(&title, "reset", json!({"name": name}));
            let shown = diagnostic(
                DiagnosticSeverity::INFORMATION,
                "kept",
                message,
                vec![reset],
            );
            self.shown.kept.push(Mark {
                name: name.clone(),
                placed: self.place(session, session.global_definition(name), shown),
            });
        }
    }

    fn mark_stale(&mut self, stale: &[StaleCode]) {
        let Some(session) = &self.session else { return };
        self.shown.stale.clear();
        for StaleCode { name, span } in stale {
            let message = format!(
                "`{name}` is stale: a call in progress or a stored value still runs its old code"
            );
            let commands = way_commands(&[Way::Rerun, Way::Reset]);
            let shown = diagnostic(DiagnosticSeverity::WARNING, "stale", message, commands);
            self.shown.stale.push(Mark {
                name: name.clone(),
                placed: self.place(session, *span, shown),
            });
        }
    }

    /// One global, or else every one, has been reset.
    pub fn forget_kept(&mut self, name: Option<&str>) {
        self.shown
            .kept
            .retain(|kept| name.is_some_and(|name| kept.name != name));
        self.publish();
    }

    fn publish(&mut self) {
        let shown = &self.shown;
        let all: Vec<Placed> = shown
            .stale
            .iter()
            .chain(&shown.kept)
            .map(|mark| &mark.placed)
            .chain(&shown.leaks)
            .chain(&shown.refusal)
            .chain(&shown.stop)
            .cloned()
            .collect();
        let was_published = self.shown.is_published;
        self.shown.is_published = !all.is_empty();
        if was_published || self.shown.is_published {
            self.outbox.set_live_diagnostics(all);
        }
    }
}
