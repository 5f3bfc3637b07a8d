//! Judges from the latest writes whether more are coming, so that a change to many files is one save.

use std::fmt;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::git;

/// How long one write is given to turn out to be the first of many. The save is compiled meanwhile.
const QUIET_AFTER_ONE: Duration = Duration::from_millis(5);
const QUIET_AFTER_MANY: Duration = Duration::from_millis(100);
/// An editor that saves by renaming, or a restore from a backup, leaves a moment in which files are missing.
const QUIET_AFTER_REMOVAL: Duration = Duration::from_millis(250);
/// Long enough for the next poll to have found nothing.
const QUIET_AFTER_POLL: Duration = Duration::from_millis(300);
/// Some writers keep a file open when they have finished with it.
const QUIET_WHILE_OPEN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// It has been created or written to, and not closed since.
    Open,
    Written,
    Gone,
    /// A folder, or a link to one, has been made or replaced.
    Replaced,
    /// A poll has found that it differs.
    Polled,
    /// A source file that is not watched has been written beside one that is.
    Nearby,
}

/// A reason not to act on the files yet.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    /// If nothing more happens by then, which is very soon, the change is whole.
    Moment(Instant),
    Writes,
    Open(PathBuf),
    Git,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Hold::Moment(_) | Hold::Writes => write!(f, "files are still being written"),
            Hold::Open(file) => {
                let name = file.file_name().unwrap_or_default();
                write!(f, "{} is still open for writing", name.display())
            }
            Hold::Git => write!(f, "git is still changing files"),
        }
    }
}

struct Latest {
    activity: Activity,
    at: Instant,
    /// An editor has announced a save since, so this was most likely part of that.
    is_announced: bool,
}

impl Latest {
    fn quiet_at(&self, after_write: Duration) -> Instant {
        let quiet = match self.activity {
            Activity::Open => QUIET_WHILE_OPEN,
            _ if self.is_announced => QUIET_AFTER_ONE,
            Activity::Written | Activity::Nearby => after_write,
            Activity::Gone => QUIET_AFTER_REMOVAL,
            Activity::Replaced => QUIET_AFTER_MANY,
            Activity::Polled => QUIET_AFTER_POLL,
        };
        self.at + quiet
    }

    /// No editor is finished with a file that it has only truncated, however long ago.
    fn holds_open(&self, entry: &Path, now: Instant) -> bool {
        self.activity == Activity::Open
            && (now < self.at + QUIET_WHILE_OPEN || is_empty_file(entry))
    }
}

pub(super) fn is_empty_file(entry: &Path) -> bool {
    entry
        .symlink_metadata()
        .is_ok_and(|found| found.is_file() && found.len() == 0)
}

/// Whether any process has a file open for writing, which is when the kernel refuses a lease on it.
pub(super) fn has_writer(file: &Path) -> bool {
    const SET_SIGNAL: libc::c_int = 10;
    let Ok(file) = std::fs::File::open(file) else {
        return false;
    };
    // SAFETY: the descriptor is open, and closing it ends the lease. A writer that comes meanwhile sends a signal, so
    // that is first made one which is ignored.
    let is_refused = unsafe {
        libc::fcntl(file.as_raw_fd(), SET_SIGNAL, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    is_refused && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}

#[derive(Default)]
pub(super) struct Burst {
    /// What last happened to each entry that was touched around the time of the newest change.
    entries: FxHashMap<PathBuf, Latest>,
    newest: Option<Instant>,
}

impl Burst {
    pub fn note(&mut self, entry: PathBuf, activity: Activity, at: Instant) {
        if activity != Activity::Nearby && self.newest.replace(at) != Some(at) {
            self.forget_old(at);
        }
        self.entries.insert(
            entry,
            Latest {
                activity,
                at,
                is_announced: false,
            },
        );
    }

    /// Whether the newest change left its file open.
    pub fn is_in_a_write(&self) -> bool {
        let mut entries = self.entries.values();
        entries.any(|latest| latest.activity == Activity::Open && Some(latest.at) == self.newest)
    }

    pub fn forget(&mut self, entry: &Path) {
        self.entries.remove(entry);
    }

    /// Keeps only what a change that is made now could belong with.
    fn forget_old(&mut self, now: Instant) {
        self.entries.retain(|entry, latest| {
            now < latest.quiet_at(QUIET_AFTER_MANY) || latest.holds_open(entry, now)
        });
    }

    /// Stops waiting for a change that has gone on for too long.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn announce(&mut self, file: &Path) {
        self.entries.retain(|entry, latest| {
            latest.is_announced = true;
            // If it is open, a later save is under way.
            latest.activity == Activity::Open
                || (entry != file && latest.activity != Activity::Nearby)
        });
    }

    /// With `is_only_file`, no other file is watched, so no write has a second to wait for.
    pub fn hold(&self, now: Instant, is_only_file: bool) -> Option<Hold> {
        if self
            .entries
            .values()
            .all(|latest| latest.activity == Activity::Nearby)
        {
            return None;
        }
        let after_write = match self.entries.len() {
            1 if is_only_file => Duration::ZERO,
            1 => QUIET_AFTER_ONE,
            _ => QUIET_AFTER_MANY,
        };
        let mut until = now;
        let mut folders = FxHashSet::default();
        for (entry, latest) in &self.entries {
            if latest.holds_open(entry, now) {
                return Some(Hold::Open(entry.clone()));
            }
            until = until.max(latest.quiet_at(after_write));
            if !latest.is_announced {
                folders.extend(entry.parent());
            }
        }
        if until > now + QUIET_AFTER_ONE {
            Some(Hold::Writes)
        } else if folders.into_iter().any(git::is_at_work) {
            Some(Hold::Git)
        } else {
            (until > now).then_some(Hold::Moment(until))
        }
    }
}
