//! Puts the program's output and the REPL's messages above the line that is being edited, in the order they were made.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustyline::ExternalPrinter;

/// A frame may come in several writes, and is shown in one if they are this close together.
const QUIET: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 2_000_000,
};
const LONGEST_GATHERING: Duration = Duration::from_millis(20);
const REMEMBERED_LINES: usize = 100;
/// With one of these a program starts to draw the screen again.
const HOME: [&str; 3] = ["\x1b[H", "\x1b[1;1H", "\x1b[2J"];
/// The editor ends all that it prints with a newline, so this is how to have it only draw its prompt again.
const NOTHING: &str = "\x1b[A\n";

pub type Printer = Box<dyn ExternalPrinter + Send>;

pub enum Message {
    Text(String),
    /// The user has entered a line, which is on the screen already.
    Entered(String),
    /// Lines that stay just above the prompt.
    Watches(Vec<String>),
    /// The prompt has changed.
    Redraw,
    /// Lets the editor read another line, once all before this has been shown.
    Prompt,
    Finish,
}

pub struct Screen {
    messages: Sender<Message>,
    bell: UnixStream,
    /// Closes when the thread ends.
    end: Receiver<()>,
}

impl Screen {
    /// `output` is the program's. Without a `printer` the cursor is never moved.
    pub fn start(output: File, printer: Option<Printer>, go_on: Sender<()>) -> io::Result<Screen> {
        let (bell, rung) = UnixStream::pair()?;
        let (messages, inbox) = channel();
        let (alive, end) = channel();
        bell.set_nonblocking(true)?;
        rung.set_nonblocking(true)?;
        std::thread::spawn(move || {
            Painter {
                printer,
                ..Painter::default()
            }
            .run(&output, &rung, &inbox, &go_on);
            drop((go_on, alive));
        });
        Ok(Screen {
            messages,
            bell,
            end,
        })
    }

    pub fn send(&self, message: Message) {
        self.messages.send(message).ok();
        (&self.bell).write_all(&[0]).ok();
    }

    /// A way for any thread to show a line.
    pub fn speaker(&self) -> io::Result<impl Fn(String) + Send + Sync + use<>> {
        let messages = self.messages.clone();
        let bell = self.bell.try_clone()?;
        Ok(move |text| {
            messages.send(Message::Text(text)).ok();
            (&bell).write_all(&[0]).ok();
        })
    }

    /// Waits until everything has been shown.
    pub fn finish(&self, patience: Duration) {
        self.send(Message::Finish);
        self.end.recv_timeout(patience).ok();
    }
}

/// Appends what the program has written.
fn gather(mut output: &File, bytes: &mut Vec<u8>) {
    let deadline = Instant::now() + LONGEST_GATHERING;
    let mut buffer = [0; 4096];
    let mut wait = Timespec::default();
    while poll(&mut [PollFd::new(output, PollFlags::IN)], Some(&wait)) == Ok(1)
        && let Ok(count @ 1..) = output.read(&mut buffer)
    {
        bytes.extend(&buffer[..count]);
        wait = QUIET;
        if Instant::now() > deadline {
            break;
        }
    }
}

/// The terminal's rows and columns.
fn size() -> (usize, usize) {
    let size = rustix::termios::tcgetwinsize(rustix::stdio::stdout())
        .ok()
        .filter(|size| size.ws_col > 0);
    size.map_or((24, 80), |size| (size.ws_row.into(), size.ws_col.into()))
}

#[derive(Default)]
struct Painter {
    printer: Option<Printer>,
    /// The program's output since its last newline.
    unfinished: Vec<u8>,
    watches: Vec<String>,
    /// How many rows above the prompt show those two, and are written over by the next print.
    pinned_rows: usize,
    /// The conversation's last lines, to put back under a program that draws over them.
    recent: VecDeque<String>,
}

