//! Knows which paths may have changed, so that nobody need read the whole project to find out.
//!
//! It uses inotify directly. The `notify` crate reads the events on a thread of its own, so a save could not be sure of
//! having heard of every write made before it. Here whoever asks first empties the kernel's queue.

mod burst;
mod folders;
mod git;
mod polling;
#[cfg(test)]
mod tests;
mod trails;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use inotify::EventMask;
use rustc_hash::FxHashMap;

pub(crate) use self::burst::Hold;
use self::burst::{Activity, Burst};
use self::folders::Folders;
pub use self::polling::Stamp;
use self::polling::{POLL_INTERVAL, Polled};
use self::trails::{Kind, Trails};
use crate::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// The path may lead elsewhere, to other contents or to nothing.
    Possible,
    /// Its file has been written, if only with the same text.
    Written,
}

pub type Changes = FxHashMap<PathBuf, Change>;

/// Watches absolute paths, which may go through symbolic links and need not exist.
#[derive(Clone)]
pub struct Watcher(Arc<Mutex<State>>);

struct State {
    trails: Trails,
    polled: Polled,
    burst: Burst,
    changes: Changes,
    /// Whether there are changes that the follower has not been told of.
    has_news: bool,
}

const LISTING_EVENTS: EventMask = EventMask::CREATE
    .union(EventMask::DELETE)
    .union(EventMask::MOVED_FROM)
    .union(EventMask::MOVED_TO);

/// Editors' locks and temporary copies are hidden files.
fn is_source(entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().as_encoded_bytes();
    name.ends_with(b".flan") && !name.starts_with(b".")
}

fn activity(entry: &Path, mask: EventMask) -> Option<Activity> {
    if mask.intersects(EventMask::DELETE | EventMask::MOVED_FROM) {
        Some(Activity::Gone)
    } else if mask.intersects(EventMask::CLOSE_WRITE | EventMask::MOVED_TO) {
        Some(Activity::Written)
    } else if mask.contains(EventMask::MODIFY) {
        Some(Activity::Open)
    } else if mask.contains(EventMask::CREATE) {
        // A link is whole as soon as it is made, and is never closed.
        let is_empty = burst::is_empty_file(entry);
        Some(if is_empty {
            Activity::Open
        } else {
            Activity::Written
        })
    } else {
        None
    }
}

impl State {
    fn note(&mut self, path: PathBuf, change: Change) {
        let known = self.changes.entry(path).or_insert(change);
        *known = change.max(*known);
        self.has_news = true;
    }

    fn trace(&mut self, path: &Path, kind: Kind) {
        if self.trails.trace(path, kind).is_blind {
            self.polled.add(path);
        } else {
            self.polled.remove(path);
        }
    }

    /// Takes in all that the kernel has to tell.
    fn drain(&mut self) {
        let events = self.trails.folders.events();
        let now = Instant::now();
        let mut is_lost = events.is_incomplete;
        if is_lost {
            self.burst.note("/".into(), Activity::Replaced, now);
        }
        for (entry, mask) in events.entries {
            if self.trails.passes(&entry) && mask.intersects(LISTING_EVENTS) {
                is_lost = true;
                let activity = match activity(&entry, mask) {
                    Some(Activity::Gone) => Activity::Gone,
                    _ => Activity::Replaced,
                };
                self.burst.note(entry, activity, now);
            } else {
                self.event(entry, mask, now);
            }
        }
        if is_lost {
            for (path, kind) in self.trails.start_again() {
                self.trace(&path, kind);
                self.note(path, Change::Possible);
            }
            self.trails.folders.release_unused();
        }
    }

    fn event(&mut self, entry: PathBuf, mask: EventMask, now: Instant) {
        let changes_listing = mask.intersects(LISTING_EVENTS);
        if changes_listing
            && (is_source(&entry) || mask.contains(EventMask::ISDIR))
            && let Some(folder) = self.trails.listing_of(&entry)
        {
            self.note(folder, Change::Possible);
        }
        let paths = self.trails.ending_at(&entry);
        if paths.is_empty() && !is_source(&entry) {
            return;
        }
        let activity = activity(&entry, mask);
        match activity {
            Some(Activity::Gone) if paths.is_empty() => self.burst.forget(&entry),
            Some(_) if paths.is_empty() => self.burst.note(entry, Activity::Nearby, now),
            Some(activity) => self.burst.note(entry, activity, now),
            None => {}
        }
        let change = match activity {
            Some(Activity::Written) => Change::Written,
            _ => Change::Possible,
        };
        for path in paths {
            // It may have become a link, or stopped being one. And a poll must not find the same write again.
            if changes_listing || self.polled.contains(&path) {
                self.trace(&path, Kind::File);
            }
            self.note(path, change);
        }
    }

