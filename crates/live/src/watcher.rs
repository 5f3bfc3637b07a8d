//! Knows which files may have changed, so that a save need not read the whole project to find out.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Incoming, lock};

/// How often the following thread looks whether it is still wanted.
const PATIENCE_MILLIS: i32 = 200;

/// It watches folders, because many editors save by renaming a new file over the old.
#[derive(Clone)]
pub(crate) struct Watcher(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    inotify: Option<Inotify>,
    folders: FxHashMap<WatchDescriptor, PathBuf>,
    files: FxHashSet<PathBuf>,
    /// Files whose folder cannot be watched, which therefore always count as changed.
    unwatched: FxHashSet<PathBuf>,
    changed: FxHashSet<PathBuf>,
    /// Those of `changed` that are known to have been written.
    written: FxHashSet<PathBuf>,
}

impl State {
    fn watch(&mut self, file: PathBuf) {
        let mask =
            WatchMask::CLOSE_WRITE | WatchMask::MOVE | WatchMask::DELETE | WatchMask::MOVE_SELF;
        let folder = file.parent().unwrap_or(&file);
        match self
            .inotify
            .as_ref()
            .and_then(|inotify| inotify.watches().add(folder, mask).ok())
        {
            Some(descriptor) => _ = self.folders.insert(descriptor, folder.into()),
            None => _ = self.unwatched.insert(file),
        }
    }

    /// Says whether one of the files has been written, or with `Some(false)` has only gone.
    fn drain(&mut self) -> Option<bool> {
        let (mut buffer, mut news) = ([0; 4096], None);
        while let Ok(events) = self.inotify.as_mut()?.read_events(&mut buffer) {
            for event in events {
                if event
                    .mask
                    .intersects(EventMask::Q_OVERFLOW | EventMask::IGNORED | EventMask::MOVE_SELF)
                {
                    self.unwatched.clone_from(&self.files);
                    news = news.or(Some(false));
                } else if let Some(file) = self
                    .folders
                    .get(&event.wd)
                    .zip(event.name)
                    .map(|(folder, name)| folder.join(name))
                    .filter(|file| self.files.contains(file))
                {
                    let is_written = event
                        .mask
                        .intersects(EventMask::CLOSE_WRITE | EventMask::MOVED_TO);
                    self.written.extend(is_written.then(|| file.clone()));
                    self.changed.insert(file);
                    news = news.max(Some(is_written));
                }
            }
        }
        news
    }
}

impl Watcher {
    pub fn new() -> Watcher {
        Watcher(Arc::new(Mutex::new(State {
            inotify: Inotify::init().ok(),
            ..State::default()
        })))
    }

    /// Says whether the file is new to it, and so may have changed since it was read.
    pub fn add(&self, file: &Path) -> bool {
        let mut state = lock(&self.0);
        let is_new = !state.files.contains(file) && state.files.insert(file.into());
        is_new.then(|| state.watch(file.into())).is_some()
    }

    pub fn mark(&self, file: PathBuf) {
        lock(&self.0).changed.insert(file);
    }

    pub fn take_written(&self) -> FxHashSet<PathBuf> {
        std::mem::take(&mut lock(&self.0).written)
    }

    pub fn take_changed(&self) -> FxHashSet<PathBuf> {
        let mut state = lock(&self.0);
        state.drain();
        state.written.clear();
        for file in std::mem::take(&mut state.unwatched) {
            state.changed.insert(file.clone());
            state.watch(file);
        }
        std::mem::take(&mut state.changed)
    }

    /// Tells `deliver` of each change, for as long as the watcher lives.
    pub fn follow(&self, deliver: Arc<dyn Fn(Incoming) + Send + Sync>) {
        let weak = Arc::downgrade(&self.0);
        std::thread::spawn(move || {
            while let Some(state) = weak.upgrade() {
                let mut watched = libc::pollfd {
                    fd: lock(&state).inotify.as_ref().map_or(-1, AsRawFd::as_raw_fd),
                    events: libc::POLLIN,
                    revents: 0,
                };
                // SAFETY: it is given one valid entry, whose descriptor `state` keeps open.
                unsafe { libc::poll(&mut watched, 1, PATIENCE_MILLIS) };
                let mut state = lock(&state);
                let news = state
                    .drain()
                    .or((!state.unwatched.is_empty()).then_some(true));
                drop(state);
                news.into_iter()
                    .for_each(|is_written| deliver(Incoming::Disk(is_written)));
            }
        });
    }
}
