//! Patches that have been sent, and the outcomes of everyone's.

use std::time::{Duration, Instant};

use flan_wire::messages::{Attached, Request};
use flan_wire::outcome::{Outcome, Verdict};
use flan_wire::patch::Patch;

use super::questions::Asking;
use super::saves::Waiter;
use super::sources::Snapshot;
use super::{Notice, Report, Session, Status};

pub(super) const PENDING_AFTER: Duration = Duration::from_secs(1);

/// A patch whose outcome is not known yet.
pub(super) struct Flight {
    patch: Patch,
    snapshot: Snapshot,
    waiters: Vec<Waiter>,
    /// When to say that it is pending.
    pub due: Option<Instant>,
    /// A later patch, perhaps another client's, has taken its place.
    is_superseded: bool,
    /// Which other thread it is waiting for, if the program has said so.
    obstacle: Option<String>,
    is_examined: bool,
}

impl Report {
    pub(super) fn pending(reason: String) -> Report {
        Report {
            status: Status::Pending,
            reason: Some(reason),
            took: PENDING_AFTER,
            ..Report::default()
        }
    }
}

impl Session {
    pub(super) fn launch(&mut self, mut patch: Patch, snapshot: Snapshot, waiters: Vec<Waiter>) {
        patch.has_c_let_go = self.asking.has_c_let_go;
        patch.reset = self.resets;
        patch.is_unasked = waiters
            .iter()
            .all(|waiter| matches!(waiter, Waiter::Disk { .. }));
        if patch.news.is_news() {
            patch.saves = self.sources.texts_brought_in(&self.db, &snapshot);
        }
        let request = Request::Redefine(Box::new(patch));
        self.connection.send(None, &request);
        if let Request::Redefine(patch) = request {
            self.flights.push(Flight {
                patch: *patch,
                snapshot,
                waiters,
                due: Some(Instant::now() + PENDING_AFTER),
                is_superseded: false,
                obstacle: None,
                is_examined: false,
            });
        }
    }

    pub(super) fn postponed(&mut self, id: u64, reason: String, is_examined: bool) {
        let mut flights = self.flights.iter_mut();
        if let Some(flight) = flights.find(|flight| flight.patch.id == id) {
            if flight.is_examined && !is_examined {
                return;
            }
            // On a busy machine it may have been called pending before the real reason was known.
            if is_examined && !flight.is_examined && flight.due.is_none() {
                let report = Report::pending(reason.clone());
                self.notices.push(Notice::Reloaded(report));
            }
            flight.is_examined = is_examined;
            flight.obstacle = Some(reason);
            // A thread that outlasts `main` is in the way, and may be for long.
            if !flight.patch.reset {
                self.finish_rerun();
            }
        }
    }

    pub(super) fn redefined(&mut self, outcome: Outcome) {
        if outcome.verdict == Verdict::Installed {
            self.heard_generation = self.heard_generation.max(outcome.generation);
            self.stale.clone_from(&outcome.stale);
        }
        let own = self
            .flights
            .iter()
            .position(|flight| flight.patch.id == outcome.id);
        match (own, &outcome.verdict) {
            (Some(index), Verdict::Superseded) => {
                self.flights[index].is_superseded = true;
                self.flights[index].due = None;
            }
            (None, Verdict::Superseded) => {}
            (Some(index), Verdict::Outdated) => {
                let flight = self.flights.remove(index);
                self.retry_superseded();
                for waiter in flight.waiters {
                    self.schedule(waiter, Duration::ZERO);
                }
            }
            (Some(index), _) => {
                let flight = self.flights.remove(index);
                self.own_outcome(flight, outcome);
            }
            (None, _) if self.adopt_evaluation(&outcome) => self.retry_superseded(),
            (None, verdict) => {
                // The other client may have read the files before the saves that its patch displaced.
                self.retry_superseded();
                if *verdict == Verdict::Installed {
                    self.foreign_install(outcome);
                }
            }
        }
    }

