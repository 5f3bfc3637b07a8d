//! The thread that owns the saved files' database: it finds the program, and drives the session with it.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use flan_analysis::{Database, File, program};
use flan_live::disk::Disk;
use flan_live::session::Ticket;
use flan_live::{Greeting, Notice, Session, Writes};
use flan_syntax::Tree;
use flan_wire::messages::Status;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;
use tower_lsp::lsp_types::MessageType;

use super::notices::Shown;
use super::requests::Reply;
use super::{Live, Settings};
use crate::outbox::Outbox;

const SEARCH_INTERVAL: Duration = Duration::from_millis(250);
/// While other buffers of the program are unsaved, a save waits this long to see whether it is part of a Save All.
const SAVE_ALL_WINDOW: Duration = Duration::from_millis(40);

pub(super) type Task = Box<dyn FnOnce(&mut Worker) + Send>;

pub(super) struct Worker {
    pub live: Live,
    pub outbox: Outbox,
    pub settings: Settings,
    pub session: Option<Session>,
    pub shown: Shown,
    pub unsaved: FxHashSet<PathBuf>,
    /// The buffer that is likeliest to be saved next, until the session has got ready for that.
    pub typed: Option<(PathBuf, Tree)>,
    /// The evaluations in progress, by the number of their request.
    pub tickets: FxHashMap<u64, Ticket>,
    /// The `flan/attach` that is answered once the program is up to date.
    pub attaching: Option<Reply>,
    /// From the last session, so that attaching again after a restart checks nothing twice.
    spare: Option<Database>,
    /// Counts sessions, so that what an earlier one's program says is ignored.
    epoch: u64,
    /// The program named on the command line. With one, no other is looked for.
    named: Option<u32>,
    search_at: Option<Instant>,
    open: FxHashSet<PathBuf>,
    /// Programs that are not to be attached unasked, and those that the user was last asked about.
    declined: FxHashSet<u32>,
    offered: Vec<u32>,
    /// Whether each root outside the workspace imports an open file.
    related: FxHashMap<String, bool>,
}

impl Worker {
    pub fn new(live: Live, outbox: Outbox, named: Option<u32>) -> Worker {
        Worker {
            live,
            outbox,
            settings: Settings::default(),
            session: None,
            shown: Shown::default(),
            unsaved: FxHashSet::default(),
            typed: None,
            tickets: FxHashMap::default(),
            attaching: None,
            spare: None,
            epoch: 0,
            named,
            search_at: None,
            open: FxHashSet::default(),
            declined: FxHashSet::default(),
            offered: Vec::new(),
            related: FxHashMap::default(),
        }
    }

