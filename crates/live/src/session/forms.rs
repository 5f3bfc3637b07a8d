//! Overlays: top-level forms that are sent without saving, and breakpoints.

use std::time::Instant;

use flan_analysis::diagnostics::Diagnostic;
use flan_analysis::items::{View, scope};
use flan_analysis::lower::breakpoint_form;
use flan_analysis::{File, program};
use flan_wire::manifest::Overlay;
use flan_wire::messages::Hints;
use flan_wire::patch::Patch;

use super::saves::Waiter;
use super::sources::Snapshot;
use super::sync::without_crashing;
use super::{Notice, Report, Session, Status};
use crate::build::Failure;
use crate::diff::{Differ, text_hash};

/// What tells one top-level form from another: its head and its name.
fn identity(form: &str) -> Option<(String, String)> {
    let form = flan_analysis::items::read_form(form)?;
    let name = flan_analysis::items::defined_name(&form).or(form.children().get(1))?;
    Some((form.children().first()?.to_string(), name.to_string()))
}

fn replace_forms(forms: &mut Vec<String>, new: Vec<String>) {
    let replaced: Vec<_> = new.iter().map(|form| identity(form)).collect();
    forms.retain(|form| !replaced.contains(&identity(form)));
    forms.extend(new);
}

impl Session {
    pub(super) fn runs_file(&self, file: File) -> bool {
        let texts = &self.manifest.texts;
        texts.contains_key(file.name(&self.db).as_str())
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
        if !self.runs_file(file) {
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
            replace_forms(&mut overlay.forms, forms);
        });
        self.reload_forms(move |session, report| {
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

    /// Installs the forms with the saved files, or if those cannot go in, over the texts that are running.
    fn reload_forms(&mut self, then: impl FnOnce(&mut Session, Report) + Send + 'static) {
        if self.has_pending_save() {
            return self.send_over_running(None, then);
        }
        self.reload(move |session, report| {
            if report.status.is_failure() && session.sources.is_ahead() {
                session.send_over_running(Some(report), then);
            } else {
                then(session, report);
            }
        });
    }

    /// `failure` is what came of the saved files, which stands whatever becomes of the forms.
    fn send_over_running(
        &mut self,
        failure: Option<Report>,
        then: impl FnOnce(&mut Session, Report) + Send + 'static,
    ) {
        let then = move |session: &mut Session, report: Report| {
            let Some(failure) = failure else {
                return then(session, report);
            };
            session.asking.hear(failure.question.clone());
            if report.status.is_failure() {
                return then(session, failure);
            }
            then(session, report);
            session.notices.push(Notice::Reloaded(failure));
        };
        self.with_running_texts(|session| match session.diff_over_running() {
            Ok(patch) => {
                let waiter = Waiter::Request {
                    since: Instant::now(),
                    then: Box::new(then),
                };
                session.launch(patch, Snapshot::of_running(), vec![waiter]);
            }
            Err(failure) => then(session, Report::of_failure(&session.db, failure)),
        });
    }

    fn diff_over_running(&mut self) -> Result<Patch, Failure> {
        self.sources.refresh(&mut self.db);
        let installed = &self.manifest.overlays;
        let mut overlays = self.sources.wanted_overlays(&self.db, installed);
        // A save that has not gone in has ended none of the forms.
        for (file, running) in installed {
            let wanted = overlays.entry(file.clone()).or_default();
            if wanted.forms.is_empty() {
                wanted.saved = running.saved;
            }
            let new = std::mem::replace(&mut wanted.forms, running.forms.clone());
            replace_forms(&mut wanted.forms, new);
        }
        overlays.retain(|_, overlay| *overlay != Overlay::default());
        self.sources.overlay_edits.clear();
        self.sources.restore_running(&mut self.db, &overlays);
        without_crashing(|| {
            let mut errors = program::diagnostics(&self.db, self.root);
            errors.retain(Diagnostic::is_error);
            if !errors.is_empty() {
                return Err(Failure::Diagnostics(errors));
            }
            // The hints and the answers are for the saved files.
            let differ = Differ {
                hints: &Hints::default(),
                answers: &[],
                ..self.differ()
            };
            Ok(Patch {
                hints: None,
                overlays: Some(overlays),
                ..differ.whole()?
            })
        })
    }

    /// Sets a file's breakpoints, by line from 1. Gives the line at which each will stop.
    pub fn set_breakpoints(
        &mut self,
        file: File,
        lines: Vec<u32>,
        then: impl FnOnce(&mut Session, Vec<Option<u32>>) + Send + 'static,
    ) {
        if !self.runs_file(file) {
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
}