    fn poll(&mut self) {
        let now = Instant::now();
        for (path, change) in self.polled.look() {
            if change == Change::Written {
                self.burst.note(path.clone(), Activity::Polled, now);
                if let Some(kind) = self.trails.kind(&path) {
                    self.trace(&path, kind);
                }
            }
            self.note(path, change);
        }
    }
}

impl Default for Watcher {
    fn default() -> Watcher {
        Watcher::over(Folders::new())
    }
}

impl Watcher {
    fn over(folders: Folders) -> Watcher {
        Watcher(Arc::new(Mutex::new(State {
            trails: Trails::new(folders),
            polled: Polled::default(),
            burst: Burst::default(),
            changes: Changes::default(),
            has_news: false,
        })))
    }

    /// Says whether the path is new to it, and so may have changed since it was read.
    pub fn add(&self, path: &Path) -> bool {
        self.add_as(path, Kind::File)
    }

    /// The same for a folder, which changes when sources or folders come or go in it.
    pub fn add_listing(&self, folder: &Path) -> bool {
        self.add_as(folder, Kind::Listing)
    }

    fn add_as(&self, path: &Path, kind: Kind) -> bool {
        let mut state = lock(&self.0);
        let is_new = path.is_absolute() && state.trails.kind(path).is_none();
        if is_new {
            state.trace(path, kind);
        }
        is_new
    }

    /// Has the next [`Watcher::take`] give this path.
    pub fn mark(&self, path: PathBuf) {
        let changes = &mut lock(&self.0).changes;
        changes.entry(path).or_insert(Change::Possible);
    }

    /// Every change made before this call and since the last.
    pub fn take(&self) -> Changes {
        let mut state = lock(&self.0);
        state.drain();
        state.poll();
        let mut changes = std::mem::take(&mut state.changes);
        for path in state.polled.uncertain() {
            changes.entry(path.into()).or_insert(Change::Possible);
        }
        changes
    }

    /// An editor says that it has finished saving this file, so no more writes need be expected.
    pub(crate) fn announce(&self, path: &Path) {
        let mut state = lock(&self.0);
        state.drain();
        state.poll();
        state.burst.announce(path);
        state.changes.entry(path.into()).or_insert(Change::Possible);
    }

    /// A file has been read as empty. The kernel tells of a truncation only once that is over, which on a busy disk is
    /// well after it can be seen.
    pub(crate) fn doubt_empty(&self, path: &Path) {
        let mut state = lock(&self.0);
        // So that the writer's close, which must be heard, comes later.
        state.drain();
        if let Ok(entry) = path.canonicalize()
            && !state.polled.contains(path)
            && burst::has_writer(&entry)
        {
            state.burst.note(entry, Activity::Open, Instant::now());
        }
    }

    /// Why the files, as they are now, may be only part of a change.
    pub(crate) fn hold(&self) -> Option<Hold> {
        let mut state = lock(&self.0);
        state.drain();
        state
            .burst
            .hold(Instant::now(), state.trails.has_one_file())
    }

    /// Lifts every hold for the writes made so far.
    pub(crate) fn stop_holding(&self) {
        lock(&self.0).burst.clear();
    }

    /// Whether anything has changed since the last [`Watcher::take`].
    pub(crate) fn has_changes(&self) -> bool {
        let mut state = lock(&self.0);
        state.drain();
        !state.changes.is_empty()
    }

    /// Calls `wake` from another thread whenever there are changes to take, for as long as the watcher lives.
    pub(crate) fn follow(&self, wake: impl Fn() + Send + 'static) {
        let weak = Arc::downgrade(&self.0);
        std::thread::spawn(move || {
            let mut polled_at = Instant::now();
            while let Some(state) = weak.upgrade() {
                let mut readable = libc::pollfd {
                    fd: lock(&state).trails.folders.descriptor(),
                    events: libc::POLLIN,
                    revents: 0,
                };
                let timeout = POLL_INTERVAL.saturating_sub(polled_at.elapsed());
                // SAFETY: it is given one valid entry, whose descriptor `state` keeps open.
                unsafe { libc::poll(&mut readable, 1, timeout.as_millis() as i32 + 1) };
                let mut state = lock(&state);
                state.drain();
                if polled_at.elapsed() >= POLL_INTERVAL {
                    state.poll();
                    polled_at = Instant::now();
                } else if state.burst.is_in_a_write() {
                    // Waking a thread would only slow the writer. The close or the next poll brings the news.
                    continue;
                }
                let has_news = std::mem::take(&mut state.has_news) && !state.changes.is_empty();
                drop(state);
                if has_news {
                    wake();
                }
            }
        });
    }
}
