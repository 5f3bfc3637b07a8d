//! Keeps a session's database in step with the files as saved, and remembers which text the program is running.

use std::collections::BTreeMap;
use std::path::PathBuf;

use flan_analysis::edits::changed_bodies;
use flan_analysis::items::Def;
use flan_analysis::{Database, File, program};
use flan_codegen::link::Library;
use flan_protocol::patch::Overlay;
use flan_syntax::Tree;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::watcher::Watcher;

pub(super) type Overlays = BTreeMap<String, Overlay>;

pub(super) struct Sources {
    pub watcher: Watcher,
    /// The text of each of the program's files when it last matched its manifest, if that is known.
    running: Option<FxHashMap<File, Tree>>,
    /// The files that may differ from that.
    changed: FxHashSet<File>,
    linked: FxHashSet<PathBuf>,
    has_linked_change: bool,
    /// This client's changes to the manifest's overlays, until they are installed.
    pub overlay_edits: Overlays,
    /// The overlays that the database has.
    applied: Overlays,
}

/// The texts that a patch was made from.
pub(super) struct Snapshot {
    texts: Vec<(File, Tree)>,
    is_whole: bool,
}

pub(super) fn text_hash(db: &Database, file: File) -> u64 {
    flan_mir::fingerprint(&file.tree(db).map(Tree::text))
}

impl Sources {
    pub fn new(db: &mut Database) -> Sources {
        let (running, changed, linked, overlay_edits, applied) = Default::default();
        for file in db.loaded_files() {
            db.reload(file);
            db.set_unsaved(file, &[]);
            db.set_breakpoints(file, &[]);
        }
        Sources {
            watcher: Watcher::new(),
            running,
            changed,
            linked,
            has_linked_change: false,
            overlay_edits,
            applied,
        }
    }

    /// Reads the files that may have been written, and says whether any has changed.
    pub fn refresh(&mut self, db: &mut Database) -> bool {
        let mut any = false;
        for path in self.watcher.take_changed() {
            let file = File::named(db, &path.to_string_lossy());
            if self.linked.contains(&path) {
                (self.has_linked_change, any) = (true, true);
            } else if db.is_loaded(file) && db.reload(file) {
                self.changed.insert(file);
                any = true;
            }
        }
        any
    }

    /// Watches every file that has been read. Says whether one has changed in the meantime.
    pub fn watch_all(&mut self, db: &mut Database, root: File) -> bool {
        for (_, library) in crate::build::libraries(db, root) {
            if let Library::File(path) = library {
                self.watcher.add(&path);
                self.linked.insert(path);
            }
        }
        let new: Vec<File> = db
            .loaded_files()
            .into_iter()
            .filter(|file| self.watcher.add(file.path(db)))
            .collect();
        let changed: Vec<File> = new.into_iter().filter(|&file| db.reload(file)).collect();
        self.changed.extend(&changed);
        !changed.is_empty()
    }

    /// The overlays that the program is to have: forms last only as long as the text that they were sent over.
    pub fn wanted_overlays(&self, db: &Database, installed: &Overlays) -> Overlays {
        let mut overlays: Overlays = installed
            .iter()
            .chain(&self.overlay_edits)
            .map(|(file, overlay)| (file.clone(), overlay.clone()))
            .collect();
        overlays.retain(|file, overlay| {
            if overlay.forms.is_empty() || overlay.saved != text_hash(db, File::named(db, file)) {
                (overlay.forms, overlay.saved) = Default::default();
            }
            *overlay != Overlay::default()
        });
        overlays
    }

    pub fn apply_overlays(&mut self, db: &mut Database, overlays: &Overlays) {
        for name in self.applied.keys().chain(overlays.keys()) {
            let (file, overlay) = (
                File::named(db, name),
                overlays.get(name).cloned().unwrap_or_default(),
            );
            db.set_unsaved(file, &overlay.forms);
            db.set_breakpoints(file, &overlay.breakpoints);
        }
        self.applied.clone_from(overlays);
    }

    /// The functions whose bodies are all that differs from the running program, and their files, if that is so.
    pub fn only_bodies(
        &self,
        db: &Database,
        installed: &Overlays,
    ) -> Option<(Vec<Def>, Vec<File>)> {
        if self.running.is_none() || self.has_linked_change || self.applied != *installed {
            return None;
        }
        let functions = self
            .changed
            .iter()
            .map(|&file| self.changed_bodies(db, file))
            .collect::<Option<Vec<_>>>()?;
        Some((functions.concat(), self.changed.iter().copied().collect()))
    }

    /// The same for one file, whatever has happened to the others.
    pub fn changed_bodies(&self, db: &Database, file: File) -> Option<Vec<Def>> {
        // A breakpoint is a line, which any edit above it moves to other code.
        let old = self
            .running
            .as_ref()?
            .get(&file)
            .filter(|_| !self.applied.contains_key(file.name(db).as_str()))?;
        changed_bodies(db, file, old)
    }

    /// Whether the program runs all its other files just as they are saved.
    pub fn differs_only_in(&self, file: File) -> bool {
        self.running
            .as_ref()
            .is_some_and(|running| running.contains_key(&file))
            && self.changed.iter().all(|&other| other == file)
            && self.applied.is_empty()
            && self.overlay_edits.is_empty()
            && !self.has_linked_change
    }

    /// The texts of the changed files, or with a root those of the whole program.
    pub fn snapshot(&self, db: &Database, root: Option<File>) -> Snapshot {
        let files: Vec<File> = root.map_or_else(
            || self.changed.iter().copied().collect(),
            |root| program::user_files(db, root).collect(),
        );
        Snapshot {
            texts: files
                .into_iter()
                .filter_map(|file| Some((file, file.tree(db)?.clone())))
                .collect(),
            is_whole: root.is_some(),
        }
    }

    /// The program now runs what a snapshot holds.
    pub fn installed(&mut self, db: &Database, snapshot: Snapshot) {
        let touched: Vec<File> = snapshot
            .texts
            .iter()
            .map(|text| text.0)
            .chain(self.changed.drain())
            .collect();
        if snapshot.is_whole {
            (self.running, self.has_linked_change) = (Some(FxHashMap::default()), false);
        }
        let Some(running) = &mut self.running else {
            return;
        };
        running.extend(snapshot.texts);
        self.changed.extend(touched.into_iter().filter(|file| {
            running
                .get(file)
                .is_some_and(|text| Some(text) != file.tree(db))
        }));
    }

    /// Another client has changed the program, so the next diff must look at all of it.
    pub fn lose_track(&mut self) {
        self.running = None;
    }

    /// Puts the text that the program is running back in the database, until the next refresh.
    pub fn restore_running(&mut self, db: &mut Database, installed: &Overlays) {
        for (file, text) in self
            .changed
            .iter()
            .filter_map(|file| self.running.as_ref()?.get_key_value(file))
        {
            db.set_text(*file, Ok(text.text().into()));
            self.watcher.mark(file.path(db).into());
        }
        self.apply_overlays(db, installed);
    }
}
