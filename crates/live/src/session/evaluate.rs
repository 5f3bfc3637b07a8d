//! Expressions and definitions that are typed at the program.

use std::path::PathBuf;

use flan_analysis::keys::{Keyed, keyed, type_key};
use flan_analysis::types::Ty;
use flan_analysis::{File, interactive};
use flan_protocol::Key;
use flan_protocol::messages::{Evaluation, OUTDATED, Request, Variable};
use flan_protocol::patch::is_library;
use rustc_hash::FxHashMap;

use super::{Report, Session, Status, Then};
use crate::diff::Needs;

#[derive(Clone, Debug, Default)]
pub struct Expression {
    pub code: String,
    /// The file whose names it sees: by default the frame's, or else the root.
    pub file: Option<PathBuf>,
    /// The frame of the present stop whose locals it sees.
    pub frame: Option<usize>,
    /// It does not end an `agent/wait`.
    pub is_quiet: bool,
}

/// Names an evaluation, for cancelling it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(u64);

/// What to compile and run.
#[derive(Clone)]
pub(super) struct Job {
    /// The forms of each expression, and the type that it must have.
    pub expressions: Vec<(Vec<String>, Option<Key>)>,
    pub file: File,
    /// The stop's number, with the frame or with the restart that the values are for.
    pub frame: Option<(u64, usize)>,
    pub restart: Option<(u64, usize)>,
    pub is_quiet: bool,
}

type Values = Result<Option<Vec<Variable>>, String>;

