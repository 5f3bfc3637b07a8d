//! The loop that owns the session: it passes on what the program does, and acts on keys and signals.

use std::io::Write;
use std::sync::Weak;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use flan_live::session::Ticket;
use flan_live::{Notice, Report, Session, Status};
use flan_wire::memory::Leak;
use flan_wire::messages::Stop;
use rustix::process::Signal;

use super::editor::Mode;
use super::program::Program;
use super::screen::Message;
use super::terminal::Terminal;
use super::{Event, commands, completion, wording};

/// After a line of input, the prompt waits this long for the program to want another. Otherwise the next of several
/// lines that were typed ahead could be taken for code.
const TIME_TO_READ_AGAIN: Duration = Duration::from_millis(250);

pub struct Driver {
    pub(super) session: Session,
    /// Before the terminal, so that it has ended by the time the terminal is put back.
    program: Program,
    /// None without a REPL.
    pub(super) terminal: Option<Terminal>,
    pub(super) events: Sender<Event>,
    pub(super) chosen_frame: Option<usize>,
    pub(super) watches: Vec<String>,
    /// What Ctrl-C would cancel, each with a token that lives until it has its answer.
    pub(super) evaluations: Vec<(Ticket, Weak<()>)>,
    started: Instant,
    /// When to let the editor read its next line, if it is waiting to.
    prompt_at: Option<Instant>,
    is_reading: bool,
    /// Whether Ctrl-C has been pressed since the program last resumed.
    is_interrupted: bool,
    /// Those that the user has been warned of.
    leaks: Vec<Leak>,
    is_disconnected: bool,
    /// What `main` returned, while the program is parked.
    returned: Option<i32>,
    exit_status: Option<u8>,
}

impl Driver {
    pub fn new(
        session: Session,
        program: Program,
        terminal: Option<Terminal>,
        events: Sender<Event>,
        started: Instant,
    ) -> Driver {
        Driver {
            session,
            program,
            terminal,
            events,
            chosen_frame: None,
            watches: Vec::new(),
            evaluations: Vec::new(),
            started,
            prompt_at: None,
            is_reading: false,
            is_interrupted: false,
            leaks: Vec::new(),
            is_disconnected: false,
            returned: None,
            exit_status: None,
        }
    }

    /// Gives the exit status.
    pub fn run(mut self, inbox: &Receiver<Event>) -> u8 {
        loop {
            let notices = self.session.advance();
            let is_quiet = notices.is_empty();
            for notice in notices {
                self.notice(notice);
            }
            if self.is_disconnected && self.exit_status.is_none() {
                self.exit_status = self.program.status();
                if let Some(status) = self.exit_status.filter(|_| self.terminal.is_some()) {
                    self.say(format!("the program has ended with status {status}"));
                }
            }
            if let Some(status) = self.exit_status {
                return status;
            }
            self.update_prompt();
            if is_quiet && let Some(event) = self.next_event(inbox) {
                self.event(event);
            }
        }
    }

    fn next_event(&self, inbox: &Receiver<Event>) -> Option<Event> {
        match self
            .session
            .deadline()
            .into_iter()
            .chain(self.prompt_at)
            .min()
        {
            Some(deadline) => inbox
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
                .ok(),
            None => inbox.recv().ok(),
        }
    }

    fn update_prompt(&mut self) {
        let mode = match &self.session {
            session if session.question().is_some() => Mode::Asking,
            session if session.stop.is_some() => Mode::Stopped,
            _ if self.is_reading => Mode::Reading,
            session if session.is_parked => Mode::Parked,
            _ => Mode::Running,
        };
        if let Some(terminal) = &self.terminal {
            terminal.set_mode(mode);
        }
        if self
            .prompt_at
            .take_if(|due| *due <= Instant::now())
            .is_some()
        {
            self.show(Message::Prompt);
        }
    }

    fn show(&self, message: Message) {
        match (&self.terminal, message) {
            (Some(terminal), message) => terminal.show(message),
            // Stdout is the program's alone.
            (None, Message::Text(text)) => {
                _ = std::io::stderr().write_all((text + "\n").as_bytes())
            }
            (None, _) => {}
        }
    }

    pub(super) fn say(&self, text: String) {
        self.show(Message::Text(text));
    }

    /// The frame that the user has chosen, or else the innermost in their own code.
    pub(super) fn frame(&self) -> usize {
        let frames = self.session.stop.as_ref().map_or(&[][..], Stop::frames);
        self.chosen_frame
            .or_else(|| wording::innermost_own(&self.session, frames))
            .unwrap_or(0)
    }

    fn report(&self, report: &Report) {
        self.say(wording::report(
            &self.session,
            report,
            self.terminal.is_some(),
        ));
    }

