//! The line editor, on a thread of its own: history, completion, forms of several lines, and single keys.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use flan_syntax::{Kind, Tree};
use rustix::termios::Termios;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{
    Cmd, CompletionType, ConditionalEventHandler, Config, Context, Editor, EventContext,
    EventHandler, ExternalPrinter, KeyEvent, Movement, RepeatCount,
};

use super::Event;
use super::screen::Printer;
use super::terminal::suspend;

const HISTORY_LINES: usize = 1000;
const STUCK_AFTER: Duration = Duration::from_millis(300);

/// What a line that is entered now would be for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Running,
    Stopped,
    Parked,
    /// The program is waiting for a line.
    Reading,
    /// The last save asked a question.
    Asking,
}

impl Mode {
    /// All are of one width, because the editor measures its prompt once but draws it after every print.
    pub fn prompt(self) -> &'static str {
        match self {
            Mode::Running => "flan> ",
            Mode::Stopped => "stop> ",
            Mode::Parked => "park> ",
            Mode::Reading => "read> ",
            Mode::Asking => "y/n?> ",
        }
    }
}

#[derive(Clone, Default)]
pub struct SharedMode(Arc<Mutex<Mode>>);

impl SharedMode {
    pub fn get(&self) -> Mode {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn replace(&self, mode: Mode) -> Mode {
        std::mem::replace(
            &mut self.0.lock().unwrap_or_else(PoisonError::into_inner),
            mode,
        )
    }
}

impl rustyline::Prompt for SharedMode {
    fn raw(&self) -> &str {
        self.get().prompt()
    }
}

/// Whether the text stops in the middle of a bracket or a string.
fn is_unfinished(text: &str) -> bool {
    let tree = Tree::read(text.into());
    let mut depth = 0;
    for token in tree.syntax().descendants_with_tokens() {
        match token.kind() {
            Kind::UnclosedString => return true,
            Kind::Open => depth += 1,
            Kind::Close if depth == 0 => return false,
            Kind::Close => depth -= 1,
            _ => {}
        }
    }
    depth > 0
}

#[derive(Clone)]
struct Helper {
    mode: SharedMode,
    events: Sender<Event>,
    /// The terminal's modes as the shell had them.
    original: Termios,
}

impl rustyline::Helper for Helper {}
impl rustyline::highlight::Highlighter for Helper {}
impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let goes_on = self.mode.get() != Mode::Reading && is_unfinished(context.input());
        Ok(if goes_on {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let is_delimiter = |c: char| c.is_whitespace() || "()[]{}'`~\",".contains(c);
        let word = line[..cursor]
            .rsplit(is_delimiter)
            .next()
            .unwrap_or_default();
        let (reply, names) = channel();
        self.events.send(Event::Complete(word.into(), reply)).ok();
        Ok((cursor - word.len(), names.recv().unwrap_or_default()))
    }
}

/// The keys whose meaning depends on the line and the mode.
impl ConditionalEventHandler for Helper {
    fn handle(
        &self,
        event: &rustyline::Event,
        _: RepeatCount,
        _: bool,
        context: &EventContext,
    ) -> Option<Cmd> {
        let key = *event.get(0)?;
        let is_empty = context.line().is_empty();
        if key == KeyEvent::ctrl('C') && is_empty {
            // To end the read would drop the keys that came with this one, such as a second Ctrl-C.
            self.events
                .send(Event::Signal(signal_hook::consts::SIGINT))
                .ok();
            Some(Cmd::Noop)
        } else if key == KeyEvent::ctrl('C') {
            Some(Cmd::Kill(Movement::WholeBuffer))
        } else if key == KeyEvent::ctrl('Z') {
            suspend(&self.original).ok();
            Some(Cmd::Repaint)
        } else if is_empty && self.mode.get() == Mode::Asking {
            self.events
                .send(Event::Answer(key == KeyEvent::from('y')))
                .ok();
            Some(Cmd::Noop)
        } else {
            None
        }
    }
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let folder = state
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
        .join("flan");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

/// A printer that shows whether it is in the middle of a print.
struct WatchedPrinter<P> {
    printer: P,
    is_printing: Arc<AtomicBool>,
}

impl<P: ExternalPrinter> ExternalPrinter for WatchedPrinter<P> {
    fn print(&mut self, text: String) -> rustyline::Result<()> {
        self.is_printing.store(true, Ordering::Relaxed);
        let outcome = self.printer.print(text);
        self.is_printing.store(false, Ordering::Relaxed);
        outcome
    }
}

pub struct LineEditor {
    editor: Editor<Helper, FileHistory>,
    helper: Helper,
    is_printing: Arc<AtomicBool>,
}

impl LineEditor {
    pub fn new(
        mode: SharedMode,
        events: Sender<Event>,
        original: Termios,
    ) -> rustyline::Result<LineEditor> {
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .max_history_size(HISTORY_LINES)?
            .build();
        let mut editor = Editor::with_config(config)?;
        let helper = Helper {
            mode,
            events,
            original,
        };
        editor.set_helper(Some(helper.clone()));
        for key in [
            KeyEvent::ctrl('C'),
            KeyEvent::ctrl('Z'),
            KeyEvent::from('y'),
            KeyEvent::from('n'),
        ] {
            editor.bind_sequence(key, EventHandler::Conditional(Box::new(helper.clone())));
        }
        Ok(LineEditor {
            editor,
            helper,
            is_printing: Arc::default(),
        })
    }

    /// What prints above the line, if the terminal can do that.
    pub fn printer(&mut self) -> Option<Printer> {
        Some(Box::new(WatchedPrinter {
            printer: self.editor.create_external_printer().ok()?,
            is_printing: self.is_printing.clone(),
        }))
    }

    /// Says whether there is another turn. A print that began during the last read may be waiting for the next, on the
    /// very thread that gives the turns, so that one is taken without being given.
    fn await_turn(&self, turns: &Receiver<()>) -> bool {
        loop {
            match turns.recv_timeout(STUCK_AFTER) {
                Err(RecvTimeoutError::Timeout) if !self.is_printing.load(Ordering::Relaxed) => {}
                outcome => return outcome != Err(RecvTimeoutError::Disconnected),
            }
        }
    }

    /// Reads a line for each turn that it is given.
    pub fn run(mut self, turns: &Receiver<()>) {
        // The REPL is still of use where its history cannot be kept.
        let history = history_file();
        if let Some(file) = &history {
            _ = self.editor.load_history(file);
        }
        while self.await_turn(turns) {
            let event = match self.editor.readline(&self.helper.mode) {
                Ok(line) => {
                    // What the program reads is not code, and may be a secret.
                    if self.helper.mode.get() != Mode::Reading
                        && self.editor.add_history_entry(&line).is_ok()
                        && let Some(file) = &history
                    {
                        _ = self.editor.append_history(file);
                    }
                    Event::Line(line)
                }
                // The terminal's interrupt key is not Ctrl-C.
                Err(ReadlineError::Interrupted) => Event::Interrupt,
                Err(ReadlineError::Io(error))
                    if error.kind() == std::io::ErrorKind::InvalidData =>
                {
                    self.helper
                        .events
                        .send(Event::Say("error: that line is not UTF-8".into()))
                        .ok();
                    Event::Line(String::new())
                }
                Err(_) => Event::EndOfInput,
            };
            // A turn that was taken early has been given since.
            while turns.try_recv().is_ok() {}
            self.helper.events.send(event).ok();
        }
    }
}
