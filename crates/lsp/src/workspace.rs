//! The thread that owns the buffers and their database. It applies edits in order, and hands out snapshots.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use flan_analysis::{Database, File, Unreadable};
use flan_live::watcher::Watcher;
use flan_syntax::MAX_FILE_BYTES;
use ropey::Rope;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;
use tower_lsp::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp::lsp_types::{TextDocumentContentChangeEvent, Url};

use crate::capabilities::Client;
use crate::checker::{self, Changes};
use crate::disk::{Listing, Watched};
use crate::live::Live;
use crate::outbox::Outbox;
use crate::renames::Renames;
use crate::snapshot::{Interrupted, Open, Snapshot, guarded};
use crate::surroundings::Surroundings;

/// So that a slow search holds up neither completion nor hover.
const READERS: usize = 3;

/// How long the client must be quiet before the disk is looked at.
const IDLE: Duration = Duration::from_millis(700);

/// How often a read is started again when changes to other files keep cancelling it.
const MAX_ATTEMPTS: u32 = 10;

type Task = Box<dyn FnOnce(&mut State) + Send>;
type Read = Box<dyn FnOnce() + Send>;

/// The way to the thread. Every method queues at once, so the order of the calls is the order of the effects.
#[derive(Clone)]
pub struct Workspace(Sender<Task>);

pub struct State {
    now: Snapshot,
    buffers: FxHashMap<Url, Rope>,
    roots: Vec<PathBuf>,
    listing: Listing,
    watcher: Watcher,
    /// What the checker has yet to be told.
    changes: Changes,
    pub renames: Renames,
    readers: Sender<Read>,
}

impl Workspace {
    pub fn start(outbox: Outbox, live: Live) -> Workspace {
        let (tasks, queue) = unbounded();
        let (readers, reads) = unbounded::<Read>();
        for reads in vec![reads; READERS] {
            crate::spawn("reader", move || {
                for read in &reads {
                    read();
                }
            });
        }
        crate::spawn("workspace", move || {
            let watcher = Watcher::default();
            let now = Snapshot {
                db: Database::new(Watched(watcher.clone())),
                client: Default::default(),
                outbox,
                open: Default::default(),
                listed: Default::default(),
                nearby: Default::default(),
            };
            State {
                now,
                buffers: FxHashMap::default(),
                roots: Vec::new(),
                listing: Listing::default(),
                watcher,
                changes: Changes::default(),
                readers,
                renames: Renames::new(live.clone()),
            }
            .run(&queue, live);
        });
        Workspace(tasks)
    }

    pub fn change(&self, task: impl FnOnce(&mut State) + Send + 'static) {
        self.0.send(Box::new(task)).ok();
    }

    /// Runs `work` on a snapshot that has every earlier edit. It fails if the document `about` is edited meanwhile.
    pub fn read<T: Send + 'static, W: Fn(&Snapshot) -> T + Send + 'static>(
        &self,
        about: Option<Url>,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (reply, result) = oneshot::channel();
        let reading = Reading {
            workspace: self.clone(),
            about,
            version: None,
            attempts: 0,
            work,
            reply,
        };
        self.change(move |state| reading.start(state));
        async {
            result
                .await
                .unwrap_or_else(|_| Err(Error::internal_error()))
        }
    }
}

