//! Who is waiting to hear of a save, and what each is told.
//!
//! A save is known by the hash of its text, which its patch carries and the program echoes. So it gets the report of
//! the patch that brought it in, whichever client sent that and in whichever order the news arrives.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use flan_analysis::File;

use super::{Notice, Report, Session, Status, Then};

pub(super) enum Waiter {
    Attach,
    /// A save that an editor has announced.
    Save {
        since: Instant,
        file: File,
    },
    /// Changes that the watcher has found. A link or a linked file is not among the `files`.
    Disk {
        since: Instant,
        files: Vec<File>,
    },
    /// It only learns what another client has done, and never sends a patch.
    CatchUp,
    Request {
        since: Instant,
        then: Then<Report>,
    },
}

/// What a write of a source file means when no editor announces it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    /// It is a save, which is reported even if the text is the same.
    AreSaves,
    /// An editor's word of it may be on its way. Failing that, it is a save if the text differs.
    MayBeAnnounced,
}

/// How long an editor is given to announce a save that the watcher has seen.
const TIME_TO_ANNOUNCE: Duration = Duration::from_millis(200);
/// Each further write starts that time again, but not for ever.
const LONGEST_DEBOUNCE: Duration = Duration::from_secs(1);

impl Session {
    /// An editor has saved a file. The sync waits for `delay`, in case others are being saved with it.
    pub fn saved(&mut self, path: PathBuf, delay: Duration) {
        let since = Instant::now();
        let file = File::named(&self.db, &path.to_string_lossy());
        self.sources.drop_unsaved_forms(&self.db, file);
        self.sources.watcher.announce(&path);
        if !self.hints.list.is_empty() {
            self.sources.refresh(&mut self.db);
            self.withdraw_undone_hints(Some(file));
        }
        self.schedule(Waiter::Save { since, file }, delay);
    }

    /// Keeps the program up to date with its files, whatever changes them.
    pub fn follow_disk(&mut self, writes: Writes) {
        self.sources.writes = writes;
        let deliver = self.deliver.clone();
        self.sources
            .watcher
            .follow(move || deliver(crate::Incoming::Disk));
    }

    pub(super) fn changed_on_disk(&mut self) {
        // A sync may have taken the changes already.
        if !self.sources.watcher.has_changes() && !self.sources.has_news() {
            return;
        }
        let delay = match self.sources.writes {
            Writes::AreSaves => Duration::ZERO,
            Writes::MayBeAnnounced => TIME_TO_ANNOUNCE,
        };
        let now = Instant::now();
        let since = *self.disk_since.get_or_insert(now);
        self.disk_due = Some(now.min(since + LONGEST_DEBOUNCE) + delay);
    }

    /// Brings the program up to date now.
    pub fn reload(&mut self, then: impl FnOnce(&mut Session, Report) + Send + 'static) {
        let waiter = Waiter::Request {
            since: Instant::now(),
            then: Box::new(then),
        };
        self.schedule(waiter, Duration::ZERO);
    }

    /// Tells each waiter what came of a sync.
    pub(super) fn conclude(&mut self, waiters: Vec<Waiter>, mut report: Report) {
        if waiters
            .iter()
            .all(|waiter| matches!(waiter, Waiter::CatchUp))
        {
            return;
        }
        self.resets = false;
        self.asking.hear(report.question.clone());
        report.stale = self.stale_code();
        // Changes on disk get one report between them, and none if it would repeat another.
        let mut is_told = waiters
            .iter()
            .any(|waiter| matches!(waiter, Waiter::Save { .. } | Waiter::Attach));
        let has_caught_up = waiters
            .iter()
            .any(|waiter| matches!(waiter, Waiter::CatchUp));
        let is_unchanged = report.status == Status::Unchanged;
        let timed = |report: &Report, since: Instant| Report {
            took: since.elapsed(),
            ..report.clone()
        };
        for waiter in waiters {
            match waiter {
                Waiter::CatchUp => {}
                Waiter::Attach => self.announce(report.clone()),
                Waiter::Request { since, then } => then(self, timed(&report, since)),
                Waiter::Save { since, file } => {
                    let earlier = self.sources.applied_by(file).filter(|_| is_unchanged);
                    let report = Report {
                        stale: report.stale.clone(),
                        ..timed(earlier.unwrap_or(&report), since)
                    };
                    self.sources.forget_application(file);
                    self.notices.push(Notice::Reloaded(report));
                }
                Waiter::Disk { since, files } => {
                    // The patch that brought it in was reported when it did.
                    let is_applied = |&file| self.sources.applied_by(file).is_some();
                    let is_known =
                        files.iter().any(is_applied) || (files.is_empty() && has_caught_up);
                    is_told |= is_unchanged && is_known;
                    if !is_told {
                        self.notices.push(Notice::Reloaded(timed(&report, since)));
                    }
                    is_told = true;
                }
            }
        }
    }

    pub(super) fn announce(&mut self, report: Report) {
        if !report.status.is_failure() {
            self.rehearse();
        }
        self.notices.push(Notice::Attached(report));
        if !self.untold_leaks.is_empty() {
            let leaks = std::mem::take(&mut self.untold_leaks);
            self.notices.push(Notice::Leaks(leaks));
        }
        self.is_announced = true;
        if let Some(stop) = &self.stop {
            self.notices.push(Notice::Stopped(stop.clone()));
        } else if self.is_parked {
            self.notices.push(Notice::Parked(self.park_status));
        }
    }
}
