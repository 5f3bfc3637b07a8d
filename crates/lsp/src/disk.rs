//! Finds the workspace's files, and notices when files change on disk.
//!
//! Not every client reports changes, and none reports those outside its workspace, so the server looks for itself too.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use flan_analysis::{Loader, Unreadable};
use flan_live::disk::{Disk, canonical};
use rustc_hash::FxHashMap;

use crate::lock;

/// A workspace may be someone's whole home folder. The nearest entries are seen first.
const MAX_ENTRIES: usize = 50_000;

/// Differs whenever a file or a folder's listing does.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    length: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

/// `None` if there is no such file.
fn stamp(path: &Path) -> Option<Stamp> {
    let data = fs::metadata(path).ok()?;
    Some(Stamp {
        inode: data.ino(),
        length: data.len(),
        changed_seconds: data.ctime(),
        changed_nanoseconds: data.ctime_nsec(),
    })
}

/// Reads files, and remembers the state that each was in.
#[derive(Clone, Default)]
pub struct Watched(Arc<Mutex<FxHashMap<PathBuf, Option<Stamp>>>>);

impl Watched {
    /// The files that are no longer as they were read.
    pub fn changed(&self) -> Vec<PathBuf> {
        lock(&self.0)
            .iter()
            .filter(|(path, seen)| stamp(path) != **seen)
            .map(|(path, _)| path.clone())
            .collect()
    }

    pub fn has_read(&self, path: &Path) -> bool {
        lock(&self.0).contains_key(path)
    }
}

impl Loader for Watched {
    fn canonical(&self, path: &Path) -> PathBuf {
        canonical(path)
    }

    fn read(&self, path: &Path) -> Result<String, Unreadable> {
        let before = stamp(path);
        lock(&self.0).insert(path.into(), before);
        Disk.read(path)
    }

    fn display(&self, path: &Path) -> String {
        Disk.display(path)
    }
}

/// The `.flan` files under some folders.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    /// The roots, and the folders that lead to a file.
    folders: FxHashMap<PathBuf, Option<Stamp>>,
}

impl Listing {
    /// Leaves out hidden folders and those of other tools, and follows no link to a folder.
    pub fn of(roots: &[PathBuf]) -> Listing {
        let mut listing = Listing::default();
        let mut budget = MAX_ENTRIES;
        let mut waiting = VecDeque::from_iter(roots.iter().cloned());
        let mut stamps = FxHashMap::default();
        while budget > 0
            && let Some(folder) = waiting.pop_front()
        {
            stamps.insert(folder.clone(), stamp(&folder));
            let mut is_needed = roots.contains(&folder);
            for entry in fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(budget)
            {
                budget -= 1;
                let name = entry.file_name();
                let Ok(kind) = entry.file_type() else {
                    continue;
                };
                if name.as_encoded_bytes().starts_with(b".")
                    || name == "target"
                    || name == "node_modules"
                {
                    continue;
                } else if kind.is_dir() {
                    waiting.push_back(entry.path());
                } else if name.as_encoded_bytes().ends_with(b".flan") {
                    listing.files.push(if kind.is_symlink() {
                        canonical(&entry.path())
                    } else {
                        entry.path()
                    });
                    is_needed = true;
                }
            }
            if is_needed {
                for ancestor in folder.ancestors() {
                    if let Some(&stamp) = stamps.get(ancestor) {
                        listing.folders.insert(ancestor.into(), stamp);
                    }
                }
            }
        }
        listing.files.sort();
        listing.files.dedup();
        listing
    }

    pub fn is_stale(&self) -> bool {
        self.folders
            .iter()
            .any(|(folder, seen)| stamp(folder) != *seen)
    }
}
