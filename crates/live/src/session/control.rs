//! What a user asks of the program besides saving and evaluating.

use std::path::Path;

use flan_analysis::diagnostics::Span;
use flan_analysis::{File, interactive};
use flan_wire::manifest::Global;
use flan_wire::memory::HeapRow;
use flan_wire::messages::{InStop, MAIN_THREAD, Request, StoppedThread, Variable};

use super::evaluate::{Job, Typed};
use super::{Notice, Session, Status, Then};

#[derive(Default)]
pub(super) struct Reruns {
    count: u64,
    /// The last step of the latest, while it waits for a save to go in.
    start: Option<Then<()>>,
}

impl Session {
    pub fn has_file(&self, path: &Path) -> bool {
        self.manifest.texts.contains_key(&*path.to_string_lossy())
            || self
                .db
                .is_loaded(File::named(&self.db, &path.to_string_lossy()))
    }

    pub fn pause(&mut self, then: impl FnOnce(&mut Session, Result<(), String>) + Send + 'static) {
        self.request(&Request::Pause {}, then);
    }

    /// What each form has allocated that is still live, the largest first.
    pub fn heap(
        &mut self,
        then: impl FnOnce(&mut Session, Result<Vec<HeapRow>, String>) + Send + 'static,
    ) {
        self.request(&Request::Heap {}, then);
    }

    /// A thread of the present stop, by default the marked one.
    pub fn stopped_thread(&self, id: Option<u32>) -> Result<&StoppedThread, String> {
        let stop = self.stop.as_ref().ok_or("the program is not stopped")?;
        let id = id.unwrap_or(stop.thread);
        stop.find_thread(id)
            .ok_or_else(|| format!("there is no thread {id}"))
    }

    pub fn locals(
        &mut self,
        thread: Option<u32>,
        frame: usize,
        then: impl FnOnce(&mut Session, Result<Vec<Variable>, String>) + Send + 'static,
    ) {
        let thread = thread.unwrap_or(self.marked_thread());
        self.request(&Request::Locals { thread, frame }, then);
    }

    fn marked_thread(&self) -> u32 {
        self.stop.as_ref().map_or(MAIN_THREAD, |stop| stop.thread)
    }

    /// Chooses the thread that is meant by later requests which name none, until the next stop.
    pub fn mark_thread(&mut self, id: u32) -> Result<(), String> {
        self.stopped_thread(Some(id))?;
        if let Some(stop) = &mut self.stop {
            stop.thread = id;
        }
        Ok(())
    }

