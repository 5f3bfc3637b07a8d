//! Where to look for the files that import one which is in no workspace folder.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// How many folders in a row may have no source of their own and still be within a project, as `src` in `game/src/ai`.
const MAX_BARE_FOLDERS: usize = 2;

/// The folders around some files.
#[derive(Default)]
pub struct Surroundings {
    /// These are searched with all that is under them, the nearest first.
    pub trees: Vec<PathBuf>,
    /// These hold many unrelated things, so only their own files count.
    pub shared: Vec<PathBuf>,
}

/// The root and its children, a home folder, or one like `/tmp` that is everyone's.
fn is_shared(folder: &Path) -> bool {
    const STICKY: u32 = 0o1000;
    folder.components().count() <= 2
        || std::env::home_dir().is_some_and(|home| home.starts_with(folder))
        || folder
            .metadata()
            .is_ok_and(|found| found.mode() & STICKY != 0)
}

fn has_source(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().as_encoded_bytes().ends_with(b".flan"))
}

impl Surroundings {
    /// Goes up from a file for as long as the folders look like its project's.
    pub fn add(&mut self, file: &Path) {
        let mut bare_folders = 0;
        for folder in file.ancestors().skip(1) {
            if is_shared(folder) {
                return self.shared.push(folder.into());
            }
            bare_folders = if has_source(folder) {
                0
            } else {
                bare_folders + 1
            };
            if bare_folders > MAX_BARE_FOLDERS {
                return;
            }
            self.trees.push(folder.into());
            if folder.join(".git").exists() {
                return;
            }
        }
    }
}
