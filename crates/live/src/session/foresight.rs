//! Compiles an edit while it is being typed, and has the program open its code, so that a save has little left to do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use flan_analysis::File;
use flan_analysis::diagnostics::has_errors;
use flan_syntax::Tree;
use flan_wire::messages::Request;
use flan_wire::patch::{Code, Patch};

use super::Session;

/// More than typing changes. Compiling that many could hold up a request.
const MAX_FUNCTIONS: usize = 8;

/// The patch for the program as it is, should a file be saved with this text and nothing else change.
pub(super) struct Foreseen {
    file: File,
    text: Tree,
    patch: Patch,
}

impl Session {
    /// Gets ready for a save of a buffer that has no errors. The database is left with the saved text.
    pub fn foresee(&mut self, path: &Path, text: &Tree) {
        self.foreseen = None;
        let file = File::named(&self.db, &path.to_string_lossy());
        if !self.is_settled() || !self.differs_only_in(file) {
            return;
        }
        let Some(saved) = file.tree(&self.db).map(|saved| saved.text().to_string()) else {
            return;
        };
        self.db.set_text(file, Ok(text.text().into()));
        // A crash will be met again, and reported, by the save.
        let patch = catch_unwind(AssertUnwindSafe(|| {
            let functions = self.sources.changed_bodies(&self.db, file)?;
            let is_ready = functions.len() <= MAX_FUNCTIONS
                && !functions.iter().any(|&def| has_errors(&self.db, def));
            is_ready.then(|| self.differ().bodies(&functions, &[file]).ok())?
        }));
        self.db.set_text(file, Ok(saved));
        self.foreseen = patch.ok().flatten().map(|patch| Foreseen {
            file,
            text: text.clone(),
            patch,
        });
        if let Some(Foreseen { patch, .. }) = &self.foreseen {
            self.preload(patch);
        }
    }

    /// Has the program open a patch's code, which takes it longer than all the rest of a small save.
    pub(super) fn preload(&self, patch: &Patch) {
        if !patch.code.units.is_empty() {
            let code = Code {
                object: patch.code.object.clone(),
                ..Code::default()
            };
            self.connection.send(None, &Request::Preload(code));
        }
    }

    /// The foreseen patch, if it is the one that the files as saved call for.
    pub(super) fn take_foreseen(&mut self) -> Option<Patch> {
        let Foreseen { file, text, patch } = self.foreseen.take()?;
        let is_saved = file
            .tree(&self.db)
            .is_some_and(|saved| saved.text() == text.text());
        (is_saved && patch.generation == self.manifest.generation && self.differs_only_in(file))
            .then_some(patch)
    }

    fn differs_only_in(&self, file: File) -> bool {
        self.manifest.overlays.is_empty()
            && self.hints.list.is_empty()
            && self.sources.differs_only_in(file)
    }
}
