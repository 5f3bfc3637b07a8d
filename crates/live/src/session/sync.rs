//! Saves: diffing, sending the patch, and telling each who waited what became of it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use flan_analysis::diagnostics::{Diagnostic, Severity, file_diagnostics, has_errors};
use flan_analysis::items::Def;
use flan_analysis::keys::Source;
use flan_analysis::lower::{Mode, lower};
use flan_analysis::types::Instance;
use flan_analysis::{File, program};
use flan_protocol::messages::{Attached, Outcome, Request, Verdict};
use flan_protocol::patch::{Patch, is_library};

use super::sources::Snapshot;
use super::{Notice, Report, Session, Status, Then};
use crate::build::Failure;

const PENDING_AFTER: Duration = Duration::from_secs(1);
/// For this long after another client has installed a save, the editor's word of it gets the same report.
const SAME_SAVE_WITHIN: Duration = Duration::from_secs(2);

pub(super) enum Waiter {
    Attach,
    Save(Instant),
    /// A change that no editor announced. It is reported only if a file really differs.
    Disk(Instant),
    /// It only catches up with what another client has done.
    Quiet,
    Request(Instant, Then<Report>),
}

impl Waiter {
    /// Whether someone who asks for something next expects it to come after this.
    pub fn is_prompt(&self) -> bool {
        !matches!(self, Waiter::Disk(_))
    }
}

/// A patch whose outcome is not known yet.
pub(super) struct Flight {
    /// Its id is 0 once it has been superseded.
    patch: Patch,
    snapshot: Snapshot,
    waiters: Vec<Waiter>,
    /// When to say that it is pending.
    due: Option<Instant>,
}

impl Flight {
    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }
}

/// Whether a patch changes anything that the user wrote.
fn is_news(patch: &Patch) -> bool {
    !patch.names.is_empty()
        || !patch.kept.is_empty()
        || !patch.links.is_empty()
        || patch
            .removed
            .iter()
            .any(|key| !is_library(key) && !key.starts_with(['(', '[']))
}

impl Session {
    /// A file has been saved. The sync waits for `delay`, in case others are being saved with it.
    pub fn saved(&mut self, path: PathBuf, delay: Duration) {
        let name = path.to_string_lossy();
        if let Some(overlay) = self
            .sources
            .overlay_edits
            .get(&*name)
            .or(self.manifest.overlays.get(&*name))
        {
            let breakpoints = overlay.breakpoints.clone();
            self.sources.overlay_edits.insert(
                name.to_string(),
                flan_protocol::patch::Overlay {
                    breakpoints,
                    ..Default::default()
                },
            );
        }
        self.sources.watcher.mark(path);
        self.schedule(Waiter::Save(Instant::now()), delay);
    }

    /// Takes each file that has just been written as saved, so that it gets a report even if its text is the same. For
    /// an owner that has no editor to announce saves.
    pub fn count_writes_as_saves(&mut self) {
        self.sources
            .watcher
            .take_written()
            .into_iter()
            .for_each(|path| self.saved(path, Duration::ZERO));
    }

    /// Files may have been changed by something other than the editor.
    pub fn changed_on_disk(&mut self, delay: Duration) {
        self.schedule(Waiter::Disk(Instant::now() + delay), delay);
    }

    /// Brings the program up to date now.
    pub fn reload(&mut self, then: impl FnOnce(&mut Session, Report) + Send + 'static) {
        self.schedule(
            Waiter::Request(Instant::now(), Box::new(then)),
            Duration::ZERO,
        );
    }

    pub(super) fn schedule(&mut self, waiter: Waiter, delay: Duration) {
        let due = Instant::now() + delay;
        self.sync_at = Some(self.sync_at.map_or(due, |earlier| earlier.min(due)));
        self.waiters.push(waiter);
    }

