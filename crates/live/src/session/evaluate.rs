//! Expressions and definitions that are typed at the program.

use std::path::PathBuf;

use flan_abi::{Name, TypeKey};
use flan_analysis::keys::file_key;
use flan_analysis::{File, interactive};
use flan_syntax::Tree;
use flan_wire::messages::{Evaluated, Evaluation, InStop, Request, Variable};
use flan_wire::outcome::Outcome;
use flan_wire::patch::Patch;
use rustc_hash::FxHashMap;

use super::sync::without_crashing;
use super::{Report, Session, Status, Then};
use crate::build::Failure;
use crate::diff::{Typing, text_hash};

#[derive(Clone, Debug, Default)]
pub struct Expression {
    pub code: String,
    /// The file whose names it sees: by default the frame's, or else the root.
    pub file: Option<PathBuf>,
    /// The frame of the present stop whose locals it sees.
    pub frame: Option<usize>,
    /// The thread that the frame is of, by default the marked one. With no frame, it means its innermost.
    pub thread: Option<u32>,
    /// It does not end an `agent/wait`.
    pub is_quiet: bool,
}

/// Names an evaluation, for cancelling it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(u64);

/// What to compile and run.
#[derive(Clone)]
pub(super) struct Job {
    pub expressions: Vec<Typed>,
    pub file: File,
    pub frame: Option<InStop>,
    /// The restart that the values are for.
    pub restart: Option<InStop>,
    pub is_quiet: bool,
}

#[derive(Clone)]
pub(super) struct Typed {
    pub forms: Vec<String>,
    /// The type that it must have.
    pub wanted: Option<TypeKey>,
}

type Values = Result<Vec<Variable>, String>;

#[derive(Default)]
pub(super) struct Evaluations {
    last_ticket: u64,
    open: FxHashMap<Ticket, Open>,
    /// The patches that have been sent with evaluations, and that will join the manifest.
    lasting: Vec<Patch>,
}

struct Open {
    /// The request that carries it, once it has been sent.
    request: Option<u64>,
    then: Then<Values>,
}

/// Each form is an expression of its own, so that what becomes of one cannot keep another's `fn` from following saves.
fn separately(forms: Vec<String>) -> Vec<Typed> {
    let untyped = |forms| Typed {
        forms,
        wanted: None,
    };
    if forms.is_empty() || forms.iter().any(|form| interactive::is_defer(form)) {
        return vec![untyped(forms)];
    }
    forms.into_iter().map(|form| untyped(vec![form])).collect()
}

/// The value of a definition, as an evaluation's result.
fn defined(report: &Report) -> Variable {
    Variable {
        ty: "definition".into(),
        value: if report.names.is_empty() {
            report.status.name().into()
        } else {
            report.names.join(" ")
        },
        ..Variable::default()
    }
}

impl Session {
    /// Evaluates expressions and sends definitions, and gives the last value.
    pub fn evaluate(
        &mut self,
        mut expression: Expression,
        then: impl FnOnce(&mut Session, Result<Variable, String>) + Send + 'static,
    ) -> Ticket {
        if expression.thread.is_some() {
            expression.frame.get_or_insert(0);
        } else if expression.frame.is_some() {
            // Another may have been marked by the time that it starts.
            expression.thread = self.stop.as_ref().map(|stop| stop.thread);
        }
        let ticket = self.open_ticket(move |session, values| {
            let last = values.map(|mut values| values.pop().unwrap_or_default());
            then(session, last)
        });
        let start = move |session: &mut Session| {
            if let Err(why) = session.start(ticket, expression) {
                session.close(ticket, Err(why));
            }
        };
        self.deferred
            .push(Box::new(|session, ()| session.with_running_texts(start)));
        ticket
    }

    /// Asks the program for the texts that it is running, if those are not known, so that its prompt works while what
    /// is on disk does not.
    pub(super) fn with_running_texts(&mut self, then: impl FnOnce(&mut Session) + Send + 'static) {
        if self.sources.knows_running() {
            return then(self);
        }
        let mut known = Vec::new();
        let mut files: Vec<Name> = Vec::new();
        for (name, &hash) in &self.manifest.texts {
            let file = File::named(&self.db, name);
            match file.tree(&self.db) {
                Some(text) if text_hash(&self.db, file) == hash => known.push((file, text.clone())),
                _ => files.push(name.clone()),
            }
        }
        let generation = self.manifest.generation;
        let request = Request::Texts {
            files: files.clone(),
        };
        self.request(
            &request,
            move |session, texts: Result<Vec<String>, String>| {
                let Ok(texts) = texts else {
                    return then(session);
                };
                if session.is_fetching || session.manifest.generation != generation {
                    let again = |session: &mut Session, ()| session.with_running_texts(then);
                    return session.deferred.push(Box::new(again));
                }
                for (name, text) in files.iter().zip(texts) {
                    known.push((File::named(&session.db, name), Tree::read(text)));
                }
                session.sources.learn_running(&session.db, known);
                then(session);
            },
        );
    }

    pub(super) fn open_ticket(
        &mut self,
        then: impl FnOnce(&mut Session, Values) + Send + 'static,
    ) -> Ticket {
        self.evaluations.last_ticket += 1;
        let ticket = Ticket(self.evaluations.last_ticket);
        let open = Open {
            request: None,
            then: Box::new(then),
        };
        self.evaluations.open.insert(ticket, open);
        ticket
    }

    fn close(&mut self, ticket: Ticket, values: Values) {
        if let Some(open) = self.evaluations.open.remove(&ticket) {
            (open.then)(self, values);
        }
    }

