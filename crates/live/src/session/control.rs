//! What a user asks of the program besides saving and evaluating.

use std::path::Path;

use flan_analysis::items::{View, scope};
use flan_analysis::lower::breakpoint_form;
use flan_analysis::{File, interactive};
use flan_protocol::messages::{Rename, Request, Variable};
use flan_protocol::patch::Overlay;

use super::evaluate::Job;
use super::sources::text_hash;
use super::{Notice, Report, Session, Status};

/// What tells one top-level form from another: its head and its name.
fn identity(form: &str) -> Option<(String, String)> {
    let form = flan_analysis::items::read_form(form)?;
    let name = flan_analysis::items::defined_name(&form).or(form.children().get(1))?;
    Some((form.children().first()?.to_string(), name.to_string()))
}

impl Session {
    /// Whether the last save was refused with a question that has not been answered.
    pub fn has_question(&self) -> bool {
        self.has_question
    }

    /// Answers the last save's question, and applies that save.
    pub fn answer(
        &mut self,
        rename: bool,
        then: impl FnOnce(&mut Session, Result<Report, String>) + Send + 'static,
    ) {
        if !std::mem::take(&mut self.has_question) {
            return then(self, Err("the last save asked no question".into()));
        }
        self.rename = Some(rename);
        self.reload(|session, report| {
            session.notices.push(Notice::Reloaded(report.clone()));
            then(session, Ok(report));
        });
    }

    /// Tells the program of a rename that an editor has made, which the next save will bring.
    pub fn renamed(&mut self, rename: Rename) {
        self.connection.send(None, &Request::Hint(rename));
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.manifest.lines.contains_key(&*path.to_string_lossy())
            || self
                .db
                .is_loaded(File::named(&self.db, &path.to_string_lossy()))
    }

    fn edit_overlay(&mut self, file: File, edit: impl FnOnce(&mut Overlay)) {
        self.sources.refresh(&mut self.db);
        let name = file.name(&self.db).to_string();
        let mut overlay = self
            .sources
            .wanted_overlays(&self.db, &self.manifest.overlays)
            .remove(&name)
            .unwrap_or_default();
        edit(&mut overlay);
        overlay.saved = if overlay.forms.is_empty() {
            0
        } else {
            text_hash(&self.db, file)
        };
        self.sources.overlay_edits.insert(name, overlay);
    }

    /// Sends top-level forms without saving. They last until their file is next saved. If that fails, nothing changes.
    pub fn send_forms(
        &mut self,
        file: File,
        forms: Vec<String>,
        then: impl FnOnce(&mut Session, Report) + Send + 'static,
    ) {
        if !self
            .manifest
            .lines
            .contains_key(file.name(&self.db).as_str())
        {
            return then(
                self,
                Report::refused(format!(
                    "{} is not part of the running program",
                    file.display(&self.db)
                )),
            );
        }
        let mut before = Vec::new();
        self.edit_overlay(file, |overlay| {
            before.clone_from(&overlay.forms);
            let replaced: Vec<_> = forms.iter().map(|form| identity(form)).collect();
            overlay
                .forms
                .retain(|form| !replaced.contains(&identity(form)));
            overlay.forms.extend(forms);
        });
        self.reload(move |session, report| {
            // A question is about these very forms, so they wait for its answer.
            if report.status.is_failure() && report.question.is_none() {
                session.edit_overlay(file, |overlay| overlay.forms = before);
            }
            if report.status != Status::Errors {
                session.notices.push(Notice::Reloaded(report.clone()));
            }
            then(session, report);
        });
    }

    /// Sets a file's breakpoints, by line from 1. Gives the line at which each will stop.
    pub fn set_breakpoints(
        &mut self,
        file: File,
        lines: Vec<u32>,
        then: impl FnOnce(&mut Session, Vec<Option<u32>>) + Send + 'static,
    ) {
        if !self
            .manifest
            .lines
            .contains_key(file.name(&self.db).as_str())
        {
            return then(self, vec![None; lines.len()]);
        }
        self.edit_overlay(file, |overlay| overlay.breakpoints.clone_from(&lines));
        self.reload(move |session, report| {
            let (db, is_set) = (&session.db, !report.status.is_failure());
            let place = |&line: &u32| {
                scope(db, View::whole(db, file))
                    .items
                    .iter()
                    .filter(|_| is_set)
                    .find_map(|item| Some(breakpoint_form(db, item.def, line)?.1))
            };
            let placed = lines.iter().map(place).collect();
            then(session, placed);
        });
    }