    pub(super) fn sync(&mut self) {
        let mut waiters = std::mem::take(&mut self.waiters);
        self.sync_at = None;
        if !self.sources.refresh(&mut self.db) {
            waiters.retain(Waiter::is_prompt);
        }
        if waiters.is_empty() {
            return;
        }
        let (rename, reset) = (self.rename, self.resets);
        // A bug in the compiler must not cost the user the program.
        let diffed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.diff()));
        match diffed.unwrap_or_else(|_| {
            Err(Failure::Other(
                "the compiler crashed on this source, which is a bug in Flan".into(),
            ))
        }) {
            Err(failure) => self.conclude(waiters, Report::of_failure(&self.db, failure)),
            // Even an empty patch must be sent if it is to replace one that is waiting.
            Ok((patch, snapshot)) if patch.is_empty() && self.flights.is_empty() => {
                self.sources.installed(&self.db, snapshot);
                self.sources.overlay_edits.clear();
                waiters.retain(Waiter::is_prompt);
                self.conclude(waiters, Report::default());
            }
            Ok((patch, snapshot)) => {
                let request = Request::Redefine(Box::new(Patch {
                    rename,
                    reset,
                    ..patch
                }));
                self.connection.send(None, &request);
                if let Request::Redefine(patch) = request {
                    self.flights.push(Flight {
                        patch: *patch,
                        snapshot,
                        waiters,
                        due: Some(Instant::now() + PENDING_AFTER),
                    });
                }
            }
        }
    }

    fn diff(&mut self) -> Result<(Patch, Snapshot), Failure> {
        if let Some(patch) = self.take_foreseen() {
            return Ok((patch, self.sources.snapshot(&self.db, None)));
        }
        let overlays = self
            .sources
            .wanted_overlays(&self.db, &self.manifest.overlays);
        self.sources.apply_overlays(&mut self.db, &overlays);
        if let Some((functions, files)) =
            self.sources.only_bodies(&self.db, &self.manifest.overlays)
        {
            self.check_bodies(&functions, &files)?;
            return Ok((
                self.differ().bodies(&functions, files.into_iter())?,
                self.sources.snapshot(&self.db, None),
            ));
        }
        let mut errors = program::diagnostics(&self.db, self.root);
        while self.sources.watch_all(&mut self.db, self.root) {
            errors = program::diagnostics(&self.db, self.root);
        }
        errors.retain(Diagnostic::is_error);
        if !errors.is_empty() {
            return Err(Failure::Diagnostics(errors));
        }
        let overlays = (overlays != self.manifest.overlays).then_some(overlays);
        Ok((
            Patch {
                overlays,
                ..self.differ().whole()?
            },
            self.sources.snapshot(&self.db, Some(self.root)),
        ))
    }

    fn check_bodies(&self, functions: &[Def], files: &[File]) -> Result<(), Failure> {
        if !functions.iter().any(|&def| has_errors(&self.db, def)) {
            return Ok(());
        }
        let mut errors: Vec<Diagnostic> = files
            .iter()
            .flat_map(|&file| file_diagnostics(&self.db, file))
            .cloned()
            .collect();
        program::settle_consequences(&mut errors);
        errors.retain(|error| error.severity == Severity::Error);
        Err(Failure::Diagnostics(errors))
    }

    /// Goes through the motions of a save, so that the first real one does not pay for loading the code that does it.
    fn rehearse(&self) {
        let Some(source) = program::main(&self.db, self.root)
            .ok()
            .map(|main| Source::Body(Instance::plain(&self.db, main)))
        else {
            return;
        };
        let code = lower(&self.db, source, Mode::Dev)
            .and_then(|lowered| self.differ().code(&[(Some(source), lowered)]).ok());
        std::hint::black_box(flan_protocol::wire::frame(
            None,
            &Request::Redefine(Box::new(Patch {
                code: code.unwrap_or_default(),
                ..Patch::default()
            })),
        ));
    }

    pub(super) fn redefined(&mut self, outcome: Outcome) {
        let own = self
            .flights
            .iter()
            .position(|flight| flight.patch.id == outcome.id);
        match (own, &outcome.verdict) {
            (Some(index), Verdict::Superseded) => {
                (self.flights[index].patch.id, self.flights[index].due) = (0, None)
            }
            (None, Verdict::Superseded | Verdict::Outdated) => {}
            (Some(index), Verdict::Outdated) => {
                let mut waiters = self.flights.remove(index).waiters;
                waiters.extend(self.take_superseded());
                // The change on disk has been read already, and is still to be sent.
                let persist = |waiter| {
                    if let Waiter::Disk(since) = waiter {
                        Waiter::Save(since)
                    } else {
                        waiter
                    }
                };
                waiters
                    .into_iter()
                    .for_each(|waiter| self.schedule(persist(waiter), Duration::ZERO));
            }
            (Some(index), verdict) => {
                let Flight {
                    patch,
                    snapshot,
                    waiters,
                    ..
                } = self.flights.remove(index);
                if *verdict == Verdict::Installed {
                    self.manifest.apply(&patch);
                    self.sources.installed(&self.db, snapshot);
                    self.sources.overlay_edits.retain(|file, edit| {
                        self.manifest
                            .overlays
                            .get(file)
                            .map_or(*edit != Default::default(), |installed| installed != edit)
                    });
                    self.foreign.take_if(|_| is_news(&patch));
                }
                let waiters = self.take_superseded().into_iter().chain(waiters).collect();
                self.conclude(
                    waiters,
                    Report::of_outcome(&self.db, self.root, outcome, is_news(&patch)),
                );
            }
            (None, verdict) => {
                let is_installed = *verdict == Verdict::Installed;
                let is_news = !outcome.names.is_empty() || !outcome.kept.is_empty();
                let (waiters, report) = (
                    self.take_superseded(),
                    Report::of_outcome(&self.db, self.root, outcome, is_news),
                );
                if is_installed {
                    self.fetch_manifest();
                }
                if !waiters.is_empty() {
                    self.conclude(waiters, report);
                } else if is_installed {
                    self.has_question = false;
                    if is_news {
                        self.foreign = Some((Instant::now(), report.clone()));
                    }
                    self.notices.push(Notice::Changed(report));
                }
            }
        }
    }

    fn take_superseded(&mut self) -> Vec<Waiter> {
        self.flights
            .extract_if(.., |flight| flight.patch.id == 0)
            .flat_map(|flight| flight.waiters)
            .collect()
    }

    /// Asks the program what it is running, now that another client has changed that.
    fn fetch_manifest(&mut self) {
        self.sources.lose_track();
        self.schedule(Waiter::Quiet, Duration::ZERO);
        if !std::mem::replace(&mut self.is_fetching, true) {
            self.request(
                &Request::Attach {},
                |session, attached: Result<Attached, String>| {
                    session.is_fetching = false;
                    attached
                        .into_iter()
                        .for_each(|attached| session.manifest = attached.manifest);
                },
            );
        }
    }

    /// The first waiter gets the report. For later saves in the same patch there was nothing more to do.
    fn conclude(&mut self, waiters: Vec<Waiter>, mut report: Report) {
        (self.rename, self.resets) = (None, false);
        if waiters
            .iter()
            .any(|waiter| !matches!(waiter, Waiter::Quiet))
        {
            self.has_question = report.question.is_some();
        }
        let has_save = waiters
            .iter()
            .any(|waiter| matches!(waiter, Waiter::Save(_)));
        if has_save
            && report.status == Status::Unchanged
            && let Some((_, foreign)) = self
                .foreign
                .take()
                .filter(|foreign| foreign.0.elapsed() < SAME_SAVE_WITHIN)
        {
            report = foreign;
        }
        let mut is_told = false;
        for waiter in waiters {
            if let Waiter::Save(since) | Waiter::Disk(since) | Waiter::Request(since, _) = waiter {
                report.took = since.elapsed();
            }
            match waiter {
                Waiter::Attach => self.announce(report.clone()),
                Waiter::Request(_, then) => then(self, report.clone()),
                Waiter::Save(_) if is_told && !report.status.is_failure() => {
                    self.notices.push(Notice::Reloaded(Report {
                        took: report.took,
                        ..Report::default()
                    }))
                }
                Waiter::Quiet if report.status != Status::Installed => {}
                Waiter::Disk(_) | Waiter::Quiet if is_told || has_save => {}
                Waiter::Save(_) | Waiter::Disk(_) | Waiter::Quiet => {
                    is_told = true;
                    self.notices.push(Notice::Reloaded(report.clone()));
                }
            }
        }
    }

    fn announce(&mut self, report: Report) {
        if !report.status.is_failure() {
            self.rehearse();
        }
        self.notices.push(Notice::Attached(report));
        self.is_announced = true;
        let parked = self.is_parked.then_some(Notice::Parked(self.park_status));
        self.notices
            .extend(self.stop.clone().map(Notice::Stopped).or(parked));
    }

    pub(super) fn report_pending(&mut self, now: Instant) {
        let Some(flight) = self
            .flights
            .iter_mut()
            .find(|flight| flight.due.is_some_and(|due| due <= now))
        else {
            return;
        };
        flight.due = None;
        let reason = match flight.patch.types.is_empty() {
            _ if self.stop.is_some() => {
                "the stopped code uses the old layout; `skip-frame` or `abort` lets the save in"
            }
            true => "the program has not reached a frame boundary",
            false => {
                "the program has not reached a frame boundary, or the next iteration of its frame loop"
            }
        };
        let report = Report {
            status: Status::Pending,
            reason: Some(reason.into()),
            took: PENDING_AFTER,
            ..Report::default()
        };
        // One that is stuck must still be attached, or it could not be paused.
        if let Some(attach) = flight
            .waiters
            .iter_mut()
            .find(|waiter| matches!(waiter, Waiter::Attach))
        {
            *attach = Waiter::Save(now - PENDING_AFTER);
            self.announce(report);
        } else if flight
            .waiters
            .iter()
            .any(|waiter| !matches!(waiter, Waiter::Quiet))
        {
            self.notices.push(Notice::Reloaded(report));
        }
    }

    pub(super) fn refuse_all(&mut self, why: &str) {
        let mut waiters: Vec<Waiter> = self
            .flights
            .drain(..)
            .flat_map(|flight| flight.waiters)
            .chain(self.waiters.drain(..))
            .collect();
        waiters.retain(|waiter| matches!(waiter, Waiter::Save(_) | Waiter::Request(..)));
        self.sync_at = None;
        self.conclude(waiters, Report::refused(why.into()));
    }
}
