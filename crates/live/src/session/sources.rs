//! Keeps a session's database in step with the files as saved, and remembers which text the program is running.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flan_analysis::edits::changed_bodies;
use flan_analysis::items::Def;
use flan_analysis::{Database, File, program};
use flan_codegen::link::Library;
use flan_syntax::Tree;
use flan_wire::manifest::{Manifest, Overlay};
use flan_wire::patch::{SavedText, TextChange};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Report, Writes};
use crate::diff::{text_change, text_hash};
use crate::linked::{self, Linked};
use crate::watcher::{Change, Stamp, Watcher};

pub(super) type Overlays = BTreeMap<String, Overlay>;

pub(super) struct Sources {
    pub watcher: Watcher,
    pub writes: Writes,
    /// The text of each of the program's files when it last matched its manifest, if that is known.
    running: Option<FxHashMap<File, Tree>>,
    /// The files that may differ from that.
    changed: FxHashSet<File>,
    pub libraries: Linked,
    /// The paths at which linked files and their headers are, or would be found.
    linked: FxHashMap<PathBuf, Option<Stamp>>,
    /// A linked file has changed, or a path leads elsewhere, so no comparison of texts shows all that differs.
    has_other_change: bool,
    /// Counts those.
    other_changes: u64,
    detours: FxHashMap<PathBuf, Detour>,
    watched: FxHashSet<File>,
    /// The hash of each file's text when a sync last acted on it.
    synced: FxHashMap<File, u64>,
    news: News,
    /// For each file, the last patch that brought in a text of it.
    applications: FxHashMap<File, Application>,
    /// This client's changes to the manifest's overlays, until they are installed.
    pub overlay_edits: Overlays,
    /// The overlays that the database has.
    applied: Overlays,
}

/// What has been read that no sync has acted on.
#[derive(Default)]
struct News {
    files: FxHashMap<File, Reading>,
    has_other_change: bool,
}

/// Where a path leads that has led to more than one file.
#[derive(Clone)]
struct Detour {
    running: File,
    saved: File,
}

struct Reading {
    hash: u64,
    change: Change,
}

struct Application {
    hash: u64,
    report: Arc<Report>,
}

/// The texts that a patch was made from.
#[derive(Default)]
pub(super) struct Snapshot {
    texts: Vec<(File, Tree)>,
    detours: FxHashMap<PathBuf, Detour>,
    is_whole: bool,
    other_changes: u64,
    /// The patch brings no saved text.
    pub is_of_running: bool,
}

impl Snapshot {
    pub fn of_running() -> Snapshot {
        Snapshot {
            is_of_running: true,
            ..Snapshot::default()
        }
    }
}

/// The paths whose change could make a `link` form mean something else.
fn linked_paths(db: &Database, root: File) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (def, name) in program::links(db, root) {
        let folder = def.file(db).path(db).parent().unwrap_or(Path::new("/"));
        if !def.is_library(db) {
            paths.extend(Library::candidates(folder, name));
        }
    }
    paths
}

impl Sources {
    pub fn new(db: &mut Database) -> Sources {
        for path in db.routed_paths() {
            db.reroute(&path);
        }
        for file in db.loaded_files() {
            db.reload(file);
            db.set_unsaved(file, &[]);
            db.set_breakpoints(file, &[]);
        }
        Sources {
            watcher: Watcher::default(),
            writes: Writes::MayBeAnnounced,
            running: None,
            changed: FxHashSet::default(),
            libraries: Linked::default(),
            linked: FxHashMap::default(),
            has_other_change: false,
            other_changes: 0,
            detours: FxHashMap::default(),
            watched: FxHashSet::default(),
            synced: FxHashMap::default(),
            news: News::default(),
            applications: FxHashMap::default(),
            overlay_edits: Overlays::new(),
            applied: Overlays::new(),
        }
    }

    /// Reads again whatever may have changed.
    pub fn refresh(&mut self, db: &mut Database) {
        for (path, change) in self.watcher.take() {
            let mut is_other_change = self.reroute(db, &path);
            if let Some(known) = self.linked.get_mut(&path) {
                let stamp = Stamp::of(&path);
                is_other_change |= stamp != *known;
                *known = stamp;
            }
            if is_other_change {
                self.has_other_change = true;
                self.other_changes += 1;
                self.news.has_other_change = true;
            }
            let file = File::named(db, &path.to_string_lossy());
            if db.is_loaded(file) {
                self.read(db, file, change);
                if file.tree(db).is_some_and(|tree| tree.text().is_empty()) {
                    self.watcher.doubt_empty(&path);
                }
            }
        }
    }