    fn own_outcome(&mut self, flight: Flight, outcome: Outcome) {
        let Flight {
            patch,
            snapshot,
            waiters,
            ..
        } = flight;
        let is_over_running = snapshot.is_of_running;
        let is_installed = outcome.verdict == Verdict::Installed;
        if is_installed && outcome.generation > self.manifest.generation {
            self.manifest.apply(&patch);
        }
        let report = Report::of_outcome(&self.db, self.root, outcome);
        if is_installed {
            self.sources.record_applied(&self.db, &patch.saves, &report);
            self.sources.installed(&self.db, snapshot);
            self.sources.keep_edits_not_in(&self.manifest.overlays);
        }
        if is_over_running {
            self.retry_superseded();
        }
        let mut all = self.take_superseded();
        all.extend(waiters);
        self.conclude(all, report);
    }

    fn foreign_install(&mut self, mut outcome: Outcome) {
        if outcome.generation > self.manifest.generation {
            self.fetch_manifest();
        }
        let texts = std::mem::take(&mut outcome.texts);
        let report = Report::of_outcome(&self.db, self.root, outcome);
        self.sources.record_applied(&self.db, &texts, &report);
        if !texts.is_empty() {
            self.asking = Asking::default();
        }
        self.notices.push(Notice::Changed(report));
    }

    fn take_superseded(&mut self) -> Vec<Waiter> {
        self.flights
            .extract_if(.., |flight| flight.is_superseded)
            .flat_map(|flight| flight.waiters)
            .collect()
    }

    fn retry_superseded(&mut self) {
        for waiter in self.take_superseded() {
            self.schedule(waiter, Duration::ZERO);
        }
    }

    /// Asks the program what it is running, now that another client has changed that.
    fn fetch_manifest(&mut self) {
        self.sources.lose_track();
        self.schedule(Waiter::CatchUp, Duration::ZERO);
        if self.is_fetching {
            return;
        }
        self.is_fetching = true;
        self.request(
            &Request::Attach {},
            |session, attached: Result<Attached, String>| {
                session.is_fetching = false;
                if let Ok(attached) = attached {
                    session.manifest = attached.manifest;
                    session.hints = attached.hints;
                }
            },
        );
    }

    /// Whether a save has been waiting for the program for a while.
    pub(super) fn has_pending_save(&self) -> bool {
        self.flights
            .iter()
            .any(|flight| flight.due.is_none() && !flight.is_superseded)
    }

    /// Asks what became of the last save, if another client has applied that without anybody's asking.
    pub fn claim(&mut self, then: impl FnOnce(&mut Session, Option<Report>) + Send + 'static) {
        self.request(
            &Request::Claim {},
            |session, reply: Result<Option<Outcome>, String>| {
                let report = reply.ok().flatten().map(|outcome| Report {
                    stale: session.stale_code(),
                    ..Report::of_outcome(&session.db, session.root, outcome)
                });
                then(session, report)
            },
        );
    }

    pub(super) fn report_pending(&mut self, now: Instant) {
        let is_due = |flight: &&mut Flight| flight.due.is_some_and(|due| due <= now);
        let Some(flight) = self.flights.iter_mut().find(is_due) else {
            return;
        };
        flight.due = None;
        let reason = if let Some(obstacle) = &flight.obstacle {
            obstacle
        } else if self.stop.is_some() {
            "the stopped code uses the old layout; `skip-frame` or `abort` lets the save in"
        } else if flight.patch.types.is_empty() {
            "the program has not reached a frame boundary"
        } else {
            "the program has not reached a frame boundary, or the next iteration of its frame loop"
        };
        let report = Report::pending(reason.into());
        // One that is stuck must still be attached, or it could not be paused.
        let mut waiters = flight.waiters.iter_mut();
        if let Some(attach) = waiters.find(|waiter| matches!(waiter, Waiter::Attach)) {
            *attach = Waiter::Save {
                since: now - PENDING_AFTER,
                file: self.root,
            };
            self.announce(report);
        } else {
            self.notices.push(Notice::Reloaded(report));
        }
    }

    pub(super) fn refuse_all(&mut self, why: &str) {
        let sent = self.flights.drain(..).flat_map(|flight| flight.waiters);
        let mut waiters: Vec<Waiter> = sent.chain(self.waiters.drain(..)).collect();
        waiters.retain(|waiter| matches!(waiter, Waiter::Save { .. } | Waiter::Request { .. }));
        self.sync_at = None;
        self.disk_due = None;
        self.conclude(waiters, Report::refused(why.into()));
    }
}