    fn notice(&mut self, notice: Notice) {
        let has_repl = self.terminal.is_some();
        match notice {
            Notice::Attached(report) => {
                let file = self.session.root.display(&self.session.db);
                let millis = self.started.elapsed().as_millis();
                let advice = if has_repl {
                    "; :help lists the commands"
                } else {
                    ""
                };
                self.say(format!(
                    "running {file} as process {}, started in {millis} ms{advice}",
                    self.session.pid
                ));
                if report.status != Status::Unchanged {
                    self.report(&report);
                }
                self.prompt_at = Some(Instant::now());
            }
            Notice::Reloaded(report) => self.report(&report),
            Notice::Changed(report) if report.status == Status::Installed => {
                self.say(format!("another client {report}"))
            }
            Notice::Changed(_) | Notice::Stale(_) => {}
            Notice::Leaks(leaks) => {
                let told = std::mem::replace(&mut self.leaks, leaks);
                // Each is told once, wherever saves move it.
                let is_same = |a: &Leak, b: &Leak| {
                    let has_moved = a.place.file == b.place.file
                        && a.ty == b.ty
                        && a.bytes_per_frame == b.bytes_per_frame;
                    a.site == b.site || has_moved && told.len() == self.leaks.len()
                };
                for leak in &self.leaks {
                    if !told.iter().any(|own| is_same(own, leak)) {
                        self.say(format!("{}: warning: {leak}", leak.site));
                    }
                }
            }
            Notice::Stopped(stop) => {
                self.chosen_frame = None;
                self.say(wording::stop(&self.session, &stop, self.frame(), has_repl));
            }
            Notice::Resumed => {
                self.is_interrupted = false;
                self.returned = None;
                self.chosen_frame = None;
                self.say("running".into());
            }
            Notice::Parked(status) => {
                self.returned = status;
                self.is_reading = false;
                let how = status.map_or("`main` has been left".into(), |status| {
                    format!("`main` returned {status}")
                });
                let advice = if has_repl {
                    "; :rerun runs it again"
                } else {
                    ""
                };
                self.say(format!("parked: {how}{advice}"));
            }
            Notice::Watched(values) => self.show(Message::Watches(
                values.iter().map(wording::watched).collect(),
            )),
            Notice::AwaitsInput(is_reading) => {
                self.is_reading = is_reading;
                if is_reading && self.prompt_at.is_some() {
                    self.prompt_at = Some(Instant::now());
                }
            }
            Notice::Ended(_) => self.is_disconnected = true,
        }
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Session(incoming) => self.session.receive(incoming),
            Event::KeySignal(_) if self.program.shares_group() => self.program_had_key_signal(),
            Event::Signal(number) | Event::KeySignal(number) => {
                self.signal(Signal::from_named_raw(number).unwrap_or(Signal::TERM))
            }
            Event::Line(line) => self.entered(Some(&line)),
            Event::EndOfInput => self.entered(None),
            Event::Interrupt => {
                self.show(Message::Entered(String::new()));
                self.prompt_at = Some(Instant::now());
                self.interrupt();
            }
            Event::Answer(is_yes) => self.session.answer(is_yes, self.complain()),
            Event::Complete(typed, reply) => {
                _ = reply.send(completion::names(&self.session, self.frame(), &typed))
            }
            Event::Say(text) => self.say(text),
        }
    }

    /// What that means is for the program to decide, unless it is held where its handlers do not run.
    fn program_had_key_signal(&mut self) {
        if self.session.stop.is_some() || self.session.is_parked {
            self.exit_status = Some(self.program.await_end());
        }
    }

    fn signal(&mut self, signal: Signal) {
        match (signal, &self.terminal) {
            (Signal::WINCH, Some(terminal)) => terminal.resized(),
            // The socket closes a moment before the process can be waited for, so this wakes the loop to look again.
            (Signal::CHILD, _) => {}
            (Signal::WINCH, None) => {}
            (Signal::INT, Some(_)) => self.interrupt(),
            (Signal::QUIT, _) => self.exit_status = Some(self.program.end(Signal::TERM)),
            _ => self.exit_status = Some(self.program.end(signal)),
        }
    }

    /// A line, or with `None` Ctrl-D.
    fn entered(&mut self, line: Option<&str>) {
        let Some(terminal) = &self.terminal else {
            return;
        };
        let mode = terminal.mode();
        terminal.show(Message::Entered(format!(
            "{}{}",
            mode.prompt(),
            line.unwrap_or_default()
        )));
        if mode == Mode::Reading && !line.is_some_and(commands::is_command) {
            match line {
                Some(line) => terminal.send_line(line),
                None => terminal.end_input(),
            }
            self.prompt_at = Some(Instant::now() + TIME_TO_READ_AGAIN);
            return;
        }
        self.prompt_at = Some(Instant::now());
        match line {
            None => self.quit(),
            // A terminal that is too dumb to edit on gives no single keys.
            Some(key @ ("y" | "n")) if mode == Mode::Asking => {
                self.event(Event::Answer(key == "y"))
            }
            Some(line) => {
                if let Err(why) = self.command(line) {
                    self.say(format!("error: {why}"));
                }
            }
        }
    }

    fn interrupt(&mut self) {
        let mut open = std::mem::take(&mut self.evaluations);
        open.retain(|(_, is_open)| is_open.strong_count() > 0);
        if !open.is_empty() {
            for (ticket, _) in open {
                self.session.cancel(ticket);
            }
        } else if self.is_interrupted {
            self.quit();
        } else {
            self.is_interrupted = true;
            if self.session.stop.is_none() && !self.session.is_parked {
                self.session.pause(self.complain());
            }
            self.say("press Ctrl-C again to quit".into());
        }
    }

    pub(super) fn quit(&mut self) {
        self.program.end(Signal::TERM);
        self.exit_status = Some(self.returned.unwrap_or(0) as u8);
    }
}