    pub fn pause(&mut self, then: impl FnOnce(&mut Session, Result<(), String>) + Send + 'static) {
        self.request(&Request::Pause {}, then);
    }

    pub fn locals(
        &mut self,
        frame: usize,
        then: impl FnOnce(&mut Session, Result<Vec<Variable>, String>) + Send + 'static,
    ) {
        self.request(&Request::Locals { frame }, then);
    }

    /// The index of the innermost restart of this name.
    pub fn find_restart(&self, name: &str) -> Result<usize, String> {
        let restarts = &self
            .stop
            .as_ref()
            .ok_or("the program is not stopped")?
            .restarts;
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
        index: usize,
        arguments: Vec<String>,
        frame: Option<usize>,
        then: impl FnOnce(&mut Session, Result<(), String>) + Send + 'static,
    ) {
        // After any save that was made before this was asked.
        self.deferred.push(Box::new(move |session, ()| {
            match session.restart_job(index, &arguments, frame) {
                Err(why) => then(session, Err(why)),
                Ok(None) => _ = session.request(&Request::InvokeRestart { index, frame }, then),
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
        index: usize,
        arguments: &[String],
        frame: Option<usize>,
    ) -> Result<Option<Job>, String> {
        let stop = self.stop.as_ref().ok_or("the program is not stopped")?;
        let restart = stop.restarts.get(index).ok_or("there is no such restart")?;
        if restart.parameters.len() != arguments.len() {
            let parameters: Vec<String> = restart
                .parameters
                .iter()
                .map(|(name, ty, _)| format!("{name} {ty}"))
                .collect();
            return Err(format!(
                "`{}` takes [{}], but is given {} arguments",
                restart.name,
                parameters.join(" "),
                arguments.len()
            ));
        }
        let typed = arguments
            .iter()
            .zip(&restart.parameters)
            .map(|(code, parameter)| Ok((interactive::split(code)?, Some(parameter.2.clone()))));
        let (expressions, index_of_frame) = (
            typed.collect::<Result<Vec<_>, String>>()?,
            frame.unwrap_or(0),
        );
        let within = stop.frames.get(index_of_frame);
        let file = within.map_or(self.root, |within| File::named(&self.db, &within.file));
        let job = Job {
            expressions,
            file,
            frame: within.map(|_| (stop.number, index_of_frame)),
            restart: Some((stop.number, index)),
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
        self.request(
            &Request::Park {},
            move |session, parked: Result<(), String>| {
                if parked.is_err() {
                    return then(session, parked);
                }
                session.resets = reset;
                session.reload(move |session, report| {
                    session.notices.extend(
                        (report.status != Status::Unchanged).then_some(Notice::Reloaded(report)),
                    );
                    session.request(&Request::Rerun { reset }, then);
                });
            },
        );
    }

    /// Gives a global, named as in reports, its initial value again.
    pub fn reset(
        &mut self,
        name: &str,
        then: impl FnOnce(&mut Session, Result<(), String>) + Send + 'static,
    ) {
        match self
            .manifest
            .globals
            .iter()
            .find(|(_, global)| !name.is_empty() && global.name == name)
            .map(|global| global.0.clone())
        {
            Some(global) => _ = self.request(&Request::Reset { global }, then),
            None => then(self, Err(format!("the program has no global `{name}`"))),
        }
    }

    /// Where a global, named as in reports, is defined.
    pub fn global_definition(&self, name: &str) -> Option<flan_analysis::diagnostics::Span> {
        super::report::definition(
            &self.db,
            self.root,
            self.manifest
                .globals
                .iter()
                .find(|(_, global)| global.name == name)?
                .0,
        )
    }
}
