//! The thread that keeps the client's diagnostics up to date.
//!
//! It checks the files that have been opened, those in the workspace that import them, and all that either imports.
//! An edited file is published first. The rest are left alone if the edit stayed inside function bodies.

use crossbeam_channel::{Sender, unbounded};
use flan_analysis::diagnostics::{
    Code, Diagnostic, Severity, Sound, Span, diagnostics_knowing, file_diagnostics,
};
use flan_analysis::edits::changed_bodies;
use flan_analysis::types::Instance;
use flan_analysis::{Database, File, check, program};
use flan_syntax::Tree;
use rustc_hash::{FxHashMap, FxHashSet};
use tower_lsp::lsp_types::MessageType;

use crate::features::diagnostics::to_lsp;
use crate::live::Live;
use crate::snapshot::{Interrupted, Snapshot, guarded};

/// What has happened since the last snapshot.
#[derive(Default)]
pub struct Changes {
    /// The files with a new text or version, latest last.
    pub files: Vec<File>,
    /// A document has been opened or closed, or the workspace has other files.
    pub of_members: bool,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && !self.of_members
    }
}

#[derive(Default)]
struct Checker {
    /// The files that have been opened. Closing one of the workspace's does not hide what editing it has broken.
    seeds: FxHashSet<File>,
    /// The files whose diagnostics are shown, as they last were.
    checked: FxHashMap<File, Checked>,
    /// The changed files that no finished pass has seen, latest first.
    edited: Vec<File>,
    /// Whether anything may be out of date. It stays set until a pass over all files has finished.
    is_stale: bool,
    /// Whether a function of the user's works on forms, so that any new call may let the running program reach it.
    has_form_functions: bool,
    has_reported_bug: bool,
}

struct Checked {
    tree: Option<Tree>,
    sound: Sound,
    has_errors: bool,
    /// Whether its diagnostics depend on the bodies or the layout of other files.
    looks_elsewhere: bool,
}

pub fn start(live: Live) -> Sender<(Snapshot, Changes)> {
    let (sender, queue) = unbounded::<(Snapshot, Changes)>();
    crate::spawn("checker", move || {
        let mut checker = Checker::default();
        for (snapshot, changes) in &queue {
            checker.note(changes);
            if queue.is_empty() {
                checker.run(&snapshot, &live);
            }
        }
    });
    sender
}

impl Checker {
    fn note(&mut self, changes: Changes) {
        self.is_stale |= changes.of_members;
        for file in changes.files {
            self.edited.retain(|&other| other != file);
            self.edited.insert(0, file);
        }
    }

    fn run(&mut self, snapshot: &Snapshot, live: &Live) {
        match guarded(|| self.pass(snapshot)) {
            Ok(()) => {
                if let Some(&file) = std::mem::take(&mut self.edited).first()
                    && let Some(Checked {
                        tree: Some(tree),
                        has_errors: false,
                        ..
                    }) = self.checked.get(&file)
                {
                    live.checked(file.path(&snapshot.db).into(), tree.clone());
                }
            }
            Err(Interrupted::Cancelled) => {}
            Err(Interrupted::Panicked(message)) => {
                self.is_stale = true;
                if !std::mem::replace(&mut self.has_reported_bug, true) {
                    let message = format!(
                        "Flan's diagnostics may be out of date, because of a bug: {message}"
                    );
                    snapshot.outbox.show(MessageType::ERROR, message);
                }
            }
        }
    }

    fn pass(&mut self, snapshot: &Snapshot) {
        let db = &snapshot.db;
        let edited = self.edited.clone();
        self.is_stale = self.is_stale
            || edited
                .iter()
                .any(|&file| self.forget_changed_bodies(db, file).is_none());
        for file in edited {
            if snapshot.is_open(file) || !self.is_stale {
                self.check(snapshot, file, Vec::new());
            }
        }
        if self.is_stale {
            return self.check_all(snapshot);
        }
        let others = self
            .checked
            .iter()
            .filter(|(_, checked)| checked.looks_elsewhere)
            .map(|(&file, _)| file);
        for file in others.collect::<Vec<_>>() {
            self.check(snapshot, file, Vec::new());
        }
    }

    /// `None` if the file's edits may have affected more than the bodies that they touched.
    fn forget_changed_bodies(&mut self, db: &Database, file: File) -> Option<()> {
        let checked = self.checked.get_mut(&file)?;
        for def in changed_bodies(db, file, checked.tree.as_ref()?)? {
            checked.sound.forget(def);
            check::body(db, Instance::template(db, def))
                .uses_forms
                .is_none()
                .then_some(())?;
        }
        (!self.has_form_functions).then_some(())
    }

