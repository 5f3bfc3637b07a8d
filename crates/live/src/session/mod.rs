//! One client's conversation with one program.

mod control;
mod evaluate;
mod flights;
mod foresight;
mod forms;
mod questions;
mod report;
mod saves;
mod sources;
mod sync;
mod watches;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use evaluate::{Expression, Ticket};
use flan_analysis::{Database, File};
use flan_codegen::Backend;
use flan_wire::manifest::Manifest;
use flan_wire::memory::Leak;
use flan_wire::messages::{Attached, Event, Hints, Request, Stop};
use flan_wire::outcome::Stale;
pub use report::{Report, StaleCode, Status};
use rustc_hash::FxHashMap;
pub use saves::Writes;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
pub use watches::Watched;

use self::evaluate::Evaluations;
use self::flights::Flight;
use self::foresight::Foreseen;
use self::questions::Asking;
use self::saves::Waiter;
use self::sources::Sources;
use self::sync::Held;
use self::watches::Watches;
use crate::connection::{self, Connection, Greeting, Incoming};
use crate::diff::Differ;
use crate::disk::Disk;
use crate::optimiser::Optimiser;

/// What a session has to tell its owner.
#[derive(Debug)]
pub enum Notice {
    /// The program is as up to date as it can be made. With what that took.
    Attached(Report),
    Reloaded(Report),
    /// Another client has changed the program.
    Changed(Report),
    /// Some old code can no longer run, or can again. With all that still can.
    Stale(Vec<StaleCode>),
    /// All the forms that now leak frame after frame.
    Leaks(Vec<Leak>),
    Stopped(Stop),
    Resumed,
    Parked(Option<i32>),
    Watched(Vec<Watched>),
    AwaitsInput(bool),
    /// Always the last. With the exit status, if the program had the chance to say.
    Ended(Option<i32>),
}

type Then<T> = Box<dyn FnOnce(&mut Session, T) + Send>;

pub struct Session {
    pub pid: u32,
    pub db: Database,
    pub root: File,
    /// The stop that the program is in.
    pub stop: Option<Stop>,
    pub is_parked: bool,
    /// What `main` returned when it last parked.
    park_status: Option<i32>,
    /// Until attaching has been announced, the program's state is only recorded. It is told once, after that.
    is_announced: bool,
    /// What compiles a save.
    backend: Backend,
    manifest: Manifest,
    hints: Hints,
    /// Those whose renames have reached the disk.
    saved_hints: Vec<u64>,
    stale: Vec<Stale>,
    /// Those that were found before attaching was announced.
    untold_leaks: Vec<Leak>,
    connection: Connection,
    deliver: Arc<dyn Fn(Incoming) + Send + Sync>,
    optimiser: Optimiser,
    sources: Sources,
    notices: Vec<Notice>,
    exit_status: Option<i32>,
    last_request: u64,
    replies: FxHashMap<u64, Then<Result<Box<RawValue>, String>>>,
    /// Those who want the next sync, and when it is to be.
    waiters: Vec<Waiter>,
    sync_at: Option<Instant>,
    /// When the earliest change on disk that has not been acted on was found, and when it is to be.
    disk_since: Option<Instant>,
    disk_due: Option<Instant>,
    held: Option<Held>,
    flights: Vec<Flight>,
    foreseen: Option<Foreseen>,
    /// What must wait until the manifest is known to be the program's.
    deferred: Vec<Then<()>>,
    is_fetching: bool,
    /// The generation of the newest patch whose outcome has arrived. A fetched manifest can be ahead of it.
    heard_generation: u64,
    asking: Asking,
    /// Whether the next sync is to drop all values.
    resets: bool,
    reruns: control::Reruns,
    evaluations: Evaluations,
    watches: Watches,
}

impl Session {
    /// Attaches to a program and starts bringing it up to date. `db` is one from an earlier session or from the
    /// program's build, which saves checking everything again. All that `deliver` is given must be received.
    pub fn attach(
        greeting: Greeting,
        db: Option<Database>,
        deliver: impl Fn(Incoming) + Send + Sync + 'static,
    ) -> Session {
        let deliver = Arc::new(deliver);
        let Greeting {
            pid,
            attached,
            reader,
            connection,
        } = greeting;
        let Attached {
            manifest,
            hints,
            stale,
            leaks,
            state,
        } = attached;
        connection::listen(reader, deliver.clone());
        let mut db = db.unwrap_or_else(|| Database::new(Disk));
        let backend = if std::env::var_os("FLAN_QUICK_TIER").is_some_and(|tier| tier == "llvm") {
            Backend::Llvm(0)
        } else {
            Backend::X86
        };
        let mut session = Session {
            pid,
            sources: Sources::new(&mut db),
            root: File::reached_by(&db, Path::new(&manifest.origin.root)),
            heard_generation: manifest.generation,
            db,
            stop: None,
            is_parked: false,
            park_status: None,
            is_announced: false,
            backend,
            manifest,
            hints,
            stale,
            untold_leaks: leaks,
            optimiser: Optimiser::start(connection.clone()),
            connection,
            deliver,
            notices: Vec::new(),
            exit_status: None,
            last_request: 0,
            replies: FxHashMap::default(),
            waiters: Vec::new(),
            sync_at: None,
            disk_since: None,
            disk_due: None,
            held: None,
            flights: Vec::new(),
            foreseen: None,
            deferred: Vec::new(),
            is_fetching: false,
            saved_hints: Vec::new(),
            asking: Asking::default(),
            resets: false,
            reruns: Default::default(),
            evaluations: Evaluations::default(),
            watches: Watches::default(),
        };
        if let Some(state) = state {
            session.event(state);
        }
        session.schedule(Waiter::Attach, Duration::ZERO);
        session
    }