    /// Says whether a path leads elsewhere than when it was last followed.
    fn reroute(&mut self, db: &mut Database, path: &Path) -> bool {
        if let Some(before) = db.reroute(path) {
            self.detours.entry(path.into()).or_insert(Detour {
                running: before,
                saved: before,
            });
        }
        // The database may have had the running program's route, so its word alone does not tell.
        let Some(detour) = self.detours.get_mut(path) else {
            return false;
        };
        let saved = File::reached_by(db, path);
        std::mem::replace(&mut detour.saved, saved) != saved
    }

    fn read(&mut self, db: &mut Database, file: File, change: Change) {
        if db.reload(file) {
            self.changed.insert(file);
        }
        if change == Change::Written && self.writes == Writes::AreSaves {
            self.drop_unsaved_forms(db, file);
        }
        let hash = text_hash(db, file);
        let reading = self
            .news
            .files
            .entry(file)
            .or_insert(Reading { hash, change });
        reading.hash = hash;
        reading.change = change.max(reading.change);
    }

    fn is_save(&self, file: File, reading: &Reading) -> bool {
        self.synced.get(&file) != Some(&reading.hash)
            || (reading.change == Change::Written && self.writes == Writes::AreSaves)
    }

    /// Whether anything has been saved that no sync has acted on.
    pub fn has_news(&self) -> bool {
        let mut files = self.news.files.iter();
        self.news.has_other_change || files.any(|(&file, reading)| self.is_save(file, reading))
    }

    /// If there is such news, the source files that it concerns.
    pub fn take_news(&mut self) -> Option<Vec<File>> {
        let news = std::mem::take(&mut self.news);
        let mut saved = Vec::new();
        for (file, reading) in news.files {
            if self.is_save(file, &reading) {
                saved.push(file);
            }
            let is_same = self.synced.insert(file, reading.hash) == Some(reading.hash);
            // To write the same text again is another save, and one that changes nothing.
            let is_rewritten = is_same && reading.change == Change::Written;
            if is_rewritten || self.applied_by(file).is_none() {
                self.applications.remove(&file);
            }
        }
        (news.has_other_change || !saved.is_empty()).then_some(saved)
    }

    /// Watches every path that has been followed or read. Says whether one has changed in the meantime.
    pub fn watch_all(&mut self, db: &mut Database, root: File) -> bool {
        for path in linked_paths(db, root) {
            self.watcher.add(&path);
            self.linked
                .entry(path)
                .or_insert_with_key(|path| Stamp::of(path));
        }
        let mut has_changed = false;
        for path in db.routed_paths() {
            if self.watcher.add(&path) {
                has_changed |= self.reroute(db, &path);
            }
        }
        for file in db.loaded_files() {
            if !self.watched.insert(file) {
                continue;
            }
            self.watcher.add(file.path(db));
            has_changed |= db.reload(file);
            self.changed.insert(file);
            self.synced.insert(file, text_hash(db, file));
        }
        has_changed
    }

    /// Watches what the libraries have been found to be made from.
    pub fn watch_libraries(&mut self, mut libraries: Linked) {
        for source in libraries.sources.drain(..) {
            let path = PathBuf::from(&source.path);
            if self.linked.contains_key(&path) {
                continue;
            }
            self.watcher.add(&path);
            let mut stamp = Stamp::of(&path);
            // It was written before it was watched.
            if !linked::is_current(&source) {
                stamp = None;
                self.watcher.mark(path.clone());
            }
            self.linked.insert(path, stamp);
        }
        self.libraries = libraries;
    }

    /// The saved texts that a patch is the first to hold, as far as this client knows.
    pub fn texts_brought_in(&self, db: &Database, snapshot: &Snapshot) -> Vec<SavedText> {
        let mut texts = Vec::new();
        for (file, _) in &snapshot.texts {
            if self.changed.contains(file) {
                texts.push(SavedText {
                    file: file.name(db).to_string(),
                    hash: text_hash(db, *file),
                });
            }
        }
        texts
    }

    /// What gives the program the texts of a snapshot.
    pub fn text_changes(
        &self,
        db: &Database,
        manifest: &Manifest,
        snapshot: &Snapshot,
    ) -> Vec<TextChange> {
        let mut changes = Vec::new();
        for &(file, _) in &snapshot.texts {
            let running = self.running.as_ref().and_then(|all| all.get(&file));
            changes.extend(text_change(db, manifest, file, running));
        }
        changes
    }

