//! `flan ps`, `reload` and `eval`: one thing done to a program that is already running.

use std::io::Write;
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use anyhow::{anyhow, bail};
use flan_live::session::Expression;
use flan_live::{Greeting, Notice, Report, Session, Status};
use flan_wire::outcome::Question;

use crate::dev::wording;
use crate::{Outcome, report, status};

pub fn list() -> Outcome {
    let mut out = std::io::stdout().lock();
    for program in flan_live::programs() {
        writeln!(
            out,
            "{}\t{}\t{}",
            program.pid,
            program.state.name(),
            program.root
        )?;
    }
    status(true)
}

/// Attaches, and gives `react` each notice until it, or something that it starts, sends a result.
fn converse<T>(
    pid: u32,
    mut react: impl FnMut(&mut Session, Notice, &Sender<T>),
) -> anyhow::Result<T> {
    let (deliver, incoming) = channel();
    let (finish, finished) = channel();
    let greeting = Greeting::wait_for(pid).map_err(|why| anyhow!(why))?;
    let mut session = Session::attach(greeting, None, move |message| _ = deliver.send(message));
    loop {
        let notices = session.advance();
        let is_quiet = notices.is_empty();
        let mut has_ended = false;
        for notice in notices {
            has_ended |= matches!(notice, Notice::Ended(_));
            react(&mut session, notice, &finish);
        }
        if let Ok(result) = finished.try_recv() {
            return Ok(result);
        } else if has_ended {
            bail!("the program has ended");
        } else if is_quiet {
            let message = match session.deadline() {
                Some(due) => incoming
                    .recv_timeout(due.saturating_duration_since(Instant::now()))
                    .ok(),
                None => incoming.recv().ok(),
            };
            if let Some(message) = message {
                session.receive(message);
            }
        }
    }
}

/// Says what became of a save: on stdout, or on stderr if it did not take effect.
pub fn print_report(session: &Session, report: &Report) {
    report::draw(&session.db, &report.errors);
    match report.status {
        Status::Installed | Status::Unchanged => _ = writeln!(std::io::stdout(), "{report}"),
        Status::Errors | Status::Refused | Status::Pending => eprintln!("{report}"),
    }
}

/// The answers to the questions that a save may ask.
#[derive(Clone, Copy)]
pub struct Answers {
    pub is_rename: Option<bool>,
    pub has_c_let_go: bool,
}

pub fn reload(pid: u32, answers: Answers) -> Outcome {
    let started = Instant::now();
    let has_succeeded = converse(pid, |session, notice, finish| {
        let (Notice::Attached(mut report) | Notice::Reloaded(mut report)) = notice else {
            return;
        };
        let answer = match report.question {
            Some(Question::Rename(_)) => answers.is_rename,
            Some(Question::LetGo) => answers.has_c_let_go.then_some(true),
            None => None,
        };
        if let Some(is_yes) = answer {
            return session.answer(is_yes, |_, _| {});
        }
        report.took = started.elapsed();
        if report.status == Status::Unchanged {
            let finish = finish.clone();
            return session.claim(move |session, earlier| {
                print_report(session, &earlier.unwrap_or(report));
                finish.send(true).ok();
            });
        }
        print_report(session, &report);
        if let Some(advice) = wording::advice(session, &report, false) {
            eprintln!("{advice}");
        }
        if report.status != Status::Pending {
            finish.send(!report.status.is_failure()).ok();
        }
    })?;
    status(has_succeeded)
}

pub fn evaluate(pid: u32, code: &str, thread: Option<u32>, frame: Option<usize>) -> Outcome {
    let value = converse(pid, |session, notice, finish| {
        let Notice::Attached(report) = notice else {
            return;
        };
        if report.status != Status::Unchanged {
            eprintln!("{report}");
        }
        let finish = finish.clone();
        session.evaluate(
            Expression {
                code: code.into(),
                frame,
                thread,
                ..Expression::default()
            },
            move |_, value| _ = finish.send(value),
        );
    })?;
    let variable = value.map_err(|why| anyhow!(why))?;
    writeln!(std::io::stdout(), "{}", variable.value)?;
    status(true)
}
