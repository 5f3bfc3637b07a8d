//! A sync: reads the files once they are whole, and makes the patch from the program to them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use flan_analysis::diagnostics::{Diagnostic, Severity, file_diagnostics, has_errors};
use flan_analysis::items::Def;
use flan_analysis::{File, program};
use flan_wire::messages::Request;
use flan_wire::patch::Patch;

use super::flights::PENDING_AFTER;
use super::saves::Waiter;
use super::sources::Snapshot;
use super::{Notice, Report, Session};
use crate::build::Failure;
use crate::watcher::Hold;

/// How often a sync that is held looks whether it still is.
const HOLD_INTERVAL: Duration = Duration::from_millis(5);
/// Files that never come to rest are taken as they are after this long.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

/// A sync that is waiting for the files to be whole.
pub(super) struct Held {
    since: Instant,
    is_reported: bool,
}

/// A bug in the compiler must not cost the user the program.
pub(super) fn without_crashing<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let why = "the compiler crashed on this source, which is a bug in Flan";
        Err(Failure::Other(why.into()))
    })
}

impl Session {
    pub(super) fn schedule(&mut self, waiter: Waiter, delay: Duration) {
        self.sync_by(Instant::now() + delay);
        self.waiters.push(waiter);
    }

    fn sync_by(&mut self, due: Instant) {
        self.sync_at = Some(self.sync_at.map_or(due, |earlier| earlier.min(due)));
    }

    pub(super) fn sync(&mut self) {
        self.sync_at = None;
        self.disk_due = None;
        let is_overdue = self
            .held
            .as_ref()
            .is_some_and(|held| held.since.elapsed() > LONGEST_HOLD);
        match self.sources.watcher.hold() {
            _ if is_overdue => self.sources.watcher.stop_holding(),
            None | Some(Hold::Moment(_)) => {}
            Some(hold) => return self.put_off(&hold, HOLD_INTERVAL),
        }
        self.sources.refresh(&mut self.db);
        self.withdraw_undone_hints(None);
        // What was called pending needs a last word, even if it has come to nothing.
        let is_pending = self.held.as_ref().is_some_and(|held| held.is_reported);
        let is_wanted = is_pending || !self.waiters.is_empty() || self.sources.has_news();
        let diffed = is_wanted.then(|| without_crashing(|| self.diff()));
        if !is_overdue && !self.has_read_whole_change() {
            return self.put_off(&Hold::Writes, Duration::ZERO);
        }
        self.held = None;
        let since = self.disk_since.take().unwrap_or_else(Instant::now);
        let mut waiters = std::mem::take(&mut self.waiters);
        if let Some(files) = self.sources.take_news().or(is_pending.then(Vec::new)) {
            waiters.push(Waiter::Disk { since, files });
        }
        let only_catches_up = waiters
            .iter()
            .all(|waiter| matches!(waiter, Waiter::CatchUp));
        match diffed {
            None => {}
            Some(Err(failure)) => self.conclude(waiters, Report::of_failure(&self.db, failure)),
            // Even an empty patch must be sent if it is to replace one that is waiting.
            Some(Ok((patch, snapshot))) if patch.is_empty() && self.flights.is_empty() => {
                self.sources.installed(&self.db, snapshot);
                self.sources.overlay_edits.clear();
                self.conclude(waiters, Report::default());
            }
            // Nothing has been saved that this client knows of, so the other has the newer view.
            Some(Ok(_)) if only_catches_up => {}
            Some(Ok((patch, snapshot))) => self.launch(patch, snapshot, waiters),
        }
    }

    /// Whether the files have stayed as they were read, and no more writes are expected.
    fn has_read_whole_change(&self) -> bool {
        let watcher = &self.sources.watcher;
        match watcher.hold() {
            None => {}
            Some(Hold::Moment(until)) => {
                std::thread::sleep(until.saturating_duration_since(Instant::now()));
                if watcher.hold().is_some() {
                    return false;
                }
            }
            Some(_) => return false,
        }
        !watcher.has_changes()
    }

    fn put_off(&mut self, hold: &Hold, delay: Duration) {
        let now = Instant::now();
        self.sync_by(now + delay);
        let held = self.held.get_or_insert(Held {
            since: now,
            is_reported: false,
        });
        if !held.is_reported && self.is_announced && now > held.since + PENDING_AFTER {
            held.is_reported = true;
            self.notices
                .push(Notice::Reloaded(Report::pending(hold.to_string())));
        }
    }

    fn diff(&mut self) -> Result<(Patch, Snapshot), Failure> {
        let (mut patch, snapshot) = self.diff_code()?;
        patch.texts = self
            .sources
            .text_changes(&self.db, &self.manifest, &snapshot);
        Ok((patch, snapshot))
    }

    fn diff_code(&mut self) -> Result<(Patch, Snapshot), Failure> {
        if let Some(patch) = self.take_foreseen() {
            return Ok((patch, self.sources.snapshot(&self.db, None)));
        }
        let installed = &self.manifest.overlays;
        let overlays = self.sources.wanted_overlays(&self.db, installed);
        self.sources.apply_overlays(&mut self.db, &overlays);
        if let Some((functions, files)) = self.sources.only_bodies(&self.db, installed) {
            self.check_bodies(&functions, &files)?;
            let patch = self.differ().bodies(&functions, &files)?;
            self.preload(&patch);
            return Ok((patch, self.sources.snapshot(&self.db, None)));
        }
        let mut errors = self.check_all();
        errors.retain(Diagnostic::is_error);
        if !errors.is_empty() {
            return Err(Failure::Diagnostics(errors));
        }
        let mut patch = self.differ().whole()?;
        let mut libraries = std::mem::take(&mut self.sources.libraries);
        let linked = self.differ().add_links(&mut patch, &mut libraries);
        self.sources.watch_libraries(libraries);
        linked?;
        patch.overlays = (overlays != self.manifest.overlays).then_some(overlays);
        Ok((patch, self.sources.snapshot(&self.db, Some(self.root))))
    }

    /// Checking finds the program's files, any of which may change before it is watched.
    fn check_all(&mut self) -> Vec<Diagnostic> {
        loop {
            self.root = File::reached_by(&self.db, Path::new(&self.manifest.origin.root));
            let diagnostics = program::diagnostics(&self.db, self.root);
            if !self.sources.watch_all(&mut self.db, self.root) {
                return diagnostics;
            }
        }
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
    pub(super) fn rehearse(&self) {
        let patch = Patch {
            code: self.differ().sample_code().unwrap_or_default(),
            ..Patch::default()
        };
        let request = Request::Redefine(Box::new(patch));
        std::hint::black_box(flan_wire::framing::frame(None, &request));
    }
}