    fn set_request(&mut self, ticket: Ticket, request: Option<u64>) {
        if let Some(open) = self.evaluations.open.get_mut(&ticket) {
            open.request = request;
        }
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        match self
            .evaluations
            .open
            .get(&ticket)
            .and_then(|open| open.request)
        {
            Some(id) => self.connection.send(None, &Request::Cancel { id }),
            None => self.close(ticket, Err("cancelled".into())),
        }
    }

    /// Cancels an evaluation without telling whoever wanted its result.
    pub(super) fn withdraw(&mut self, ticket: Ticket) {
        if let Some(open) = self.evaluations.open.get_mut(&ticket) {
            open.then = Box::new(|_, _| {});
        }
        self.cancel(ticket);
    }

    fn start(&mut self, ticket: Ticket, expression: Expression) -> Result<(), String> {
        let mut file = expression.file.map(|path| File::at(&self.db, &path));
        let mut frame = None;
        if let Some(index) = expression.frame {
            let stop = self.stop.as_ref();
            let stop = stop.ok_or("the program is not stopped, so it has no frames")?;
            let thread = self.stopped_thread(expression.thread)?;
            let listed = thread.frames.get(index);
            let listed = listed.ok_or_else(|| format!("there is no frame {index}"))?;
            file = Some(File::named(&self.db, &listed.file));
            frame = Some(InStop {
                stop: stop.number,
                thread: thread.id,
                index,
            });
        }
        let file = self.scope_for(file);
        let (definitions, forms): (Vec<String>, Vec<String>) =
            interactive::split(&expression.code)?
                .into_iter()
                .partition(|form| interactive::is_definition(&self.db, file, form));
        let has_forms = !forms.is_empty();
        let job = Job {
            expressions: separately(forms),
            file,
            frame,
            restart: None,
            is_quiet: expression.is_quiet,
        };
        if definitions.is_empty() {
            self.run(ticket, job);
        } else if expression.is_quiet {
            return Err("a watch cannot be a definition".into());
        } else if self.evaluations.open.contains_key(&ticket) {
            self.send_forms(file, definitions, move |session, report| {
                match report.status {
                    Status::Errors => {
                        let first = report.errors.first().map(|error| error.message.clone());
                        session.close(ticket, Err(first.unwrap_or_default()))
                    }
                    Status::Refused => session.close(ticket, Err(report.to_string())),
                    _ if has_forms => session.run(ticket, job),
                    _ => session.close(ticket, Ok(vec![defined(&report)])),
                }
            });
        }
        Ok(())
    }

    /// Gives the database the running texts, and says whose names an expression in `file` sees.
    fn scope_for(&mut self, file: Option<File>) -> File {
        let installed = &self.manifest.overlays;
        self.sources.restore_running(&mut self.db, installed);
        file.filter(|&file| self.runs_file(file))
            .unwrap_or(self.root)
    }

    pub(super) fn run(&mut self, ticket: Ticket, job: Job) {
        self.with_running_texts(move |session| session.compile_and_send(ticket, job));
    }

    fn compile_and_send(&mut self, ticket: Ticket, job: Job) {
        if !self.evaluations.open.contains_key(&ticket) {
            return;
        }
        let file = self.scope_for(Some(job.file));
        let evaluation = match without_crashing(|| self.compile(&job, file)) {
            Ok(evaluation) => evaluation,
            Err(failure) => {
                let reason = Report::of_failure(&self.db, failure).reason;
                return self.close(ticket, Err(reason.unwrap_or_default()));
            }
        };
        let patch_id = evaluation.patch.id;
        if evaluation.patch.prompts.is_some() {
            self.evaluations.lasting.push(evaluation.patch.clone());
        }
        let then = move |session: &mut Session, reply: Result<Option<Evaluated>, String>| {
            let lasting = &mut session.evaluations.lasting;
            lasting.retain(|patch| patch.id != patch_id);
            match reply {
                // The news of what has changed comes first, so by now the manifest is current or being fetched.
                Ok(Some(Evaluated::Outdated)) => {
                    session.set_request(ticket, None);
                    let again = move |session: &mut Session, ()| session.run(ticket, job);
                    session.deferred.push(Box::new(again));
                }
                Ok(Some(Evaluated::Values(values))) => session.close(ticket, Ok(values)),
                Ok(None) => session.close(ticket, Ok(Vec::new())),
                Err(why) => session.close(ticket, Err(why)),
            }
        };
        let id = self.request(&Request::Evaluate(Box::new(evaluation)), then);
        self.set_request(ticket, Some(id));
    }

    fn compile(&self, job: &Job, file: File) -> Result<Evaluation, Failure> {
        let frame = job.frame.zip(self.stop.as_ref());
        let frame =
            frame.and_then(|(frame, stop)| stop.find_thread(frame.thread)?.frames.get(frame.index));
        let mut typings = Vec::new();
        for typed in &job.expressions {
            typings.push(Typing {
                file: file_key(&self.db, file),
                forms: &typed.forms,
                locals: frame.map_or(&[], |frame| &frame.locals),
                wanted: typed.wanted.as_ref(),
            });
        }
        let (patch, expressions) = self.differ().evaluation(&typings, job.is_quiet)?;
        Ok(Evaluation {
            patch,
            expressions,
            frame: job.frame,
            restart: job.restart,
            is_quiet: job.is_quiet,
        })
    }

    /// Takes in the outcome of an evaluation's patch, and says whether it is that.
    pub(super) fn adopt_evaluation(&mut self, outcome: &Outcome) -> bool {
        let mut lasting = self.evaluations.lasting.iter();
        let Some(patch) = lasting.find(|patch| patch.id == outcome.id) else {
            return false;
        };
        if outcome.generation > self.manifest.generation {
            self.manifest.apply(patch);
        }
        true
    }
}