    fn check_all(&mut self, snapshot: &Snapshot) {
        let db = &snapshot.db;
        self.seeds.retain(|file| snapshot.listed.contains(file));
        self.seeds.extend(
            snapshot
                .open
                .iter()
                .map(|open| open.file)
                .filter(|file| !file.is_library(db)),
        );
        let mut members = members(snapshot, &self.seeds);
        members.sort_by_key(|&file| !snapshot.is_open(file));
        let kept = FxHashSet::from_iter(&members);
        for (file, _) in self.checked.extract_if(|file, _| !kept.contains(file)) {
            snapshot.outbox.set_diagnostics(
                file.path(db),
                vec![(snapshot.url(file), None)],
                Vec::new(),
            );
        }
        for &file in &members {
            self.check(snapshot, file, Vec::new());
        }
        self.has_form_functions = members
            .iter()
            .any(|&file| program::has_form_functions(db, file));
        if self.has_form_functions {
            for &root in &members {
                if let Some(found) = program::run_time_forms(db, root)
                    && !has_error(db, root)
                {
                    self.check(snapshot, found.span.file, vec![found]);
                }
            }
        }
        self.is_stale = false;
    }

    /// Publishes a file's diagnostics, with `more` from checks of a whole program.
    fn check(&mut self, snapshot: &Snapshot, file: File, more: Vec<Diagnostic>) {
        let db = &snapshot.db;
        // It is put back only with the tree that it is true of.
        let known = self
            .checked
            .get_mut(&file)
            .map(|checked| std::mem::take(&mut checked.sound));
        let mut sound = known.filter(|_| !self.is_stale).unwrap_or_default();
        let mut found = match guarded(|| diagnostics_knowing(db, file, &mut sound)) {
            Ok(found) => found,
            Err(Interrupted::Cancelled) => {
                std::panic::resume_unwind(Box::new(flan_analysis::Cancelled::PendingWrite))
            }
            Err(Interrupted::Panicked(message)) => vec![crashed(file, &message)],
        };
        found.extend(more);
        let is_consequence = |diagnostic: &Diagnostic| diagnostic.severity == Severity::Consequence;
        let has_consequences = found.iter().any(is_consequence);
        let looks_elsewhere = has_consequences
            || found
                .iter()
                .flat_map(|own| &own.notes)
                .any(|(span, _)| span.file != file);
        if has_consequences && has_error(db, file) {
            found.retain(|diagnostic| !is_consequence(diagnostic));
        }
        program::settle_consequences(&mut found);
        let open = snapshot.open.iter().filter(|open| open.file == file);
        let mut documents: Vec<_> = open
            .map(|open| (open.url.clone(), Some(open.version)))
            .collect();
        if documents.is_empty() {
            documents.push((snapshot.url(file), None));
        }
        snapshot
            .outbox
            .set_diagnostics(file.path(db), documents, to_lsp(snapshot, file, &found));
        let has_errors = found.iter().any(Diagnostic::is_error);
        self.checked.insert(
            file,
            Checked {
                tree: file.tree(db).cloned(),
                sound,
                has_errors,
                looks_elsewhere,
            },
        );
    }
}

/// The seeds, the workspace's files that reach one, and all the user's files that those reach.
fn members(snapshot: &Snapshot, seeds: &FxHashSet<File>) -> Vec<File> {
    let db = &snapshot.db;
    let found = snapshot.with_importers(seeds.iter().copied().collect(), &snapshot.listed);
    let mut members = flan_ide::reach(db, found);
    // That a file is missing is reported where it is imported.
    members.retain(|&file| {
        snapshot.is_open(file)
            || !matches!(
                file.contents(db),
                Err(flan_analysis::Unreadable::Missing(_))
            )
    });
    members
}

/// Whether the program that `root` starts has an error that is no mere consequence.
fn has_error(db: &Database, root: File) -> bool {
    let has_own = |file| {
        file_diagnostics(db, file)
            .iter()
            .any(|diagnostic| diagnostic.severity == Severity::Error)
    };
    has_own(root) || program::user_files(db, root).any(has_own)
}

fn crashed(file: File, message: &str) -> Diagnostic {
    let message = format!("a bug in the compiler keeps it from checking this file: {message}");
    Diagnostic::error(
        Code::Limit,
        Span {
            file,
            range: Default::default(),
        },
        message,
    )
}