struct Reading<T, W> {
    workspace: Workspace,
    about: Option<Url>,
    version: Option<i32>,
    attempts: u32,
    work: W,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send + 'static, W: Fn(&Snapshot) -> T + Send + 'static> Reading<T, W> {
    fn start(mut self, state: &State) {
        let version = state
            .now
            .open
            .iter()
            .find(|open| Some(&open.url) == self.about.as_ref())
            .map(|open| open.version);
        if self.attempts > 0 && version != self.version || self.attempts == MAX_ATTEMPTS {
            return drop(self.reply.send(Err(Error::content_modified())));
        }
        self.version = version;
        self.attempts += 1;
        let snapshot = state.now.clone();
        state
            .readers
            .send(Box::new(move || self.run(snapshot)))
            .ok();
    }

    fn run(self, snapshot: Snapshot) {
        // The client has cancelled the request.
        if self.reply.is_closed() {
            return;
        }
        let result = match guarded(|| (self.work)(&snapshot)) {
            Ok(value) => Ok(value),
            Err(Interrupted::Cancelled) => {
                return self
                    .workspace
                    .clone()
                    .change(move |state| self.start(state));
            }
            Err(Interrupted::Panicked(message)) => {
                let message = format!("a bug in flan-lsp: {message}").into();
                Err(Error {
                    code: ErrorCode::InternalError,
                    message,
                    data: None,
                })
            }
        };
        self.reply.send(result).ok();
    }
}

impl State {
    fn run(mut self, queue: &Receiver<Task>, live: Live) {
        let checker = checker::start(live);
        loop {
            let task = match queue.recv_timeout(IDLE) {
                Ok(task) => task,
                Err(RecvTimeoutError::Timeout) => Box::new(State::look_at_disk),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            // A burst of edits is checked once.
            for task in std::iter::once(task).chain(queue.try_iter()) {
                guarded(|| task(&mut self)).ok();
            }
            if !self.changes.is_empty() {
                checker
                    .send((self.now.clone(), std::mem::take(&mut self.changes)))
                    .ok();
            }
        }
    }

    pub fn now(&self) -> &Snapshot {
        &self.now
    }

    pub fn initialize(&mut self, client: Client, roots: Vec<PathBuf>) {
        self.now.client = client;
        self.change_roots(roots, &[]);
    }

    pub fn change_roots(&mut self, added: Vec<PathBuf>, removed: &[PathBuf]) {
        self.roots.retain(|root| !removed.contains(root));
        self.roots.extend(added);
        self.list();
    }

    fn file(&self, path: &Path) -> File {
        File::named(&self.now.db, &path.to_string_lossy())
    }

    fn list(&mut self) {
        self.listing = Listing::of(&self.roots);
        self.listing.watch(&self.watcher);
        let listed: Vec<File> = self
            .listing
            .files
            .iter()
            .map(|path| self.file(path))
            .collect();
        if listed != *self.now.listed {
            self.now.listed = Arc::new(listed);
            self.changes.of_members = true;
        }
    }

    pub fn open(&mut self, url: Url, path: PathBuf, version: i32, text: String) {
        let file = self.file(&path);
        self.buffers.insert(url.clone(), Rope::from_str(&text));
        let open = Arc::make_mut(&mut self.now.open);
        open.retain(|open| open.url != url);
        open.push(Open { url, file, version });
        self.changes.of_members = true;
        self.set_buffer(file, text);
    }

    pub fn edit(&mut self, url: &Url, version: i32, changes: Vec<TextDocumentContentChangeEvent>) {
        let open = Arc::make_mut(&mut self.now.open)
            .iter_mut()
            .find(|open| open.url == *url);
        let (Some(open), Some(rope)) = (open, self.buffers.get_mut(url)) else {
            return;
        };
        for change in changes {
            let Some(range) = change.range else {
                *rope = Rope::from_str(&change.text);
                continue;
            };
            let [start, end] =
                [range.start, range.end].map(|at| self.now.client.encoding.char_index(rope, at));
            rope.remove(start.min(end)..start.max(end));
            rope.insert(start.min(end), &change.text);
        }
        open.version = version;
        let file = open.file;
        let text = String::from(&*rope);
        self.set_buffer(file, text);
    }

    fn set_buffer(&mut self, file: File, text: String) {
        self.renames.follow(&file.name(&self.now.db), &text);
        // The library is the one in the compiler, whatever happens to its copy.
        if !file.is_library(&self.now.db) {
            let text = if text.len() > MAX_FILE_BYTES {
                Err(Unreadable::TooLarge)
            } else {
                Ok(text)
            };
            self.now.db.set_text(file, text);
            self.changes.files.push(file);
        }
    }

    pub fn close(&mut self, url: &Url) {
        let Some(index) = self.now.open.iter().position(|open| open.url == *url) else {
            return;
        };
        let file = Arc::make_mut(&mut self.now.open).remove(index).file;
        self.buffers.remove(url);
        self.changes.of_members = true;
        // The same file may be open under another name.
        match self.now.open.iter().find(|open| open.file == file) {
            Some(other) => self.set_buffer(file, String::from(&self.buffers[&other.url])),
            None => {
                self.reload(&[file.path(&self.now.db).into()]);
                let db = &self.now.db;
                let saved = file.tree(db).map_or("", |tree| tree.text());
                self.renames.closed(&file.name(db), saved);
            }
        }
    }

    /// Follows these paths again, and reads those files again that have been read before and are not open.
    fn reload(&mut self, paths: &[PathBuf]) {
        for path in paths {
            self.changes.of_members |= self.now.db.reroute(path).is_some();
            let file = self.file(path);
            let is_from_disk = self.now.db.is_loaded(file) && !self.now.is_open(file);
            if is_from_disk && !file.is_library(&self.now.db) && self.now.db.reload(file) {
                self.changes.files.push(file);
            }
        }
    }

    pub fn changed_on_disk(&mut self, paths: &[PathBuf]) {
        self.reload(paths);
        if paths
            .iter()
            .any(|path| path.is_file() != self.listing.files.binary_search(path).is_ok())
        {
            self.list();
        }
    }

    /// Lists the files around those open ones that are in no workspace folder. Only a search needs them.
    pub fn look_around(&mut self) {
        let mut surroundings = Surroundings::default();
        for open in self.now.open.iter() {
            let path = open.file.path(&self.now.db);
            if path.is_absolute() && !self.roots.iter().any(|root| path.starts_with(root)) {
                surroundings.add(path);
            }
        }
        let listing = Listing::around(&surroundings);
        self.now.nearby = Arc::new(listing.files.iter().map(|path| self.file(path)).collect());
    }

    pub fn look_at_disk(&mut self) {
        let paths: Vec<PathBuf> = self.watcher.take().into_keys().collect();
        self.reload(&paths);
        if paths.iter().any(|path| self.listing.has_folder(path)) {
            self.list();
        }
    }
}
