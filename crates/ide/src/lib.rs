//! What an editor asks about Flan source, answered from the compiler's queries.
//!
//! Questions and answers are byte offsets and plain strings. There are no LSP types here, and no I/O.

pub mod structure;

use flan_analysis::items::imported_files;
use flan_analysis::{Db, File};
use rustc_hash::FxHashSet;

/// These files and all that they import, however indirectly, leaving out the library.
pub fn reach(db: &dyn Db, files: impl IntoIterator<Item = File>) -> Vec<File> {
    let mut seen = FxHashSet::default();
    let mut is_new = |file: &File| !file.is_library(db) && seen.insert(*file);
    let mut found: Vec<File> = files.into_iter().filter(&mut is_new).collect();
    let mut next = 0;
    while let Some(&file) = found.get(next) {
        found.extend(imported_files(db, file).iter().copied().filter(&mut is_new));
        next += 1;
    }
    found
}
