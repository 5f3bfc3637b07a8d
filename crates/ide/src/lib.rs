//! What an editor asks about Flan source, answered from the compiler's queries.
//!
//! Questions and answers are byte offsets and plain strings. There are no LSP types here, and no I/O.

mod builtins;
pub mod calls;
pub mod completion;
mod describe;
pub mod expansion;
pub mod fixes;
pub mod formatting;
pub mod highlighting;
pub mod hints;
pub mod hover;
pub mod navigation;
mod occurrences;
pub mod outline;
mod placeholders;
pub mod rename;
pub mod search;
pub mod signature;
pub mod structure;
mod symbol;
mod top;
mod values;

use flan_analysis::items::imported_files;
use flan_analysis::{Db, File};
use flan_syntax::TextRange;
pub use occurrences::{Occurrence, Role, occurrence_at};
use rustc_hash::FxHashSet;
pub use symbol::{Symbol, SymbolKind};

/// Text to put in place of a range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: TextRange,
    pub text: String,
}

impl Edit {
    fn insert(offset: u32, text: String) -> Edit {
        Edit {
            range: TextRange::empty(offset.into()),
            text,
        }
    }
}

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