impl Painter {
    fn run(
        &mut self,
        output: &File,
        mut rung: &UnixStream,
        inbox: &Receiver<Message>,
        go_on: &Sender<()>,
    ) {
        loop {
            poll(
                &mut [
                    PollFd::new(output, PollFlags::IN),
                    PollFd::new(rung, PollFlags::IN),
                ],
                None,
            )
            .ok();
            while rung.read(&mut [0; 256]).is_ok_and(|count| count > 0) {}
            // Taken before the output, so that what the program wrote before a stop is shown before the stop.
            let messages: Vec<Message> = inbox.try_iter().collect();
            if messages
                .iter()
                .any(|message| matches!(message, Message::Entered(_)))
            {
                self.pinned_rows = 0;
                self.unfinished = Vec::new();
            }
            let before = self.unfinished.len();
            gather(output, &mut self.unfinished);
            let mut has_news = self.unfinished.len() != before;
            let mut text = self.take_output();
            let mut prompts = false;
            let mut is_last = false;
            for message in messages {
                match message {
                    Message::Text(said) => {
                        self.remember(&said);
                        text += &(said + "\n");
                    }
                    Message::Entered(line) => self.remember(&line),
                    Message::Watches(watches) => {
                        self.watches = watches;
                        has_news = true;
                    }
                    Message::Redraw => has_news = true,
                    Message::Prompt => prompts = true,
                    Message::Finish => is_last = true,
                }
            }
            if has_news || !text.is_empty() || prompts && !self.watches.is_empty() {
                self.paint(text);
            }
            if is_last {
                // The editor takes one print at a time, so when this returns it has had the one before.
                return self.print(NOTHING.into());
            } else if prompts {
                go_on.send(()).ok();
            }
        }
    }

    fn remember(&mut self, text: &str) {
        self.recent.extend(text.lines().map(String::from));
        self.recent
            .drain(..self.recent.len().saturating_sub(REMEMBERED_LINES));
    }

    /// The output that will not be added to: whole lines, and one that is too long to write over.
    fn take_output(&mut self) -> String {
        let (rows, columns) = size();
        let mut end = self
            .unfinished
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |newline| newline + 1);
        if self.printer.is_none() || self.unfinished.len() - end >= columns {
            // A character may have been split between two reads.
            let cut_short = self.unfinished[end..]
                .utf8_chunks()
                .last()
                .map_or(0, |chunk| chunk.invalid().len());
            end = self.unfinished.len() - cut_short;
        }
        let mut text =
            String::from_utf8_lossy(self.unfinished.drain(..end).as_slice()).into_owned();
        if self.printer.is_none() {
            return text;
        } else if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        if let Some(home) = HOME.iter().filter_map(|home| text.rfind(home)).max() {
            let room = rows
                .saturating_sub(text[home..].lines().count() + self.watches.len() + 1)
                .max(1);
            text += "\x1b[J";
            text.extend(
                self.recent
                    .range(self.recent.len().saturating_sub(room)..)
                    .map(|line| format!("{line}\n")),
            );
            if self.recent.is_empty() {
                text += NOTHING;
            }
        }
        text
    }

    fn paint(&mut self, mut text: String) {
        if self.printer.is_none() {
            text.extend(self.watches.drain(..).map(|watch| watch + "\n"));
            return drop(
                io::stdout()
                    .write_all(text.as_bytes())
                    .and_then(|()| io::stdout().flush()),
            );
        }
        let (_, columns) = size();
        let width = columns - 1;
        let mut pinned: Vec<String> = self
            .watches
            .iter()
            .map(|watch| watch.chars().take(width).collect())
            .collect();
        if !self.unfinished.is_empty() {
            pinned.push(String::from_utf8_lossy(&self.unfinished).into_owned());
        }
        text.extend(pinned.iter().map(|line| format!("{line}\n")));
        if text.is_empty() {
            text += NOTHING;
        }
        match std::mem::replace(&mut self.pinned_rows, pinned.len()) {
            0 => self.print(text),
            rows => self.print(format!("\x1b[{rows}A\x1b[J{text}")),
        }
    }

    fn print(&mut self, text: String) {
        if let Some(printer) = &mut self.printer {
            printer.print(text).ok();
        }
    }
}
