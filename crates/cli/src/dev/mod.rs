//! `flan dev`: runs a program and applies every save. In a terminal it is also a REPL and a break loop.
//!
//! One thread owns the session and takes [`Event`]s from the others, so nothing that the user or the program does can
//! hold up a save.

mod commands;
mod completion;
mod driver;
mod editor;
mod program;
mod screen;
mod terminal;
pub mod wording;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use anyhow::anyhow;
use flan_live::{Greeting, Incoming, Session, Writes};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use self::driver::Driver;
use self::program::Program;
use self::terminal::{Pty, Terminal};
use crate::compile::{BuildOptions, Project};
use crate::signals::was_ignored;
use crate::{Outcome, status};

enum Event {
    Session(Incoming),
    Signal(i32),
    /// A signal that the terminal has sent to this whole process group, for a key such as Ctrl-C.
    KeySignal(i32),
    /// What the user has entered. The editor waits to be told to go on after this, and after `Interrupt`.
    Line(String),
    Interrupt,
    EndOfInput,
    /// Yes or no to the last save's question.
    Answer(bool),
    /// Asks for the names that start with this.
    Complete(String, Sender<Vec<String>>),
    /// Something to show.
    Say(String),
}

type Signals = SignalsInfo<WithRawSiginfo>;

fn catch_signals() -> std::io::Result<Signals> {
    let mut caught = vec![SIGINT, SIGTERM, SIGHUP, SIGQUIT];
    caught.retain(|&number| !was_ignored(number));
    caught.extend([SIGWINCH, SIGCHLD]);
    Signals::new(caught)
}

/// Makes events of the signals, once the program's process exists.
fn forward_signals(mut signals: Signals, events: Sender<Event>) {
    // The program cannot have had those that came during the build, whoever sent them.
    for info in signals.pending() {
        events.send(Event::Signal(info.si_signo)).ok();
    }
    std::thread::spawn(move || {
        for info in signals.forever() {
            let event = match info.si_signo {
                SIGINT | SIGQUIT if info.si_code == libc::SI_KERNEL => {
                    Event::KeySignal(info.si_signo)
                }
                number => Event::Signal(number),
            };
            if events.send(event).is_err() {
                break;
            }
        }
    });
}

pub fn run(path: &Path, no_repl: bool, arguments: &[OsString]) -> Outcome {
    let started = Instant::now();
    let project = Project::open(path);
    if !project.check(true) {
        return status(false);
    }
    // From here on there is something to clear up, so a signal must not end the process by itself.
    let (events, inbox) = channel();
    let signals = catch_signals()?;

    let folder = tempfile::tempdir()?;
    let executable = folder.path().join("program");
    if !project.build(
        &BuildOptions {
            dev: true,
            ..BuildOptions::default()
        },
        &executable,
    )? {
        return status(false);
    }
    let has_repl = !no_repl && std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let pty = has_repl.then(Pty::open).transpose()?;
    let mut program = Program::start(&executable, path, arguments, pty.as_ref())?;
    forward_signals(signals, events.clone());
    folder.close()?;

    let terminal = pty
        .map(|pty| Terminal::start(pty, events.clone()))
        .transpose()?;
    program.await_socket()?;
    let greeting = Greeting::wait_for(program.pid()).map_err(|why| anyhow!(why))?;
    let db = ManuallyDrop::into_inner(project.db);
    let sender = events.clone();
    let mut session = Session::attach(greeting, Some(db), move |incoming| {
        sender.send(Event::Session(incoming)).ok();
    });
    session.follow_disk(Writes::AreSaves);
    Ok(ExitCode::from(
        Driver::new(session, program, terminal, events, started).run(&inbox),
    ))
}
