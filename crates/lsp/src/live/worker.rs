//! The thread that owns the saved files' database: it finds the program, and drives the session with it.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use flan_analysis::{Database, File, program};
use flan_live::disk::Disk;
use flan_live::session::Ticket;
use flan_live::{Notice, Session};
use flan_protocol::messages::Status;
use flan_syntax::Tree;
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
/// An editor's word that it saved a file may come after its word that the file changed.
const DISK_WINDOW: Duration = Duration::from_millis(200);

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
        let (settings, session, shown, unsaved, tickets, attaching) = Default::default();
        let (spare, search_at, open, declined, offered, related) = Default::default();
        Worker {
            live,
            outbox,
            settings,
            session,
            shown,
            unsaved,
            typed: None,
            tickets,
            attaching,
            spare,
            epoch: 0,
            named,
            search_at,
            open,
            declined,
            offered,
            related,
        }
    }

    pub fn run(&mut self, tasks: &Receiver<Task>) {
        loop {
            let deadline = self
                .session
                .as_ref()
                .map_or(self.search_at, Session::deadline);
            match deadline.map_or_else(
                || Ok(tasks.recv()?),
                |deadline| tasks.recv_timeout(deadline.saturating_duration_since(Instant::now())),
            ) {
                Err(RecvTimeoutError::Disconnected) => return,
                // All that is queued goes first, so that saves which arrive together are one patch.
                first => first
                    .into_iter()
                    .chain(tasks.try_iter())
                    .for_each(|task| task(self)),
            }
            if self.session.is_none() && self.search_at.is_some_and(|due| due <= Instant::now()) {
                self.search();
            }
            for notice in self
                .session
                .as_mut()
                .map(Session::advance)
                .unwrap_or_default()
            {
                let has_ended = matches!(notice, Notice::Ended(_));
                self.tell(notice);
                has_ended.then(|| self.leave());
            }
            if let (Some((path, text)), Some(session)) = (self.typed.take(), &mut self.session)
                && self.unsaved.contains(&path)
            {
                session.foresee(&path, &text);
            }
        }
    }

    pub fn initialized(&mut self, settings: Settings) {
        self.settings = settings;
        match self.named {
            Some(pid) => self.attach(pid).unwrap_or_else(|why| {
                self.outbox
                    .show(MessageType::ERROR, format!("Cannot attach: {why}"))
            }),
            None => self.search_at = Some(Instant::now()),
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
            session.saved(
                path,
                if expects_more {
                    SAVE_ALL_WINDOW
                } else {
                    Duration::ZERO
                },
            );
        }
    }

    pub fn changed_on_disk(&mut self) {
        self.session
            .iter_mut()
            .for_each(|session| session.changed_on_disk(DISK_WINDOW));
    }

    /// If it fails, the program that was attached stays so.
    pub fn attach(&mut self, pid: u32) -> Result<(), String> {
        let (live, epoch) = (self.live.clone(), self.epoch + 1);
        let session = Session::attach(pid, self.spare.take(), move |incoming| {
            live.queue(move |worker| {
                worker
                    .session
                    .iter_mut()
                    .filter(|_| worker.epoch == epoch)
                    .zip([incoming])
                    .for_each(|(session, incoming)| session.receive(incoming))
            });
        })?;
        self.detach();
        (self.session, self.epoch) = (Some(session), epoch);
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
        self.attaching
            .take()
            .into_iter()
            .for_each(|reply| reply.fail("the program has gone".into()));
        (self.spare, self.shown) = (Some(session.detach()), Shown::default());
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
        self.settings
            .roots
            .iter()
            .any(|folder| root.starts_with(folder))
            || !self.open.is_empty()
                && *self
                    .related
                    .entry(program.root.clone())
                    .or_insert_with(imports_open_file)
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
            _ => {
                let (live, pids) = (self.live.clone(), pids.clone());
                let choices = found
                    .iter()
                    .map(|program| format!("{} ({})", program.root, program.pid))
                    .collect();
                self.outbox.ask(
                    "Several programs of this project are running. Which should follow your saves?"
                        .into(),
                    choices,
                    move |choice| {
                        choice
                            .into_iter()
                            .map(|choice| pids[choice])
                            .for_each(|pid| live.queue(move |worker| worker.attach_unasked(pid)));
                    },
                );
            }
        }
        self.offered = pids;
    }

    fn attach_unasked(&mut self, pid: u32) {
        if let Err(why) = self.attach(pid) {
            self.declined.insert(pid);
            self.outbox
                .show(MessageType::WARNING, format!("Cannot attach: {why}"));
        }
    }

    pub fn cancel(&mut self, number: u64) {
        self.session
            .iter_mut()
            .zip(self.tickets.remove(&number))
            .for_each(|(session, ticket)| session.cancel(ticket));
    }
}