    /// The index of a thread's innermost restart of this name.
    pub fn find_restart(&self, thread: Option<u32>, name: &str) -> Result<usize, String> {
        let restarts = &self.stopped_thread(thread)?.restarts;
        let offered = || {
            restarts
                .iter()
                .map(|restart| &*restart.name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        restarts
            .iter()
            .position(|restart| restart.name == name)
            .ok_or_else(|| format!("there is no restart `{name}` here; there are {}", offered()))
    }

    /// Takes a restart of the present stop. Each argument is code, and `frame` is the one to retry or to evaluate in.
    pub fn invoke_restart(
        &mut self,
        thread: Option<u32>,
        index: usize,
        arguments: Vec<String>,
        frame: Option<usize>,
        then: impl FnOnce(&mut Session, Result<(), String>) + Send + 'static,
    ) {
        let thread = thread.unwrap_or(self.marked_thread());
        let asked_at = self.stop.as_ref().map(|stop| stop.number);
        // After any save that was made before this was asked.
        self.deferred.push(Box::new(move |session, ()| {
            // Another thread's stop may follow at once, where the index would mean something else.
            if let Some(stop) = &session.stop
                && asked_at != Some(stop.number)
            {
                return then(session, Err("the program has since left that stop".into()));
            }
            match session.restart_job(thread, index, &arguments, frame) {
                Err(why) => then(session, Err(why)),
                Ok(None) => {
                    _ = session.request(
                        &Request::InvokeRestart {
                            thread,
                            index,
                            frame,
                        },
                        then,
                    )
                }
                Ok(Some(job)) => {
                    let ticket =
                        session.open_ticket(|session, values| then(session, values.map(drop)));
                    session.run(ticket, job);
                }
            }
        }));
    }

    fn restart_job(
        &self,
        thread: u32,
        index: usize,
        arguments: &[String],
        frame: Option<usize>,
    ) -> Result<Option<Job>, String> {
        let stop = self.stop.as_ref().ok_or("the program is not stopped")?;
        let listed = self.stopped_thread(Some(thread))?;
        let restart = listed
            .restarts
            .get(index)
            .ok_or("there is no such restart")?;
        if restart.parameters.len() != arguments.len() {
            let parameters: Vec<String> = restart
                .parameters
                .iter()
                .map(|own| format!("{} {}", own.name, own.type_name))
                .collect();
            return Err(format!(
                "`{}` takes [{}], but is given {} arguments",
                restart.name,
                parameters.join(" "),
                arguments.len()
            ));
        }
        let mut expressions = Vec::new();
        for (code, parameter) in arguments.iter().zip(&restart.parameters) {
            expressions.push(Typed {
                forms: interactive::split(code)?,
                wanted: Some(parameter.ty.clone()),
            });
        }
        let in_stop = |index| InStop {
            stop: stop.number,
            thread,
            index,
        };
        let index_of_frame = frame.unwrap_or(0);
        let within = listed.frames.get(index_of_frame);
        let file = within.map_or(self.root, |within| File::named(&self.db, &within.file));
        let job = Job {
            expressions,
            file,
            frame: within.map(|_| in_stop(index_of_frame)),
            restart: Some(in_stop(index)),
            is_quiet: false,
        };
        Ok((!arguments.is_empty()).then_some(job))
    }

    /// Leaves `main`, applies what could not be applied while it ran, and runs it again.
    pub fn rerun(
        &mut self,
        reset: bool,
        then: impl FnOnce(&mut Session, Result<(), String>) + Send + 'static,
    ) {
        self.reruns.count += 1;
        let number = self.reruns.count;
        self.request(
            &Request::Park {},
            move |session, parked: Result<(), String>| {
                if parked.is_err() {
                    return then(session, parked);
                }
                if number != session.reruns.count {
                    return then(session, Err("a later rerun has taken its place".into()));
                }
                session.finish_rerun();
                session.reruns.start = Some(Box::new(move |session, ()| {
                    session.request(&Request::Rerun { reset }, then);
                }));
                session.resets = reset;
                session.reload(move |session, report| {
                    if report.status != Status::Unchanged {
                        session.notices.push(Notice::Reloaded(report));
                    }
                    if number == session.reruns.count {
                        session.finish_rerun();
                    }
                });
            },
        );
    }

    pub(super) fn finish_rerun(&mut self) {
        if let Some(start) = self.reruns.start.take() {
            start(self, ());
        }
    }

    /// Gives a global, named as in reports, its initial value again.
    pub fn reset(
        &mut self,
        name: &str,
        then: impl FnOnce(&mut Session, Result<(), String>) + Send + 'static,
    ) {
        match self.global_named(name).map(|global| global.path.clone()) {
            Some(global) => _ = self.request(&Request::Reset { global }, then),
            None => then(self, Err(format!("the program has no global `{name}`"))),
        }
    }

    /// Where a global, named as in reports, is defined.
    pub fn global_definition(&self, name: &str) -> Option<Span> {
        super::report::definition(&self.db, &self.global_named(name)?.path)
    }

    fn global_named(&self, name: &str) -> Option<&Global> {
        let mut globals = self.manifest.globals.values();
        globals.find(|global| !global.path.is_library() && global.name == name)
    }
}
