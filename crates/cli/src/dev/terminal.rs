//! Shares the user's terminal between the line editor and the program.
//!
//! The program gets a pseudo-terminal of its own. It still sees a terminal, but its output can be put above the line
//! that is being edited, and it reads only the lines that are meant for it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rustix::process::{Signal, kill_current_process_group};
use rustix::pty::{self, OpenptFlags};
use rustix::stdio::stdout;
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, Termios};

use super::Event;
use super::editor::{LineEditor, Mode, SharedMode};
use super::screen::{Message, Screen};

/// Neither thread has anything slow to do at the end, unless the terminal has stopped taking output.
const PATIENCE: Duration = Duration::from_secs(2);
/// Turns off bracketed paste and any colour, and shows the cursor.
const RESET: &str = "\x1b[?2004l\x1b[0m\x1b[?25h";
const BRACKETED_PASTE: &str = "\x1b[?2004h";
const TIME_TO_SUSPEND: Duration = Duration::from_millis(200);
const END_OF_INPUT: &str = "\x04";

pub struct Pty {
    own_end: File,
    pub program_end: OwnedFd,
}

impl Pty {
    pub fn open() -> io::Result<Pty> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let own_end = pty::openpt(flags)?;
        pty::unlockpt(&own_end)?;
        let program_end = pty::ioctl_tiocgptpeer(&own_end, flags)?;
        // The editor has shown the line already, and the real terminal does its own output processing.
        let mut modes = termios::tcgetattr(&program_end)?;
        modes.local_modes.remove(LocalModes::ECHO);
        modes.output_modes.remove(OutputModes::OPOST);
        termios::tcsetattr(&program_end, OptionalActions::Now, &modes)?;
        let pty = Pty {
            own_end: own_end.into(),
            program_end,
        };
        pty.copy_size();
        Ok(pty)
    }

    fn copy_size(&self) {
        termios::tcgetwinsize(stdout())
            .and_then(|size| termios::tcsetwinsize(&self.own_end, size))
            .ok();
    }
}

/// Gives the terminal back to the shell until the job is continued. The editor's own way takes it again too early:
/// the signal goes to another thread, so this one runs on for a moment.
pub fn suspend(original: &Termios) -> rustix::io::Result<()> {
    let editing = termios::tcgetattr(stdout())?;
    rustix::io::write(stdout(), RESET.as_bytes())?;
    termios::tcsetattr(stdout(), OptionalActions::Drain, original)?;
    kill_current_process_group(Signal::TSTP)?;
    std::thread::sleep(TIME_TO_SUSPEND);
    termios::tcsetattr(stdout(), OptionalActions::Drain, &editing)?;
    rustix::io::write(stdout(), BRACKETED_PASTE.as_bytes()).map(drop)
}

/// Puts the terminal back as it was when it is dropped.
pub struct Terminal {
    pty: Pty,
    screen: Screen,
    mode: SharedMode,
    input: Sender<String>,
    original: Termios,
    /// Closes when the editor's thread ends. A terminal too dumb to edit on has none, as its read cannot be ended.
    editor_end: Option<Receiver<()>>,
}

impl Terminal {
    pub fn start(pty: Pty, events: Sender<Event>) -> anyhow::Result<Terminal> {
        let original = termios::tcgetattr(stdout())?;
        let mode = SharedMode::default();
        let mut editor = LineEditor::new(mode.clone(), events, original.clone())?;
        let printer = editor.printer();
        let (go_on, turns) = channel();
        let (alive, editor_end) = channel();
        let editor_end = printer.is_some().then_some(editor_end);
        let screen = Screen::start(pty.own_end.try_clone()?, printer, go_on)?;
        flan_live::vendor::report_builds_to(screen.speaker()?);
        std::thread::spawn(move || {
            editor.run(&turns);
            drop(alive);
        });
        // A write blocks for as long as the program does not read.
        let mut own_end = pty.own_end.try_clone()?;
        let (input, lines) = channel::<String>();
        std::thread::spawn(move || {
            for line in &lines {
                if own_end.write_all(line.as_bytes()).is_err() {
                    break;
                }
            }
        });
        Ok(Terminal {
            pty,
            screen,
            mode,
            input,
            original,
            editor_end,
        })
    }

    pub fn show(&self, message: Message) {
        self.screen.send(message);
    }

    pub fn mode(&self) -> Mode {
        self.mode.get()
    }

    pub fn set_mode(&self, mode: Mode) {
        if self.mode.replace(mode) != mode {
            self.show(Message::Redraw);
        }
    }

    pub fn send_line(&self, line: &str) {
        self.input.send(format!("{line}\n")).ok();
    }

    pub fn end_input(&self) {
        self.input.send(END_OF_INPUT.into()).ok();
    }

    pub fn resized(&self) {
        self.pty.copy_size();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.screen.finish(PATIENCE);
        if let Some(editor_end) = &self.editor_end {
            // The editor cannot be told to stop reading, but it looks at stdin afresh after a resize.
            File::open("/dev/null").map(rustix::stdio::dup2_stdin).ok();
            signal_hook::low_level::raise(signal_hook::consts::SIGWINCH).ok();
            editor_end.recv_timeout(PATIENCE).ok();
            rustix::io::write(stdout(), RESET.as_bytes()).ok();
        }
        termios::tcsetattr(stdout(), OptionalActions::Now, &self.original).ok();
    }
}