    /// Leaves the program running. Requests that are still open fail.
    pub fn detach(mut self) -> Database {
        self.connection.close();
        self.abandon("detached from the program");
        self.db
    }

    pub fn receive(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Event(event) => self.event(event),
            Incoming::Reply(id, result) => {
                if let Some(then) = self.replies.remove(&id) {
                    then(self, result);
                }
            }
            Incoming::Disk => self.changed_on_disk(),
            Incoming::Closed => {
                self.abandon("the program has ended");
                self.notices.push(Notice::Ended(self.exit_status));
            }
        }
    }

    /// When [`Session::advance`] must next be called, if nothing arrives before.
    pub fn deadline(&self) -> Option<Instant> {
        let sync = self.next_sync();
        self.flights
            .iter()
            .filter_map(|flight| flight.due)
            .chain(sync)
            .chain(self.watches.due)
            .min()
    }

    /// Does what is due, and gives what there is to tell. To be called after any number of the other methods.
    pub fn advance(&mut self) -> Vec<Notice> {
        let now = Instant::now();
        if self.next_sync().is_some_and(|due| due <= now) {
            self.sync();
        }
        self.report_pending(now);
        self.refresh_watches(now);
        if self.is_settled() {
            self.run_deferred();
        }
        // Something other than a sync has read the files.
        if self.disk_due.is_none() && self.sync_at.is_none() && self.sources.has_news() {
            self.changed_on_disk();
        }
        std::mem::take(&mut self.notices)
    }

    fn next_sync(&self) -> Option<Instant> {
        let due = self.sync_at.into_iter().chain(self.disk_due).min();
        due.filter(|_| self.is_informed())
    }

    fn run_deferred(&mut self) {
        for then in std::mem::take(&mut self.deferred) {
            then(self, ());
        }
    }

    /// Whether it has the manifest, and the outcome of every patch that went into it.
    fn is_informed(&self) -> bool {
        !self.is_fetching && self.heard_generation >= self.manifest.generation
    }

    /// Whether no change to the program is expected at any moment.
    fn is_settled(&self) -> bool {
        self.is_informed()
            && self.waiters.is_empty()
            && self.flights.iter().all(|flight| flight.due.is_none())
    }

    fn differ(&self) -> Differ<'_> {
        Differ {
            db: &self.db,
            root: self.root,
            manifest: &self.manifest,
            hints: &self.hints,
            answers: &self.asking.answers,
            backend: self.backend,
        }
    }

    fn stale_code(&self) -> Vec<StaleCode> {
        let all = self.stale.iter();
        all.map(|stale| StaleCode::new(&self.db, stale)).collect()
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Redefined(outcome) => self.redefined(outcome),
            Event::Postponed {
                id,
                reason,
                is_examined,
            } => self.postponed(id, reason, is_examined),
            Event::Hinted(hints) => self.hints = hints,
            Event::StaleChanged { stale } => {
                self.stale = stale;
                self.notices.push(Notice::Stale(self.stale_code()));
            }
            Event::LeaksChanged { leaks } if self.is_announced => {
                self.notices.push(Notice::Leaks(leaks))
            }
            Event::LeaksChanged { leaks } => self.untold_leaks = leaks,
            Event::Exited { status } => self.exit_status = status,
            Event::Sampled { hot } => {
                for key in &hot {
                    self.optimiser.request(&self.db, &self.manifest, key);
                }
            }
            Event::AwaitsInput { waiting } => self.notices.push(Notice::AwaitsInput(waiting)),
            Event::Stopped(stop) => self.enter(Notice::Stopped(stop)),
            Event::Resumed {} => self.enter(Notice::Resumed),
            Event::Parked { status } => {
                self.park_status = status;
                self.enter(Notice::Parked(status));
            }
        }
    }

    /// The program has stopped, resumed or parked.
    fn enter(&mut self, state: Notice) {
        self.stop = match &state {
            Notice::Stopped(stop) => Some(stop.clone()),
            _ => None,
        };
        self.is_parked = matches!(state, Notice::Parked(_));
        if self.is_announced {
            self.notices.push(state);
        }
    }

    /// Sends a request, and gives its id.
    fn request<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        then: impl FnOnce(&mut Session, Result<T, String>) + Send + 'static,
    ) -> u64 {
        self.last_request += 1;
        let parse =
            |raw: Box<RawValue>| serde_json::from_str(raw.get()).map_err(|error| error.to_string());
        self.replies.insert(
            self.last_request,
            Box::new(move |session, result| then(session, result.and_then(parse))),
        );
        self.connection.send(Some(self.last_request), request);
        self.last_request
    }

    /// Fails everything that is waiting for the program, and whatever that starts in turn.
    fn abandon(&mut self, why: &str) {
        while !self.replies.is_empty()
            || !self.deferred.is_empty()
            || !self.flights.is_empty()
            || !self.waiters.is_empty()
        {
            self.run_deferred();
            for then in std::mem::take(&mut self.replies).into_values() {
                then(self, Err(why.into()));
            }
            self.refuse_all(why);
        }
    }
}
