//! Follows each path as the kernel does, and watches every folder on the way.
//!
//! An *entry* is a name in a folder, given as a path with no symbolic link before that name. What a path leads to can
//! change only when one of the entries on its trail does.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::folders::{Folders, Interest, Sight};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    Listing,
}

pub(super) struct Trail {
    /// Whether it can change with no word from the kernel.
    pub is_blind: bool,
}

pub(super) struct Trails {
    pub folders: Folders,
    kinds: FxHashMap<PathBuf, Kind>,
    /// The entries that some trail goes through, or would if they existed.
    passed: FxHashSet<PathBuf>,
    /// The paths that end at each entry. One that is a link ends both there and at its target.
    ends: FxHashMap<PathBuf, Vec<PathBuf>>,
    /// The path by which each listed folder was asked for.
    listings: FxHashMap<PathBuf, PathBuf>,
}

/// Puts a path's names on a stack, the first on top.
fn push_names(names: &mut Vec<OsString>, path: &Path) {
    for part in path.components().rev() {
        if let Component::Normal(_) | Component::ParentDir = part {
            names.push(part.as_os_str().into());
        }
    }
}

impl Trails {
    pub fn new(folders: Folders) -> Trails {
        Trails {
            folders,
            kinds: FxHashMap::default(),
            passed: FxHashSet::default(),
            ends: FxHashMap::default(),
            listings: FxHashMap::default(),
        }
    }

    pub fn kind(&self, path: &Path) -> Option<Kind> {
        self.kinds.get(path).copied()
    }

    pub fn passes(&self, entry: &Path) -> bool {
        self.passed.contains(entry)
    }

    pub fn ending_at(&self, entry: &Path) -> Vec<PathBuf> {
        self.ends.get(entry).cloned().unwrap_or_default()
    }

    pub fn listing_of(&self, entry: &Path) -> Option<PathBuf> {
        self.listings.get(entry.parent()?).cloned()
    }

    pub fn has_one_file(&self) -> bool {
        self.ends.len() == 1
    }

    /// Forgets every trail, and gives the paths to trace again.
    pub fn start_again(&mut self) -> FxHashMap<PathBuf, Kind> {
        self.folders.forget();
        self.passed.clear();
        self.ends.clear();
        self.listings.clear();
        std::mem::take(&mut self.kinds)
    }

    pub fn trace(&mut self, path: &Path, kind: Kind) -> Trail {
        self.kinds.insert(path.into(), kind);
        let mut names = Vec::new();
        push_names(&mut names, path);
        let mut folder = PathBuf::from("/");
        let mut links = 0;
        let mut is_blind = false;
        while let Some(name) = names.pop() {
            if name == ".." {
                folder.pop();
                continue;
            }
            let entry = folder.join(name);
            let is_end = names.is_empty() && kind == Kind::File;
            // The watch comes before the look, so that no change falls between them.
            let sight = self.watch_entry(&folder, &entry, is_end.then_some(path));
            is_blind |= sight == Sight::None;
            if !is_end && self.folders.contains(&entry) {
                folder = entry;
                continue;
            }
            let found = fs::symlink_metadata(&entry).ok();
            if !is_end && found.as_ref().is_some_and(fs::Metadata::is_dir) {
                folder = entry;
                continue;
            }
            is_blind |= sight != Sight::Full;
            let is_link = found.as_ref().is_some_and(fs::Metadata::is_symlink);
            if is_link
                && links < MAX_LINKS
                && let Ok(target) = fs::read_link(&entry)
            {
                links += 1;
                if target.is_absolute() {
                    folder = "/".into();
                }
                push_names(&mut names, &target);
                continue;
            }
            // A write by another of a file's names is told only to that name's folder.
            is_blind |= found.is_some_and(|found| found.is_file() && found.nlink() > 1);
            return Trail { is_blind };
        }
        is_blind |= self.folders.watch(&folder, Interest::Names) != Sight::Full;
        self.listings.insert(folder, path.into());
        Trail { is_blind }
    }

    /// `ending` is the path that ends at the entry, unless the trail goes on.
    fn watch_entry(&mut self, folder: &Path, entry: &Path, ending: Option<&Path>) -> Sight {
        let Some(path) = ending else {
            self.passed.insert(entry.into());
            return self.folders.watch(folder, Interest::Names);
        };
        let paths = self.ends.entry(entry.into()).or_default();
        if !paths.iter().any(|known| known == path) {
            paths.push(path.into());
        }
        self.folders.watch(folder, Interest::Contents)
    }
}
