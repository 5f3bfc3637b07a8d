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

/// Differs whenever a file or a folder's listing does. `None` if there is no such file.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    fs::metadata(path)
        .ok()
        .map(|data| (data.ino(), data.len(), data.ctime(), data.ctime_nsec()))
}

/// Reads files, and remembers the state that each was in.
#[derive(Clone, Default)]
pub struct Watched(Arc<Mutex<FxHashMap<PathBuf, Stamp>>>);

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
    folders: FxHashMap<PathBuf, Stamp>,
}

impl Listing {
    /// Leaves out hidden folders and those of other tools, and follows no link to a folder.
    pub fn of(roots: &[PathBuf]) -> Listing {
        let (mut listing, mut budget) = (Listing::default(), MAX_ENTRIES);
        let (mut waiting, mut stamps) = (
            VecDeque::from_iter(roots.iter().cloned()),
            FxHashMap::default(),
        );
        while let Some(folder) = waiting.pop_front().filter(|_| budget > 0) {
            stamps.insert(folder.clone(), stamp(&folder));
            let mut is_needed = roots.contains(&folder);
            for entry in fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(budget)
            {
                budget -= 1;
                let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else {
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
            let needed = folder.ancestors().filter(|_| is_needed);
            listing
                .folders
                .extend(needed.filter_map(|folder| Some((folder.into(), *stamps.get(folder)?))));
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
