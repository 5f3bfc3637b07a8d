//! What a line that is entered at the prompt does.

use flan_analysis::interactive::split;
use flan_live::Session;
use flan_live::session::Expression;
use flan_wire::memory::HeapRow;
use flan_wire::messages::{Stop, Variable};

use super::driver::Driver;
use super::{Event, wording};

/// Each command's name, its arguments and what it does.
pub const COMMANDS: &[(&str, &str, &str)] = &[
    (":pause", "", "stop the program where it is, as Ctrl-C does"),
    (":restarts", "", "list the restarts"),
    (":frames", "", "list the frames"),
    (
        ":frame",
        "N",
        "choose the frame for expressions, :locals and retry-call",
    ),
    (":locals", "[N]", "show a frame's locals"),
    (":threads", "", "list the threads"),
    (":thread", "N", "choose the thread for frames and restarts"),
    (
        ":heap",
        "",
        "show what each form has allocated, and what has leaked",
    ),
    (":watch", "EXPRESSION", "keep its value above the prompt"),
    (
        ":unwatch",
        "[EXPRESSION]",
        "drop that watch, or all of them",
    ),
    (":rerun", "", "run `main` again, keeping the globals"),
    (
        ":reset",
        "[GLOBAL]",
        "initialise one global again, or all of them and rerun",
    ),
    (
        ":eval",
        "CODE",
        "evaluate, even while the program is reading",
    ),
    (
        ":input",
        "TEXT",
        "send the program a line, even while it is not known to be reading",
    ),
    (":eof", "", "end the program's input"),
    (":help", "", "show this"),
    (":quit", "", "end the program and leave, as Ctrl-D does"),
];

fn help() -> String {
    let others = [
        (
            "CODE",
            "",
            "evaluate expressions, or install definitions without saving them",
        ),
        ("N", "[ARGUMENTS]", "take the restart of this number"),
        (
            ":RESTART",
            "[ARGUMENTS]",
            "take the restart of this name, such as :continue",
        ),
    ];
    let rows = others
        .iter()
        .chain(COMMANDS)
        .map(|(name, takes, does)| format!("  {:<24}{does}", format!("{name} {takes}")));
    rows.collect::<Vec<_>>().join("\n")
}

fn first_word(line: &str) -> (&str, &str) {
    let line = line.trim_start();
    line.split_once(char::is_whitespace).unwrap_or((line, ""))
}

pub fn is_command(line: &str) -> bool {
    let (word, _) = first_word(line);
    COMMANDS.iter().any(|&(name, _, _)| name == word)
}

impl Driver {
    pub(super) fn command(&mut self, line: &str) -> Result<(), String> {
        let (word, text) = first_word(line);
        match (word, text.trim()) {
            ("", _) => {}
            (":help", "") => self.say(help()),
            (":quit", "") => self.quit(),
            (":pause", "") => self.session.pause(self.complain()),
            (":restarts", "") => self.say(wording::restarts(self.stop()?)),
            (":frames", "") => self.say(wording::frames(
                &self.session,
                self.stop()?,
                self.frame(),
                usize::MAX,
            )),
            (":frame", number) if !number.is_empty() => {
                self.chosen_frame = Some(self.frame_numbered(number)?);
                self.say(format!(
                    "in #{} {}",
                    self.frame(),
                    self.stop()?.frames()[self.frame()].name
                ));
                self.show_locals(self.frame());
            }
            (":locals", "") => self.show_locals(self.stop().map(|_| self.frame())?),
            (":locals", number) => self.show_locals(self.frame_numbered(number)?),
            (":threads", "") => self.say(wording::threads(&self.session, self.stop()?)),
            (":thread", number) if !number.is_empty() => self.choose_thread(number)?,
            (":heap", "") => self
                .session
                .heap(self.tell(|rows: Vec<HeapRow>| Some(wording::heap(&rows)))),
            (":watch", code) if !code.is_empty() => {
                self.watches.retain(|watch| watch != code);
                self.watches.push(code.into());
                self.send_watches();
            }
            (":unwatch", code)
                if code.is_empty() || self.watches.iter().any(|watch| watch == code) =>
            {
                self.watches
                    .retain(|watch| !code.is_empty() && watch != code);
                self.send_watches();
            }
            (":unwatch", code) => return Err(format!("`{code}` is not being watched")),
            (":rerun" | ":reset", "") => self.session.rerun(word == ":reset", self.complain()),
            (":reset", global) => {
                let done = format!("reset `{global}`");
                self.session.reset(global, self.tell(|()| Some(done)));
            }
            (":eval", code) if !code.is_empty() => self.evaluate(code),
            (":input", _) => {
                if let Some(terminal) = &self.terminal {
                    terminal.send_line(text);
                }
            }
            (":eof", "") => {
                if let Some(terminal) = &self.terminal {
                    terminal.end_input();
                }
            }
            (_, arguments) => {
                if let Some((name, takes, _)) = COMMANDS.iter().find(|&&(name, _, _)| name == word)
                {
                    let usage = format!("{name} {takes}");
                    return Err(format!("write it as `{}`", usage.trim()));
                }
                match self.restart_named(word)? {
                    Some(index) => self.session.invoke_restart(
                        None,
                        index,
                        split(arguments)?,
                        self.chosen_frame,
                        self.complain(),
                    ),
                    None => self.evaluate(line),
                }
            }
        }
        Ok(())
    }