#[derive(Default)]
pub(super) struct Evaluations {
    last_ticket: u64,
    /// Each that is open: the request that carries it, once it has been sent, and who wants the result.
    open: FxHashMap<Ticket, (Option<u64>, Then<Values>)>,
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
        expression: Expression,
        then: impl FnOnce(&mut Session, Result<Variable, String>) + Send + 'static,
    ) -> Ticket {
        let ticket = self.open_ticket(move |session, values| {
            then(
                session,
                values.map(|values| {
                    values
                        .and_then(|mut values| values.pop())
                        .unwrap_or_default()
                }),
            )
        });
        self.deferred.push(Box::new(move |session, ()| {
            if let Err(why) = session.start(ticket, expression) {
                session.close(ticket, Err(why));
            }
        }));
        ticket
    }

    pub(super) fn open_ticket(
        &mut self,
        then: impl FnOnce(&mut Session, Values) + Send + 'static,
    ) -> Ticket {
        self.evaluations.last_ticket += 1;
        let ticket = Ticket(self.evaluations.last_ticket);
        self.evaluations.open.insert(ticket, (None, Box::new(then)));
        ticket
    }

    fn close(&mut self, ticket: Ticket, values: Values) {
        self.evaluations
            .open
            .remove(&ticket)
            .into_iter()
            .zip([values])
            .for_each(|((_, then), values)| then(self, values));
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        match self.evaluations.open.get(&ticket) {
            Some(&(Some(id), _)) => self.connection.send(None, &Request::Cancel { id }),
            _ => self.close(ticket, Err("cancelled".into())),
        }
    }

    /// Cancels an evaluation without telling whoever wanted its result.
    pub(super) fn withdraw(&mut self, ticket: Ticket) {
        self.evaluations
            .open
            .entry(ticket)
            .and_modify(|open| open.1 = Box::new(|_, _| {}));
        self.cancel(ticket);
    }

    fn start(&mut self, ticket: Ticket, expression: Expression) -> Result<(), String> {
        let stop = expression
            .frame
            .map(|frame| {
                self.stop
                    .as_ref()
                    .map(|stop| (stop, frame))
                    .ok_or("the program is not stopped, so it has no frames")
            })
            .transpose()?;
        let frame = stop
            .map(|(stop, frame)| {
                stop.frames
                    .get(frame)
                    .ok_or_else(|| format!("there is no frame {frame}"))
            })
            .transpose()?;
        let file = frame
            .map(|frame| File::named(&self.db, &frame.file))
            .or(expression.file.map(|path| File::at(&self.db, &path)));
        let file = file
            .filter(|file| {
                self.manifest
                    .lines
                    .contains_key(file.name(&self.db).as_str())
            })
            .unwrap_or(self.root);
        let frame = stop.map(|(stop, frame)| (stop.number, frame));
        self.sources
            .restore_running(&mut self.db, &self.manifest.overlays);
        let (definitions, forms): (Vec<String>, Vec<String>) =
            interactive::split(&expression.code)?
                .into_iter()
                .partition(|form| interactive::is_definition(&self.db, file, form));
        let has_forms = !forms.is_empty();
        let job = Job {
            expressions: vec![(forms, None)],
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
                    Status::Errors => session.close(
                        ticket,
                        Err(report
                            .errors
                            .first()
                            .map(|error| error.message.clone())
                            .unwrap_or_default()),
                    ),
                    Status::Refused => session.close(ticket, Err(report.to_string())),
                    _ if has_forms => session.run(ticket, job),
                    _ => session.close(ticket, Ok(Some(vec![defined(&report)]))),
                }
            });
        }
        Ok(())
    }

    pub(super) fn run(&mut self, ticket: Ticket, job: Job) {
        self.sources
            .restore_running(&mut self.db, &self.manifest.overlays);
        let compiled =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.compile(&job)));
        match compiled.unwrap_or_else(|_| {
            Err("the compiler crashed on this expression, which is a bug in Flan".into())
        }) {
            Ok(_) if !self.evaluations.open.contains_key(&ticket) => {}
            Err(why) => self.close(ticket, Err(why)),
            Ok(evaluation) => {
                let id = self.request(
                    &Request::Evaluate(Box::new(evaluation)),
                    move |session, values: Values| match values {
                        // The news of what has changed comes first, so by now the manifest is current or being fetched.
                        Err(why) if why == OUTDATED => {
                            session
                                .evaluations
                                .open
                                .entry(ticket)
                                .and_modify(|open| open.0 = None);
                            session
                                .deferred
                                .push(Box::new(move |session, ()| session.run(ticket, job)));
                        }
                        values => session.close(ticket, values),
                    },
                );
                self.evaluations
                    .open
                    .entry(ticket)
                    .and_modify(|open| open.0 = Some(id));
            }
        }
    }

    fn compile(&self, job: &Job) -> Result<Evaluation, String> {
        let (db, manifest) = (&self.db, &self.manifest);
        let type_of = |key: &Key| {
            if let Some(Keyed::Type(ty)) = keyed(db, key) {
                Some(ty)
            } else {
                None
            }
        };
        let frame = job
            .frame
            .and_then(|(_, frame)| self.stop.as_ref()?.frames.get(frame));
        // One whose type is no longer in the source keeps its place, under a name that cannot be written.
        let local = |(name, ty): &(String, Key)| {
            type_of(ty).map_or((" ".into(), Ty::UNIT), |ty| (name.as_str().into(), ty))
        };
        let locals: Vec<_> = frame
            .iter()
            .flat_map(|frame| &frame.locals)
            .map(local)
            .collect();
        let compile = |(forms, wanted): &(Vec<String>, Option<Key>)| {
            interactive::compile(
                db,
                job.file,
                forms,
                &locals,
                wanted.as_ref().and_then(type_of),
            )
        };
        let compiled = job
            .expressions
            .iter()
            .map(compile)
            .collect::<Result<Vec<_>, _>>()?;
        let mut needs = Needs::new(self.differ(), true);
        for (lowered, ty) in &compiled {
            needs.add_unit(None, lowered);
            needs.add_type(*ty);
        }
        needs
            .close()
            .map_err(|failure| Report::of_failure(db, failure).reason.unwrap_or_default())?;
        let is_new = |source: flan_analysis::keys::Source| matches!(source, flan_analysis::keys::Source::Body(instance) if instance.arguments(db).is_empty() && instance.def(db).kind(db).is_function() && !instance.def(db).is_library(db));
        let units = needs
            .units
            .iter()
            .filter(|unit| unit.0.is_some_and(is_new))
            .map(|unit| &unit.1.unit.name);
        let types = needs
            .types
            .iter()
            .filter(|ty| {
                manifest
                    .types
                    .get(&ty.key)
                    .is_some_and(|running| running != **ty)
            })
            .map(|ty| &ty.name);
        let globals = needs.globals.iter().filter(|(key, global)| {
            !is_library(key)
                && manifest
                    .globals
                    .get(key)
                    .is_none_or(|running| running.ty != global.ty)
        });
        if let Some(name) = units
            .chain(types)
            .chain(globals.map(|global| &global.1.name))
            .next()
        {
            return Err(format!(
                "the program does not have `{name}` as it is in the source, since the last save was not installed; \
                 undo that edit to evaluate this, or use an editor or `flan dev` that was attached before it"
            ));
        }
        Ok(Evaluation {
            generation: manifest.generation,
            code: self
                .differ()
                .code(&needs.units)
                .map_err(|failure| Report::of_failure(db, failure).reason.unwrap_or_default())?,
            results: compiled
                .iter()
                .map(|compiled| type_key(db, compiled.1))
                .collect(),
            types: needs
                .types
                .iter()
                .filter(|ty| !manifest.types.contains_key(&ty.key))
                .map(|&ty| ty.clone())
                .collect(),
            globals: needs
                .globals
                .iter()
                .filter(|global| !manifest.globals.contains_key(&global.0))
                .cloned()
                .collect(),
            frame: job.frame,
            restart: job.restart,
            is_quiet: job.is_quiet,
        })
    }
}