    /// A patch of any client's has brought in these texts.
    pub fn record_applied(&mut self, db: &Database, texts: &[SavedText], report: &Report) {
        let report = Arc::new(report.clone());
        for text in texts {
            let file = File::named(db, &text.file);
            // A client that has just attached cannot tell which texts are new, and names them all.
            let is_old =
                self.synced.get(&file) == Some(&text.hash) && !self.changed.contains(&file);
            if !is_old {
                self.applications.insert(
                    file,
                    Application {
                        hash: text.hash,
                        report: report.clone(),
                    },
                );
            }
        }
    }

    /// The report of the patch that brought in a file's last save, if one has.
    pub fn applied_by(&self, file: File) -> Option<&Report> {
        let application = self.applications.get(&file)?;
        (self.synced.get(&file) == Some(&application.hash)).then_some(&application.report)
    }

    /// The editor has been told, so its next word of a save is of another.
    pub fn forget_application(&mut self, file: File) {
        self.applications.remove(&file);
    }

    /// Forms that were sent without saving last until their file is saved, even with the same text.
    pub fn drop_unsaved_forms(&mut self, db: &Database, file: File) {
        let name = file.name(db).as_str();
        if let Some(overlay) = self.overlay_edits.get(name).or(self.applied.get(name)) {
            let overlay = Overlay {
                breakpoints: overlay.breakpoints.clone(),
                ..Overlay::default()
            };
            self.overlay_edits.insert(name.into(), overlay);
        }
    }

    /// Forgets the edits to overlays that the program now has.
    pub fn keep_edits_not_in(&mut self, installed: &Overlays) {
        let none = Overlay::default();
        self.overlay_edits
            .retain(|file, edit| edit != installed.get(file).unwrap_or(&none));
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
                overlay.forms.clear();
                overlay.saved = 0;
            }
            *overlay != Overlay::default()
        });
        overlays
    }

    pub fn apply_overlays(&mut self, db: &mut Database, overlays: &Overlays) {
        for name in self.applied.keys().chain(overlays.keys()) {
            let file = File::named(db, name);
            let overlay = overlays.get(name).cloned().unwrap_or_default();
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
        if self.running.is_none() || self.has_other_change || self.applied != *installed {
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
            && !self.has_other_change
    }

    /// The texts of the changed files, or with a root those of the whole program.
    pub fn snapshot(&self, db: &Database, root: Option<File>) -> Snapshot {
        let files: Vec<File> = match root {
            Some(root) => program::user_files(db, root).collect(),
            None => self.changed.iter().copied().collect(),
        };
        Snapshot {
            texts: files
                .into_iter()
                .filter_map(|file| Some((file, file.tree(db)?.clone())))
                .collect(),
            detours: self.detours.clone(),
            is_whole: root.is_some(),
            is_of_running: false,
            other_changes: self.other_changes,
        }
    }

    /// The program now runs what a snapshot holds.
    pub fn installed(&mut self, db: &Database, snapshot: Snapshot) {
        let touched: Vec<File> = snapshot
            .texts
            .iter()
            .map(|(file, _)| *file)
            .chain(self.changed.drain())
            .collect();
        if snapshot.is_whole {
            self.running = Some(FxHashMap::default());
            // One that was found after the snapshot was taken is still to be sent.
            self.has_other_change = self.other_changes != snapshot.other_changes;
        }
        for (path, sent) in snapshot.detours {
            if let Some(detour) = self.detours.get_mut(&path) {
                detour.running = sent.saved;
            }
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

    pub fn knows_running(&self) -> bool {
        self.running.is_some()
    }

    /// Whether something has been saved that the program may not have.
    pub fn is_ahead(&self) -> bool {
        self.running.is_none() || self.has_other_change || !self.changed.is_empty()
    }

    /// The program has said which texts it is running.
    pub fn learn_running(&mut self, db: &Database, texts: Vec<(File, Tree)>) {
        for (file, text) in &texts {
            if file.tree(db) != Some(text) {
                self.changed.insert(*file);
            }
        }
        self.running = Some(texts.into_iter().collect());
        // Its links and routes are still unknown.
        self.has_other_change = true;
    }

    /// Puts the files and texts that the program is running back in the database, until the next refresh.
    pub fn restore_running(&mut self, db: &mut Database, installed: &Overlays) {
        for (file, text) in self
            .changed
            .iter()
            .filter_map(|file| self.running.as_ref()?.get_key_value(file))
        {
            db.set_text(*file, Ok(text.text().into()));
            self.watcher.mark(file.path(db).into());
        }
        for (path, detour) in &self.detours {
            if self.running.is_some() && db.set_route(path, detour.running).is_some() {
                self.watcher.mark(path.clone());
            }
        }
        self.apply_overlays(db, installed);
    }
}