    pub fn run(&mut self, tasks: &Receiver<Task>) {
        loop {
            match self.next_task(tasks) {
                Ok(task) => task(self),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            // All that is queued goes first, so that saves which arrive together are one patch.
            for task in tasks.try_iter() {
                task(self);
            }
            if self.session.is_none() && self.search_at.is_some_and(|due| due <= Instant::now()) {
                self.search();
            }
            self.advance();
            if let Some((path, text)) = self.typed.take()
                && let Some(session) = &mut self.session
                && self.unsaved.contains(&path)
            {
                session.foresee(&path, &text);
            }
        }
    }

    fn next_task(&self, tasks: &Receiver<Task>) -> Result<Task, RecvTimeoutError> {
        let deadline = match &self.session {
            Some(session) => session.deadline(),
            None => self.search_at,
        };
        match deadline {
            Some(deadline) => {
                tasks.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            }
            None => Ok(tasks.recv()?),
        }
    }

    fn advance(&mut self) {
        let Some(session) = &mut self.session else {
            return;
        };
        for notice in session.advance() {
            let has_ended = matches!(notice, Notice::Ended(_));
            self.tell(notice);
            if has_ended {
                self.leave();
            }
        }
    }

    pub fn initialized(&mut self, settings: Settings) {
        self.settings = settings;
        let Some(pid) = self.named else {
            self.search_at = Some(Instant::now());
            return;
        };
        if let Err(why) = self.attach(pid) {
            self.outbox
                .show(MessageType::ERROR, format!("Cannot attach: {why}"));
        }
    }

    pub fn opened(&mut self, path: PathBuf) {
        self.open.insert(path);
        self.related.retain(|_, is_related| *is_related);
    }

    pub fn saved(&mut self, path: PathBuf) {
        self.unsaved.remove(&path);
        if let Some(session) = &mut self.session {
            let expects_more = self.unsaved.iter().any(|other| session.has_file(other));
            let delay = if expects_more {
                SAVE_ALL_WINDOW
            } else {
                Duration::ZERO
            };
            session.saved(path, delay);
        }
    }

    /// If it fails, the program that was attached stays so.
    pub fn attach(&mut self, pid: u32) -> Result<(), String> {
        let live = self.live.clone();
        let epoch = self.epoch + 1;
        let greeting = Greeting::wait_for(pid)?;
        let mut session = Session::attach(greeting, self.spare.take(), move |incoming| {
            live.queue(move |worker| {
                if let Some(session) = &mut worker.session
                    && worker.epoch == epoch
                {
                    session.receive(incoming);
                }
            });
        });
        session.follow_disk(Writes::MayBeAnnounced);
        self.detach();
        self.session = Some(session);
        self.epoch = epoch;
        Ok(())
    }

    pub fn detach(&mut self) {
        if let Some(pid) = self.leave() {
            self.declined.insert(pid);
            self.outbox.notify("flan/didDetach", json!({"pid": pid}));
        }
    }

    fn leave(&mut self) -> Option<u32> {
        let session = self.session.take()?;
        let pid = session.pid;
        if let Some(reply) = self.attaching.take() {
            reply.fail("the program has gone".into());
        }
        self.spare = Some(session.detach());
        self.shown = Shown::default();
        self.outbox.set_live_diagnostics(Vec::new());
        Some(pid)
    }

    fn is_ours(&mut self, program: &Status) -> bool {
        let root = PathBuf::from(&program.root);
        let imports_open_file = || {
            let db = Database::new(Disk);
            program::user_files(&db, File::at(&db, &root))
                .any(|file| self.open.contains(file.path(&db)))
        };
        if self
            .settings
            .roots
            .iter()
            .any(|folder| root.starts_with(folder))
        {
            return true;
        }
        if self.open.is_empty() {
            return false;
        }
        let related = self.related.entry(program.root.clone());
        *related.or_insert_with(imports_open_file)
    }

    /// Attaches to the one dev program of this project, or asks which if there are several.
    fn search(&mut self) {
        self.search_at = Some(Instant::now() + SEARCH_INTERVAL);
        let mut found = flan_live::programs();
        found.retain(|program| self.is_ours(program) && !self.declined.contains(&program.pid));
        let pids: Vec<u32> = found.iter().map(|program| program.pid).collect();
        let is_new = pids.iter().any(|pid| !self.offered.contains(pid));
        match pids[..] {
            [] => {}
            [pid] => self.attach_unasked(pid),
            _ if !is_new => {}
            _ if self.settings.plugin => self
                .outbox
                .notify("flan/didFindPrograms", json!({"programs": found})),
            _ => self.ask_which(&found),
        }
        self.offered = pids;
    }

    fn ask_which(&self, programs: &[Status]) {
        let question =
            "Several programs of this project are running. Which should follow your saves?";
        let choices = programs
            .iter()
            .map(|program| format!("{} ({})", program.root, program.pid))
            .collect();
        let pids: Vec<u32> = programs.iter().map(|program| program.pid).collect();
        let live = self.live.clone();
        self.outbox.ask(question.into(), choices, move |choice| {
            if let Some(choice) = choice {
                live.queue(move |worker| worker.attach_unasked(pids[choice]));
            }
        });
    }

    fn attach_unasked(&mut self, pid: u32) {
        if let Err(why) = self.attach(pid) {
            self.declined.insert(pid);
            self.outbox
                .show(MessageType::WARNING, format!("Cannot attach: {why}"));
        }
    }

    pub fn cancel(&mut self, number: u64) {
        if let Some(ticket) = self.tickets.remove(&number)
            && let Some(session) = &mut self.session
        {
            session.cancel(ticket);
        }
    }
}
