//! Looks again and again at the paths that inotify cannot answer for.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rustc_hash::FxHashMap;

use super::Change;

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The coarsest clock that a file system has. Two writes within one tick may leave the same stamp.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// Differs whenever a file, or a folder's listing, does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified_nanos: i128,
    changed_nanos: i128,
}

impl Stamp {
    /// `None` if the path leads nowhere.
    pub fn of(path: &Path) -> Option<Stamp> {
        let found = path.metadata().ok()?;
        let nanos =
            |seconds: i64, rest: i64| i128::from(seconds) * 1_000_000_000 + i128::from(rest);
        Some(Stamp {
            device: found.dev(),
            inode: found.ino(),
            size: found.len(),
            modified_nanos: nanos(found.mtime(), found.mtime_nsec()),
            changed_nanos: nanos(found.ctime(), found.ctime_nsec()),
        })
    }

    /// A time in the future is from another machine's clock, and tells nothing.
    pub fn has_changed_since(&self, start: SystemTime) -> bool {
        let changed = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.changed_nanos as u64);
        start < changed && changed <= SystemTime::now()
    }
}

struct Seen {
    stamp: Option<Stamp>,
    /// Until then, the file may change and keep this stamp. It is by this machine's clock, since a server's may differ.
    uncertain_until: Option<Instant>,
}

impl Seen {
    fn now(stamp: Option<Stamp>) -> Seen {
        Seen {
            stamp,
            uncertain_until: Some(Instant::now() + CLOCK_TICK),
        }
    }
}

#[derive(Default)]
pub(super) struct Polled(FxHashMap<PathBuf, Seen>);

impl Polled {
    pub fn add(&mut self, path: &Path) {
        self.0.insert(path.into(), Seen::now(Stamp::of(path)));
    }

    pub fn remove(&mut self, path: &Path) {
        self.0.remove(path);
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// The paths whose stamps cannot be trusted yet.
    pub fn uncertain(&self) -> impl Iterator<Item = &Path> {
        self.0
            .iter()
            .filter(|(_, seen)| seen.uncertain_until.is_some())
            .map(|(path, _)| path.as_path())
    }

    pub fn look(&mut self) -> Vec<(PathBuf, Change)> {
        let now = Instant::now();
        let mut changes = Vec::new();
        for (path, seen) in &mut self.0 {
            let stamp = Stamp::of(path);
            if stamp != seen.stamp {
                *seen = Seen::now(stamp);
                changes.push((path.clone(), Change::Written));
            } else if seen
                .uncertain_until
                .take_if(|until| *until <= now)
                .is_some()
            {
                changes.push((path.clone(), Change::Possible));
            }
        }
        changes
    }
}