    /// The restart that a line's first word stands for, or none if it is code.
    fn restart_named(&self, word: &str) -> Result<Option<usize>, String> {
        match (
            word.strip_prefix(':'),
            word.parse::<usize>(),
            &self.session.stop,
        ) {
            (Some(name), ..) => match self.session.find_restart(None, name) {
                Ok(index) => Ok(Some(index)),
                Err(why) => Err(format!(
                    "`{word}` is no command, and {why}; :help lists the commands"
                )),
            },
            (None, Ok(index), Some(_)) => Ok(Some(index)),
            _ => Ok(None),
        }
    }

    fn stop(&self) -> Result<&Stop, String> {
        self.session
            .stop
            .as_ref()
            .ok_or_else(|| "the program is not stopped; Ctrl-C pauses it".into())
    }

    fn frame_numbered(&self, number: &str) -> Result<usize, String> {
        let count = self.stop()?.frames().len();
        let index = number
            .trim_start_matches('#')
            .parse()
            .ok()
            .filter(|&index| index < count);
        index.ok_or_else(|| format!("there is no frame {number}; :frames lists them"))
    }

    fn choose_thread(&mut self, number: &str) -> Result<(), String> {
        let stop = self.stop()?;
        let id = number.parse().ok();
        let Some(thread) = id.and_then(|id| stop.find_thread(id)) else {
            return Err(format!("there is no thread {number}; :threads lists them"));
        };
        self.session.mark_thread(thread.id)?;
        self.chosen_frame = None;
        self.say(wording::thread(&self.session, self.stop()?, self.frame()));
        Ok(())
    }

    fn show_locals(&mut self, frame: usize) {
        self.session.locals(
            None,
            frame,
            self.tell(|locals: Vec<Variable>| Some(wording::locals(&locals))),
        );
    }

    fn send_watches(&mut self) {
        let watches = self.watches.iter().map(|code| Expression {
            code: code.clone(),
            ..Expression::default()
        });
        self.session.watch(watches.collect());
    }

    fn evaluate(&mut self, code: &str) {
        let frame = self
            .session
            .stop
            .as_ref()
            .filter(|stop| !stop.frames().is_empty())
            .map(|_| self.frame());
        // A definition is answered by the report of its patch.
        let tell = self.tell(|value: Variable| {
            (value.ty != "definition").then(|| format!("=> {}", value.value))
        });
        let open = std::sync::Arc::new(());
        let is_open = std::sync::Arc::downgrade(&open);
        let expression = Expression {
            code: code.into(),
            frame,
            ..Expression::default()
        };
        let ticket = self.session.evaluate(expression, move |session, value| {
            drop(open);
            tell(session, value);
        });
        self.evaluations
            .retain(|(_, is_open)| is_open.strong_count() > 0);
        self.evaluations.push((ticket, is_open));
    }

    /// Shows a request's result in these words, or its error.
    fn tell<T, Words: FnOnce(T) -> Option<String> + Send + 'static>(
        &self,
        words: Words,
    ) -> impl FnOnce(&mut Session, Result<T, String>) + Send + use<T, Words> {
        let events = self.events.clone();
        move |_, result| {
            if let Some(text) = result.map_or_else(|why| Some(format!("error: {why}")), words) {
                events.send(Event::Say(text)).ok();
            }
        }
    }

    /// For a request whose success the session announces by itself.
    pub(super) fn complain<T>(
        &self,
    ) -> impl FnOnce(&mut Session, Result<T, String>) + Send + use<T> {
        self.tell(|_| None)
    }
}
