//! Finds the workspace's files, and notices when files change on disk.
//!
//! Not every client reports changes, and none reports those outside its workspace, so the server looks for itself too.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use flan_analysis::{Loader, Unreadable};
use flan_live::disk::{Disk, canonical};
use flan_live::watcher::{Stamp, Watcher};
use rustc_hash::FxHashMap;

use crate::surroundings::Surroundings;

/// A workspace may be someone's whole home folder. The nearest entries are seen first.
const MAX_ENTRIES: usize = 50_000;

/// Watches each path before it is followed or read.
pub struct Watched(pub Watcher);

impl Loader for Watched {
    fn canonical(&self, path: &Path) -> PathBuf {
        self.0.add(path);
        canonical(path)
    }

    fn read(&self, path: &Path) -> Result<String, Unreadable> {
        self.0.add(path);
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
        Listing::walk(roots, &[])
    }

    pub fn around(surroundings: &Surroundings) -> Listing {
        Listing::walk(&surroundings.trees, &surroundings.shared)
    }

    /// Nothing below the `flat` folders is listed.
    fn walk(roots: &[PathBuf], flat: &[PathBuf]) -> Listing {
        let mut listing = Listing::default();
        let mut budget = MAX_ENTRIES;
        let mut waiting = VecDeque::from_iter(roots.iter().chain(flat).cloned());
        let mut stamps = FxHashMap::default();
        while budget > 0
            && let Some(folder) = waiting.pop_front()
        {
            if stamps.contains_key(&folder) {
                continue;
            }
            let is_flat = flat.contains(&folder);
            stamps.insert(folder.clone(), Stamp::of(&folder));
            let mut is_needed = is_flat || roots.contains(&folder);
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
                    if !is_flat {
                        waiting.push_back(entry.path());
                    }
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

    pub fn watch(&self, watcher: &Watcher) {
        for (folder, listed) in &self.folders {
            // It may have changed between being listed and being watched.
            if watcher.add_listing(folder) && Stamp::of(folder) != *listed {
                watcher.mark(folder.clone());
            }
        }
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.folders.contains_key(path)
    }
}
